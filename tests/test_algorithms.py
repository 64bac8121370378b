"""L-BFGS, curvature and the three samplers, against exact answers."""

import arviz
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from retrodict.infer import run
from retrodict.infer.algorithms import lbfgs, samplers, tally, target
from retrodict.infer.algorithms.coordinates import Coordinates, energy_in
from retrodict.infer.compilation.cache import ExecutableCache
from retrodict.infer.compilation.stages import Stages
from retrodict.infer.errors import RunError
from retrodict.infer.files import hdf5
from retrodict.infer.problems.custom import CustomModel
from scipy.integrate import solve_ivp
from scipy.stats import multivariate_normal

from . import toy_models
from .conftest import counting_compiles, run_summary, summary_of

LINEAR = ("model=custom", f"model._target_={toy_models.__name__}.linear")
SAMPLERS = ("nuts", "hmc", "mclmc")


def data_of(folder):
    return hdf5.load(folder / "mock.h5")[0]["data"].astype(float)


def poisson(shift, data):
    numpyro.sample("data", dist.Poisson(numpyro.sample("rate", dist.Normal(0, 1e4)), validate_args=False), obs=data)
    numpyro.factor("shift", shift)


@pytest.mark.parametrize("shift", [0.0, 1e6, -1e6])
def test_lbfgs_is_not_misled_by_the_size_of_the_objective(cache_dir, shift):
    stages, spec = (
        Stages(ExecutableCache(cache_dir, 2**30), user_code=True),
        target.Target(poisson, (("rate", ()),), ()),
    )
    conditions = target.Conditions(shift, 10.0, np.zeros(target.BASELINES))
    fit = lbfgs.Fit(stages, spec, conditions, 1e-4, 100, lbfgs.initial_state(np.float32([[1.6], [40.0]])))
    while not fit.finished():
        fit.step()
    assert fit.state["converged"].all()
    assert_allclose(fit.state["position"], 10, rtol=2e-4)


def test_laplace_errors_and_evidence_are_exact_for_a_linear_model():
    folder = run(*LINEAR, "task=fit")
    summary, data = summary_of(folder), data_of(folder)
    mean, covariance = toy_models.linear_posterior(data)
    found, sd = summary["parameters"].values(), np.sqrt(np.diag(covariance))
    assert summary["converged"]
    assert_allclose([row["mean"] for row in found] / sd, mean / sd, atol=0.05)
    assert_allclose([row["sd"] for row in found], sd, rtol=3e-3)
    marginal = multivariate_normal(cov=np.eye(40) + toy_models.PRIOR_SD**2 * toy_models.DESIGN @ toy_models.DESIGN.T)
    assert_allclose(summary["fit"]["log_evidence"], marginal.logpdf(data), atol=0.01)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_each_sampler_reproduces_a_badly_scaled_gaussian(sampler):
    folder = run(*LINEAR, f"sampler={sampler}", "sampler.target_ess=2000")
    tree = arviz.from_netcdf(folder / "posterior.nc")
    assert tree.posterior["weights"].dims[:2] == ("chain", "draw")
    assert len(np.unique(tree.starts["weights"].values[:, 0, 0])) == 4
    assert summary_of(folder)["converged"]
    mean, covariance = toy_models.linear_posterior(data_of(folder))
    white = np.linalg.solve(np.linalg.cholesky(covariance), (tree.posterior["weights"].values.reshape(-1, 3) - mean).T)
    assert_allclose(white.mean(axis=1), 0, atol=0.1)
    assert_allclose(np.cov(white), np.eye(3), atol=0.18)


@pytest.mark.parametrize("sampler", ["nuts", "mclmc"])
def test_failures_at_a_wall_are_counted_and_fail_the_verdict(sampler):
    model = "model=custom", f"model._target_={toy_models.__name__}.walled"
    summary = run_summary(
        *model, f"sampler={sampler}", "sampler.warmup=30", "sampler.draws=300", "sampler.target_ess=null"
    )
    assert summary["divergences"] > 0
    assert not summary["converged"]
    assert any("diverged" in fault for fault in summary["faults"])


def test_solvers_trace_the_model_once():
    spec = target.Target(CustomModel(lambda data: toy_models.linear(data), "{}"), (("weights", (3,)),), ())
    conditions, y = target.Conditions({}, np.zeros(40), np.zeros(target.BASELINES)), np.zeros(3, np.float32)
    coordinates = Coordinates(
        y, np.eye(3), y[:0], np.zeros((3, 0)), y[:0], np.zeros((3, 0)), y[:0], np.zeros(0, int), y[:0]
    )
    toy_models.traces.clear()
    jax.jit(lbfgs.lbfgs, static_argnums=0).trace(
        spec, conditions, lbfgs.initial_state(np.zeros((10, 3), np.float32)), 0.1
    )
    assert len(toy_models.traces) == 1
    walker = samplers.Walker(y, np.float32(0), y, y, y[:0])
    jax.jit(samplers.nuts, static_argnums=0).trace(
        spec, conditions, coordinates, walker, samplers.Tuning(0.1, 1.0), np.zeros(4, np.uint32)
    )
    assert len(toy_models.traces) == 1


