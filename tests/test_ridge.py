"""A catalogue's σ8 and bias, which must keep their priors in any coordinates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from retrodict.infer import run
from retrodict.infer.algorithms import target
from retrodict.infer.files import hdf5
from scipy.stats import truncnorm

from .conftest import posed
from .reference import DATA

CATALOGUE = (f"data.path={DATA / 'gadget4_tracers.csv'}", "model.box=256", "model.redshift=0")
NAMES = ("Omega_m", "b1", "b2", "bn2", "bs2", "sigma8")
POINT = np.array([-0.5, 1.2, 0.3, 0.1, -0.4, 6.0])


def scalars_alone(*settings):
    """The problem, the target of its scalars' prior, and the map from coordinates to their values."""
    problem = posed(*CATALOGUE, *settings)
    spec = target.arrange(lambda inputs, _: problem.model._parameters(inputs), dict.fromkeys(NAMES, ()), ())

    def values(point):
        sites = target.record(spec, problem.inputs, None, point)
        return np.array([sites[name] for name in NAMES])

    return problem, spec, values


@pytest.mark.parametrize(
    "bound", ["sigma8.low=0", "sigma8.low=0.4", "sigma8.high=1.2", "b1.low=-0.5", "b2.high=1"], ids=str
)
def test_the_density_of_the_coordinates_is_the_priors_times_the_jacobian(float64, bound):
    problem, spec, values = scalars_alone(f"model.priors.{bound}")
    jacobian = [(values(POINT + step) - values(POINT - step)) / 2e-5 for step in 1e-5 * np.eye(len(NAMES))]
    expected = np.linalg.slogdet(jacobian)[1]
    for name, value in zip(NAMES, values(POINT), strict=True):
        prior = problem.settings.model.priors[name]
        expected += truncnorm.logpdf(value, *(np.array(prior.bounds) - prior.mean) / prior.sd, prior.mean, prior.sd)
    conditions = target.Conditions(problem.inputs, None, np.zeros(target.BASELINES))
    assert -target.gradient(spec, conditions, POINT)[0] == pytest.approx(expected, abs=1e-6)


def test_annealing_starts_from_narrow_priors_within_their_bounds_and_ends_at_the_users():
    problem = posed(*CATALOGUE, "model.priors.Omega_m.mean=0", "model.priors.sigma8={sd:null,high:2}")
    first, last = (
        problem.thinning(problem.inputs, np.zeros(8), share, np.random.default_rng(0))[0].priors for share in (0.01, 1)
    )
    assert_allclose([first["Omega_m"].mean, first["Omega_m"].sd, first["b2"].sd], [0.05, 0.05, 0.2])
    assert (first["b1"].sd, first["sigma8"].sd, last["b2"].sd) == (0.5, None, 2)


def test_a_fit_holds_b1_at_the_bound_of_a_prior_that_excludes_its_estimate():
    small = "model.shape=8", "model.evolution=linear", "optimizer.iterations=1"
    folder = run(*CATALOGUE, *small, "task=fit", "model.priors.b1.low=0.5")
    held = hdf5.load(folder / "fit.h5")[0]["parameters"]
    assert_allclose([held["b1"], held["sigma8"]], [0.5, 0.8102], atol=2e-3)
    assert "the fit holds 0.50, at its prior's bound" in (folder / "run.log").read_text()


def test_a_step_in_sigma8_alone_keeps_the_clustering_of_the_tracers(float64):
    values = scalars_alone()[2]
    _, b1, b2, _, bs2, sigma8 = np.array([values(POINT + step * np.eye(len(NAMES))[-1]) for step in (0, 3, 6)]).T
    for product in ((1 + b1) * sigma8, b2 * sigma8**2, bs2 * sigma8**2):
        assert_allclose(product, product[0])
    assert_allclose(np.diff(sigma8), 0.3, rtol=0.01)
