name: hmc
target_accept: 0.7
trajectory: 5.0 # A unit normal has period 2π
