"""The field model's posterior, against exact answers and against the truth of mocks."""

import h5py
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from retrodict.infer import run
from retrodict.infer.algorithms import target
from retrodict.infer.cli import settings_from
from retrodict.infer.files import hdf5
from retrodict.infer.files.posterior import Draws
from retrodict.infer.problems import pose
from retrodict.infer.problems.thinning import TracerThinning
from retrodict.infer.reporting import verdict
from retrodict.models import Cosmology, fourier, growth_factor, linear_power
from retrodict.models.spectra import wavenumbers
from scipy.stats import norm, poisson

from .conftest import run_summary, summary_of

# With deconvolved painting, the data of linear evolution are exactly D δ + noise.
LINEAR = (
    "model.evolution=linear",
    "model.deconvolve=true",
    "model.shape=6",
    "model.box=90",
    "model.redshift=1",
    "model.free=[sigma8]",
)
K, CELL_VOLUME, NOISE_VARIANCE = wavenumbers((6,) * 3, (90,) * 3)[0], 15.0**3, 1 / (1e-3 * 15.0**3)
GALAXIES = ("experiment=benchmark", "model.shape=8", "model.box=80")


def signal_variance(sigma8):
    """Of each Hartley amplitude of the data."""
    return (
        np.asarray(growth_factor(Cosmology(), 0.5) ** 2 * linear_power(Cosmology(sigma8=1), K), float)
        / CELL_VOLUME
        * sigma8**2
    )


@pytest.mark.parametrize("sampler", ["nuts", "hmc", "mclmc"])
def test_each_sampler_reproduces_the_exact_posterior_of_linear_evolution(sampler):
    folder = run(
        *LINEAR, f"sampler={sampler}", "sampler.target_ess=null", "sampler.draws=600", "sampler.field_draws=600"
    )
    data = fourier.hartley(hdf5.load(folder / "mock.h5")[0]["data"].astype(float))
    grid = np.linspace(0.01, 2.5, 500)
    signal = signal_variance(grid[:, None, None, None])
    log_weights = norm.logpdf(grid, 0.8102, 0.5) + norm.logpdf(data, 0, np.sqrt(signal + NOISE_VARIANCE)).sum(
        axis=(1, 2, 3)
    )
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()

    found, mean = summary_of(folder)["parameters"]["sigma8"], weights @ grid
    sd = np.sqrt(weights @ (grid - mean) ** 2)
    assert abs(found["mean"] - mean) < 0.12 * sd
    assert found["sd"] == pytest.approx(sd, rel=0.08)

    wiener = signal / (signal + NOISE_VARIANCE)
    mode_means = np.tensordot(weights, wiener * data, 1)
    mode_sds = np.sqrt(np.tensordot(weights, wiener * NOISE_VARIANCE + (wiener * data) ** 2, 1) - mode_means**2)
    draws = float(growth_factor(Cosmology(), 0.5)) * fourier.hartley(
        hdf5.load(folder / "fields.h5")[0]["draws"]["linear"]
    )
    standard = (draws - mode_means)[..., K > 0] / mode_sds[K > 0]
    assert_allclose(standard.mean(axis=(0, 1)), 0, atol=0.15)
    assert_allclose(standard.std(axis=(0, 1)), 1, atol=0.13)
    assert standard.std() == pytest.approx(1, abs=0.01)


def test_a_fit_of_linear_evolution_is_the_wiener_filter_and_has_its_curvature():
    fit, attributes = hdf5.load(run(*LINEAR, "task=fit") / "fit.h5")
    signal = signal_variance(0.8102)
    grown = float(growth_factor(Cosmology(), 0.5)) * fourier.hartley(fit["fields"]["linear"])
    assert attributes["converged"]
    assert_allclose(grown, signal / (signal + NOISE_VARIANCE) * fourier.hartley(fit["data"]), atol=1e-3)
    assert_allclose(fit["hessian_diagonal"]["modes"], 1 + signal / NOISE_VARIANCE, rtol=1e-3)


