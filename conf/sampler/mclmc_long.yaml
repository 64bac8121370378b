defaults:
  - mclmc
  - _self_

trajectory: 20.0 # For a survey whose bulk flows, which set the mean density, are the slowest part
