# @package model
rhs:
  _target_: retrodict.models.dynamics.lotka_volterra
parameters:
  initial_state: [1.5, 0.7]
  birth: 0.8
  predation: 0.9
  death: 1.1
  gain: 1.0
free: [initial_state, birth, predation, death, gain]
priors:
  initial_state: { mean: 1.0, sd: 0.5, low: 0.0, high: null }
  birth: { mean: 1.0, sd: 0.3, low: 0.0, high: null }
  predation: { mean: 1.0, sd: 0.3, low: 0.0, high: null }
  death: { mean: 1.0, sd: 0.3, low: 0.0, high: null }
  gain: { mean: 1.0, sd: 0.3, low: 0.0, high: null }
