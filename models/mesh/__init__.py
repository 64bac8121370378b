"""Moving values between particles and a periodic mesh."""

from types import ModuleType

import jax

from . import arrays
from .stencils import ORDERS, Grid

__all__ = ["ORDERS", "Grid", "paint", "read_gradient"]


def _implementation(grid: Grid) -> ModuleType:
    if grid.backend == "auto" and jax.default_backend() == "cpu":
        from . import cpu  # Numba is slow to import, and a GPU never needs it.

        return cpu
    return arrays


def paint(grid: Grid, coordinates: jax.Array, weights: jax.Array | None = None) -> jax.Array:
    """The sum in each cell of particles at `coordinates`, of shape (3, a, b, c), with `weights` of shape (a, b, c)."""
    return _implementation(grid).paint(grid, coordinates, weights)


def read_gradient(grid: Grid, coordinates: jax.Array, field: jax.Array) -> jax.Array:
    """The finite-difference gradient of `field` per mesh cell, interpolated to `coordinates` and of their shape."""
    return _implementation(grid).read_gradient(grid, coordinates, field)
