defaults:
  - _self_
  - model: field
  - sampler: nuts
  - experiment: default
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

task: sample # or fit, simulate, report, compile
run_dir: null # outputs/<experiment>-<hash of the settings>
cache_dir: null # $RETRODICT_CACHE_DIR, else the user's cache folder
cache_gib: 2
checkpoint_seconds: 30
seed: 0
precision: float32
snapshots: null # Redshifts for task=simulate; by default the last one only

data:
  path: null # A mock is drawn
  seed: 0
  tracer_density: null # Per (Mpc/h)³: the file's, or 0.001 for a mock
  length_unit: null # Mpc/h or kpc/h, for a snapshot whose header does not say
  whole: null # Whether a snapshot holds all of a simulation's particles, and so has no shot noise
  truth: null # An HDF5 file with the true /fields/linear, for the report

sampler:
  chains: 4
  warmup: null # Rounds; by default as many as the chain needs
  draws: 4000 # Per chain, at most
  target_ess: 120
  learn: true # false keeps the field in the model's own coordinates
  field_draws: 4 # Per chain, at most

optimizer:
  iterations: 200
  starts: null # 10 for model=ode, and otherwise 1
  tolerance: null # 0.01 for a field, and 1e-6 for other models
  probes: 8

parallel:
  shards: 1 # Devices across which one field is split
  border: 50.0 # With shards, how far a particle may move along x, in Mpc/h
  require_gpu: null # true in a Slurm job that asked for one
  memory_gib: null # The host's memory: the machine's, or the job's

hydra:
  # Hydra itself writes nothing: a run folder is made only once the settings and files have passed.
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: outputs/sweeps/${now:%Y%m%d-%H%M%S-%f}
    subdir: .
  job:
    name: retrodict
    chdir: false
  callbacks:
    check_sweep:
      _target_: retrodict.infer.cli.CheckSweep
  help:
    app_name: retrodict
    template: |
      retrodict infers the universe's initial conditions and parameters from observed structure.

        retrodict                                        draw a mock, fit it, sample it, write a report
        retrodict task=fit data.path=snapshot.hdf5       fit the initial field of a Gadget snapshot
        retrodict task=simulate model.shape=64 'snapshots=[1,0]'
        retrodict experiment=benchmark sampler=mclmc     galaxies, with six free scalars
        retrodict model=ode task=fit optimizer.starts=10
        retrodict -m seed=0,1,2                          one run for each seed
        retrodict -m hydra/launcher=slurm seed=0,1,2 run_dir=chains     the same, as Slurm jobs with a GPU each
        retrodict task=report run_dir=chains             combine their chains

      Results go to run_dir. The same command continues an unfinished run, and raising the limit that ended
      one, sampler.target_ess or sampler.draws, extends it. docs/settings.md explains every key.

      Groups, chosen as group=option:

      $APP_CONFIG_GROUPS
      Settings, changed as key=value:

      $CONFIG
