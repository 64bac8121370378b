"""Whether a run can be trusted. Each check returns what is wrong, and what to change."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..algorithms.samplers import MAX_TREE_DEPTH
from ..algorithms.schedule import energy_error_share
from ..files.posterior import Draws, components

MAX_R_HAT, MIN_ESS = 1.05, 100
MAX_ENERGY_ERROR = 5e-4
_MAX_DIVERGENT, _MAX_SATURATED, _MAX_REPEATED = 0.005, 0.25, 0.8
_MAX_SIGMAS, _MAX_SURVEY_MEAN = 4.5, 3.3
_MIN_TURNING_POINT = 2
_SMALLER_MCLMC_STEPS = "Lower sampler.energy_error 100 times to halve the step"


class Mixing(NamedTuple):
    """The rank-normalised split R-hat and the bulk ESS (Vehtari et al. 2021, arXiv:1903.08008)."""

    r_hat: float
    ess: float


def _watched(draws: Draws) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Each scalar, and the field's power in each band, as (chain, draw)."""
    bands = draws.about.get("bands", [])
    return components(draws.posterior, 2), {
        band["label"]: draws.spectra["band_power"][..., row] for row, band in enumerate(bands)
    }


def _mixing(values: np.ndarray) -> Mixing:
    from arviz_stats.base.array import array_stats  # Slow to import.

    values = values.astype(float)
    # A lone chain is judged by its two halves.
    halves = values if len(values) > 1 else values[0, : values.shape[1] // 2 * 2].reshape(2, -1)
    if halves.shape[1] < 4 or not np.isfinite(values).all():
        return Mixing(np.inf, 0.0)
    with warnings.catch_warnings(action="ignore"):  # Frozen chains divide by zero.
        r_hat, ess = np.array([array_stats.rhat(halves), array_stats.ess(values)], float).tolist()
    return Mixing(r_hat if np.isfinite(r_hat) else np.inf, ess if np.isfinite(ess) else 0.0)


def mixing(draws: Draws) -> tuple[dict[str, Mixing], dict[str, Mixing]]:
    """Of each scalar, and of the field's power in each band."""
    scalars, bands = _watched(draws)
    # A deterministic site, or part of a latent such as a Cholesky factor, can be constant. A whole latent cannot.
    latents = {name: own for name, own in draws.posterior.items() if name in draws.about.get("latents", ())}
    stuck = components({name: own for name, own in latents.items() if np.all(own == own[0, 0])}, 2)
    varying = {name: values for name, values in scalars.items() if np.ptp(values) != 0 or name in stuck} or scalars
    return {name: _mixing(values) for name, values in varying.items()}, {
        name: _mixing(values) for name, values in bands.items()
    }


def worst_mixing(draws: Draws) -> tuple[float, float]:
    """The lowest ESS and the highest R-hat."""
    found = [entry for part in mixing(draws) for entry in part.values()]
    return min((entry.ess for entry in found), default=0), max((entry.r_hat for entry in found), default=np.inf)


def _mixing_faults(scalars: dict[str, Mixing], bands: dict[str, Mixing], sampler: str) -> Iterator[str]:
    found = scalars | {f"the power at {label}": entry for label, entry in bands.items()}
    if not found:
        yield "The model has no site small enough to watch, so mixing is unknown. Add a numpyro.deterministic summary."
        return
    name = max(found, key=lambda name: found[name].r_hat)
    if found[name].r_hat >= MAX_R_HAT:
        yield (
            f"The chains disagree on {name}: R-hat is {found[name].r_hat:.3f}, and must be under {MAX_R_HAT}. "
            "Raise sampler.draws; if it stays high, raise sampler.warmup."
        )
    name = min(found, key=lambda name: found[name].ess)
    if found[name].ess < MIN_ESS:
        yield (
            f"The run is too short: the ESS of {name} is {found[name].ess:.0f}, and must be at least {MIN_ESS}. "
            "Raise sampler.draws and sampler.target_ess; the same command then extends it."
        ) + " On a large field, sampler=hmc or sampler=mclmc needs fewer gradients." * bool(bands and sampler == "nuts")


def _sampler_faults(draws: Draws) -> Iterator[str]:
    statistics, is_mclmc = draws.sample_stats, draws.about["sampler"] == "mclmc"
    smaller_steps = _SMALLER_MCLMC_STEPS if is_mclmc else "Raise sampler.target_accept"
    watched = [values for part in _watched(draws) for values in part.values()]
    if watched and watched[0].shape[1] > 1:
        repeated = np.all([values[:, 1:] == values[:, :-1] for values in watched], axis=0).mean(axis=1)
        if frozen := np.flatnonzero(repeated > _MAX_REPEATED).tolist():
            yield (
                f"Chain {frozen[0]} is frozen: {repeated[frozen[0]]:.0%} of its draws repeat the last. "
                f"{smaller_steps}, or raise sampler.warmup."
            )
    if (diverging := statistics["diverging"].astype(bool)).mean() > _MAX_DIVERGENT:
        yield (
            f"{diverging.sum()} of {diverging.size} draws diverged or met a value that is not finite, so part of the "
            f"posterior may be missing. {smaller_steps}, or keep the priors to where the model is defined."
        )
    if (saturated := np.mean(statistics["n_steps"] >= 2**MAX_TREE_DEPTH - 1)) > _MAX_SATURATED:
        yield f"{saturated:.0%} of the trajectories were cut off at tree depth {MAX_TREE_DEPTH}. Raise sampler.warmup."
    limit = MAX_ENERGY_ERROR * energy_error_share(draws.about.get("size", 1))
    if is_mclmc and (error := statistics["energy_error"].mean(axis=1).max()) > limit:
        yield (
            f"MCLMC's energy error has a variance of {error:.1e} per dimension, and over {limit:.0e} it "
            f"biases the draws. {_SMALLER_MCLMC_STEPS}, or use sampler=nuts."
        )


def _departure(power: np.ndarray, count: int, shared_variance: float) -> float:
    """How many sd the posterior mean of `power`, the mean square of `count` unit normals, lies from 1.

    Over repeated data, single draws of it have a variance of 2 / count. Their mean's is less by the posterior's own.
    """
    prior = 2 / count
    variance = max(prior - power.var(), prior / 4) + shared_variance
    # The cube root makes a χ² nearly normal (Wilson & Hilferty 1931).
    return float(3 * (np.cbrt(power.mean()) - 1) / np.sqrt(variance))


def goodness_of_fit(draws: Draws) -> dict[str, list[dict[str, Any]]]:
    """The power of the residuals and of the initial white noise, over what the model expects: in all, then by band."""
    found = {}
    for name, key in (("residual_power", "residual_bands"), ("white_power", "bands")):
        if bands := draws.about.get(key):
            power, counts = draws.spectra[name].astype(float), np.array([band["count"] for band in bands])
            shared = draws.about.get("residual_variance", 0) if name == "residual_power" else 0
            rows = [("in all", power @ counts / counts.sum(), counts.sum())]
            rows += [(f"at {band['label']}", power[..., row], band["count"]) for row, band in enumerate(bands)]
            found[name] = [
                {"where": where, "ratio": float(values.mean()), "sigmas": _departure(values, count, shared)}
                for where, values, count in rows
            ]
    return found


def _fit_faults(goodness: dict[str, list[dict[str, Any]]], about: dict[str, Any]) -> Iterator[str]:
    advice = "Check model.noise and the right-hand side."
    if "survey" in about:
        advice = (
            "Check the selection if it is at low k; otherwise raise survey.cell, or free the bias and count_scatter."
        )
    elif "bands" in about:
        advice = (
            "Lower model.k_max if it is at high k alone; otherwise check data.tracer_density, "
            "or free noise_amplitude and the bias."
        )
    for name, subject in (("residual_power", "The residuals have"), ("white_power", "The initial field has")):
        worst = max(goodness.get(name, []), key=lambda row: abs(row["sigmas"]), default=None)
        if worst and not abs(worst["sigmas"]) < _MAX_SIGMAS:
            yield (
                f"The model does not fit the data. {subject} {worst['ratio']:.2f} times the expected power "
                f"{worst['where']}, {abs(worst['sigmas']):.0f} sd away. {advice}"
            )


def _bias_faults(draws: Draws) -> Iterator[str]:
    """Past the turning point of b1 δ + b2 δ², a peak has two explanations, and chains cannot pass between them."""
    if "bias" not in draws.about:
        return
    bias, stated = draws.about["bias"] | draws.posterior, draws.about["attributes"]
    variance = draws.spectra["band_power"] @ [band["count"] for band in draws.about["bands"]] / np.prod(stated["box"])
    sd = np.sqrt(variance) / (1 + stated["redshift"])  # The growth factor is a little over the scale factor.
    if np.median(2 * np.abs(bias["b2"]) * sd * _MIN_TURNING_POINT - np.abs(1 + bias["b1"])) > 0:
        yield (
            f"b2 is so large that the bias turns round within {_MIN_TURNING_POINT} sd of the mean density. Troughs can "
            "then pass for peaks, and chains can agree on a wrong field. Use larger cells, or narrow model.priors.b2."
        )


def _survey_faults(draws: Draws) -> Iterator[str]:
    """One mode, which its band would hide: a bias that is too stiff is made up for by the survey's mean density."""
    if abs(sigmas := float(np.mean(draws.spectra.get("survey_mean", 0)))) > _MAX_SURVEY_MEAN:
        yield (
            f"The survey as a whole comes out {abs(sigmas):.1f} sd {'over' if sigmas > 0 else 'under'}dense, which the "
            "prior all but rules out. Check the radial profile, or free more of the bias."
        )


def sampling_faults(draws: Draws, scalars: dict[str, Mixing], bands: dict[str, Mixing]) -> list[str]:
    """Empty if the run has converged."""
    return [
        *_mixing_faults(scalars, bands, draws.about["sampler"]),
        *_sampler_faults(draws),
        *_bias_faults(draws),
        *_survey_faults(draws),
        *_fit_faults(goodness_of_fit(draws), draws.about),
    ]


def fit_faults(attributes: dict[str, Any], about: dict[str, Any]) -> list[str]:
    """Empty if L-BFGS has converged, to a model that fits the data."""
    if attributes["converged"]:
        power, count = attributes.get("residual_power"), sum(band["count"] for band in about.get("residual_bands", []))
        # A fit absorbs some of the noise, so only an excess tells.
        if power is None or _departure(np.array(power), count, about.get("residual_variance", 0)) < _MAX_SIGMAS:
            return []
        return [
            f"The residuals have {power:.3g} times the expected power. The fit may be at a local maximum: raise "
            "optimizer.starts. Otherwise check the model and its noise level."
        ]
    cause = "L-BFGS stopped short of the maximum"
    if "gradient_rms" in attributes:
        cause += f", with an rms gradient of {attributes['gradient_rms']:.2g}"
    elif not attributes["definite"]:
        cause = "The fit is not at a maximum, or the data and priors leave a direction free"
    advice = "Raise optimizer.iterations; the same command then continues it."
    if not attributes["exhausted"]:
        advice = "Try more optimizer.starts, a lower optimizer.tolerance, or precision=float64."
    return [f"{cause}. {advice}"]
