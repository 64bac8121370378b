"""The share of a warm run's time, from the command's start to its exit, that goes on gradients.

The arguments choose among the cases: 200 iterations on a 64³ snapshot, and the default experiment.
"""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
from retrodict.infer.algorithms import target
from retrodict.infer.cli import settings_from
from retrodict.infer.compilation.environment import usable_cores
from retrodict.infer.files import hdf5
from retrodict.infer.problems import pose

from ..reference import CAMB, SNAPSHOT
from .timing import header, row

CASES = {
    "fit": ["task=fit", f"data.path={SNAPSHOT}", f"model.power={CAMB}", "optimizer.tolerance=1e-6"],
    "sample": [],
}


def gradient_timer(overrides, data, threads):
    """A function that gives the seconds per bare gradient, with `threads` at work as the run's chains are."""
    problem, random = pose(settings_from(*overrides)), np.random.default_rng(0)
    spec = target.arrange(problem.model, dict.fromkeys(problem.inputs.priors, ()) | {"_modes": data.shape}, ["_modes"])
    position = np.append(np.full(spec.scalar_count, -0.3), random.standard_normal(data.size))
    inputs = jax.device_put((target.Conditions(problem.inputs, data, np.zeros(target.BASELINES)), position))
    gradient = jax.jit(partial(target.gradient, replace(spec, holds_scalars="task=fit" in overrides)))
    gradient(*inputs)

    def count(deadline):
        calls = 0
        while time.perf_counter() < deadline:
            calls += bool(jax.block_until_ready(gradient(*inputs)))
        return calls

    def measure():
        start = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            calls = sum(pool.map(count, [start + 4] * threads))
        return (time.perf_counter() - start) / calls

    return measure


def main(names):
    header("run", "seconds", "gradients", "ms each", "share in gradients")
    for name in names:
        overrides = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            command = [Path(sys.executable).with_name("retrodict"), *overrides]
            short = ["optimizer.iterations=1", "sampler.warmup=1", "sampler.draws=4", f"run_dir={folder}/cold"]
            subprocess.run([*command, *short], check=True, capture_output=True)
            data = hdf5.load(Path(folder, "cold/fit.h5"))[0]["data"]
            measure = gradient_timer(overrides, data, 1 if "task=fit" in overrides else min(usable_cores(), 4))
            before, start = measure(), time.perf_counter()
            subprocess.run([*command, f"run_dir={folder}/warm"], check=True, capture_output=True)
            seconds, each = time.perf_counter() - start, (before + measure()) / 2
            gradients = sum(json.loads(Path(folder, "warm/summary.json").read_text())["gradient_evaluations"].values())
        row(name, round(seconds), gradients, 1e3 * each, f"{gradients * each / seconds:.0%}")


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
