task: sample
run_dir: format_1
cache_dir: null
cache_gib: 2.0
checkpoint_seconds: 30.0
seed: 0
precision: float32
snapshots: [0.0]
model:
  name: field
  shape: [4, 4, 4]
  box: [40.0, 40.0, 40.0]
  redshift: 0.0
  evolution: linear
  steps: 0
  mesh_factor: 2
  lpt_order: 2
  integrator: bullfrog
  force_assignment: cic
  backend: auto
  power: eisenstein_hu
  rsd: false
  assignment: tsc
  deconvolve: false
  likelihood: gaussian
  k_max: null
  parameters: {Omega_m: 0.3111, Omega_b: 0.049, h: 0.6766, n_s: 0.9665, sigma8: 0.8102,
    w0: -1.0, wa: 0.0, Omega_k: 0.0, b1: 0.0, b2: 0.0, bs2: 0.0, bn2: 0.0, noise_amplitude: 1.0}
  free: [Omega_m, sigma8]
  priors:
    Omega_m: {mean: 0.3111, sd: 0.5, low: 0.05, high: 1.0}
    sigma8: {mean: 0.8102, sd: 0.5, low: 0.0, high: null}
data: {path: null, seed: 0, tracer_density: 0.001, length_unit: null, whole: null,
  truth: null}
optimizer: {iterations: 200, starts: 1, tolerance: null, probes: 8}
sampler: {name: nuts, chains: 2, warmup: 20, draws: 10, target_ess: 120.0, learn: true,
  field_draws: 4, target_accept: 0.8, energy_error: null, trajectory: null}
checksums: {}
models_digest: fae615649fbd7c9e
