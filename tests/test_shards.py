"""One field across devices. JAX fixes their number when it starts, so each case has a process of its own."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from retrodict.infer import run
from retrodict.infer.errors import RunError
from retrodict.infer.files import hdf5
from retrodict.models import Cosmology, Particles, Simulation, density, evolve, linear_field, sharded

from .conftest import summary_of
from .surveys import SMALL, write_profile


@pytest.fixture
def on_four_devices(monkeypatch):
    """Calls a function of this module in a new process."""
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "4")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda *call: pool.submit(*call).result()


def simulation_and_gradient(backend):
    jax.config.update("jax_enable_x64", True)
    # Slabs of 3 cells and a border of 4, so that the border takes in more than the next slab.
    sim = Simulation((12, 8, 5), (60, 40, 25), steps=2, backend=backend, border=20)

    def loss(noise, omega_m):
        cosmo = Cosmology(Omega_m=omega_m)
        particles = evolve(sim, cosmo, linear_field(sim, cosmo, noise))
        delta = density(sim, particles, "tsc")
        return jnp.mean(delta**2), (delta, particles)

    def from_seed(seed, amplitude):
        noise = amplitude * jax.random.normal(jax.random.key(seed), sim.shape)
        return jax.value_and_grad(loss, (0, 1), has_aux=True)(noise, 0.3)

    results = []
    for context in (nullcontext, sharded):
        with context():
            compiled = jax.jit(from_seed).lower(0, 1.0).compile()
            results.append(jax.device_get(compiled(0, 1.0)))
    return *results, re.findall(r"\S+ all-gather\(", compiled.as_text()), float(compiled(0, 30.0)[0][0])


@pytest.mark.parametrize("backend", ["auto", pytest.param("arrays", marks=pytest.mark.slow)])
def test_the_simulation_and_its_gradient_match_one_device(on_four_devices, backend):
    whole, split, gathered, past_the_border = on_four_devices(simulation_and_gradient, backend)
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-9 * np.abs(b).max()), split, whole)
    assert not gathered
    assert np.isnan(past_the_border)


def densities(positions):
    sim, particles = Simulation(8, 8), Particles(positions, positions)
    with sharded():
        split = np.asarray(density(sim, particles, "tsc"))
    return split, np.asarray(density(sim, particles, "tsc"))


def test_particles_in_any_order_and_number_are_painted_as_on_one_device(on_four_devices):
    positions = np.random.default_rng(0).uniform(-20, 30, (1001, 3)).astype(np.float32)
    positions[:4, 0] = -1e-9, 0, 8, 2
    assert_allclose(*on_four_devices(densities, positions), atol=2e-5)


def runs(*commands):
    return [Path(run(*overrides)) for overrides in commands]


GALAXIES = ("experiment=benchmark", "model.shape=8", "model.box=80", "model.k_max=0.3", "optimizer.iterations=5")
SHORT = ("sampler.chains=2", "sampler.warmup=4", "sampler.target_ess=null")


@pytest.mark.slow
@pytest.mark.parametrize("shards", [2, 4])
def test_a_mock_its_snapshot_and_a_fit_to_that_match_one_device(on_four_devices, shards):
    settings = "model.shape=8", "model.steps=2", "precision=float64"
    whole, split = on_four_devices(runs, *([*settings, "task=simulate", f"parallel.shards={n}"] for n in (1, shards)))
    for name in ("mock.h5", "snapshot_000.hdf5"):
        jax.tree.map(
            lambda a, b: assert_allclose(a, b, atol=1e-8), *(hdf5.load(run / name)[0] for run in (whole, split))
        )
    fit = *settings, "task=fit", f"data.path={whole / 'snapshot_000.hdf5'}", "optimizer.iterations=5"
    whole, split = on_four_devices(runs, *([*fit, f"parallel.shards={n}"] for n in (1, shards)))
    assert_allclose(*(hdf5.load(run / "fit.h5")[0]["fields"]["linear"] for run in (whole, split)), atol=1e-7)


@pytest.mark.slow
def test_a_surveys_mock_and_fit_match_one_device(on_four_devices):
    write_profile("profile.txt", 0.01, 0.01)
    fit = *SMALL, "task=fit", "optimizer.iterations=5", "precision=float64"
    whole, split = on_four_devices(runs, *([*fit, f"parallel.shards={n}"] for n in (1, 4)))
    for name in ("mock.h5", "fit.h5"):
        fields = (hdf5.load(run / name)[0]["fields"] for run in (whole, split))
        jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-7), *fields)


@pytest.mark.slow
@pytest.mark.parametrize(("sampler", "shards"), [("nuts", 4), ("hmc", 2), ("mclmc", 4)])
def test_a_sharded_chain_runs_and_resumes(on_four_devices, sampler, shards):
    settings = [*GALAXIES, *SHORT, f"sampler={sampler}", f"parallel.shards={shards}"]
    lengths = ["sampler.draws=8", "run_dir=whole"], ["sampler.draws=4"], ["sampler.draws=8"]
    whole, _, resumed = on_four_devices(runs, *(settings + length for length in lengths))
    draws = [hdf5.load(folder / "posterior.nc")[0]["posterior"]["sigma8"] for folder in (whole, resumed)]
    assert_array_equal(*draws)
    assert np.ptp(draws[0], axis=1).all()


@pytest.mark.slow
def test_a_sharded_chain_samples_the_posterior_of_one_device(on_four_devices):
    settings = ["model.shape=8", "model.steps=0", "sampler=mclmc", "sampler.chains=2", "sampler.target_ess=400"]
    whole, split = map(summary_of, on_four_devices(runs, settings, [*settings, "parallel.shards=4"]))
    assert split["converged"]
    for name, row in whole["parameters"].items():
        assert abs(split["parameters"][name]["mean"] - row["mean"]) < 0.3 * row["sd"]
        assert split["parameters"][name]["sd"] == pytest.approx(row["sd"], rel=0.2)


def test_a_particle_at_the_border_stops_the_run(on_four_devices):
    settings = ["task=simulate", "model.shape=16", "model.box=32", "model.steps=0", "model.lpt_order=1"]
    with pytest.raises(RunError, match=r"Raise parallel\.border"):
        on_four_devices(runs, [*settings, "parallel.shards=4", "parallel.border=1"])
