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
  table: null # The FITS extension, HDF5 group or dataset, or kind of halo to read
  columns: # Names, or numbers from 1. null looks for the usual names, and false leaves one out
    position: null # [x,y,z]
    velocity: null # [vx,vy,vz]
    weight: null
    sky: null # [ra,dec] or [l,b]
    redshift: null # z, or cz in km/s
    group_redshift: null
  length_unit: null # Mpc/h, kpc/h, Mpc or kpc, if the file does not say
  velocity_unit: null # In km/s, if a catalogue does not say
  origin: null # The box's corner, in Mpc/h
  painted_with: null # cic or tsc, for a mesh that still has that window
  draw: null # Which draw in a run's fields.h5 to run forward with task=simulate
  whole: null # Whether a snapshot holds all of a simulation's particles, and so has no shot noise
  truth: null # An HDF5 file with the true /fields/linear, for the report

survey: # One of the first three makes the data a redshift survey
  randoms: null # A random catalogue
  mask: null # A HEALPix map in FITS
  latitude_cut: null # Leaves out galactic |b| below this, in degrees
  bulge_cut: null # [l,b]: also leaves out |b| below b within l of the galactic centre
  mask_coordinates: null # equatorial or galactic, if the map does not say
  profile: null # A table of z and number density; by default it is estimated
  flux_limited: null # Whether the profile follows true distance, not redshift
  coordinates: null # equatorial or galactic, if the columns' names do not say
  angle_unit: null # deg, rad or hour
  frame: null # heliocentric or cmb
  min_redshift: null
  max_redshift: null
  cell: null # 10 Mpc/h
  padding: null # 20 Mpc/h on each side
  mock: null # true draws a mock with the survey's selection
  landmarks: null # {name: [l, b, heliocentric cz]}: places whose density the report gives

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
        retrodict data.path=galaxies.fits model.box=500 model.redshift=0.5     sample, from a catalogue in a box
        retrodict data.path=survey.fits survey.randoms=randoms.fits survey.frame=cmb     or from a survey
        retrodict task=simulate model.shape=64 'snapshots=[1,0]'
        retrodict task=simulate data.path=RUN/fields.h5 data.draw=3     run a posterior draw forward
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
