"""Gradients and seconds per effective sample. The arguments are those of `retrodict`.

The run is kept and can be continued. The time of a gradient comes from extending a copy of it, with warm stages.
"""

import json
import shutil
import sys
import tempfile

from retrodict.infer import run

from .timing import header, row

_TIMED_SHARE = 0.02


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def seconds_per_gradient(folder, overrides):
    summaries = [summary_of(folder)]
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        for added in (1, max(round(_TIMED_SHARE * summaries[0]["draws"]), 4)):
            draws = f"sampler.draws={summaries[-1]['draws'] + added}"
            summaries.append(summary_of(run(*overrides, draws, "sampler.target_ess=null", f"run_dir={copy}")))
    before, after = (summary["gradient_evaluations"]["sampling"] for summary in summaries[1:])
    return summaries[-1]["seconds"]["sample"] / (after - before)


def main(overrides):
    folder = run(*overrides)
    summary, seconds = summary_of(folder), seconds_per_gradient(folder, overrides)
    name, worst = min(summary["parameters"].items(), key=lambda item: item[1]["ess"])
    gradients = summary["gradient_evaluations"]
    cost = gradients["sampling"] / worst["ess"]
    header("worst scalar", "its ESS", "gradients / ESS", "seconds / ESS", "warm-up gradients a chain")
    row(name, round(worst["ess"]), round(cost), cost * seconds, gradients["warmup"] // summary["chains"])


if __name__ == "__main__":
    main(sys.argv[1:])
