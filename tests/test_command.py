"""The command as a user meets it: its errors, its run folder and its report."""

import re
import shutil
from pathlib import Path

import h5py
import jax
import numpy as np
import pytest
from filelock import FileLock
from numpy.testing import assert_allclose, assert_array_equal
from retrodict.infer import InputError, run
from retrodict.infer.files import hdf5
from retrodict.infer.problems.painting import compensated
from retrodict.models import Cosmology, Particles, Simulation, density, stream_snapshots

from . import toy_models
from .conftest import command, counting_compiles, run_summary, summary_of
from .reference import CAMB, SNAPSHOT, TRUTH

TINY = ("model.shape=8", "model.steps=2", "sampler.chains=2", "sampler.warmup=2", "sampler.draws=5")
CUSTOM = f"model=custom model._target_={toy_models.__name__}"
REFUSED = {
    "model.shap=8": "did you mean model.shape",
    "+model.colour=3": "model.colour=3: there is no such setting",
    "task=fly": "task=fly",
    "sampler=gibbs": "sampler/gibbs",
    "sampler.name=mclmc": "sampler=NAME",
    "model.sigma8=0.9": "did you mean model.parameters.sigma8",
    "fit": "key=value",
    "model.parameters.h=67.7": "h is H0 over 100",
    "model.shape=0": "model.shape must be",
    "model.shape=[8,8]": "one number or three",
    "model.shape=big": "model.shape=big",
    "model.shape=100000": "limit",
    "model.shape=1024": "cells on one device",
    "model.shape=1000 model.steps=0": r"needs about \S+ GiB on the host.*lower model.shape",
    "model.shape=128 parallel.memory_gib=1": "past the limit of 1 GiB.*model.mesh_factor=1.*fewer sampler.chains",
    "parallel.shards=64": "needs that many devices",
    "model=ode parallel.shards=2": "model=ode has none",
    "hydra/launcher=slurm": "needs -m",
    "model.box=nan": "model.box",
    "model.integrator=euler": "model.integrator",
    "seed=-1": "seed=-1",
    "sampler.chains=0": "sampler.chains=0",
    "model.parameters.Omega_m=0.04": "must exceed Omega_b",
    "model.parameters.Omega_m=1.5": "outside model.priors.Omega_m",
    "model.parameters.Omega_k=-2": "no big bang",
    "model.free=[sigma9]": "no parameter sigma9",
    "model.priors.sigma8.low=null": "low must be 0 or more",
    "model.priors.sigma8.sd=null": "a low and a high",
    "model.free=[w0,wa] model.priors.wa.high=1": "w0 \\+ wa",
    "model.evolution=linear model.free=[b2]": "b2 has no effect",
    "model.evolution=lpt model.steps=3": "model.steps=3 conflicts",
    "task=simulate model.evolution=linear snapshots=[1]": "snapshots need particles",
    "data.length_unit=kpc/h": "does not apply to a mock",
    "survey.cell=5": "a survey needs survey.randoms",
    "experiment=2mrs": "needs its table as data.path",
    "model=ode survey.latitude_cut=5": "does not apply to model=ode",
    "model.free=[mean_density]": "no parameter mean_density",
    f"task=simulate data.path={SNAPSHOT}": "a run's fields.h5",
    "model.k_max=0.001": "leaves no modes",
    "task=simulate model.redshift=1 snapshots=[0]": "past model.redshift",
    "data.path=missing.h5": "missing.h5 does not exist",
    f"data.path={CAMB}": "data.columns.position",
    f"data.path={TRUTH}": "model.box is needed",
    f"data.path={SNAPSHOT} model.box=300": "model.box=300.0 conflicts",
    f"data.path={SNAPSHOT} model.redshift=0": "model.redshift=0.0 conflicts",
    f"data.path={SNAPSHOT} model.shape=128": "finer than",
    f"model.power={SNAPSHOT}": "UTF-8",
    f"model.power={CAMB} model.free=[Omega_m,sigma8]": "Omega_m shapes the spectrum",
    f"model.power={CAMB} model.free=[n_s]": "n_s shapes the spectrum",
    "task=report": "holds no fit",
    "model=ode model.rhs._target_=retrodict.models.dynamics.lotka_volterra": "does not suit",
    "model=custom": "model._target_",
    "model=custom model._target_=nowhere.model": "No module named 'nowhere'",
    f"{CUSTOM}.broken": r"toy_models.py, line \d+: ZeroDivisionError: my own bug",
    f"{CUSTOM}.discrete": "discrete",
}


