"""Mesh operations as array code, for any device and any mode of differentiation."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from .stencils import DIFFERENCE, REACH, WEIGHTS, Grid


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


def _change(grid: Grid, x: jax.Array, potential: jax.Array, factors: Any) -> jax.Array:
    """The potential's finite-difference gradient at `x`, times each axis's factor."""

    def difference(axis: int) -> jax.Array:
        terms = [float(c) * jnp.roll(potential, REACH - node, axis) for node, c in enumerate(DIFFERENCE) if c]
        return sum(terms[1:], terms[0]).ravel()

    gradient = jnp.asarray(factors, x.dtype)[:, None] * jnp.stack([difference(axis) for axis in range(3)])
    terms = [share * gradient.at[:, index].get(mode="promise_in_bounds") for index, share in _corners(grid, x)]
    return sum(terms[1:], terms[0])


def kick(grid: Grid, x: jax.Array, potential: jax.Array, factors: jax.Array, u: jax.Array) -> jax.Array:
    return u + _change(grid, x, potential, factors)


def unkick(
    grid: Grid, x: jax.Array, potential: jax.Array, factors: jax.Array, u_bar: jax.Array, u: jax.Array, x_bar: jax.Array
) -> list[jax.Array]:
    """`u` before the kick, and `x_bar` with the share of `u_bar` that comes through where the force is read."""
    change, pull_back = jax.vjp(lambda x: _change(grid, x, potential, factors), x)
    return [u - change, x_bar + pull_back(u_bar)[0]]


def spread(grid: Grid, x: jax.Array, factors: Any, u_bar: jax.Array) -> jax.Array:
    """The cotangent of a kick's potential."""
    return jax.vjp(lambda potential: _change(grid, x, potential, factors), jnp.zeros(grid.shape, x.dtype))[1](u_bar)[0]


def slope(grid: Grid, x: jax.Array, counts_bar: jax.Array, amount: jax.Array, x_bar: jax.Array) -> jax.Array:
    """`x_bar`, plus `amount` times the cotangent that comes through `paint`."""
    return x_bar + amount * jax.vjp(lambda x: paint(grid, x, None), x)[1](counts_bar)[0]
