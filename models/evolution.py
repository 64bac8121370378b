"""From a linear field to particles, and from particles to a density."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from . import fourier, integrators, lpt, mesh, nbody
from .background import hubble_flow
from .cosmology import Cosmology
from .growth import Growth, growth
from .initial import as_field
from .simulation import Simulation


class Particles(NamedTuple):
    """Comoving `positions` in Mpc/h within [0, box), and peculiar `velocities` in km/s, each of shape (N, 3)."""

    positions: jax.Array
    velocities: jax.Array


class Flow(NamedTuple):
    """Particles at one `epoch`: the `displacement` in cells and the `velocity` dx/dD, of shape (3, *sim.shape)."""

    displacement: jax.Array
    velocity: jax.Array
    epoch: Growth


def growth_in(dtype: DTypeLike, cosmo: Cosmology, a: ArrayLike) -> Growth:
    """`growth` in the precision of the fields."""
    return Growth(*(column.astype(dtype) for column in growth(cosmo, a)))


def epoch_at(epochs: Growth, index: int | jax.Array) -> Growth:
    """One row of a growth table."""
    return Growth(*(column[index] for column in epochs))


def advance(sim: Simulation, cosmo: Cosmology, state: nbody.State, a: jax.Array, epochs: Growth) -> Flow:
    """Step a displacement and velocity through the scale factors `a`, whose growth is `epochs`."""
    displacement, velocity = state
    steps = integrators.schedule(sim.integrator, cosmo, a, epochs)
    x, u = nbody.integrate(sim, (displacement + steps.lead * velocity, steps.first_alpha * velocity), steps.table)
    return Flow(x, steps.velocity_scale[-1] * u, epoch_at(epochs, -1))


@partial(jax.jit, static_argnums=0)
def evolve_modes(sim: Simulation, cosmo: Cosmology, linear_modes: jax.Array) -> Flow:
    """The particles at `sim.redshift`, from the Fourier modes of the linear field at z = 0."""
    dtype = linear_modes.real.dtype
    a = jnp.asarray(integrators.step_boundaries(sim), dtype)
    epochs = growth_in(dtype, cosmo, a)
    state = lpt.lpt_state(lpt.displacement_fields(sim, linear_modes), epoch_at(epochs, 0))
    return advance(sim, cosmo, state, a, epochs) if sim.steps else Flow(*state, epoch_at(epochs, 0))


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _wrap(positions: jax.Array, side: float) -> jax.Array:
    # Rounding can leave a particle a hair outside the box.
    return jnp.clip(positions - side * jnp.floor(positions / side), 0, np.nextafter(positions.dtype.type(side), 0))


_wrap.defjvp(lambda side, primals, tangents: (_wrap(primals[0], side), tangents[0]))


def to_particles(sim: Simulation, cosmo: Cosmology, flow: Flow, a: ArrayLike) -> Particles:
    """A flow at scale factor `a`, in physical units."""
    dtype = flow.displacement.dtype
    starts = jnp.indices(sim.shape, dtype, sparse=True)
    axes = zip(starts, jnp.unstack(flow.displacement), sim.cell.tolist(), sim.box, strict=True)
    positions = jnp.stack(
        [_wrap((start + displacement) * cell, side).ravel() for start, displacement, cell, side in axes]
    )
    to_km_per_s = hubble_flow(cosmo, a) * flow.epoch.rate * flow.epoch.first * sim.cell
    return Particles(positions.T, flow.velocity.reshape(3, -1).T * to_km_per_s.astype(dtype))


@partial(jax.jit, static_argnums=0)
def evolve(sim: Simulation, cosmo: Cosmology, linear: jax.Array) -> Particles:
    """The particles at `sim.redshift`, from the linear overdensity at z = 0, and in its precision.

    Element [i, j, k] of `linear` lies at (i, j, k) × cell, and particles are in the C order of those points.
    """
    flow = evolve_modes(sim, cosmo, fourier.forward(as_field(sim, "linear", linear)))
    return to_particles(sim, cosmo, flow, sim.scale_factor)


@partial(jax.jit, static_argnames=("sim", "assignment"))
def density(sim: Simulation, particles: Particles, assignment: str = "cic") -> jax.Array:
    """The overdensity of any number of particles on the simulation's cells, by "cic" or "tsc" assignment."""
    positions = particles.positions
    if positions.ndim != 2 or positions.shape[1] != 3 or not positions.size:
        raise ValueError(f"positions must have shape (N, 3), not {positions.shape}")
    positions = positions.astype(jnp.result_type(positions, 1.0))
    in_cells = (positions / sim.cell.astype(positions.dtype)).T.reshape(3, 1, 1, -1)
    counts = mesh.paint(mesh.Grid(sim.shape, assignment, sim.backend), in_cells)
    return counts * (sim.size / len(positions)) - 1
