# null takes the value from data.path where the file has one, and otherwise the default in the comment.
name: field
shape: null # 18 for a mock
box: null # 10 Mpc/h for each cell
redshift: null # 0, or the last of the snapshots
evolution: null # nbody, or lpt if steps=0; or linear
steps: null # 5 for nbody
mesh_factor: 2
lpt_order: 2
integrator: bullfrog # or fastpm
force_assignment: cic # or tsc
backend: auto # or arrays, autodiff
power: eisenstein_hu # or the path of a P(k) table
power_redshift: null # That of the table: its header's, or 0
rsd: null # false, or true for a survey
assignment: null # tsc; or cic
deconvolve: null # false
likelihood: null # gaussian; or poisson
k_max: null # No cut for a mock; for a snapshot or catalogue, where the model is accurate

parameters:
  Omega_m: null # 0.3111
  Omega_b: null # 0.049
  h: null # 0.6766
  n_s: null # 0.9665
  sigma8: null # 0.8102, or that of the P(k) table
  w0: null # -1
  wa: null # 0
  Omega_k: null # 0
  b1: null # 0, as are the other three; for a catalogue, estimated
  b2: null
  bs2: null
  bn2: null
  noise_amplitude: null # 1
  mean_density: null # 1, for a survey
  count_scatter: null # 0.3, for a survey

free: null # [Omega_m, sigma8], or [sigma8] with a P(k) table; for a catalogue, the bias too

# Normal, and cut at low and high. With sd=null, uniform between them.
priors:
  Omega_m: { mean: 0.3111, sd: 0.5, low: 0.05, high: 1.0 }
  Omega_b: { mean: 0.049, sd: 0.01, low: 0.01, high: 0.1 }
  h: { mean: 0.6766, sd: 0.1, low: 0.4, high: 1.0 }
  n_s: { mean: 0.9665, sd: 0.1, low: 0.5, high: 1.5 }
  sigma8: { mean: 0.8102, sd: 0.5, low: 0.0, high: null }
  w0: { mean: -1.0, sd: 0.3, low: -2.0, high: -0.6 }
  wa: { mean: 0.0, sd: 0.5, low: -2.0, high: 0.35 }
  Omega_k: { mean: 0.0, sd: 0.05, low: -0.2, high: 0.2 }
  b1: { mean: 1.0, sd: 0.5, low: null, high: null }
  b2: { mean: 0.0, sd: 2.0, low: null, high: null }
  bs2: { mean: 0.0, sd: 2.0, low: null, high: null }
  bn2: { mean: 0.0, sd: 2.0, low: null, high: null }
  noise_amplitude: { mean: 1.0, sd: 0.5, low: 0.0, high: null }
  mean_density: { mean: 1.0, sd: 0.3, low: 0.0, high: null }
  count_scatter: { mean: 0.3, sd: 0.3, low: 0.05, high: 1.0 }
