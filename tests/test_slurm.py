"""Jobs on a real Slurm. Its GPUs are stand-ins, so JAX runs on the CPU."""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from retrodict.infer import run
from retrodict.infer.files import hdf5

from .conftest import COMMAND, command, summary_of

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif("RETRODICT_TEST_SLURM" not in os.environ, reason="no Slurm: run them under .ci/with-slurm"),
]
SUBMIT = ("-m", "hydra/launcher=slurm", "hydra.sweep.dir=logs")
ON_CPU = ("parallel.require_gpu=false", "hydra.launcher.setup=['export JAX_PLATFORMS=cpu']")
DAWDLE = "+hydra.callbacks.dawdle._target_=tests.callbacks.Dawdle"
DISAGREE = "+hydra.callbacks.disagree._target_=tests.callbacks.DisagreeOnShards"
# JAX cannot start with this platform, so a submitter that reached for a device would fail.
SUBMITTER = {"JAX_PLATFORMS": "cuda", "PYTHONPATH": str(Path(__file__).parents[1])}
ODE = ("model=ode", "sampler.chains=2", "sampler.warmup=10", "sampler.draws=60", "sampler.target_ess=null")


def jobs():
    """What Slurm knows of each job that this test submitted."""
    shown = subprocess.run(["scontrol", "--oneliner", "show", "job"], capture_output=True, text=True).stdout
    found = [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in shown.splitlines()]
    return [job for job in found if job.get("WorkDir") == os.getcwd()]


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def final_states():
    wait_for(lambda: not {"RUNNING", "COMPLETING"} & {job["JobState"] for job in jobs()})
    return [job["JobState"] for job in jobs()]


def draws_of(folder):
    return hdf5.load(folder / "posterior.nc")[0]["posterior"]


def cancel_once_it_has_draws(*arguments):
    arguments = [COMMAND, *SUBMIT, *ON_CPU, DAWDLE, "checkpoint_seconds=1", "run_dir=runs", *arguments]
    submitter = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=os.environ | SUBMITTER)
    try:
        wait_for(lambda: list(Path("runs").glob("*/posterior.nc")) or submitter.poll() is not None)
        subprocess.run(["scancel", jobs()[0]["JobId"]], check=True)
        assert "cancelled" in submitter.communicate(timeout=60)[1]
    finally:
        submitter.kill()
    assert (submitter.returncode, final_states()) == (1, ["CANCELLED"])
    (folder,) = Path("runs").iterdir()
    assert "Interrupted" in (folder / "run.log").read_text()
    return folder


def test_a_sweep_reaches_its_time_limit_and_is_requeued_to_the_unbroken_draws():
    unbroken = {seed: run(*ODE, f"seed={seed}") for seed in (0, 1)}
    limit = "hydra.launcher.timeout_min=2", "hydra.launcher.signal_delay_s=10"
    result = command(*SUBMIT, *ON_CPU, *ODE, *limit, DAWDLE, "seed=0,1", "run_dir=runs", env=SUBMITTER)
    assert result.returncode == 0, result.stderr
    assert final_states() == ["COMPLETED"] * 2
    assert all(int(job["Restarts"]) >= 1 and job["TresPerNode"].endswith("gpu:1") for job in jobs())
    for folder in unbroken.values():
        requeued = Path("runs", folder.name)
        log = (requeued / "run.log").read_text()
        assert "Interrupted" in log
        assert "Compiling" not in log
        assert_array_equal(draws_of(requeued)["rate"], draws_of(folder)["rate"])
    assert summary_of(run("task=report", "run_dir=runs"))["chains"] == 4


def test_a_field_across_two_tasks_is_cancelled_continued_and_equal_to_one_on_two_devices():
    field = ("model.shape=8", "model.steps=1", "model.lpt_order=1", "parallel.shards=2", "optimizer.iterations=3")
    chain = ("sampler=mclmc", "sampler.chains=1", "sampler.warmup=3", "sampler.draws=30", "sampler.target_ess=null")
    tasks = "hydra.launcher.tasks_per_node=2", DISAGREE
    folder = cancel_once_it_has_draws(*field, *chain, *tasks)
    assert draws_of(folder)["sigma8"].shape[1] < 30
    continued = command(*SUBMIT, *ON_CPU, *field, *chain, *tasks, "run_dir=runs", env=SUBMITTER)
    assert continued.returncode == 0, continued.stderr
    assert {stage["source"] for stage in summary_of(folder)["stages"].values()} == {"cache"}
    assert command(*field, *chain, "run_dir=local", env={"JAX_NUM_CPU_DEVICES": "2"}).returncode == 0
    for name, part in (("mock.h5", "fields"), ("fit.h5", "fields"), ("fields.h5", "mean")):
        ours, local = (hdf5.load(path / name)[0][part]["linear"] for path in (folder, Path("local")))
        assert_allclose(ours, local, atol=1e-4)
    assert_allclose(draws_of(folder)["sigma8"], draws_of(Path("local"))["sigma8"], atol=1e-4)


def test_a_cancelled_job_leaves_a_checkpoint_that_any_machine_continues():
    folder = cancel_once_it_has_draws(*ODE)
    assert 0 < hdf5.load(folder / "checkpoint.h5")[0]["chains"]["0"]["tally"]["count"] < 60
    assert_array_equal(draws_of(run(*ODE, f"run_dir={folder}"))["rate"], draws_of(run(*ODE))["rate"])


def test_a_job_that_gets_no_gpu_fails_at_once_and_in_slurm():
    result = command(*SUBMIT, "run_dir=runs", env={"JAX_PLATFORMS": "cpu"})
    assert (result.returncode, final_states()) == (1, ["FAILED"])
    assert "JAX finds none" in result.stderr
    assert "Traceback" not in result.stderr
    assert not Path("runs").exists()


def test_a_job_that_raises_fails_in_slurm():
    stiff = "model=ode", "task=simulate", "model.rhs._target_=tests.toy_models.stiff"
    result = command(*SUBMIT, *ON_CPU, *stiff, "run_dir=runs", env=SUBMITTER)
    assert (result.returncode, final_states()) == (1, ["FAILED"])
    assert "not finite" in result.stderr
    assert "Traceback" in next(Path("runs").glob("*/run.log")).read_text()


def test_a_request_that_slurm_refuses_is_reported_in_one_line():
    result = command(*SUBMIT, "hydra.launcher.partition=nowhere")
    assert result.returncode == 1
    assert "nvalid partition" in result.stderr.splitlines()[-1]
