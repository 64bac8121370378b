"""The values of a field's parameters, its power spectrum, and which of them are free."""

from typing import NamedTuple

import numpy as np

from ...models import Cosmology, PowerTable, Simulation, cosmology, growth_factor
from ...models.field import cosmology_of
from ...models.survey import SURVEY_DEFAULTS
from ...models.tracers import Bias
from ..errors import InputError, existing
from ..files.power_table import read_power_table, sigma8_of
from ..settings import FieldSettings, PriorSettings, settle
from .field_data import FieldData
from .problem import refuse_unknown

_DEFAULT_VALUES = (
    {name: getattr(Cosmology, name) for name in cosmology.PARAMETERS} | Bias()._asdict() | {"noise_amplitude": 1.0}
)
_SHAPE_PARAMETERS = ("Omega_m", "Omega_b", "h", "n_s")
_POSITIVE = ("Omega_m", "Omega_b", "h", "sigma8", "noise_amplitude", *SURVEY_DEFAULTS)
_CEILINGS = {"Omega_m": 5, "h": 2, "n_s": 2, "sigma8": 5}  # Far past any cosmology, and short of a slip in units.
_SIGMA8_TODAY = (0.7, 1.0)


class Parameters(NamedTuple):
    """The `values` of all, the names of the `free` ones, any P(k) `table`, and `notes` for the log.

    With `estimates_b1`, its value only holds the place of one that the data must give.
    """

    values: dict[str, float]
    free: list[str]
    table: PowerTable | None
    notes: list[str]
    estimates_b1: bool


def within_bounds(value: float, prior: PriorSettings) -> float:
    return float(np.clip(value, prior.bounds[0] + 1e-3, prior.bounds[1] - 1e-3))


def _cosmology(values: dict[str, float]) -> Cosmology:
    try:
        return cosmology_of(values, None)
    except ValueError as error:
        raise InputError(f"model.parameters.{error}") from None


def _power(model: FieldSettings, sim: Simulation, given: dict[str, float]) -> tuple[PowerTable, float, str]:
    """The table, today's σ8, and a note."""
    path = existing(model.power, "model.power")
    k_range = 2 * np.pi / max(sim.box), float(np.linalg.norm(np.pi / sim.cell))
    table, stated_redshift = read_power_table(path, k_range, given.get("h"))
    redshift = settle("model.power_redshift", model.power_redshift, stated_redshift, None, path)
    own = sigma8_of(table)
    note = f"{path}: {len(table.k)} rows, with σ8 = {own:.4g}" + (f" at z = {redshift:g}" if redshift else "")
    if "sigma8" in given:
        return table, given["sigma8"], f"{note}; its shape is used with σ8 = {given['sigma8']:.4g}"
    today = own / float(growth_factor(_cosmology(_DEFAULT_VALUES | given), 1 / (1 + redshift))) if redshift else own
    note += f", which grows to {today:.4g} today" * bool(redshift)
    if not _SIGMA8_TODAY[0] < today < _SIGMA8_TODAY[1]:
        raise InputError(
            f"{note}. That suggests another redshift or other units; set model.power_redshift, or to use its shape "
            "alone, set model.parameters.sigma8 to today's value"
        )
    return table, round(today, 5), note


def _usual_free(model: FieldSettings, data: FieldData, has_table: bool) -> list[str]:
    if data.is_initial_field:
        return []
    free = ["Omega_m", "sigma8"][has_table:]
    if data.biased:
        free += ["b1", "bn2"] if model.evolution == "linear" else Bias._fields
        # Not noise_amplitude: modes past the cut can mimic the noise through the bias, and it then collapses.
        free += SURVEY_DEFAULTS if data.survey else ()
    return free


def settle_parameters(model: FieldSettings, sim: Simulation, data: FieldData) -> Parameters:
    defaults = _DEFAULT_VALUES | (SURVEY_DEFAULTS if data.survey else {})
    own = {name: value for name, value in model.parameters.items() if value is not None}
    for key, names in (
        ("parameters", own),
        ("free", model.free or ()),
        ("priors", model.priors.keys() - SURVEY_DEFAULTS),
    ):
        refuse_unknown(f"model.{key}", names, defaults)
    if data.is_initial_field and (own or model.power != "eisenstein_hu"):
        key = f"parameters.{next(iter(own))}" if own else "power"
        raise InputError(f"model.{key} comes with the field in data.path; leave it unset")
    given = {name: value for name, value in data.parameters.items() if name in defaults} | own
    table, notes = None, []
    if model.power != "eisenstein_hu":
        table, given["sigma8"], note = _power(model, sim, given)
        notes.append(note)
    elif model.power_redshift is not None:
        raise InputError("model.power_redshift applies to a table in model.power")
    values = defaults | given
    free = list(dict.fromkeys(_usual_free(model, data, table is not None) if model.free is None else model.free))
    estimates_b1 = bool(data.biased and "b1" not in given and (data.tracers or data.observation))
    if estimates_b1 and "b1" not in free:
        raise InputError(
            "model.parameters.b1 is needed, since data.path holds biased tracers and model.free leaves it out; "
            "0 is that of the matter"
        )
    if estimates_b1:
        values["b1"] = within_bounds(values["b1"], model.priors["b1"])
    _cosmology(values)
    _check(model, values, free, table is not None)
    return Parameters(values, free, table, notes, estimates_b1)


def _check(model: FieldSettings, values: dict[str, float], free: list[str], has_table: bool) -> None:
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
    for name in _POSITIVE:
        if not values.get(name, 1) > 0:
            raise InputError(f"model.parameters.{name} must be positive, not {values[name]:g}")
    bounds = {name: model.priors[name].bounds if name in free else (values[name],) * 2 for name in values}
    if bounds.get("count_scatter", (0, 0))[1] > 1:
        raise InputError("count_scatter and model.priors.count_scatter.high must be at most 1")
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
