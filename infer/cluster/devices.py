"""Finds the devices and the processes that a run may use."""

import os

import jax

from ..compilation.environment import usable_cores
from ..errors import InputError, RunError
from ..settings import ParallelSettings
from .placement import Placement

# The other tasks finish while the first is still writing. Once they tire of waiting, JAX kills it.
_SHUTDOWN_SECONDS = 24 * 3600


def _join_processes() -> None:
    """Connect the tasks of one Slurm step."""
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    if tasks == 1 or jax.distributed.is_initialized():
        return
    # JAX would give a task one GPU, even if it has a node to itself.
    gpus = int(os.environ.get("SLURM_GPUS_ON_NODE", 0)) if tasks == int(os.environ["SLURM_STEP_NUM_NODES"]) else 0
    jax.config.update("jax_enable_preemption_service", False)  # It would take over SIGTERM.
    jax.distributed.initialize(
        cluster_detection_method="slurm",
        local_device_ids=list(range(gpus)) or None,
        shutdown_timeout_seconds=_SHUTDOWN_SECONDS,
    )


def start_devices(parallel: ParallelSettings) -> None:
    """Start JAX's runtime, and refuse one that is not what was asked for."""
    if parallel.shards > 1:
        _join_processes()
    if parallel.require_gpu and jax.default_backend() != "gpu":
        raise RunError(
            "This job asked for a GPU, but JAX finds none. Install retrodict's cuda extra, and check the driver and "
            "JAX_PLATFORMS; parallel.require_gpu=false runs on the CPU."
        )
    available = jax.device_count()
    if parallel.shards > available:
        hint = "; JAX_NUM_CPU_DEVICES makes more of a CPU" * (jax.default_backend() == "cpu")
        raise InputError(f"parallel.shards={parallel.shards} needs that many devices, and JAX has {available}{hint}")
    if jax.process_count() > 1 and parallel.shards != available:
        raise InputError(
            f"parallel.shards={parallel.shards} must be all {available} devices of a job with several tasks; "
            "for more chains, run more jobs"
        )


def placements(shards: int, field_shape: tuple[int, ...]) -> list[Placement]:
    """Groups of `shards` devices, each of which can run a chain."""
    devices = jax.devices()
    groups = (tuple(devices[start : start + shards]) for start in range(0, len(devices) - shards + 1, shards))
    return [Placement(group, field_shape if shards > 1 else ()) for group in groups]


def chains_at_once(shards: int, groups: int) -> int:
    """How many chains one of `groups` placements advances together. One keeps a GPU busy, but not a CPU's cores."""
    return max(usable_cores() // groups, 1) if jax.default_backend() == "cpu" and shards == 1 else 1
