"""Gradients per effective sample on a masked mock with a falling selection, and on the same box observed whole.

The arguments are added to both runs' settings.
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
from retrodict.infer import run
from retrodict.infer.problems import selection

from ..surveys import write_profile
from .timing import header, row

PROFILE = Path("outputs/falling_profile.txt")
SURVEY = (f"survey.profile={PROFILE}", "survey.latitude_cut=20", "survey.max_redshift=0.035", "model.shape=24")
RUN = ("model.parameters.b1=0.5", "sampler=mclmc", "sampler.chains=2", "sampler.draws=1000", "sampler.target_ess=null")


def show(name, overrides):
    summary = json.loads((run(*SURVEY, *RUN, "optimizer.iterations=1", *overrides) / "summary.json").read_text())
    gradients = summary["gradient_evaluations"]["sampling"]
    worst, ess = min(((key, own["ess"]) for key, own in summary["parameters"].items()), key=lambda pair: pair[1])
    band_ess = min(band["ess"] for band in summary["bands"].values())
    row(name, worst, round(ess), round(gradients / ess), round(gradients / band_ess), summary["converged"])


def main(overrides):
    write_profile(PROFILE, 0.02, 0.012)
    masked = selection.cell_averages

    def everywhere(*arguments):
        """The survey's mean density, in every cell."""
        density, covered = masked(*arguments)
        return np.full(density.shape, density[covered > 0.5].mean()), np.ones(density.shape)

    header("case", "worst scalar", "its ESS", "gradients / ESS", "the same for the worst band", "converged")
    show("survey", overrides)
    with patch.object(selection, "cell_averages", everywhere):
        show("periodic box", overrides)


if __name__ == "__main__":
    main(sys.argv[1:])
