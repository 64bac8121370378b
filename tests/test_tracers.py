import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from retrodict.models import Cosmology, Particles, Simulation, density, fourier, windows
from retrodict.models.growth import growth
from retrodict.models.spectra import cross_correlation
from retrodict.models.tracers import Bias, bias_weights, kaiser_factor, particle_overdensity


def test_the_bias_weights_of_two_crossed_waves():
    sim, bias, d = Simulation(16, 2 * np.pi, steps=0), Bias(0.7, 0.3, -0.4, 0.2), 0.6
    x, y, _ = np.indices(sim.shape) * sim.cell[0]
    a, b = d * 0.5 * np.cos(x), d * 0.3 * np.cos(2 * y)
    squared, tidal = (a + b) ** 2, a**2 + b**2 - (a + b) ** 2 / 3
    expected = 1 + 0.7 * (a + b) + 0.3 * (squared - squared.mean()) - 0.4 * (tidal - tidal.mean()) + 0.2 * (-a - 4 * b)
    assert_allclose(bias_weights(sim, bias, fourier.forward(jnp.asarray((a + b) / d)), d), expected, atol=1e-5)


@pytest.mark.parametrize(("steps", "wave"), [(0, (1, 0, 0)), (0, (0, 0, 1)), (0, (1, 0, 1)), (3, (0, 1, 1))])
def test_a_weak_wave_has_kaisers_amplitude(steps, wave):
    sim, cosmo, bias = Simulation(32, 320, steps=steps, mesh_factor=1, redshift=1), Cosmology(), Bias(b1=0.8, bn2=50.0)
    phase = 2 * np.pi / 32 * np.tensordot(wave, np.indices(sim.shape), 1)
    field, _ = particle_overdensity(sim, cosmo, fourier.forward(jnp.asarray(0.01 * np.cos(phase))), bias, True, "tsc")
    epoch, k_squared = growth(cosmo, 0.5), (2 * np.pi / 320) ** 2 * np.dot(wave, wave)
    expected = (1.8 - 50 * k_squared + epoch.rate * wave[2] ** 2 / np.dot(wave, wave)) * epoch.first
    assert_allclose(2 * np.mean(field * np.cos(phase)) / 0.01, expected, rtol=0.015)
    assert_allclose(kaiser_factor(sim, epoch, bias, True)[wave], expected, rtol=1e-5)


@pytest.mark.parametrize("assignment", ["cic", "tsc"])
def test_compensated_shot_noise_is_white(assignment):
    sim, count = Simulation(48, 100), 100_000
    positions = np.random.default_rng(0).uniform(0, 100, (count, 3)).astype(np.float32)
    x, y, z = windows.compensation(sim.shape, assignment, deconvolve=False)
    field = np.fft.irfftn(np.fft.rfftn(density(sim, Particles(positions, positions), assignment)) * x * y * z)
    assert_allclose(cross_correlation(field, field, 100).first[12:], 100**3 / count, rtol=0.09)
    assert_allclose(field.var(), sim.size / count, rtol=0.015)
