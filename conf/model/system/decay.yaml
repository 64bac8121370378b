# @package model
rhs:
  _target_: retrodict.models.dynamics.linear_decay
parameters:
  initial_state: [1.0, 2.0, 3.0]
  rate: 0.1
free: [initial_state, rate]
priors:
  initial_state: { mean: 0.0, sd: 5.0, low: null, high: null }
  rate: { mean: 0.0, sd: 0.5, low: 0.0, high: null }
