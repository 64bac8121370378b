# @package _global_
# The 2MASS Redshift Survey with its groups. Give its table as data.path; see docs/2mrs.md.
defaults:
  - override /sampler: mclmc_long
  - _self_

model:
  free: [b1, mean_density, count_scatter]
survey:
  coordinates: galactic
  latitude_cut: 5
  bulge_cut: [30, 8]
  flux_limited: true
  min_redshift: 0.002
  max_redshift: 0.04
  landmarks:
    Virgo: [283.8, 74.5, 1100]
    Coma: [58.1, 88.0, 6925]
    Perseus: [150.6, -13.3, 5366]
    Pisces: [126.8, -30.3, 5100]
    Hydra: [269.6, 26.5, 3777]
    Centaurus: [302.4, 21.6, 3418]
    Norma: [325.3, -7.3, 4871]
    Local Void: [47.7, 10.9, 1300]
