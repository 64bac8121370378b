# @package _global_
# The problem of Simon-Onfroy, Lanusse & de Mattia 2025 (arXiv:2504.20130), painted with TSC.
model:
  shape: 64
  box: 320
  redshift: 1
  steps: 0
  lpt_order: 1
  rsd: true
  deconvolve: true
  parameters: { b1: 1.0 }
  free: [Omega_m, sigma8, b1, b2, bs2, bn2]
data:
  tracer_density: 1.0e-3
