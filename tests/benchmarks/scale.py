"""Memory against shards and draws, and what checkpoints cost. The arguments choose among `PARTS`."""

import json
import os
import sys
import tempfile
import time

from retrodict.infer import run
from retrodict.infer.algorithms import loop
from retrodict.infer.cli import settings_from
from retrodict.infer.cluster.memory import field_need
from retrodict.infer.problems import pose

from .timing import header, in_new_process, peak_growth, row

SHARDED = ("model.shape=256", "model.box=1024", "model.mesh_factor=1", "parallel.memory_gib=1000")
CHAIN = ("model.shape=32", "model.evolution=linear", "sampler=mclmc", "sampler.chains=1", "sampler.warmup=6")
CHAIN += ("sampler.target_ess=null", "optimizer.iterations=2")


def stage_memory(shards):
    """MiB on each device: by XLA's own account for the gradient and the largest stage, and by retrodict's estimate."""
    overrides = *SHARDED, f"parallel.shards={shards}", "sampler.chains=1"
    with tempfile.TemporaryDirectory() as folder:
        summary = json.loads((run(*overrides, "task=compile", f"run_dir={folder}") / "summary.json").read_text())
    stages, problem = summary["stages"], pose(settings_from(*overrides))
    estimate = field_need(problem.settings, problem.model.sim, 2, 1, 1).device
    largest = max(stage["memory_bytes"] for stage in stages.values())
    print({name: round(stage["memory_bytes"] * shards / 4 / 256**3) for name, stage in stages.items()}, file=sys.stderr)
    return [round(size / 2**20) for size in (stages["gradient"]["memory_bytes"], largest, estimate)]


def shards():
    header("shards", "gradient (MiB)", "largest stage (MiB)", "over its share", "estimate (MiB)")
    whole = None
    for count in (1, 4):
        os.environ["JAX_NUM_CPU_DEVICES"] = str(count)
        gradient, largest, estimate = in_new_process(stage_memory, count)
        whole = whole or largest
        row(count, gradient, largest, count * largest / whole, estimate)


def draws_memory(count):
    with tempfile.TemporaryDirectory() as folder:
        run(*CHAIN, "sampler.draws=4", f"run_dir={folder}/first")
        return peak_growth(lambda: run(*CHAIN, f"sampler.draws={count}", f"run_dir={folder}/second") and None)


def draws():
    header("draws", "growth of the peak resident size (MiB)")
    for count in (10, 1000):
        row(count, in_new_process(draws_memory, count))


def checkpoints():
    spent, save = [], loop.Loop._checkpoint

    def timed(self):
        start = time.perf_counter()
        save(self)
        spent.append(time.perf_counter() - start)

    loop.Loop._checkpoint = timed
    with tempfile.TemporaryDirectory() as folder:
        path = run(*CHAIN, "model.shape=64", "sampler.draws=250", "checkpoint_seconds=0", f"run_dir={folder}")
        seconds = json.loads((path / "summary.json").read_text())["seconds"]
    header("checkpoints", "seconds each", "share of the run")
    row(len(spent), sum(spent) / len(spent), f"{sum(spent) / (seconds['fit'] + seconds['sample']):.1%}")


PARTS = {"shards": shards, "draws": draws, "checkpoints": checkpoints}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