def test_the_energy_in_a_samplers_coordinates_has_their_jacobian(float64):
    def model(_, data):
        scale = jnp.exp(numpyro.sample("a", dist.Normal(jnp.zeros(2), 1))).sum()
        numpyro.sample("z", dist.StudentT(3, jnp.arange(5), scale))

    random, spec = np.random.default_rng(0), target.Target(model, (("a", (2,)),), (("z", (5,)),))
    parts = [0.5 + 0.3 * random.random(shape) for shape in (2, (2, 2), 5, (2, 5), 2, (2, 2))]
    coordinates = Coordinates(*map(jnp.asarray, [*parts, np.ones(5), [0, 1, 0, 1, 1], [2.0, 3.0]]))
    conditions, y = target.Conditions((), (), np.zeros(target.BASELINES)), jnp.asarray(random.standard_normal(7))

    def expected(y):
        sites = spec.split(coordinates.position(spec, y))
        log_density = numpyro.infer.util.log_density(model, ((), ()), {}, sites)[0]
        return -log_density - jnp.linalg.slogdet(jax.jacfwd(coordinates.position, 1)(spec, y))[1]

    (energy, slope, _), origin = (
        energy_in(spec, conditions, coordinates, y),
        energy_in(spec, conditions, coordinates, 0 * y)[0],
    )
    assert_allclose(energy - origin, expected(y) - expected(0 * y))
    assert_allclose(slope, jax.grad(expected)(y))


def test_float32_resolves_the_energy_of_sixteen_million_values():
    size = 256**3
    spec = target.Target(lambda *_: numpyro.sample("z", dist.Normal(jnp.zeros(size), 1)), (), (("z", (size,)),))
    positions = np.random.default_rng(0).standard_normal((2, size), np.float32)
    evaluate = jax.jit(lambda baseline, position: target.gradient(spec, target.Conditions((), (), baseline), position))
    baseline = evaluate(np.zeros(target.BASELINES), positions[0])[2]
    first, second = (float(evaluate(baseline, position)[0]) for position in positions)
    assert second - first == pytest.approx(np.diff(np.sum(positions.astype(float) ** 2, axis=1))[0] / 2, abs=0.02)


def test_a_tally_has_exact_moments_and_keeps_few_fields():
    draws, tallies = 5 + np.random.default_rng(0).standard_normal((2, 1000, 3)), [tally.empty(), tally.empty()]
    for draw in range(1000):
        tallies = [
            tally.added(old, {"x": new[0]}, {}, {"f": new}, keep=4)
            for old, new in zip(tallies, draws[:, draw], strict=True)
        ]
        assert 1 <= len(tallies[0]["thinned"]) <= 4
    pooled = tally.pooled_fields(tallies, float)
    assert_allclose([pooled["mean"]["f"], pooled["sd"]["f"]], [draws.mean(axis=(0, 1)), draws.std(axis=(0, 1), ddof=1)])
    assert_array_equal(pooled["draws"]["f"], draws[:, pooled["draw_numbers"]])
    assert_array_equal(tally.stacked(tallies, "values")["x"], draws[..., 0])


def test_the_initial_state_of_a_decay_is_fitted_from_ten_starts_and_compiled_once():
    settings = "model=ode", "task=fit", "optimizer.starts=10", "model.free=[initial_state]"
    folder = run(*settings)
    decay = np.exp(-0.1 * np.linspace(0.5, 10, 20))
    precision = decay @ decay / 0.05**2 + 1 / 5**2
    fit = hdf5.load(folder / "fit.h5")[0]
    assert_allclose(fit["parameters"]["initial_state"], decay @ data_of(folder) / 0.05**2 / precision, atol=1e-4)
    assert_allclose(fit["errors"]["initial_state"], precision**-0.5, rtol=3e-3)
    assert np.ptp(fit["start_energies"]) < 0.01
    with counting_compiles() as compiled:
        assert run(*settings, "seed=1", "data.seed=1", "model.parameters.rate=0.2") != folder
    assert not compiled


def test_a_nonlinear_system_is_fitted_from_a_text_table(tmp_path):
    times = np.linspace(0, 10, 30)
    solution = solve_ivp(
        lambda _, x: x * [0.9 - 1.2 * x[1], 0.8 * x[0] - 1.1], (0, 10), [1.2, 0.5], t_eval=times, rtol=1e-10, atol=1e-10
    )
    np.savetxt(
        tmp_path / "data.csv",
        np.column_stack([times, solution.y.T]),
        delimiter=",",
        header="t,prey,predators",
        comments="",
    )
    summary = run_summary(
        "model=ode",
        "model/system=lotka_volterra",
        "task=fit",
        "optimizer.starts=4",
        "data.path=data.csv",
        "model.noise=0.002",
    )
    assert summary["converged"]
    found = {name: row["mean"] for name, row in summary["parameters"].items()}
    expected = {
        "birth": 0.9,
        "predation": 1.2,
        "gain": 0.8,
        "death": 1.1,
        "initial_state[0]": 1.2,
        "initial_state[1]": 0.5,
    }
    assert found == pytest.approx(expected, abs=1e-3)


def test_a_fit_that_misses_the_data_fails_the_verdict():
    settings = "model=ode", "task=fit", "model.free=[initial_state]"
    right = run(*settings)
    assert summary_of(right)["converged"]
    wrong = run_summary(*settings, f"data.path={right / 'mock.h5'}", "model.parameters.rate=0.3")
    assert not wrong["converged"]
    assert "residuals" in wrong["faults"][0]


def test_a_solver_that_runs_out_of_steps_gives_no_result():
    with pytest.raises(RunError, match="not finite"):
        run("model=ode", "task=simulate", f"model.rhs._target_={toy_models.__name__}.stiff")
