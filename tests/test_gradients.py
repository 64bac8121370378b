from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from retrodict.models import Cosmology, Simulation, density, evolve, linear_field
from retrodict.models.cosmology import PARAMETERS

SHAPE = (8, 10, 12)
WHITE, WEIGHTS = np.random.default_rng(0).standard_normal((2, *SHAPE))
COSMO = Cosmology(w0=-0.9, wa=0.1, Omega_k=0.02)


def loss(sim, cosmo, white):
    particles = evolve(sim, cosmo, linear_field(sim, cosmo, white))
    field = density(sim, particles, sim.assignment)
    return jnp.mean(field**2 + WEIGHTS.copy() * field) + 1e-5 * jnp.mean(particles.velocities**2)


value = jax.jit(loss, static_argnums=0)
gradient = jax.jit(jax.grad(loss, argnums=(1, 2)), static_argnums=0)


def relative_error(ours, theirs):
    return np.linalg.norm(np.subtract(ours, theirs)) / np.linalg.norm(theirs)


@pytest.mark.parametrize(
    "options", [{"steps": 3}, {"steps": 4, "assignment": "tsc", "integrator": "fastpm", "mesh_factor": 1}]
)
def test_every_gradient_matches_central_differences(float64, options):
    sim, step = Simulation(SHAPE, 100, redshift=0.3, **options), 1e-7
    by_cosmo, by_white = gradient(sim, COSMO, WHITE)
    for name in PARAMETERS:
        ahead, behind = (
            value(sim, replace(COSMO, **{name: getattr(COSMO, name) + sign * step}), WHITE) for sign in (1, -1)
        )
        assert_allclose(getattr(by_cosmo, name), (ahead - behind) / (2 * step), rtol=1e-4, err_msg=name)
    direction = WEIGHTS + 1  # With a mean, so that k = 0 is probed too.
    ahead, behind = (value(sim, COSMO, WHITE + sign * step * direction) for sign in (1, -1))
    assert_allclose(np.vdot(by_white, direction), (ahead - behind) / (2 * step), rtol=1e-4)


# Three steps put BullFrog's first α near zero.
@pytest.mark.parametrize(
    "steps", [1, 3, 100, *(pytest.param(steps, marks=pytest.mark.slow) for steps in (2, 4, 5, 10))]
)
def test_the_adjoint_matches_plain_autodiff_in_float32(steps):
    sim = Simulation(SHAPE, 100, steps=steps)
    ours, plain = gradient(sim, COSMO, WHITE), gradient(replace(sim, backend="autodiff"), COSMO, WHITE)
    assert relative_error(ours[1], plain[1]) < 2e-3
    assert relative_error(jax.tree.leaves(ours[0]), jax.tree.leaves(plain[0])) < 2e-3


def test_the_array_adjoint_and_forward_mode_agree_with_the_loops(float64):
    sim = Simulation(SHAPE, 100, redshift=0.3, steps=3)
    by_cosmo, by_white = gradient(sim, COSMO, WHITE)
    assert relative_error(gradient(replace(sim, backend="arrays"), COSMO, WHITE)[1], by_white) < 1e-9
    forward = jax.jacfwd(lambda omega_m: loss(replace(sim, backend="autodiff"), replace(COSMO, Omega_m=omega_m), WHITE))
    assert_allclose(jax.jit(forward)(COSMO.Omega_m), by_cosmo.Omega_m, rtol=1e-8)


def test_the_gradient_is_finite_with_particles_on_the_nodes():
    assert all(
        np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient(Simulation(SHAPE, 100, steps=3), COSMO, 0 * WHITE))
    )


def test_the_program_and_its_memory_do_not_grow_with_the_steps():
    few, many = (gradient.lower(Simulation(SHAPE, 100, steps=steps), COSMO, WHITE) for steps in (3, 100))
    assert few.as_text().count("custom_call") == many.as_text().count("custom_call")
    scratch = [lowered.compile().memory_analysis().temp_size_in_bytes for lowered in (few, many)]
    assert scratch[1] < scratch[0] + 4 * 3 * WHITE.nbytes  # Storing each step would add over 100 of those.


def test_jit_grad_and_vmap_compose_without_leaks():
    sim = Simulation(SHAPE, 100, steps=3)
    with jax.checking_leaks():
        one_by_one = [gradient(sim, COSMO, white)[1] for white in (WHITE, WEIGHTS)]
        together = jax.jit(jax.vmap(jax.grad(partial(loss, sim, COSMO))))(np.stack([WHITE, WEIGHTS]))
    assert relative_error(together, one_by_one) < 1e-3
