"""Mesh operations as array code, for any device and any mode of differentiation."""

import itertools
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp

from .stencils import DIFFERENCE, REACH, WEIGHTS, Force, Grid


def _axis_nodes(grid: Grid, coordinates: jax.Array, axis: int) -> list[tuple[jax.Array, jax.Array]]:
    """The index and weight of each node along one axis."""
    position = coordinates[axis] * max(grid.spacing, 1) + grid.half_cells / 2
    first = jnp.floor(position)
    fraction = position - first
    # The conversion saturates, so NaN and huge positions too end up on the mesh.
    first = first.astype(jnp.int32) + grid.spacing * jax.lax.broadcasted_iota(jnp.int32, position.shape, axis)
    nodes = []
    for offset, polynomial in enumerate(WEIGHTS[grid.order].T):
        weight = sum(float(coefficient) * fraction**power for power, coefficient in enumerate(polynomial))
        nodes.append(((first + offset) % grid.shape[axis], weight))
    return nodes


def _corners(grid: Grid, coordinates: jax.Array) -> Iterator[tuple[jax.Array, jax.Array]]:
    """The flat mesh index and weight of each node of the stencil."""
    _, ny, nz = grid.shape
    for (i, wx), (j, wy), (k, wz) in itertools.product(*(_axis_nodes(grid, coordinates, axis) for axis in range(3))):
        yield (i * ny + j) * nz + k, wx * wy * wz


def paint(grid: Grid, coordinates: jax.Array, weights: jax.Array | None) -> jax.Array:
    counts = jnp.zeros(math.prod(grid.shape), coordinates.dtype)
    for index, share in _corners(grid, coordinates):
        counts = counts.at[index].add(share if weights is None else share * weights, mode="promise_in_bounds")
    return counts.reshape(grid.shape)


def _acceleration(grid: Grid, force: Force, coordinates: jax.Array) -> jax.Array:
    field = force.potential(paint(grid, coordinates, None))

    def difference(axis: int) -> jax.Array:
        terms = [float(c) * jnp.roll(field, REACH - node, axis) for node, c in enumerate(DIFFERENCE) if c]
        return float(force.scale[axis]) * sum(terms[1:], terms[0]).ravel()

    gradient = jnp.stack([difference(axis) for axis in range(3)])
    terms = [
        share * gradient.at[:, index].get(mode="promise_in_bounds") for index, share in _corners(grid, coordinates)
    ]
    return sum(terms[1:], terms[0])


def kick(grid: Grid, force: Force, x: jax.Array, u: jax.Array, amount: jax.Array) -> jax.Array:
    return u + amount * _acceleration(grid, force, x)


def undo_kick(
    grid: Grid, force: Force, x: jax.Array, u: jax.Array, amount: jax.Array, x_bar: jax.Array, u_bar: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    acceleration, pull_back = jax.vjp(lambda x: _acceleration(grid, force, x), x)
    return u - amount * acceleration, x_bar + amount * pull_back(u_bar)[0], jnp.sum(u_bar * acceleration)
