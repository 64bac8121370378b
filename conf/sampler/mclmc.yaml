name: mclmc
energy_error: 1.0e-5 # Its variance per step and dimension
trajectory: 5.0 # The time over which the momentum is renewed
