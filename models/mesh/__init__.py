"""Moving values between particles and a periodic mesh.

`arrays` and `cpu` have the same five operations: paint, its derivative `slope`, kick, `unkick`, and `spread`.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from .. import slabs
from . import arrays, borders
from .stencils import ORDERS, Force, Grid

__all__ = ["ORDERS", "Force", "Grid", "kick", "paint", "undo_kick"]


def _run(name: str, in_slabs: Callable[..., Any], grid: Grid, *operands: Any) -> Any:
    implementation = arrays
    if grid.backend == "auto" and jax.default_backend() == "cpu":
        from . import cpu as implementation  # Numba is slow to import, and a GPU never needs it.

    operation = getattr(implementation, name)
    return operation(grid, *operands) if slabs.count() == 1 else in_slabs(operation, grid, *operands)


def paint(grid: Grid, coordinates: jax.Array, weights: jax.Array | None = None) -> jax.Array:
    """The sum in each cell of particles at `coordinates`, of shape (3, a, b, c), with `weights` of shape (a, b, c)."""
    return _run("paint", borders.scatter if grid.spacing else borders.paint_anywhere, grid, coordinates, weights)


def kick(grid: Grid, force: Force, x: jax.Array, u: jax.Array, amount: jax.Array) -> jax.Array:
    """The velocities `u` plus `amount` times the force between the particles at `x`."""
    return _run("kick", borders.gather, grid, x, force.potential(paint(grid, x)), amount * force.scale, u)


def undo_kick(
    grid: Grid, force: Force, x: jax.Array, u: jax.Array, amount: jax.Array, x_bar: jax.Array, u_bar: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """From the state after a `kick` and its cotangent: the velocities before it, and the cotangents of x and amount."""
    potential = force.potential(paint(grid, x))
    u, x_bar = _run("unkick", borders.gather, grid, x, potential, amount * force.scale, u_bar, u, x_bar)
    potential_bar = _run("spread", borders.scatter, grid, x, force.scale, u_bar)
    x_bar = _run("slope", borders.gather, grid, x, force.potential(potential_bar), amount, x_bar)
    return u, x_bar, jnp.vdot(potential_bar, potential)