@pytest.mark.parametrize("overrides", REFUSED)
def test_bad_input_is_refused_before_anything_is_compiled_or_written(tmp_path, overrides):
    with counting_compiles() as compiled, pytest.raises(InputError, match=REFUSED[overrides]):
        run(*overrides.split(" "), "cache_dir=cache")
    assert not compiled
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "overrides", ["modle.shape=8", "model.shape=[8", "experiment=nope", "data.path=x", "-m seed=0,-1", "seed=0,1"]
)
def test_the_command_refuses_with_status_2_and_one_line(tmp_path, overrides):
    result = command(*overrides.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert not list(tmp_path.iterdir())


def contents(folder):
    return {
        path.name: (path.stat().st_mtime_ns, path.read_bytes())
        for path in folder.rglob("*")
        if path.is_file() and path.name not in (".lock", "run.log")
    }


@pytest.mark.figures
def test_a_finished_run_is_never_overwritten():
    folder = run(*TINY)
    assert {
        "config.yaml",
        "mock.h5",
        "fit.h5",
        "posterior.nc",
        "fields.h5",
        "checkpoint.h5",
        "report.html",
    } < set(contents(folder))
    assert "too short" in "".join(summary_of(folder)["faults"])
    before = contents(folder)
    for again in ([], ["task=fit"], ["sampler.draws=4"], ["task=compile"]):
        assert run(*TINY, *again) == folder
    with pytest.raises(InputError, match="seed=0, not 1"):
        run(*TINY, "seed=1", f"run_dir={folder}")
    with FileLock(folder / ".lock"), pytest.raises(InputError, match="another process"):
        run(*TINY)
    assert contents(folder) == before

    (folder / "checkpoint.h5").unlink()
    with pytest.raises(InputError, match=r"no checkpoint\.h5"):
        run(*TINY, "sampler.draws=9")
    (folder / "report.html").unlink()
    run("task=report", f"run_dir={folder}")
    assert all(contents(folder)[name][1] == before[name][1] for name in ("report.html", "posterior.nc", "summary.json"))


def test_a_report_beside_a_live_run_leaves_its_files_alone():
    folder = run(*TINY)
    before = contents(folder)
    with FileLock(folder / ".lock"):
        run("task=report", f"run_dir={folder}")
    assert contents(folder).keys() - before.keys() == {"report_so_far.html"}
    assert before.items() < contents(folder).items()


def test_a_run_outlives_an_edit_to_the_models_only_if_they_give_the_same_result():
    folder = run(*TINY)
    (folder / "config.yaml").write_text(
        (folder / "config.yaml").read_text().replace("models_digest: ", "models_digest: old")
    )
    assert run(*TINY) == folder
    with h5py.File(folder / "checkpoint.h5", "r+") as file:
        file["fit/objective_value"][0] += 1
    with pytest.raises(InputError, match="models have changed"):
        run(*TINY, "sampler.draws=9")


def test_a_users_global_that_changes_within_a_process_gives_a_new_result(monkeypatch):
    settings = *f"{CUSTOM}.linear".split(), "task=simulate"
    first = hdf5.load(run(*settings) / "mock.h5")[0]["parameters"]["weights"]
    monkeypatch.setattr(toy_models, "PRIOR_SD", 2 * toy_models.PRIOR_SD)
    assert_allclose(hdf5.load(run(*settings) / "mock.h5")[0]["parameters"]["weights"], 2 * first)


def test_a_mock_with_many_times_is_stored():
    assert len(hdf5.load(run("model=ode", "task=simulate", "model.times=10000") / "mock.h5")[1]["times"]) == 10000


def test_a_meshs_attributes_are_checked():
    hdf5.save(Path("mesh.h5"), "", {"data": np.zeros((4, 4, 4))}, box=40, redshift=0, likelihood="Poisson")
    with pytest.raises(InputError, match="attribute likelihood=Poisson"):
        run("data.path=mesh.h5")


def test_a_users_own_files_are_not_taken_for_a_run(tmp_path):
    (tmp_path / "config.yaml").write_text("mine: true")
    with pytest.raises(InputError, match="would be overwritten"):
        run("run_dir=.")


def test_the_two_seeds_are_independent_and_a_mock_serves_as_data():
    first, other_chains, other_mock = run(*TINY), run(*TINY, "seed=1"), run(*TINY, "data.seed=1")
    data = [hdf5.load(folder / "mock.h5")[0]["data"] for folder in (first, other_chains, other_mock)]
    starts = [hdf5.load(folder / "posterior.nc")[0]["starts"]["sigma8"] for folder in (first, other_chains, other_mock)]
    assert [np.array_equal(data[0], other) for other in data[1:]] == [True, False]
    assert [np.array_equal(starts[0], other) for other in starts[1:]] == [False, True]
    from_file = run(*TINY[1:], f"data.path={first / 'mock.h5'}")
    assert summary_of(from_file)["parameters"] == summary_of(first)["parameters"]


def test_a_sweep_gives_each_job_a_folder(tmp_path):
    assert command("-m", *TINY, "task=simulate", "data.seed=0,1", "run_dir=sweep").returncode == 0
    assert len(list(tmp_path.glob("sweep/*/snapshot_000.hdf5"))) == 2


def test_simulated_snapshots_equal_those_from_inside_jit_and_serve_as_data():
    folder = run(*TINY, "task=simulate", "snapshots=[0,2,1]")
    inside, linear = {}, hdf5.load(folder / "mock.h5")[0]["fields"]["linear"]
    jax.jit(
        lambda linear: stream_snapshots(Simulation(8, 80, steps=2), Cosmology(), linear, [2, 1, 0], inside.__setitem__)
    )(linear)
    jax.effects_barrier()
    for index, (redshift, particles) in enumerate(inside.items()):
        with h5py.File(folder / f"snapshot_{index:03d}.hdf5") as file:
            assert file["Header"].attrs["Redshift"] == redshift
            assert_allclose(file["PartType1/Coordinates"], particles.positions, atol=2e-5)
            assert_allclose(file["PartType1/Velocities"][()] / np.sqrt(1 + redshift), particles.velocities, atol=2e-3)
    fit = run(
        "task=fit",
        "model.steps=2",
        f"data.path={folder / 'snapshot_002.hdf5'}",
        "model.k_max=10",
        "optimizer.iterations=5",
    )
    assert_allclose(
        hdf5.load(fit / "fit.h5")[0]["data"], hdf5.load(folder / "mock.h5")[0]["fields"]["density"], atol=1e-4
    )


def test_getdist_opens_the_chains_with_their_bounds():
    from getdist import loadMCSamples

    folder = run(*TINY)
    samples = loadMCSamples(str(folder / "getdist/chain"), no_cache=True)
    draws = hdf5.load(folder / "posterior.nc")[0]["posterior"]
    for name in ("Omega_m", "sigma8"):
        assert_allclose(np.sort(samples[name]), np.sort(draws[name].ravel()), rtol=1e-7)
    assert (samples.ranges.getLower("Omega_m"), samples.ranges.getUpper("sigma8")) == (0.05, None)


def test_a_posterior_draw_run_forward_gives_that_draws_density():
    source = run(*TINY)
    fields, posterior = hdf5.load(source / "fields.h5")[0], hdf5.load(source / "posterior.nc")[0]["posterior"]
    snapshot = run("task=simulate", f"data.path={source / 'fields.h5'}", "data.draw=3") / "snapshot_000.hdf5"
    with h5py.File(snapshot) as file:
        assert file["Header"].attrs["Omega0"] == posterior["Omega_m"][1, fields["draw_numbers"][1]]
        painted = density(Simulation(8, 80), Particles(file["PartType1/Coordinates"][()], None), "tsc")
    assert_allclose(compensated(np.asarray(painted), "tsc", False), fields["draws"]["density"][1, 1], atol=1e-4)
    for cause, setting in (("holds the draws 0 to 3", "data.draw=4"), ("comes with", "model.parameters.sigma8=1")):
        with pytest.raises(InputError, match=cause):
            run("task=simulate", f"data.path={source / 'fields.h5'}", setting)


def test_a_fit_recovers_the_initial_field_of_gadgets_snapshot():
    summary = run_summary(
        "task=fit",
        f"data.path={SNAPSHOT}",
        f"model.power={CAMB}",
        f"data.truth={TRUTH}",
        "optimizer.iterations=25",
        "optimizer.probes=2",
    )
    assert np.interp(0.2, *summary["cross_correlation"].values()) >= 0.95


@pytest.mark.slow
def test_chains_spread_over_devices_and_give_the_same_draws():
    assert command(*TINY, "run_dir=two", env={"JAX_NUM_CPU_DEVICES": "2"}).returncode == 0
    draws = [hdf5.load(folder / "posterior.nc")[0]["posterior"]["sigma8"] for folder in (Path("two"), run(*TINY))]
    assert_array_equal(*draws)


@pytest.mark.figures
def test_users_text_stays_text(capsys):
    folder = run(*f"{CUSTOM}.hostile_names".split(), "sampler.warmup=10", "sampler.draws=20", "run_dir='<b>[red]'")
    page = (folder / "report.html").read_text()
    assert "<script>" not in page
    assert "<b>" not in page
    assert "&lt;script&gt;" in page
    assert "$^$ [red]" in capsys.readouterr().out
    assert re.fullmatch(r"(\w+ \{\\rm [\w\\]+\}\n)+", (folder / "getdist/chain.paramnames").read_text())


def test_the_documented_model_runs_from_a_folder_of_the_users(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "docs/examples", tmp_path / "mine")
    assert command("--config-dir", "mine", "experiment=supernovae", "run_dir=run").returncode == 0
    summary = summary_of("run")
    assert summary["converged"]
    assert all(abs(row["mean"] - row["truth"]) < 3 * row["sd"] for row in summary["parameters"].values())
