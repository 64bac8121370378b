defaults:
  - _self_
  - system: decay

name: ode
times: null # For a mock, 20 observations evenly spaced up to the duration
duration: null # 10
noise: null # The observations' sd: the file's, or 0.05 for a mock
