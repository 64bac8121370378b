"""Particles as one observer sees them: each at its own epoch, and moved along its own line of sight."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev, polynomial

from . import lpt
from .cosmology import Cosmology
from .evolution import Flow, evolve_modes, growth_in
from .growth import Growth
from .simulation import Simulation

NODES = chebyshev.chebpts1(5)  # From −1 at the nearest distance to 1 at the furthest.
_TO_POWERS = np.linalg.inv(polynomial.polyvander(NODES, len(NODES) - 1))


class Observer(NamedTuple):
    """At a `position` in the box, in Mpc/h. Between two `distances`, it sees these `scale_factors` at the `NODES`."""

    position: Any
    distances: Any
    scale_factors: Any


def _offsets(sim: Simulation, position: jax.Array, displacement: Any = (0, 0, 0)) -> list[jax.Array]:
    """From a position to each particle, in Mpc/h."""
    starts = jnp.indices(sim.shape, position.dtype, sparse=True)
    return [(starts[axis] + displacement[axis]) * float(sim.cell[axis]) - position[axis] for axis in range(3)]


def observed_flow(sim: Simulation, cosmo: Cosmology, observer: Observer, linear_modes: jax.Array) -> Flow:
    """With LPT, each particle at the epoch of its starting point's distance. An N-body model has one epoch."""
    if sim.steps:
        return evolve_modes(sim, cosmo, linear_modes)
    dtype = linear_modes.real.dtype
    distance = jnp.sqrt(sum(offset**2 for offset in _offsets(sim, jnp.asarray(observer.position, dtype))))
    near, far = observer.distances
    along = jnp.clip(2 * (distance - near) / (far - near) - 1, -1, 1)

    def interpolated(at_nodes: jax.Array) -> jax.Array:
        powers = jnp.sum(_TO_POWERS.astype(dtype) * at_nodes, axis=1)
        return sum((powers[order] * along**order for order in range(1, len(NODES))), start=powers[0])

    epoch = Growth(*map(interpolated, growth_in(dtype, cosmo, observer.scale_factors)))
    return Flow(*lpt.lpt_state(lpt.displacement_fields(sim, linear_modes), epoch), epoch)


def in_redshift_space(sim: Simulation, observer: Observer, flow: Flow) -> tuple[jax.Array, jax.Array]:
    """The displacement in cells, and how much further away each particle seems, in Mpc/h."""
    offsets = _offsets(sim, jnp.asarray(observer.position, flow.displacement.dtype), flow.displacement)
    # Within a cell of the observer, the line of sight is not resolved.
    inverse = jax.lax.rsqrt(sum(offset**2 for offset in offsets) + float(sim.cell.min() / 4) ** 2)
    cell = sim.cell.tolist()
    outward = sum(offset * velocity * side for offset, velocity, side in zip(offsets, flow.velocity, cell, strict=True))
    shift = flow.epoch.rate * flow.epoch.first * outward * inverse
    moves = [shift * inverse * offset / side for offset, side in zip(offsets, cell, strict=True)]
    return flow.displacement + jnp.stack(moves), shift
