import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from retrodict.models import Particles, Simulation, cross_correlation, density, power_spectrum

SHAPE, BOX = (48, 49, 50), (480.0, 490.0, 500.0)


def with_spectrum(power_of):
    """A field whose every mode has exactly the power that this function of μ gives."""
    k = np.meshgrid(*(np.fft.fftfreq(side, 10) for side in SHAPE), indexing="ij")
    cosine = k[2] / np.maximum(np.sqrt(sum(axis**2 for axis in k)), 1e-9)
    modes = np.fft.fftn(np.random.default_rng(0).standard_normal(SHAPE))
    return np.fft.ifftn(modes / np.abs(modes) * np.sqrt(power_of(cosine) / 1000), norm="ortho").real


def test_kaisers_multipoles():
    field, f = with_spectrum(lambda cosine: 500 * (1 + 0.8 * cosine**2) ** 2), 0.8
    found = power_spectrum(field, BOX, multipoles=(0, 2, 4), edges=[0.1, 0.3])
    expected = [1 + 2 * f / 3 + f**2 / 5, 4 * f / 3 + 4 * f**2 / 7, 8 * f**2 / 35]
    assert_allclose([found.power[order][0] / 500 for order in (0, 2, 4)], expected, atol=0.025)
    assert found.modes[0] == pytest.approx(
        4 / 3 * np.pi * (0.3**3 - 0.1**3) * np.prod(BOX) / (2 * np.pi) ** 3, rel=0.01
    )


def test_the_correlation_with_a_noisy_copy():
    field, noise = np.random.default_rng(0).standard_normal((2, *SHAPE))
    assert cross_correlation(field, field + 2 * noise, BOX, edges=[0, 1]).correlation == pytest.approx(
        5**-0.5, abs=0.02
    )


@pytest.mark.parametrize("assignment", ["cic", "tsc"])
def test_nothing_is_left_of_random_points_without_their_shot_noise(assignment):
    positions = (np.random.default_rng(0).random((30_000, 3)) * BOX).astype(np.float32)
    field, noise = density(Simulation(SHAPE, BOX), Particles(positions, positions), assignment), np.prod(BOX) / 30_000
    found = power_spectrum(np.asarray(field), BOX, edges=[0.15, 0.25, 0.31], assignment=assignment, shot_noise=noise)
    assert_allclose(found.power[0] / noise, 0, atol=0.08)


def test_a_spectrum_can_be_jitted_and_differentiated():
    field = with_spectrum(lambda cosine: 500 + 0 * cosine).astype(np.float32)
    value, slope = jax.jit(jax.value_and_grad(lambda a: power_spectrum(a * jnp.asarray(field), BOX).power[0].mean()))(
        1.0
    )
    assert_allclose([value, slope], [500, 1000], rtol=1e-4)
