"""Poses `model=field`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.fft import next_fast_len

from ...models import Cosmology, Simulation, cosmology, spectra
from ...models.field import PARAMETERS, FieldInputs, FieldModel, cosmology_of
from ...models.mesh.borders import BORDER_MARGIN
from ...models.simulation import MAX_CELLS
from ...models.snapshots import in_time_order
from ...models.tracers import Bias
from ..cluster.memory import refuse_oversized
from ..errors import InputError, existing
from ..files.power_table import read_power_table
from ..settings import FieldSettings, Settings
from .field_data import DESCRIBING, FieldData, read_field_data, read_true_field, snapshot_observer
from .problem import Problem, checksum, refuse_unknown, settle, split_free
from .thinning import TracerThinning

_DEFAULTS = {"rsd": False, "assignment": "tsc", "deconvolve": False, "likelihood": "gaussian"}
_DEFAULT_VALUES = (
    {name: getattr(Cosmology, name) for name in cosmology.PARAMETERS} | Bias()._asdict() | {"noise_amplitude": 1.0}
)
_MOCK_SHAPE, _MOCK_CELL, _MOCK_DENSITY = 18, 10.0, 1e-3
_SHAPE_PARAMETERS = ("Omega_m", "Omega_b", "h", "n_s")
_POSITIVE = ("Omega_m", "Omega_b", "h", "sigma8", "noise_amplitude")
_STEPS, _FEWEST_CELLS = 5, 8
# A field that first meets large higher-order biases explains peaks by voids and tides, and takes long to unlearn that.
_START_SPREAD = {"b2": 0.1, "bs2": 0.1, "bn2": 0.1}
_CEILINGS = {"Omega_m": 5, "h": 2, "n_s": 2, "sigma8": 5}  # Far past any cosmology, and short of a slip in units.
_PERTURBATIVE_K_MAX = 0.15  # h/Mpc
_BANDS_PER_OCTAVE, _GROUPS_PER_OCTAVE, _ANGLE_GROUPS = 2, 4, 3


def _settle_evolution(model: FieldSettings) -> FieldSettings:
    evolution = model.evolution or ("lpt" if model.steps == 0 else "nbody")
    steps = _STEPS * (evolution == "nbody") if model.steps is None else model.steps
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


def _settle_box(settings: Settings, model: FieldSettings, data: FieldData) -> tuple[FieldSettings, Simulation]:
    """Fill in what the box and its data are."""
    stated, snapshot = data.stated, data.snapshot
    for key in ("box", "redshift") if data.observation else ():
        if stated[key] is None and getattr(model, key) is None:
            raise InputError(f"model.{key} is needed, since data.path does not state it")
    own_shape = snapshot and (snapshot.lattice or _shape_for_tracers(snapshot.box))
    shape = settle("model.shape", model.shape, stated.get("shape"), own_shape or _MOCK_SHAPE)
    defaults = _DEFAULTS | {
        "box": (_MOCK_CELL * np.array(shape)).tolist(),
        "redshift": min(settings.snapshots or [0.0]),
    }
    described = {key: settle(f"model.{key}", getattr(model, key), stated.get(key), defaults[key]) for key in DESCRIBING}
    model = _settle_evolution(model.updated(**described))
    if model.likelihood == "poisson" and model.deconvolve:
        raise InputError("model.deconvolve has no effect on counts in cells, with model.likelihood=poisson")
    if model.evolution == "linear" and settings.snapshots:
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
    if snapshot and snapshot.lattice and np.any(np.greater(sim.shape, snapshot.lattice)):
        raise InputError(f"model.shape={shape} is finer than the {list(snapshot.lattice)} particles of data.path")
    return model.updated(shape=list(sim.shape), box=list(sim.box)), sim


def _scale_cut(model: FieldSettings, sim: Simulation, from_snapshot: bool) -> float | None:
    if model.likelihood == "poisson":
        if model.k_max is not None:
            raise InputError(
                "model.k_max does not apply to counts in cells; with model.likelihood=poisson, use larger cells"
            )
        return None
    k_max = model.k_max
    if k_max is None and from_snapshot:
        # Gravity on a mesh holds to half the Nyquist frequency. Perturbation theory and redshift space fail sooner.
        k_max = float(np.pi / sim.cell.max() / 2)
        k_max = round(k_max if sim.steps and not model.rsd else min(k_max, _PERTURBATIVE_K_MAX), 4)
    if k_max is not None and k_max < (fundamental := 2 * np.pi / max(sim.box)):
        raise InputError(
            f"model.k_max={k_max:g} leaves no modes: the longest in the box has k = {fundamental:.3g} h/Mpc"
        )
    return k_max


def _check_parameters(model: FieldSettings, values: dict[str, float], free: list[str], has_table: bool) -> None:
    if has_table and (ignored := [name for name in free if name in _SHAPE_PARAMETERS]):
        raise InputError(
            f"model.free: {ignored[0]} shapes the spectrum, which the table in model.power fixes; "
            "hold it fixed, or use model.power=eisenstein_hu"
        )
    unused = {
        "b2": model.evolution == "linear",
        "bs2": model.evolution == "linear",
        "noise_amplitude": model.likelihood == "poisson",
    }
    for name in (name for name, is_unused in unused.items() if is_unused):
        if name in free or values[name] != _DEFAULT_VALUES[name]:
            raise InputError(
                f"{name} has no effect with model.evolution={model.evolution} and model.likelihood={model.likelihood}"
            )
    for name, ceiling in _CEILINGS.items():
        if values[name] > ceiling:
            hint = "; h is H0 over 100 km/s/Mpc" if name == "h" else ""
            raise InputError(f"model.parameters.{name}={values[name]:g} is past the limit of {ceiling}{hint}")
    if not values["noise_amplitude"] > 0:
        raise InputError(f"model.parameters.noise_amplitude must be positive, not {values['noise_amplitude']:g}")
    bounds = {name: model.priors[name].bounds if name in free else (values[name],) * 2 for name in values}
    for name in free:
        if name in _POSITIVE and bounds[name][0] < 0:
            raise InputError(f"model.priors.{name}.low must be 0 or more")
        if not bounds[name][0] < values[name] < bounds[name][1]:
            raise InputError(
                f"model.parameters.{name}={values[name]:g} lies outside model.priors.{name}, which spans {bounds[name]}"
            )
    if bounds["Omega_b"][1] >= bounds["Omega_m"][1]:
        raise InputError("model.priors.Omega_b.high must be below Omega_m, which includes the baryons")
    if bounds["w0"][1] + bounds["wa"][1] >= 0:
        raise InputError("model.priors allows w0 + wa ≥ 0, where matter never dominates; lower the high of w0 or wa")
    a = np.geomspace(1e-3, 1, 200)
    omega_m, omega_k, w0, wa = (values[name] for name in ("Omega_m", "Omega_k", "w0", "wa"))
    if np.any(omega_m + omega_k * a + (1 - omega_m - omega_k) * a ** (-3 * (w0 + wa)) * np.exp(3 * wa * (a - 1)) <= 0):
        raise InputError(
            f"model.parameters: a universe with Omega_m={omega_m:g} and Omega_k={omega_k:g} had no big bang"
        )


def _bands(
    sim: Simulation, rsd: bool, k_max: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
    """Each mode's band, its residuals' band and its group in the sampler's coordinates; then the bands' labels."""
    k, cosine = spectra.wavenumbers(sim.shape, sim.box)
    bands = spectra.logarithmic_bands(k, _BANDS_PER_OCTAVE)
    # Fingers of God show along the line of sight, and would be diluted among all directions.
    along = (cosine > 0.7) & rsd
    residual_bands = spectra.label(2 * bands + along, (bands >= 0) & (k <= (k_max or np.inf)))
    angle = np.minimum(_ANGLE_GROUPS * cosine, _ANGLE_GROUPS - 1).astype(int) * rsd
    shells = 2 * (spectra.logarithmic_bands(k, _GROUPS_PER_OCTAVE) + 1) + (k > (k_max or np.inf))
    groups = spectra.label(_ANGLE_GROUPS * shells + angle, np.ones(k.shape, bool))

    def describe(labels: np.ndarray) -> list[dict[str, Any]]:
        rows = zip(
            spectra.band_means(k, labels),
            spectra.band_means(along, labels),
            np.bincount(labels.ravel() + 1)[1:],
            strict=True,
        )
        return [
            {
                "label": f"k = {k:.2g} h/Mpc" + (" along the line of sight" if share == 1 else ""),
                "k": float(k),
                "count": int(count),
            }
            for k, share, count in rows
        ]

    return bands, residual_bands, groups, {"bands": describe(bands), "residual_bands": describe(residual_bands)}


def field_problem(settings: Settings, model: FieldSettings) -> Problem:
    for key in ("parameters", "priors", "free"):
        refuse_unknown(f"model.{key}", getattr(model, key) or (), PARAMETERS)
    data = read_field_data(settings.data, bool(model.rsd))
    model, sim = _settle_box(settings, model, data)
    snapshot, checksums, notes = data.snapshot, dict(data.checksums), []

    given = {name: value for name, value in data.parameters.items() if name in PARAMETERS}
    given |= {name: value for name, value in model.parameters.items() if value is not None}
    table = None
    if model.power != "eisenstein_hu":
        k_range = 2 * np.pi / max(sim.box), float(np.linalg.norm(np.pi / sim.cell))
        table, given["sigma8"] = read_power_table(existing(model.power, "model.power"), k_range, given.get("sigma8"))
        checksums["model.power"] = checksum(*table)
        notes.append(f"{model.power}: {len(table.k)} rows, used with σ8 = {given['sigma8']:.4f}")
    values = _DEFAULT_VALUES | given
    free = list(dict.fromkeys(["Omega_m", "sigma8"][table is not None :] if model.free is None else model.free))
    fixed, priors = split_free(values, free, model.priors)

    own_density = snapshot.count / math.prod(sim.box) if snapshot else None
    density = settings.data.tracer_density or data.stated.get("tracer_density") or own_density
    if density is None and data.observation:
        raise InputError("data.tracer_density is needed, since data.path does not state it")
    density = density or _MOCK_DENSITY
    if snapshot and not snapshot.whole and model.likelihood == "poisson":
        density = settle("data.tracer_density", settings.data.tracer_density, own_density, None)
    if data.observation and model.likelihood == "poisson" and data.observation.data.min() < 0:
        raise InputError("model.likelihood=poisson needs counts, but data.path has negative values")
    k_max = _scale_cut(model, sim, snapshot is not None)
    try:
        cosmo = cosmology_of(values, table)
    except ValueError as error:
        raise InputError(f"model.parameters.{error}") from None
    _check_parameters(model, values, free, table is not None)

    refuse_oversized(settings, sim, len(free))
    bands, residual_bands, groups, about = _bands(sim, bool(model.rsd), k_max)
    biased = any(name in free or values[name] or model.parameters.get(name) is not None for name in Bias._fields)
    spec = FieldModel(
        sim,
        linear=model.evolution == "linear",
        biased=biased,
        rsd=bool(model.rsd),
        assignment=str(model.assignment),
        deconvolve=bool(model.deconvolve),
        likelihood=str(model.likelihood),
        band_counts=(len(about["bands"]), len(about["residual_bands"])),
    )
    inputs = FieldInputs(fixed, priors, table, density * sim.cell_volume, k_max, bands, residual_bands)

    observation = data.observation
    truth = dict(observation.truth) if observation else {"parameters": data.parameters, "fields": {}}
    if settings.data.truth is not None:
        if settings.data.path is None:
            raise InputError("data.truth needs data.path: a mock has its own truth")
        truth["fields"] = {"linear": read_true_field(settings.data.truth, sim.shape)}
        checksums["data.truth"] = checksum(truth["fields"]["linear"])
    observe = (lambda _: observation._replace(truth=truth)) if observation else None
    if snapshot:
        observe = snapshot_observer(snapshot, spec, cosmo, inputs.tracers_per_cell, settings.data.seed, truth)
        kind = (
            "a whole simulation, so sampling adds the shot noise"
            if snapshot.whole
            else "tracers with their own shot noise"
        )
        notes.append(
            f"{settings.data.path}: {snapshot.count} particles, {own_density:.3g} per (Mpc/h)³, taken as {kind}"
        )
        if model.rsd:
            notes.append(
                "Moving them to redshift space"
                if snapshot.has_velocities
                else "They have no velocities, so are taken to be in redshift space"
            )
    cut = f", k ≤ {k_max:g} h/Mpc" if k_max else ""
    notes.append(
        f"{model.shape} cells in {model.box} Mpc/h at z = {sim.redshift:.4g}, {density:.3g} tracers per (Mpc/h)³{cut}"
    )

    model = model.updated(parameters=values, free=free, k_max=k_max, priors={name: model.priors[name] for name in free})
    snapshots = in_time_order(sim, settings.snapshots or [sim.redshift])
    settings = settings.updated(model=model, data=settings.data.updated(tracer_density=density), snapshots=snapshots)
    about |= {"attributes": {key: getattr(model, key) for key in DESCRIBING} | {"tracer_density": density}}
    about["bias"] = {name: values[name] for name in ("b1", "b2")}
    if model.likelihood == "poisson":
        # The total count's own scatter, which all bands share.
        about["residual_variance"] = (1 / inputs.tracers_per_cell + 10) / sim.size
    thinning = TracerThinning(model.likelihood == "poisson", inputs.tracers_per_cell, values["noise_amplitude"])
    return Problem(
        settings,
        spec,
        inputs,
        values,
        observe,
        checksums,
        groups={"_modes": groups},
        in_modes=True,
        start_spread=_START_SPREAD,
        thinning=None if spec.linear else thinning,
        fields=("linear", "density"),
        about=about,
        notes=tuple(notes),
    )
