name: mclmc
energy_error: 6.0e-5 # Its variance per step and dimension; lowered from this past 64³ values
trajectory: 7.0 # The time over which the momentum is renewed
