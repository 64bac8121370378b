"""Runs that are killed, run out of disk, come from an earlier release, or are parts of one."""

import errno
import multiprocessing
import shutil
import signal
import subprocess
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from retrodict.infer import InputError, run
from retrodict.infer.algorithms import chain, lbfgs, loop
from retrodict.infer.errors import RunError
from retrodict.infer.files import atomic, hdf5

from .conftest import COMMAND, run_summary, summary_of
from .reference import DATA

ODE = ("model=ode", "optimizer.starts=1", "sampler.chains=2", "sampler.warmup=30", "sampler.target_ess=null")
FIELD = ("model.shape=8", "model.steps=2", "sampler.chains=2", "sampler.target_ess=null")
KILLS = 20


def stored(folder, name):
    return hdf5.load(Path(folder, name))[0]


def test_a_run_that_is_stopped_killed_and_extended_ends_as_an_unbroken_one(tmp_path):
    settings = [*ODE, "checkpoint_seconds=0"]
    whole = run(*settings, "sampler.draws=3000", "run_dir=whole")
    checkpoint = tmp_path / "broken/checkpoint.h5"
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        before = checkpoint.exists() and checkpoint.stat().st_mtime_ns
        with subprocess.Popen(
            [COMMAND, *settings, "sampler.draws=1000000", "run_dir=broken"], stderr=subprocess.DEVNULL
        ) as process:
            while (checkpoint.exists() and checkpoint.stat().st_mtime_ns) == before and process.poll() is None:
                time.sleep(0.005)
            process.send_signal(number)
        assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
    run(*settings, "sampler.draws=2900", "run_dir=broken")
    broken = run(*settings, "sampler.draws=3000", "run_dir=broken")
    assert_array_equal(*(stored(folder, "posterior.nc")["posterior"]["rate"][:, :3000] for folder in (broken, whole)))


def run_counting_steps(overrides, steps):
    """A run that saves after every few steps, and that is slow enough to be killed at a chosen one."""
    loop._CHUNK_SECONDS, loop._MAX_CHECKPOINT_SHARE = 0.01, 0.5
    job = lbfgs.Fit if "task=fit" in overrides else chain.Chain
    step = job.step

    def counted(self):
        step(self)
        steps.value += 1
        time.sleep(0.02)

    job.step = counted
    run(*overrides)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["task=fit", "sampler=nuts", "sampler=hmc", "sampler=mclmc"])
def test_twenty_kills_at_random_moments_change_no_bit(method):
    fitting = method == "task=fit"
    length = ["optimizer.iterations=150", "optimizer.tolerance=1e-9"] if fitting else ["optimizer.iterations=2"]
    settings = [*FIELD, method, *length, "sampler.warmup=25", "sampler.draws=70", "checkpoint_seconds=0"]
    whole, random = run(*settings, "run_dir=whole"), np.random.default_rng(0)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "retrodict.infer.tasks"])
    phases, half_written = set(), 0
    for kill in range(KILLS):
        steps = context.RawValue("i")
        process = context.Process(target=run_counting_steps, args=([*settings, "run_dir=broken"], steps))
        process.start()
        wanted = random.integers(2, 6 if fitting else 22)
        while process.is_alive() and steps.value < wanted:
            time.sleep(0.002)
        time.sleep(random.uniform(0, 0.02))
        while kill % 3 == 0 and process.is_alive() and not list(Path("broken").glob(f".*{atomic.PARTIAL}")):
            time.sleep(0.0005)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        half_written += bool(list(Path("broken").glob(f".*{atomic.PARTIAL}")))
        if not fitting and (state := stored("broken", "checkpoint.h5").get("chains", {}).get("0")):
            phases.add("fit" if "fit" in state else "sampling" if state["tally"]["count"] else "warm-up")
    assert half_written
    assert fitting or {"warm-up", "sampling"} <= phases
    broken = run(*settings, "run_dir=broken")
    for name in ["fit.h5"] if fitting else ["posterior.nc", "fields.h5"]:
        jax.tree.map(assert_array_equal, stored(broken, name), stored(whole, name))


def test_a_full_disk_is_named_and_leaves_the_last_checkpoint_whole(monkeypatch):
    folder = run(*ODE, "sampler.draws=10")
    before = (folder / "checkpoint.h5").read_bytes()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(RunError, match="is full"):
        patch.setattr("os.fsync", full)
        run(*ODE, "sampler.draws=20")
    assert (folder / "checkpoint.h5").read_bytes() == before
    assert run_summary(*ODE, "sampler.draws=20")["draws"] == 20


def test_a_run_of_format_1_is_reported_and_extended():
    shutil.copytree(DATA / "format_1", "old")
    before = stored("old", "posterior.nc")["posterior"]["sigma8"]
    assert run_summary("task=report", "run_dir=old")["parameters"]["sigma8"]["mean"] == pytest.approx(before.mean())
    settings = "model.shape=4", "model.evolution=linear", "sampler.chains=2", "sampler.warmup=20"
    after = stored(run(*settings, "sampler.draws=20", "run_dir=old"), "posterior.nc")["posterior"]["sigma8"]
    assert_array_equal(after[:, :10], before)
    assert np.ptp(after[:, 10:], axis=1).all()


def test_chains_of_separate_runs_are_combined():
    lengths = "sampler.draws=16", "sampler.field_draws=16"
    parts = [run(*ODE, *lengths, f"seed={seed}", f"run_dir=all/{seed}") for seed in (0, 1)]
    for _ in range(2):
        combined = run("task=report", "run_dir=all")
    rates = np.concatenate([stored(part, "posterior.nc")["posterior"]["rate"] for part in parts])
    assert_array_equal(stored(combined, "posterior.nc")["posterior"]["rate"], rates)
    assert summary_of(combined)["parameters"]["rate"]["mean"] == pytest.approx(rates.mean())
    fields = stored(combined, "fields.h5")
    for name, draws in fields["draws"].items():
        assert draws.shape[:2] == (4, 16)
        assert_allclose(fields["mean"][name], draws.mean(axis=(0, 1)), rtol=1e-5)
        assert_allclose(fields["sd"][name], draws.std(axis=(0, 1), ddof=1), rtol=1e-3)
    assert fields["draws"]

    run(*ODE, "seed=2", "sampler.draws=8", "run_dir=all/2")
    assert [run_summary("task=report", "run_dir=all")[key] for key in ("chains", "draws")] == [6, 8]
    shutil.copytree("all/2", "all/3")
    with pytest.raises(InputError, match="share seed=2"):
        run("task=report", "run_dir=all")
    config = Path("all/3/config.yaml")
    config.write_text(config.read_text().replace("models_digest: ", "models_digest: older #"))
    with pytest.raises(InputError, match="different versions of the model"):
        run("task=report", "run_dir=all")
    run(*ODE, "seed=4", "data.seed=1", "sampler.draws=8", "run_dir=all/1b")
    with pytest.raises(InputError, match=r"data\.seed=1, not 0"):
        run("task=report", "run_dir=all")
