"""Moving values between particles and a periodic mesh."""

from types import ModuleType

import jax

from . import arrays
from .stencils import ORDERS, Force, Grid

__all__ = ["ORDERS", "Force", "Grid", "kick", "paint", "undo_kick"]


def _implementation(grid: Grid) -> ModuleType:
    if grid.backend == "auto" and jax.default_backend() == "cpu":
        from . import cpu  # Numba is slow to import, and a GPU never needs it.

        return cpu
    return arrays


def paint(grid: Grid, coordinates: jax.Array, weights: jax.Array | None = None) -> jax.Array:
    """The sum in each cell of particles at `coordinates`, of shape (3, a, b, c), with `weights` of shape (a, b, c)."""
    return _implementation(grid).paint(grid, coordinates, weights)


def kick(grid: Grid, force: Force, x: jax.Array, u: jax.Array, amount: jax.Array) -> jax.Array:
    """The velocities `u` plus `amount` times the force between the particles at `x`."""
    return _implementation(grid).kick(grid, force, x, u, amount)


def undo_kick(
    grid: Grid, force: Force, x: jax.Array, u: jax.Array, amount: jax.Array, x_bar: jax.Array, u_bar: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """From the state after a `kick` and its cotangent: the velocities before it, and the cotangents of x and amount."""
    return _implementation(grid).undo_kick(grid, force, x, u, amount, x_bar, u_bar)
