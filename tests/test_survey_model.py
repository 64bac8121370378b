"""A survey's model, against independent answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from retrodict.infer import run
from retrodict.infer.algorithms import target
from retrodict.infer.files import hdf5
from retrodict.models import Cosmology, Simulation, comoving_distance, fourier, growth_factor, growth_rate
from retrodict.models.counts import Counts
from retrodict.models.light_cone import in_redshift_space, observed_flow
from retrodict.models.survey import Preconditioner
from scipy.stats import nbinom

from .conftest import data_of, posed, summary_of
from .surveys import SMALL, write_profile


@pytest.fixture(autouse=True)
def profile(in_a_scratch_folder):
    write_profile("profile.txt", 0.01, 0.01)


@pytest.mark.parametrize("scatter", [0.01, 0.3, 1.0])
def test_counts_are_negative_binomial_even_in_float32(scatter):
    counts, rates = np.array([0, 1, 2, 7, 300.0]), np.array([0.01, 3.0, 0.5, 9.0, 250.0])
    ours = [Counts(jnp.asarray(r), s, np.True_).log_prob(counts) for r, s in ((rates, scatter), (rates + 1, 0.2))]
    exact = [nbinom.logpmf(counts, s**-2, 1 / (1 + r * s**2)) for r, s in ((rates, scatter), (rates + 1, 0.2))]
    assert_allclose(ours[0] - ours[1], exact[0] - exact[1], atol=4e-4)
    drawn = Counts(jnp.full(40_000, 5.0), scatter, np.True_).sample(jax.random.key(0))
    assert_allclose([drawn.mean(), drawn.var()], [5, 5 + 25 * scatter**2], rtol=0.05)


def test_each_particle_grows_and_moves_by_its_own_distance_and_direction():
    np.savetxt("profile.txt", [[0, 1e-6], [1, 1e-6]])
    data = data_of("survey.latitude_cut=0", "survey.profile=profile.txt", "survey.max_redshift=0.6", "model.shape=16")
    sim, observer, cosmo = Simulation(16, data.stated["box"], 0, lpt_order=1), data.survey.arrays.observer, Cosmology()
    starts, k = np.indices(sim.shape) * sim.cell[0], 2 * np.pi / sim.box[0]

    @jax.jit
    def displacements(linear):
        flow = observed_flow(sim, cosmo, observer, fourier.forward(linear))
        return flow.displacement, in_redshift_space(sim, observer, flow)[0]

    real, seen = (sim.cell[0] * np.asarray(own) for own in displacements(1e-3 * np.cos(k * starts[0])))
    offsets, a = starts - observer.position[:, None, None, None], np.linspace(1, 0.3, 2000)
    radii = np.linalg.norm(offsets, axis=0)
    a = np.interp(radii, comoving_distance(cosmo, a), a)
    along_x = -1e-3 / k * np.sin(k * starts[0]) * growth_factor(cosmo, a)  # Zel'dovich's plane wave.
    inside = (radii < data.survey.about["distances"][1]) & (radii > 3 * sim.cell[0])
    assert_allclose(real[0][inside], along_x[inside], atol=2e-4)
    radial = growth_rate(cosmo, a) * along_x * offsets[0] * offsets / radii**2
    assert_allclose((seen - real)[:, inside], radial[:, inside], atol=3e-3)


def test_the_gradient_is_right_and_cells_outside_the_selection_say_nothing(float64):
    problem, random = posed(*SMALL, "survey.flux_limited=true"), np.random.default_rng(0)
    inputs = problem.inputs._replace(preconditioner=Preconditioner(0.5, random.uniform(0.2, 0.5, (2, 8, 8, 8)), 0.9))
    spec = target.arrange(problem.model, dict.fromkeys(inputs.priors, ()) | {"_modes": (8,) * 3}, problem.groups)
    evaluate = jax.jit(lambda data, at: target.gradient(spec, target.Conditions(inputs, data, np.zeros(4)), at)[:2])
    counts, position = random.poisson(2 * inputs.survey.selection).astype(float), random.standard_normal(spec.size) / 2
    energy, slope = evaluate(counts, position)
    for step in 1e-6 * np.eye(spec.size)[: spec.scalar_count + 3]:
        difference = evaluate(counts, position + step)[0] - evaluate(counts, position - step)[0]
        assert_allclose(slope @ step, difference / 2, rtol=1e-4, atol=1e-12)
    poisoned = evaluate(np.where(inputs.survey.selection > 0, counts, np.nan), position)
    assert_array_equal(np.append(*poisoned), np.append(energy, slope))


@pytest.mark.figures
def test_a_mock_survey_serves_as_data_and_is_mapped():
    small = *SMALL, "model.free=[b1,mean_density]", "model.lpt_order=1", "survey.landmarks={here:[0,60,2000]}"
    mock = run(*small, "task=simulate") / "mock.h5"
    stored = hdf5.load(mock)[0]
    assert stored["data"].any()
    assert not stored["data"][stored["survey"]["selection"] == 0].any()
    short = "sampler=mclmc", "sampler.chains=1", "sampler.warmup=3", "sampler.draws=8", "optimizer.iterations=3"
    folder = run(f"data.path={mock}", *small[-3:-1], *short)
    assert_array_equal(hdf5.load(folder / "fit.h5")[0]["survey"]["selection"], stored["survey"]["selection"])
    assert summary_of(folder)["survey"]["landmarks"]["here"]["sd"] > 0
    drawn = {path.stem for path in folder.glob("report_figures/*.pdf")}
    assert {"supergalactic_slices", "sky_maps", "uncertainty_by_distance", "predictive"} < drawn
