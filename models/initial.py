"""The linear density field."""

from functools import partial

import jax
import jax.numpy as jnp

from . import fourier
from .cosmology import Cosmology
from .power import linear_power
from .simulation import Simulation


def as_field(sim: Simulation, name: str, values: jax.Array) -> jax.Array:
    """`values`, once it is known to be a float32 or float64 field of the simulation's shape."""
    if values.shape != sim.shape:
        raise ValueError(f"{name} has shape {values.shape}, but the simulation has {sim.shape}")
    if values.dtype not in (jnp.float32, jnp.float64):
        raise TypeError(f"{name} must be float32 or float64, not {values.dtype}")
    return values


def mode_amplitudes(sim: Simulation, cosmo: Cosmology) -> jax.Array:
    """√(P(k) / cell volume) on the octant of k: what turns unit white noise into the linear field at z = 0."""

    def amplitude(kx: jax.Array, ky: jax.Array, kz: jax.Array) -> jax.Array:
        k = jnp.sqrt(kx**2 + ky**2 + kz**2)
        # The square root has no derivative at zero, so the mean is kept away from it.
        return jnp.where(k > 0, jnp.sqrt(linear_power(cosmo, jnp.where(k > 0, k, 1)) / sim.cell_volume), 0)

    return fourier.on_octant(amplitude, sim.shape, sim.box)


@partial(jax.jit, static_argnums=0)
def linear_field(sim: Simulation, cosmo: Cosmology, white_noise: jax.Array) -> jax.Array:
    """The linear overdensity at z = 0, from unit normals of shape `sim.shape`, and in their precision."""
    amplitudes = fourier.unfold(mode_amplitudes(sim, cosmo), sim.shape).astype(white_noise.dtype)
    return fourier.inverse(amplitudes * fourier.forward(as_field(sim, "white_noise", white_noise)), sim.shape)
