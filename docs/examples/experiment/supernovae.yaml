# @package _global_
defaults:
  - override /model: custom

model:
  _target_: supernovae.model
  arguments: { count: 500, scatter: 0.1 }
  parameters: { Omega_m: 0.3, w0: -1.0 }
