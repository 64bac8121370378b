name: hmc
target_accept: 0.7
trajectory: 12.0 # A unit normal has period 2π, and the slowest scalar a longer one
