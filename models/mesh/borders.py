"""Mesh operations on a field in slabs: each device runs the plain one on its slab and a border round it.

A device keeps the particles that started in its slab. Its mesh has its own planes, then those that follow, then
those that precede. That mesh is periodic like any other, so the plain operations need no offset.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from .. import slabs
from .stencils import REACH, Grid

BORDER_MARGIN = 2 + REACH  # Planes past a particle that its weights, and their finite difference, can reach.


def _planes(grid: Grid) -> tuple[int, list[int]]:
    """A slab's thickness, and how many planes of the border lie in each further slab."""
    thickness, border = grid.shape[0] // slabs.count(), grid.border * grid.spacing + BORDER_MARGIN
    return thickness, [min(thickness, border - start) for start in range(0, border, thickness)]


def _bordered(grid: Grid) -> Grid:
    thickness, widths = _planes(grid)
    return replace(grid, shape=(thickness + 2 * sum(widths), *grid.shape[1:]))


def _extended(slab: jax.Array, widths: list[int]) -> jax.Array:
    following = [slabs.passed(slab[:width], -hop) for hop, width in enumerate(widths, 1)]
    preceding = [slabs.passed(slab[-width:], hop) for hop, width in enumerate(widths, 1)]
    return jnp.concatenate([slab, *following, *preceding[::-1]])


def _folded(mesh: jax.Array, thickness: int, widths: list[int]) -> jax.Array:
    slab = jax.ShapeDtypeStruct((thickness, *mesh.shape[1:]), mesh.dtype)
    return jax.linear_transpose(lambda slab: _extended(slab, widths), slab)(mesh)[0]


def _specs(*arrays: Any) -> tuple[PartitionSpec, ...]:
    return tuple(slabs.along(-3, array.ndim) if getattr(array, "ndim", 0) >= 3 else PartitionSpec() for array in arrays)


def scatter(operation: Callable[..., jax.Array], grid: Grid, x: jax.Array, *others: Any) -> jax.Array:
    """The mesh that `operation(grid, x, *others)` makes. It is NaN if a particle has gone beyond the border."""
    local, planes = _bordered(grid), _planes(grid)
    mesh = slabs.locally(
        lambda *arrays: _folded(operation(local, *arrays), *planes), _specs(x, *others), slabs.along(0, 3)
    )(x, *others)
    return mesh * jnp.where(jnp.all(jnp.abs(x[0]) <= grid.border), 1, jnp.nan)


def gather(operation: Callable[..., Any], grid: Grid, x: jax.Array, field: jax.Array, *others: Any) -> Any:
    """The particles' vectors that `operation(grid, x, field, *others)` makes, after a `scatter` of the same `x`."""
    local, (_, widths) = _bordered(grid), _planes(grid)
    return slabs.locally(
        lambda x, field, *others: operation(local, x, _extended(field, widths), *others),
        _specs(x, field, *others),
        slabs.along(1, 4),
    )(x, field, *others)


def paint_anywhere(paint: Callable[..., jax.Array], grid: Grid, x: jax.Array, weights: jax.Array | None) -> jax.Array:
    """`paint` for particles in no order. Each slab travels round the devices, and each adds its particles there."""
    total, local, (thickness, widths) = slabs.count(), _bordered(grid), _planes(grid)
    x = x.reshape(3, 1, 1, -1)
    weights = jnp.ones(x.shape[1:], x.dtype) if weights is None else weights.reshape(x.shape[1:])
    if spare := -x.shape[-1] % total:
        x, weights = (jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, spare)]) for array in (x, weights))

    def paint_all(x: jax.Array, weights: jax.Array) -> jax.Array:
        periods, owner = jnp.divmod(jnp.floor(x[0]).astype(jnp.int32) // thickness, total)

        @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
        def visit(mesh: jax.Array, turn: jax.Array) -> tuple[jax.Array, None]:
            slab = (jax.lax.axis_index(slabs.AXIS) + turn) % total
            start = ((periods * total + slab) * thickness).astype(x.dtype)
            return slabs.passed(mesh, 1) + paint(local, x.at[0].add(-start), weights * (owner == slab)), None

        mesh, _ = jax.lax.scan(visit, jnp.zeros(local.shape, x.dtype), jnp.arange(total)[::-1])
        return _folded(mesh, thickness, widths)

    return slabs.locally(paint_all, (slabs.along(-1, 4), slabs.along(-1, 3)), slabs.along(0, 3))(x, weights)
