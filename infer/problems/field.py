"""Poses `model=field`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...models import Simulation
from ...models.field import FieldInputs, FieldModel, cosmology_of
from ...models.snapshots import in_time_order
from ...models.survey import SurveyModel
from ...models.tracers import Bias
from ..cluster.memory import refuse_oversized
from ..compilation.stages import Stages
from ..errors import InputError
from ..settings import FieldSettings, Settings, settle
from .field_bands import field_bands
from .field_box import scale_cut, settle_box
from .field_data import DESCRIBING, FieldData
from .field_input import read_field_data, read_true_field
from .field_parameters import settle_parameters, within_bounds
from .linear_theory import estimate_b1, linear_theory, survey_preconditioner
from .painting import painted
from .problem import Observation, Problem, checksum, split_free
from .survey import describe_residuals
from .thinning import TracerThinning

_MOCK_DENSITY = 1e-3
_MAX_PRIOR_SDS = 5
# A field that first meets large higher-order biases explains peaks by voids and tides, and takes long to unlearn that.
_START_SPREAD = {"b2": 0.1, "bs2": 0.1, "bn2": 0.1, "mean_density": 0.3, "count_scatter": 0.3}
_RIDGE_START_SPREAD = _START_SPREAD | {"sigma8": 0.3, "Omega_m": 0.3}


def _tracer_density(settings: Settings, model: FieldSettings, sim: Simulation, data: FieldData) -> float:
    """Per (Mpc/h)³."""
    setting, tracers = settings.data.tracer_density, data.tracers
    own = tracers.count / math.prod(sim.box) if tracers else data.stated.get("tracer_density")
    if (tracers and not tracers.whole and model.likelihood == "poisson") or (data.survey and data.observation):
        return settle("data.tracer_density", setting, own, None)
    if data.observation and not (setting or own or data.is_initial_field):
        raise InputError("data.tracer_density is needed, per (Mpc/h)³, since data.path does not state it")
    return setting or own or _MOCK_DENSITY


def _observer(
    settings: Settings, spec: FieldModel, data: FieldData, inputs: FieldInputs, values: dict[str, float]
) -> tuple[Callable[[Stages], Observation] | None, dict[str, str]]:
    """What gives the observation, with any truth, and the truth's checksum."""
    observation, checksums = data.observation, {}
    truth: dict[str, Any] = dict(observation.truth) if observation else {"parameters": data.parameters, "fields": {}}
    if settings.data.truth is not None:
        truth["fields"] = {"linear": read_true_field(settings.data.truth, spec.sim.shape)}
        checksums["data.truth"] = checksum(truth["fields"]["linear"])
    if data.tracers:
        if spec.likelihood == "poisson" and data.biased and data.tracers.count != data.tracers.rows:
            raise InputError("model.likelihood=poisson needs equal weights; set data.columns.weight=false")
        cosmo, seed = cosmology_of(values, inputs.power_table), settings.data.seed
        return partial(painted, data.tracers, spec, cosmo, inputs.tracers_per_cell, seed, truth), checksums
    return observation and (lambda _: observation._replace(truth=truth)), checksums


def _within_prior(b1: float, problem: Problem) -> tuple[float, list[str]]:
    """The nearest value that the prior allows, and a fault for the verdict if the prior all but rules `b1` out."""
    assert isinstance(problem.settings.model, FieldSettings)
    prior = problem.settings.model.priors["b1"]
    fault = (
        f"The data cluster as for b1 = {b1:.2g}, far from its prior. Check the redshift, the weights and any "
        "selection; if the bias is real, set model.priors.b1 and model.parameters.b1."
    )
    is_far = bool(prior.sd and abs(b1 - (prior.mean or 0)) > _MAX_PRIOR_SDS * prior.sd)
    return within_bounds(b1, prior), [fault] * is_far


