"""Gradients and seconds per effective sample. The arguments are those of `retrodict`."""

import json
import sys
import tempfile

from retrodict.infer import run

from .timing import header, row


def main(overrides):
    with tempfile.TemporaryDirectory() as folder:
        run("task=compile", *overrides, f"run_dir={folder}")
        summary = json.loads((run(f"run_dir={folder}", *overrides) / "summary.json").read_text())
    name, worst = min(summary["parameters"].items(), key=lambda item: item[1]["ess"])
    gradients = summary["gradient_evaluations"]
    seconds_per_gradient = summary["seconds"]["sample"] / (gradients["warmup"] + gradients["sampling"])
    cost = gradients["sampling"] / worst["ess"]
    header("worst scalar", "its ESS", "gradients / ESS", "seconds / ESS", "warm-up gradients a chain")
    row(name, round(worst["ess"]), round(cost), cost * seconds_per_gradient, gradients["warmup"] // summary["chains"])


if __name__ == "__main__":
    main(sys.argv[1:])
