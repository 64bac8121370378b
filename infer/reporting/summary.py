"""The contents of summary.json."""

from typing import Any

import numpy as np

from ...models.spectra import cross_correlation
from ...models.survey import LANDMARK_SMOOTHING
from ..files.posterior import components
from . import verdict
from .results import Results
from .survey import survey_summary

type TextTable = tuple[list[str], list[list[str]]]  # Column titles, and rows.


def _finite(value: Any) -> Any:
    """JSON has no infinity and no NaN, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_finite(entry) for entry in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _fit(results: Results) -> dict[str, Any]:
    fit, attributes = results.fit, results.attributes
    errors = components(fit.get("errors", {}))
    values = components({name: fit["parameters"][name] for name in results.about["fitted"]})
    faults = verdict.fit_faults(attributes, results.about)
    shown = ("converged", "iterations", "gradient_rms", "log_evidence", "hessian_trace", "hessian_trace_error")
    return {
        "faults": faults,
        "parameters": {
            name: {"mean": float(value), "sd": float(errors.get(name, np.nan))} for name, value in values.items()
        },
        "gradient_evaluations": {"fit": attributes["gradient_evaluations"]},
        "fit": {key: attributes[key] for key in shown if key in attributes},
    }


def summarise(results: Results) -> dict[str, Any]:
    summary, draws, truth = _fit(results), results.draws, results.fit["truth"]
    if draws:
        scalars, bands = verdict.mixing(draws)
        values, steps = components(draws.posterior, 2), draws.sample_stats["n_steps"]
        faults = verdict.sampling_faults(draws, scalars, bands)
        summary |= {
            "faults": faults,
            "parameters": {
                name: {
                    "mean": float(values[name].mean(dtype=float)),
                    "sd": float(values[name].std(dtype=float)),
                    **entry._asdict(),
                }
                for name, entry in scalars.items()
            },
            "bands": {label: entry._asdict() for label, entry in bands.items()},
            "goodness_of_fit": verdict.goodness_of_fit(draws),
            "chains": steps.shape[0],
            "draws": steps.shape[1],
            "divergences": int(draws.sample_stats["diverging"].sum()),
        }
        summary["gradient_evaluations"] |= {"warmup": draws.about["warmup_gradients"], "sampling": int(steps.sum())}
    summary["faults"] += results.about.get("faults", [])
    if "survey" in results.about:
        summary["survey"] = survey_summary(results)
    for name, value in components(truth["parameters"]).items():
        if name in summary["parameters"]:
            summary["parameters"][name]["truth"] = float(value)
    if "bands" in results.about and "linear" in truth["fields"]:
        spectra = cross_correlation(
            results.estimates["linear"], truth["fields"]["linear"], results.about["attributes"]["box"]
        )
        summary["cross_correlation"] = {"k": spectra.k.round(5).tolist(), "r": spectra.correlation.round(5).tolist()}
    return {"converged": not summary["faults"]} | _finite(summary)


def headline(summary: dict[str, Any]) -> str:
    """The verdict in a sentence."""
    if "draws" in summary:
        return "Converged: every check passed." if summary["converged"] else "NOT CONVERGED: do not trust this run."
    return "The fit converged." if summary["converged"] else "The fit has NOT CONVERGED."


def _parameter_table(summary: dict[str, Any]) -> TextTable:
    formats = {"mean": ".5g", "sd": ".3g", "truth": ".5g", "r_hat": ".3f", "ess": ".0f"}
    titles = {"mean": "mean" if "draws" in summary else "fit", "r_hat": "R-hat", "ess": "ESS"}
    parameters = summary["parameters"]
    keys = [key for key in formats if any(key in row for row in parameters.values())]
    rows = [
        [name, *("–" if row.get(key) is None else format(row[key], formats[key]) for key in keys)]
        for name, row in parameters.items()
    ]
    return ["parameter", *(titles.get(key, key) for key in keys)], rows


def _landmark_table(summary: dict[str, Any]) -> TextTable:
    rows = [
        [
            name,
            f"{row['mean']:+.2f}",
            f"{row['sd']:.2f}",
            f"{row['mean'] / (row['sd'] or np.nan):+.1f}",
            f"{row['share_positive']:.1%}",
        ]
        for name, row in summary.get("survey", {}).get("landmarks", {}).items()
    ]
    return ["landmark", f"δ, smoothed by {LANDMARK_SMOOTHING:g} Mpc/h", "sd", "δ / sd", "draws with δ > 0"], rows


def tables(summary: dict[str, Any]) -> list[TextTable]:
    return [table for table in (_parameter_table(summary), _landmark_table(summary)) if table[1]]


def findings(summary: dict[str, Any]) -> list[str]:
    """The other figures that are worth a line."""
    lines, fit, gradients = [], summary["fit"], summary["gradient_evaluations"]
    if "draws" in summary:
        lines.append(
            f"{summary['chains']} chains of {summary['draws']} draws, with {summary['divergences']} divergent: "
            f"{gradients['warmup']:,} gradients in warm-up and {gradients['sampling']:,} in sampling."
        )
        if bands := summary["bands"].values():
            r_hat = max(band["r_hat"] or np.inf for band in bands)
            lines.append(
                f"The field's power in {len(bands)} bands: R-hat at most {r_hat:.3f}, "
                f"ESS at least {min(band['ess'] for band in bands):.0f}."
            )
    else:
        lines.append(f"{fit['iterations']} iterations of L-BFGS and the curvature took {gradients['fit']:,} gradients.")
        if fit.get("log_evidence") is not None:
            lines.append(f"Log evidence, by Laplace's method: {fit['log_evidence']:.3f}.")
        if fit.get("hessian_trace") is not None:
            lines.append(f"Trace of the Hessian: {fit['hessian_trace']:.4g} ± {fit['hessian_trace_error']:.2g}.")
    if white := summary.get("goodness_of_fit", {}).get("white_power"):
        worst = max(white, key=lambda row: abs(row["sigmas"] or 0))
        lines.append(
            f"The initial field has {white[0]['ratio']:.3f} times the prior's power. It departs most {worst['where']}: "
            f"{worst['ratio']:.2f} times, by {abs(worst['sigmas'] or 0):.1f} sd."
        )
    if (sigmas := summary.get("survey", {}).get("mean_in_prior_sd")) is not None:
        lines.append(f"The survey's mean initial density lies {sigmas:+.1f} of the prior's sd from the cosmic mean.")
    if curve := summary.get("cross_correlation"):
        shown = [k for k in (0.05, 0.1, 0.2, 0.3) if curve["k"] and curve["k"][0] <= k <= curve["k"][-1]]
        values = ", ".join(f"{np.interp(k, curve['k'], curve['r']):.3f} at k = {k}" for k in shown)
        lines += [f"Cross-correlation with the true linear field: {values} h/Mpc."] * bool(shown)
    return lines
