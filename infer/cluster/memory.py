"""How much memory a field's run needs, and whether there is that much. docs/cluster.md has the method."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from ...models import Simulation
from ..errors import InputError
from ..settings import Settings
from .devices import chains_at_once
from .slurm import is_submitted

GIB = 2**30
# Numbers held for each cell of the field, or of the force mesh.
_INPUTS, _GRADIENT, _GRADIENT_PER_MESH_CELL = 4, 34, 9
_FIT_STATE, _FIT_SCRATCH, _CHAIN_STATE = 22, 40, 5
_HOST, _TALLY = 20, 8


class Need(NamedTuple):
    """Bytes on each `device`, and besides those on each `host`."""

    device: float
    host: float


def field_need(settings: Settings, sim: Simulation, scalars: int, chains_per_device: int, at_once: int) -> Need:
    """Of a run whose devices each hold `chains_per_device` chains, and advance them `at_once`."""
    shards, sampler = settings.parallel.shards, settings.sampler
    # A slab's mesh has a border on either side, though its transforms do not.
    with_border = 1 + (shards > 1) * sim.border_cells * shards / sim.shape[0]
    gradient = _GRADIENT + _GRADIENT_PER_MESH_CELL * with_border * (sim.mesh_factor**3 if sim.steps else 1)
    fit = gradient + 2 * _FIT_STATE + _FIT_SCRATCH
    device, host = {"simulate": gradient / 2}.get(settings.task, fit * (settings.optimizer.starts or 1)), _HOST
    if settings.task in ("sample", "compile"):
        idle = max(_FIT_STATE, _CHAIN_STATE + scalars) * (chains_per_device - at_once)
        device = max(device, at_once * fit + idle)
        host += _FIT_STATE + sampler.chains * (_TALLY + 4 * min(sampler.field_draws, sampler.draws))
    field_bytes = sim.size * np.dtype(settings.precision).itemsize
    return Need((_INPUTS + device) * field_bytes / shards, host * field_bytes)


def host_limit() -> float:
    """The machine's memory, or less if a container or Slurm allows less, in bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with contextlib.suppress(OSError, ValueError):  # No such file, or "max".
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    node, each, cpus = (
        int(os.environ.get(f"SLURM_{key}", 0)) for key in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return min(*limits, (node or each * cpus) * 2**20 or np.inf)


def device_limit() -> float:
    """In bytes. A CPU's devices share the host's memory, and have no limit of their own."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", np.inf)


def refuse_oversized(settings: Settings, sim: Simulation, scalars: int) -> None:
    if settings.task == "report":
        return
    parallel, sampling, on_cpu = settings.parallel, settings.task == "sample", jax.default_backend() == "cpu"
    groups = min(jax.device_count() // parallel.shards, settings.sampler.chains if sampling else 1)
    chains = -(-settings.sampler.chains // groups)
    at_once = min(chains, chains_at_once(parallel.shards, groups))
    need = field_need(settings, sim, scalars, chains, at_once)
    on_host = need.host + on_cpu * need.device * min(groups * parallel.shards, jax.local_device_count())
    remedies = {
        "lower model.shape": True,
        "model.mesh_factor=1": sim.steps and sim.mesh_factor > 1,
        "precision=float32": settings.precision == "float64",
        "fewer optimizer.starts": (settings.optimizer.starts or 1) > 1,
        "fewer sampler.chains": sampling and settings.sampler.chains > 1,
    }
    for where, needed, limit, others in (
        ("each device", need.device, device_limit(), {"more parallel.shards": True}),
        (
            "the host",
            on_host,
            parallel.memory_gib * GIB if parallel.memory_gib else host_limit(),
            {"fewer sampler.field_draws": sampling, "more hydra.launcher.mem_gb": is_submitted()},
        ),
    ):
        if needed > limit:
            advice = ", ".join(name for name, helps in (remedies | others).items() if helps)
            raise InputError(
                f"This run needs about {needed / GIB:.3g} GiB on {where}, past the limit of {limit / GIB:.3g} GiB. "
                f"What would help: {advice}"
            )
