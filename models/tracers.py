"""The density of tracers: biased, and in redshift space along the z axis."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from . import fourier, lpt, mesh
from .cosmology import Cosmology, Scalar
from .evolution import evolve_modes
from .growth import Growth
from .simulation import Simulation


class Bias(NamedTuple):
    """Second-order Lagrangian bias (Modi, Chen & White 2020, arXiv:1910.07097). `bn2` is in (Mpc/h)²."""

    b1: Scalar = 0.0
    b2: Scalar = 0.0
    bs2: Scalar = 0.0
    bn2: Scalar = 0.0


def bias_weights(sim: Simulation, bias: Bias, linear_modes: jax.Array, growth_factor: jax.Array) -> jax.Array:
    """1 + b1 δ + b2 (δ² − mean) + bs2 (s² − mean) + bn2 ∇²δ at each particle's starting point.

    δ is the linear field grown to the epoch of observation, and s is its traceless tidal tensor.
    """
    dtype = linear_modes.real.dtype
    k_squared = sum(jnp.asarray(k) ** 2 for k in fourier.wavevectors(sim.shape, sim.box, dtype))
    first = fourier.inverse((bias.b1 - bias.bn2 * k_squared) * linear_modes, sim.shape)
    potential = fourier.inverse_laplacian(sim.shape, sim.box, dtype) * linear_modes
    xx, yy, zz, xy, xz, yz = lpt.potential_hessian(sim, potential)
    tensor_squared = xx**2 + yy**2 + zz**2 + 2 * (xy**2 + xz**2 + yz**2)
    second = (bias.b2 - bias.bs2 / 3) * (xx + yy + zz) ** 2 + bias.bs2 * tensor_squared
    return 1 + growth_factor * first + growth_factor**2 * (second - second.mean())


def particle_overdensity(
    sim: Simulation, cosmo: Cosmology, linear_modes: jax.Array, bias: Bias | None, rsd: bool, assignment: str
) -> tuple[jax.Array, jax.Array]:
    """The overdensity of the simulated particles, each weighted by the bias, and how much of the border they use."""
    displacement, velocity, epoch = evolve_modes(sim, cosmo, linear_modes)
    if rsd:
        along_z = jnp.array([0, 0, 1], displacement.dtype).reshape(3, 1, 1, 1)
        displacement += along_z * (epoch.rate * epoch.first) * velocity
    weights = None if bias is None else bias_weights(sim, bias, linear_modes, epoch.first)
    return displaced_overdensity(sim, displacement, weights, assignment)


def displaced_overdensity(
    sim: Simulation, displacement: jax.Array, weights: jax.Array | None, assignment: str
) -> tuple[jax.Array, jax.Array]:
    """The same for particles at a `displacement`, in cells, from their starting points."""
    grid = mesh.Grid(sim.shape, assignment, sim.backend, spacing=1, border=sim.border_cells)
    return mesh.paint(grid, displacement, weights) - 1, jnp.abs(displacement[0]).max() / sim.border_cells


def kaiser_factor(sim: Simulation, epoch: Growth, bias: Bias, rsd: bool) -> jax.Array:
    """(1 + b1 − bn2 k² + f μ²) D on the octant of k: the tracers' linear response (Kaiser 1987, MNRAS 227, 1)."""

    def factor(kx: jax.Array, ky: jax.Array, kz: jax.Array) -> jax.Array:
        k_squared = kx**2 + ky**2 + kz**2
        distortion = epoch.rate * kz**2 / jnp.where(k_squared > 0, k_squared, 1) if rsd else 0
        return (1 + bias.b1 - bias.bn2 * k_squared + distortion) * epoch.first

    return fourier.on_octant(factor, sim.shape, sim.box)