@pytest.mark.slow
def test_the_laplacian_matches_the_dense_hessians_trace(float64):
    settings = "model.shape=4", "model.steps=1", "model.force_assignment=tsc", "model.free=[]", "precision=float64"
    fit, attributes = hdf5.load(run(*settings, "task=fit", "optimizer.probes=2000") / "fit.h5")
    problem = pose(settings_from(*settings, "model.backend=autodiff"))
    stiffness = jax.jit(target.mock, static_argnums=0)(problem.model, problem.inputs, {}, np.zeros(4, np.uint32))[
        "_stiffness"
    ]
    amplitudes = np.sqrt(linear_power(Cosmology(), wavenumbers((4,) * 3, (40,) * 3)[0]) / 1000)
    white = fourier.hartley(fit["fields"]["linear"]) / np.where(amplitudes > 0, amplitudes, 1)

    def energy(white):
        return -log_density(problem.model, (problem.inputs, fit["data"]), {}, {"_modes": white * stiffness})[0]

    hessian = jax.jit(jax.hessian(energy))(white).reshape(64, 64)
    assert (
        abs(attributes["hessian_trace"] - np.trace(hessian))
        < 4 * attributes["hessian_trace_error"]
        < 0.03 * np.trace(hessian)
    )
    assert_allclose(fit["hessian_diagonal"]["modes"].ravel(), np.diag(hessian), rtol=0.15)


def log_likelihood(problem, sites, data):
    terms, trace = log_density(problem.model, (problem.inputs, data), {}, sites)
    return terms - sum(trace[name]["fn"].log_prob(trace[name]["value"]).sum() for name in sites), trace["density"][
        "value"
    ]


def test_the_likelihood_with_a_cut_is_that_of_the_modes_below_it(float64):
    problem = pose(settings_from(*LINEAR, "model.free=[noise_amplitude]", "model.k_max=0.16"))
    modes, data = np.random.default_rng(0).standard_normal((2, 6, 6, 6))
    found, expected = [], []
    for amplitude in (0.7, 1.4):
        value, density = jax.jit(lambda sites: log_likelihood(problem, sites, data))(
            {"_modes": modes, "noise_amplitude": amplitude}
        )
        found.append(value)
        expected.append(
            norm.logpdf(fourier.hartley(data - density)[K <= 0.16], 0, amplitude * np.sqrt(NOISE_VARIANCE)).sum()
        )
    assert_allclose(np.diff(found), np.diff(expected))


def test_counts_have_a_poisson_likelihood(float64):
    counting = "model.likelihood=poisson", "model.deconvolve=false"
    problem = pose(settings_from(*LINEAR, *counting, "model.free=[]", "model.redshift=4"))
    random = np.random.default_rng(0)
    counts, modes = random.poisson(3, (6,) * 3).astype(float), random.standard_normal((6,) * 3)
    value, density = jax.jit(lambda sites: log_likelihood(problem, sites, counts))({"_modes": modes})
    assert_allclose(value, poisson.logpmf(counts, 1e-3 * CELL_VOLUME * (1 + density)).sum(), rtol=1e-5)


def test_the_galaxy_models_gradient_matches_central_differences(float64):
    problem = pose(
        settings_from(
            *GALAXIES, "model.k_max=0.25", "model.free=[Omega_m,Omega_b,sigma8,b1,b2,bs2,bn2,noise_amplitude]"
        )
    )
    spec = target.arrange(
        problem.model, dict.fromkeys(problem.inputs.priors, ()) | {"_modes": (8,) * 3}, problem.groups
    )
    random = np.random.default_rng(0)
    conditions = target.Conditions(problem.inputs, random.standard_normal((8,) * 3), np.zeros(target.BASELINES))
    evaluate, position = (
        jax.jit(lambda position: target.gradient(spec, conditions, position)),
        random.standard_normal(spec.size) / 2,
    )
    for step in 1e-6 * np.eye(spec.size)[: spec.scalar_count + 3]:
        difference = evaluate(position + step)[0] - evaluate(position - step)[0]
        assert_allclose(evaluate(position)[1] @ step, difference / 2, rtol=1e-4, atol=1e-12)
    # However low the sampler drives Omega_m, and however high Omega_b, it stays above.
    assert np.isfinite(evaluate(position + np.pad([8, -8], (0, spec.size - 2)))[1]).all()


