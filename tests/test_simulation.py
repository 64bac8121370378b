import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from retrodict.models import (
    Cosmology,
    Simulation,
    comoving_distance,
    density,
    evolve,
    fourier,
    growth_factor,
    growth_rate,
    linear_field,
    linear_power,
    stream_snapshots,
)
from retrodict.models.spectra import cross_correlation, wavenumbers

from .conftest import counting_compiles
from .reference import BOX, against_gadget, gadget_run

EINSTEIN_DE_SITTER = Cosmology(Omega_m=1.0)


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def lattice(sim):
    return np.indices(sim.shape).reshape(3, -1).T * sim.cell


def separation(sim, a, b):
    box = np.array(sim.box)
    return (np.asarray(a) - np.asarray(b) + box / 2) % box - box / 2


def test_the_linear_field_has_the_linear_power_in_every_mode():
    sim, white = Simulation((8, 9, 12), (50, 70, 60)), noise((8, 9, 12))
    ratio = np.abs(np.fft.fftn(linear_field(sim, Cosmology(), white)) / np.fft.fftn(white)) ** 2 * sim.cell_volume
    assert_allclose(ratio, linear_power(Cosmology(), wavenumbers(sim.shape, sim.box)[0]), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("shape", [(4, 6, 8), (5, 7, 3)])
def test_hartley_amplitudes_are_an_orthonormal_basis(shape):
    field = noise(shape)
    assert_allclose(np.sum(fourier.hartley(field) ** 2), np.sum(field**2))
    assert_allclose(fourier.from_hartley(jnp.asarray(fourier.hartley(field))), np.fft.rfftn(field), atol=1e-4)


def test_two_crossed_waves_follow_second_order_theory():
    sim = Simulation(16, 2 * np.pi, steps=0)
    (x, y, _), a, b = lattice(sim).T, 0.3, 0.2
    particles = evolve(sim, EINSTEIN_DE_SITTER, (a * np.cos(x) + b * np.cos(y)).reshape(sim.shape))
    first = -np.stack([a * np.sin(x), b * np.sin(y), 0 * x], axis=1)
    second = -3 / 14 * a * b * np.stack([np.sin(x) * np.cos(y), np.cos(x) * np.sin(y), 0 * x], axis=1)
    assert_allclose(separation(sim, particles.positions, lattice(sim)), first + second, atol=3e-6)
    assert_allclose(particles.velocities, 100 * (first + 2 * second), atol=3e-4)


def test_a_mode_near_nyquist_is_not_damped():
    sim = Simulation((20, 4, 4), (20, 4, 4), steps=0, lpt_order=1)
    x, k = lattice(sim)[:, 0], 0.9 * np.pi
    particles = evolve(sim, Cosmology(), 0.1 * np.cos(k * x).reshape(sim.shape))
    assert_allclose(separation(sim, particles.positions, lattice(sim))[:, 0], -0.1 * np.sin(k * x) / k, atol=3e-6)


def test_gradients_of_a_field_stay_hermitian():
    shape = (4, 6, 8)
    modes = np.fft.rfftn(noise(shape))
    for k in fourier.wavevectors(shape, shape, odd=True):
        assert_allclose(np.fft.rfftn(np.fft.irfftn(1j * k * modes, shape, (0, 1, 2))), 1j * k * modes, atol=1e-10)


@pytest.mark.parametrize("integrator", ["bullfrog", "fastpm"])
def test_a_plane_wave_follows_the_exact_solution(integrator):
    sim, cosmo = (
        Simulation(
            (64, 4, 4), (64, 4, 4), steps=3, mesh_factor=1, redshift=0.5, integrator=integrator, assignment="tsc"
        ),
        Cosmology(w0=-0.8),
    )
    x, k = lattice(sim)[:, 0], 2 * np.pi / 64
    particles = evolve(sim, cosmo, 0.3 * np.cos(k * x).reshape(sim.shape))
    exact = -0.3 * growth_factor(cosmo, 1 / 1.5) * np.sin(k * x) / k
    assert_allclose(separation(sim, particles.positions, lattice(sim))[:, 0], exact, atol=0.015 * exact.max())


@pytest.mark.parametrize("shape", [(15, 16, 17), (8, 12, 16)])
def test_permuting_the_axes_permutes_the_result(shape):
    box, white, order = np.array([150.0, 120.0, 200.0]), noise(shape), [2, 0, 1]

    def final(shape, box, white):
        sim = Simulation(shape, box, steps=3)
        return density(sim, evolve(sim, Cosmology(), linear_field(sim, Cosmology(), white)), "tsc")

    permuted = final(np.array(shape)[order], box[order], white.transpose(order))
    assert_allclose(permuted, final(shape, box, white).transpose(order), atol=5e-4)


@pytest.mark.parametrize("integrator", ["bullfrog", "fastpm"])
def test_matches_gadget(integrator):
    linear, _, rows, velocities = gadget_run()
    sim = Simulation(64, BOX, steps=10, mesh_factor=2, integrator=integrator)
    particles = evolve(sim, Cosmology(), linear)
    assert particles.positions.min() >= 0
    assert particles.positions.max() < BOX
    k, ratio, correlation = against_gadget(particles.positions)
    assert np.abs(ratio[k <= 0.5] - 1).max() < 0.02
    assert np.interp(0.3, k, correlation) >= 0.999

    def momentum(velocities):
        return np.histogramdd(lattice(sim)[rows], 16, [(0, BOX)] * 3, weights=velocities[:, 0])[0]

    flows = cross_correlation(momentum(np.asarray(particles.velocities)[rows]), momentum(velocities), BOX)
    assert_allclose(flows.first[:2] / flows.second[:2], 1, atol=0.03)
    assert flows.correlation[:2].min() > 0.99


def test_precision_follows_the_field(float64):
    sim = Simulation(8, 80, steps=2)
    for dtype in (np.float32, np.float64):
        particles = evolve(sim, Cosmology(), linear_field(sim, Cosmology(), noise(sim.shape).astype(dtype)))
        assert particles.positions.dtype == particles.velocities.dtype == density(sim, particles).dtype == dtype


def test_snapshots_are_at_their_redshifts_inside_and_outside_jit():
    sim, redshifts = Simulation(8, 80, steps=6), [0, 20, 1.3, 1.25]
    linear = linear_field(sim, Cosmology(), noise(sim.shape))
    outside, inside = {}, {}
    stream_snapshots(sim, Cosmology(), linear, redshifts, outside.__setitem__)
    jax.jit(lambda linear: stream_snapshots(sim, Cosmology(), linear, redshifts, inside.__setitem__))(linear)
    jax.effects_barrier()
    assert list(outside) == list(inside) == [20, 1.3, 1.25, 0]
    for redshift, particles in outside.items():
        assert_allclose(separation(sim, inside[redshift].positions, particles.positions), 0, atol=1e-4)
    # The last is on the main trajectory, the first is LPT, and between steps the integrator's own error remains.
    for redshift, steps, tolerance in ((0, 6, 1e-3), (20, 0, 1e-4), (1.3, 2, 0.03)):
        direct = evolve(Simulation(8, 80, steps=steps, redshift=redshift), Cosmology(), linear)
        assert np.std(separation(sim, outside[redshift].positions, direct.positions)) < tolerance


def test_calling_public_functions_again_compiles_nothing():
    def call_all(seed):
        sim, cosmo = Simulation(8, 80, steps=6), Cosmology(Omega_m=0.3 + seed / 100)
        linear = linear_field(sim, cosmo, noise(sim.shape, seed))
        stream_snapshots(sim, cosmo, linear, [seed, 0], lambda *_: None)
        functions = growth_factor, growth_rate, comoving_distance, linear_power
        return density(sim, evolve(sim, cosmo, linear)), [function(cosmo, 0.5 / seed) for function in functions]

    first = call_all(1)
    with counting_compiles() as compiled:
        assert_array_equal(call_all(1)[0], first[0])
        call_all(2)
    assert not compiled


def test_importing_changes_no_jax_setting():
    script = (
        "import jax; before = dict(jax.config.values); "
        "import retrodict.models, retrodict.infer.tasks; assert before == jax.config.values"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    "options",
    [
        {"shape": 1},
        {"shape": (8, 8)},
        {"shape": 8.5},
        {"box": -1},
        {"steps": -1},
        {"redshift": -0.5},
        {"integrator": "rk4"},
    ],
)
def test_impossible_simulations_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Simulation(**{"shape": 8, "box": 80} | options)
