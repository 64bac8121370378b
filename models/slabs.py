"""One field across devices, in slabs along x. On one device, nothing here does anything.

Array code needs no change, since XLA splits it. Only transforms and particles reach into other slabs.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, PartitionSpec

AXIS = "retrodict_slab"


def device_mesh(devices: Sequence[Any]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))


def sharded(devices: Sequence[Any] | None = None) -> AbstractContextManager[Any]:
    """Within this context, fields and particles are split over `devices`: by default all, of every process.

    Their number must divide the first two sides of a simulation's shape.
    """
    return jax.set_mesh(device_mesh(jax.devices() if devices is None else devices))


def count() -> int:
    """The number of slabs. It is 1 outside `sharded`, and in code that `locally` runs on one slab."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.shape[AXIS] if AXIS in mesh.auto_axes else 1


def along(axis: int, ndim: int) -> PartitionSpec:
    """Splits one axis of an array."""
    return PartitionSpec(*[None] * (axis % ndim), AXIS)


def split(values: jax.Array, axis: int = -3) -> jax.Array:
    """`values`, held in slabs."""
    return values if count() == 1 else jax.lax.with_sharding_constraint(values, along(axis, values.ndim))


def locally(function: Callable[..., Any], inputs: Any, outputs: Any) -> Callable[..., Any]:
    """`function`, run by each device on its own slabs."""
    return jax.shard_map(function, in_specs=inputs, out_specs=outputs, axis_names={AXIS}, check_vma=False)


def passed(values: jax.Array, distance: int) -> jax.Array:
    """Within `locally`: what the device `distance` places before this one holds."""
    total = jax.lax.axis_size(AXIS)
    return jax.lax.ppermute(values, AXIS, [(index, (index + distance) % total) for index in range(total)])


def roll(values: jax.Array, shift: int, axis: int) -> jax.Array:
    """`jnp.roll` of a field by one cell, either way."""
    if count() == 1 or axis % values.ndim != values.ndim - 3:
        return jnp.roll(values, shift, axis)

    def local(slab: jax.Array) -> jax.Array:
        first, second = jnp.split(slab, [slab.shape[-3] - 1 if shift > 0 else 1], -3)
        return jnp.concatenate([passed(second, 1), first] if shift > 0 else [second, passed(first, -1)], -3)

    return locally(local, along(-3, values.ndim), along(-3, values.ndim))(values)


def flip(values: jax.Array) -> jax.Array:
    """`jnp.flip` of a field's three axes."""
    if (total := count()) == 1:
        return jnp.flip(values, (-3, -2, -1))

    def local(slab: jax.Array) -> jax.Array:
        return jax.lax.ppermute(flip(slab), AXIS, [(index, total - 1 - index) for index in range(total)])

    return locally(local, along(-3, values.ndim), along(-3, values.ndim))(values)


def turned(slab: jax.Array, axis: int) -> jax.Array:
    """Within `locally`: from slabs along x to slabs along y, for `axis` −2, or back, for −3."""
    return jax.lax.all_to_all(slab, AXIS, slab.ndim + axis, slab.ndim - 5 - axis, tiled=True)
