"""Lagrangian perturbation theory to second order (Scoccimarro 1998, arXiv:astro-ph/9711187, appendix D)."""

import jax
import jax.numpy as jnp

from . import fourier
from .growth import Growth
from .simulation import Simulation


def _gradient(sim: Simulation, potential: jax.Array) -> jax.Array:
    """The gradient of a potential given by its modes, in cells, of shape (3, *sim.shape)."""
    k = fourier.wavevectors(sim.shape, sim.box, potential.real.dtype, odd=True)
    modes = [1j * (component / float(cell)) * potential for component, cell in zip(k, sim.cell, strict=True)]
    return fourier.inverse(jnp.stack(modes), sim.shape)


def potential_hessian(sim: Simulation, potential: jax.Array) -> jax.Array:
    """The xx, yy, zz, xy, xz and yz derivatives of a potential given by its modes, of shape (6, *sim.shape)."""
    k = fourier.wavevectors(sim.shape, sim.box, potential.real.dtype)
    x, y, z = fourier.wavevectors(sim.shape, sim.box, potential.real.dtype, odd=True)
    pairs = [*zip(k, k, strict=True), (x, y), (x, z), (y, z)]
    return fourier.inverse(jnp.stack([-(jnp.asarray(a) * b) * potential for a, b in pairs]), sim.shape)


def displacement_fields(sim: Simulation, linear_modes: jax.Array) -> tuple[jax.Array, ...]:
    """ψ1, and ψ2 at second order, such that x = q + D ψ1 + E ψ2. Each is in cells, of shape (3, *sim.shape)."""
    green = fourier.inverse_laplacian(sim.shape, sim.box, linear_modes.real.dtype)
    potential = green * linear_modes
    first = _gradient(sim, -potential)
    if sim.lpt_order == 1:
        return (first,)
    xx, yy, zz, xy, xz, yz = potential_hessian(sim, potential)
    source = xx * yy + (xx + yy) * zz - xy**2 - xz**2 - yz**2
    return first, _gradient(sim, green * fourier.forward(source))


def lpt_state(fields: tuple[jax.Array, ...], epoch: Growth) -> tuple[jax.Array, jax.Array]:
    """The displacement and its derivative with respect to D at one epoch."""
    displacement, velocity = epoch.first * fields[0], fields[0]
    for second in fields[1:]:
        displacement, velocity = displacement + epoch.second * second, velocity + epoch.second_slope * second
    return displacement, velocity