def _completed(needs_b1: bool, problem: Problem, stages: Stages) -> Problem:
    """With a survey's preconditioner, and if the data must tell it, the bias that a fit holds."""
    spec, inputs, values = problem.model, problem.inputs, problem.values
    assert isinstance(spec, FieldModel)
    theory = linear_theory(stages, spec, cosmology_of(values, inputs.power_table))
    if needs_b1 and problem.observe:
        observation = problem.observe(stages)
        estimate = estimate_b1(spec, inputs, theory, observation.data)
        b1, faults = _within_prior(estimate, problem)
        held = ", which the fit holds" if b1 == estimate else f"; the fit holds {b1:.2f}, at its prior's bound"
        values, note = values | {"b1": b1}, f"The power on large scales suggests b1 = {estimate:.2f}{held}"
        about, notes = problem.about | {"faults": problem.about["faults"] + faults}, (*problem.notes, note, *faults)
        problem = replace(problem, values=values, observe=lambda _: observation, about=about, notes=notes)
    if inputs.survey:
        inputs = inputs._replace(preconditioner=survey_preconditioner(spec, inputs, theory, values))
    return replace(problem, inputs=inputs)


def field_problem(settings: Settings, model: FieldSettings) -> Problem:
    data = read_field_data(settings, model)
    model, sim = settle_box(settings, model, data)
    values, free, table, parameter_notes, needs_b1 = settle_parameters(model, sim, data)
    fixed, priors = split_free(values, free, model.priors)
    density = _tracer_density(settings, model, sim, data)
    k_max, faults = scale_cut(model, sim, data)
    refuse_oversized(settings, sim, len(free))

    survey = data.survey and data.survey.arrays
    bands, residual_bands, groups, about = field_bands(sim, bool(model.rsd) and not survey, k_max)
    spec = (SurveyModel if survey else FieldModel)(
        sim,
        linear=model.evolution == "linear",
        biased=any(name in free or values[name] or model.parameters.get(name) is not None for name in Bias._fields),
        rsd=bool(model.rsd),
        assignment=str(model.assignment),
        deconvolve=bool(model.deconvolve),
        likelihood=str(model.likelihood),
        band_counts=(len(about["bands"]), len(about["residual_bands"])),
        on_ridge=data.biased and {"sigma8", "b1"} <= set(free),
    )
    per_cell = density * sim.cell_volume
    inputs = FieldInputs(fixed, priors, table, per_cell, k_max, bands, residual_bands, survey)
    observe, checksums = _observer(settings, spec, data, inputs, values)
    checksums |= data.checksums | ({"model.power": checksum(*table)} if table else {})

    about["attributes"] = {key: getattr(model, key) for key in DESCRIBING} | {"tracer_density": density}
    about |= {"bias": {name: values[name] for name in ("b1", "b2")}, "faults": faults}
    about["noise"] = {
        name: values[name] for name in ("noise_amplitude", "mean_density", "count_scatter") if name in values
    }
    about["k_max"] = k_max
    if data.survey:
        about |= {"survey": data.survey.about} | describe_residuals(about, per_cell * data.survey.arrays.selection)
    elif model.likelihood == "poisson":
        about["residual_variance"] = (1 / per_cell + 10) / sim.size  # The total count's, which all bands share.
    grid = f"{model.shape} cells in {np.round(sim.box, 3).tolist()} Mpc/h at z = {sim.redshift:.4g}"
    grid += f", {density:.3g} tracers per (Mpc/h)³" + (f", k ≤ {k_max:g} h/Mpc" if k_max else "")

    stated = values | {"b1": None} if needs_b1 else values
    model = model.updated(parameters=stated, free=free, k_max=k_max, priors={name: model.priors[name] for name in free})
    snapshots = in_time_order(sim, settings.snapshots or [sim.redshift])
    settings = settings.updated(model=model, data=settings.data.updated(tracer_density=density), snapshots=snapshots)
    selection = survey.selection if survey else 1.0
    spread = _RIDGE_START_SPREAD if spec.on_ridge else _START_SPREAD
    # b1 stays free to match the data's amplitude, and bn2 does no harm.
    narrowed = {name: prior for name, prior in priors.items() if spec.on_ridge and name not in ("b1", "bn2")}
    thinning = TracerThinning(model.likelihood == "poisson", per_cell, values["noise_amplitude"], selection, narrowed)
    return Problem(
        settings,
        spec,
        inputs,
        values,
        observe,
        checksums,
        complete=partial(_completed, needs_b1) if needs_b1 or survey else None,
        groups={"_modes": groups},
        in_modes=True,
        start_spread={name: share for name, share in spread.items() if name in values},
        thinning=None if spec.linear else thinning,
        fields=("linear", "density", "matter"),
        about=about,
        stored={"survey": data.survey.as_tree()} if data.survey else {},
        notes=(*data.notes, *parameter_notes, grid),
    )