@pytest.mark.parametrize("density", [4e-3, 2.5e-4])
def test_the_verdict_fails_the_wrong_noise_level(density):
    settings = *LINEAR, "model.shape=16", "model.box=120", "sampler=mclmc", "sampler.chains=2"
    right = run(*settings)
    assert summary_of(right)["converged"]
    wrong = run_summary(
        *settings, f"data.path={right / 'mock.h5'}", f"data.tracer_density={density}", "sampler.draws=100"
    )
    assert not wrong["converged"]
    assert any("does not fit" in fault for fault in wrong["faults"])


def test_the_verdict_fails_a_frozen_chain():
    folder = run(*LINEAR, "sampler.target_ess=300")
    assert summary_of(folder)["converged"]
    with h5py.File(folder / "posterior.nc", "r+") as file:
        for name in ("posterior/sigma8", "spectra/band_power"):
            file[name][2] = np.broadcast_to(file[name][2].mean(axis=0), file[name].shape[1:])
    summary = run_summary("task=report", f"run_dir={folder}")
    assert not summary["converged"]
    assert any("Chain 2 is frozen" in fault for fault in summary["faults"])


@pytest.mark.parametrize(("latents", "fails"), [(["moving"], False), (["moving", "still"], True)])
def test_the_verdict_fails_a_latent_that_never_moves_but_not_a_constant(latents, fails):
    moving = np.random.default_rng(0).standard_normal((1, 500))
    statistics, about = {"diverging": 0 * moving, "n_steps": moving}, {"sampler": "nuts", "latents": latents}
    sites = {"moving": np.stack([moving, 0 * moving], axis=-1), "still": np.ones((1, 500, 2))}
    draws = Draws(sites, {}, statistics, {}, about)
    assert bool(verdict.sampling_faults(draws, *verdict.mixing(draws))) == fails


@pytest.mark.parametrize(("b2", "fails"), [(0.3, False), (-3.0, True)])
def test_the_verdict_fails_a_bias_that_turns_round(b2, fails):
    # A cell's linear field has an sd of 0.5, so the bias turns at 1 / (2 b2 0.5) of those.
    about = {"bias": {"b1": 0.0}, "attributes": {"box": [10.0] * 3, "redshift": 0}, "sampler": "nuts"}
    about["bands"] = [{"count": 10, "label": "all"}]
    noise = np.random.default_rng(0).normal(1, 0.01, (2, 500))
    spectra = {"band_power": 25 * noise[..., None], "white_power": noise[..., None]}
    draws = Draws({"b2": b2 * noise}, spectra, {"diverging": 0 * noise, "n_steps": noise}, {}, about)
    faults = verdict.sampling_faults(draws, *verdict.mixing(draws))
    assert ["turns round" in fault for fault in faults] == [True] * fails


@pytest.mark.parametrize("counts", [False, True])
def test_thinned_data_have_the_noise_of_fewer_tracers(counts):
    random, problem = np.random.default_rng(0), pose(settings_from(*LINEAR))
    data = random.poisson(8, 10**5) if counts else 1.5 * random.standard_normal(10**5) / np.sqrt(8)
    inputs, thinned = TracerThinning(counts, 8, 1.5)(problem.inputs, data, 0.25, random)
    assert inputs.tracers_per_cell == 2
    assert_allclose([thinned.mean(), thinned.var()], [2, 2] if counts else [0, 1.5**2 / 2], atol=0.03)
