name: mclmc
energy_error: 3.0e-5 # Its variance per step and dimension
trajectory: 10.0 # The time over which the momentum is renewed
