"""`task=report` on a folder of runs: their chains as one run."""

import shutil
from typing import Any

import numpy as np

from ..algorithms import tally
from ..errors import InputError
from ..files import atomic
from ..files.posterior import Draws, load_draws, save_draws
from ..files.run_folder import CONFIG, FIELDS, FIT, POSTERIOR, RunFolder, difference

COMBINED = "combined"
# These change how the posterior is explored, and not what it is.
_MAY_DIFFER = ("seed", "sampler.chains", "sampler.warmup", "sampler.field_draws", "optimizer.", "parallel.")


def runs_in(parent: RunFolder) -> list[RunFolder]:
    """The run folders directly within a folder, apart from those that combine others."""
    folders = (RunFolder(path.parent) for path in sorted(parent.path.glob(f"*/{CONFIG}")))
    return [folder for folder in folders if "combines" not in (folder.settings() or ["combines"])]


def _checked_settings(runs: list[RunFolder]) -> list[dict[str, Any]]:
    settings, seeds = [run.settings() or {} for run in runs], {}
    for run, own in zip(runs, settings, strict=True):
        if missing := [name for name in (POSTERIOR, FIELDS, FIT) if not (run / name).exists()]:
            raise InputError(f"task=report: {run.path} has no {missing[0]} yet, so it cannot be combined")
        if found := difference(own, settings[0], _MAY_DIFFER):
            raise InputError(f"task=report: cannot combine {run.path} with {runs[0].path}, since it has {found}")
        if own["models_digest"] != settings[0]["models_digest"]:
            raise InputError(f"task=report: {run.path} and {runs[0].path} were made by different versions of the model")
        if (twin := seeds.setdefault(own["seed"], run)) is not run:
            raise InputError(f"task=report: {twin.path} and {run.path} share seed={own['seed']}, and so their chains")
    return settings


def _joined_draws(parts: list[Draws]) -> Draws:
    """As long as the shortest."""
    count = min(part.sample_stats["n_steps"].shape[1] for part in parts)
    groups = [
        {name: np.concatenate([group[name][:, :count] for group in same]) for name in same[0]}
        for same in zip(*(part[:-1] for part in parts), strict=True)
    ]
    warmup = sum(part.about["warmup_gradients"] for part in parts)
    return Draws(*groups, about=parts[0].about | {"warmup_gradients": warmup})  # pyright: ignore[reportCallIssue]


def _joined_fields(runs: list[RunFolder], parts: list[Draws], precision: str) -> dict[str, Any]:
    """The moments are of all draws, even those past the shortest run's end."""
    tallies, fields = [], [run.load(FIELDS)[0] for run in runs]
    for own, part in zip(fields, parts, strict=True):
        chains, draws = part.sample_stats["n_steps"].shape
        scatter = {name: sd.astype(float) ** 2 * (chains * draws - 1) / chains for name, sd in own["sd"].items()}
        for chain in range(chains):
            thinned = {
                str(number + 1): {name: values[chain, index] for name, values in own["draws"].items()}
                for index, number in enumerate(own["draw_numbers"])
            }
            tallies.append({"count": draws, "mean": own["mean"], "scatter": scatter, "thinned": thinned})
    return tally.pooled_fields(tallies, precision) | {"data": fields[0]["data"]}


def combine(parent: RunFolder) -> RunFolder:
    """Write the chains of the runs within `parent` to one more folder there."""
    runs, combined = runs_in(parent), RunFolder(parent / COMBINED)
    settings = _checked_settings(runs)
    if combined.path.exists() and any(combined.path.glob("[!.]*")) and "combines" not in (combined.settings() or {}):
        raise InputError(f"task=report: {combined.path} holds other files, which would be overwritten")
    parts = [draws for run in runs if (draws := load_draws(run))]
    with combined.locked():
        combined.write_settings(settings[0] | {"combines": [run.path.name for run in runs]})
        with atomic.replacing(combined / FIT) as draft:
            shutil.copyfile(runs[0] / FIT, draft)
        save_draws(combined, _joined_draws(parts))
        combined.save(FIELDS, _joined_fields(runs, parts, settings[0]["precision"]))
    return combined
