# hydra-submitit-launcher, with defaults for long GPU runs. Its other keys work too; see docs/cluster.md.
defaults:
  - submitit_slurm

partition: null
account: null
gpus_per_node: 1 # null for none
cpus_per_task: 4
mem_gb: 32
timeout_min: 240
max_num_timeout: 100 # How often a job is requeued at the time limit
stderr_to_stdout: true
submitit_folder: ${hydra.sweep.dir}/%j
