"""A field's box, its evolution and its scale cut, from the settings and the data."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.fft import next_fast_len

from ...models import Simulation
from ...models.mesh.borders import BORDER_MARGIN
from ...models.simulation import MAX_CELLS
from ..errors import InputError
from ..settings import FieldSettings, Settings, settle
from .field_data import DESCRIBING, FieldData

_DEFAULTS = {"assignment": "tsc", "deconvolve": False, "likelihood": "gaussian"}
_MOCK_SHAPE, _MOCK_CELL = 18, 10.0
_STEPS, _FEWEST_CELLS = 5, 8
_PERTURBATIVE_K_MAX = 0.15  # h/Mpc


def _settle_evolution(model: FieldSettings, usual_steps: int | None) -> FieldSettings:
    evolution = model.evolution or ("lpt" if (usual_steps if model.steps is None else model.steps) == 0 else "nbody")
    steps = (usual_steps or _STEPS) * (evolution == "nbody") if model.steps is None else model.steps
    if bool(steps) != (evolution == "nbody"):
        raise InputError(f"model.steps={steps} conflicts with model.evolution={evolution}; set one of them to null")
    return model.updated(evolution=evolution, steps=steps)


def _shape_for_tracers(box: Sequence[float]) -> list[int]:
    """Cells whose Nyquist frequency is about twice the default scale cut, in numbers that transform quickly."""
    cell = np.pi / (2 * _PERTURBATIVE_K_MAX)
    return [max(2 * (next_fast_len(round(side / cell / 2), real=True) or 0), _FEWEST_CELLS) for side in box]


def _check_shards(sim: Simulation, shards: int) -> None:
    if sim.shape[0] % shards or sim.shape[1] % shards:
        raise InputError(f"parallel.shards={shards} must divide the first two sides of model.shape={list(sim.shape)}")
    share = 1 / shards + (shards > 1) * 2 * (sim.border_cells + BORDER_MARGIN) / sim.shape[0]
    if sim.steps and share * math.prod(sim.mesh_shape) > MAX_CELLS:
        raise InputError(
            f"model.shape={list(sim.shape)} with model.mesh_factor={sim.mesh_factor} is past the limit of 2³¹ − 1 mesh "
            "cells on one device; lower either, or raise parallel.shards"
        )
    if shards > 1 and sim.border > 10 * sim.box[0]:
        raise InputError(f"parallel.border={sim.border:g} is past the limit of ten times the box")


def settle_box(settings: Settings, model: FieldSettings, data: FieldData) -> tuple[FieldSettings, Simulation]:
    """Fill in what the box and its data are."""
    stated, tracers = data.stated, data.tracers
    for key in ("box", "redshift") if settings.data.path else ():
        if stated.get(key) is None and key not in data.usual and getattr(model, key) is None:
            raise InputError(f"model.{key} is needed, since data.path does not state it")
    own_shape = tracers and (tracers.lattice or _shape_for_tracers(tracers.box))
    shape = settle("model.shape", model.shape, stated.get("shape"), own_shape or _MOCK_SHAPE)
    defaults = _DEFAULTS | {
        "box": (_MOCK_CELL * np.array(shape)).tolist(),
        "redshift": min(settings.snapshots or [data.usual.get("redshift", 0.0)]),
        "rsd": data.usual.get("rsd", False),
    }
    described = {key: settle(f"model.{key}", getattr(model, key), stated.get(key), defaults[key]) for key in DESCRIBING}
    model = _settle_evolution(model.updated(**described), data.usual.get("steps"))
    if model.likelihood == "poisson" and model.deconvolve:
        raise InputError("model.deconvolve has no effect on counts in cells, with model.likelihood=poisson")
    if model.evolution == "linear" and data.survey:
        raise InputError("model.evolution=linear has one line of sight and one epoch, so it cannot model a survey")
    if model.evolution == "linear" and (settings.snapshots or data.is_initial_field):
        raise InputError("snapshots need particles, and model.evolution=linear has none")
    try:
        keys = ("box", "steps", "mesh_factor", "redshift", "lpt_order", "integrator", "backend")
        given = {key: getattr(model, key) for key in keys}
        sim = Simulation(shape, **given, assignment=model.force_assignment, border=settings.parallel.border)
    except ValueError as error:
        raise InputError(f"model.{error}") from None
    _check_shards(sim, settings.parallel.shards)
    if min(settings.snapshots or [sim.redshift]) < sim.redshift:
        raise InputError(
            f"snapshots={settings.snapshots} go on past model.redshift={sim.redshift:g}, where the run ends"
        )
    if tracers and tracers.lattice and np.any(np.greater(sim.shape, tracers.lattice)):
        raise InputError(f"model.shape={shape} is finer than the {list(tracers.lattice)} particles of data.path")
    return model.updated(shape=list(sim.shape), box=list(sim.box)), sim


def scale_cut(model: FieldSettings, sim: Simulation, data: FieldData) -> tuple[float | None, list[str]]:
    """k_max, and a fault for the verdict if the default one cannot be kept."""
    if model.likelihood == "poisson":
        if model.k_max is not None:
            raise InputError(
                "model.k_max does not apply to counts in cells; with model.likelihood=poisson, use larger cells"
            )
        return None, []
    fundamental = 2 * np.pi / max(sim.box)
    if model.k_max is not None and model.k_max < fundamental:
        raise InputError(
            f"model.k_max={model.k_max:g} leaves no modes: the longest in the box has k = {fundamental:.3g} h/Mpc"
        )
    if model.k_max is not None or not data.tracers:
        return model.k_max, []
    # Gravity on a mesh holds to half the Nyquist frequency. Perturbation theory, bias and redshift space fail sooner.
    resolved = float(np.pi / sim.cell.max() / 2)
    k_max = resolved if sim.steps and not (model.rsd or data.biased) else min(resolved, _PERTURBATIVE_K_MAX)
    if k_max >= fundamental:
        return round(k_max, 4), []
    return round(max(resolved, 1.01 * fundamental), 4), [
        f"The model holds to k = {k_max:.2g} h/Mpc, but the longest mode in this box has {fundamental:.2g}. "
        "Use a larger box, or choose a model.k_max yourself."
    ]
