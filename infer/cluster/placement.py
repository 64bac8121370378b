"""Where a stage's arrays live: on one device, or in slabs over several."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec

from ...models import slabs


@dataclass(frozen=True)
class Placement:
    """With several `devices`, each array that is as large as a field of `field_shape` is split over them."""

    devices: tuple[Any, ...]
    field_shape: tuple[int, ...] = ()

    @property
    def is_split(self) -> bool:
        return len(self.devices) > 1

    @cached_property
    def _mesh(self) -> Any:
        return slabs.device_mesh(self.devices)

    def sharding(self, shape: tuple[int, ...]) -> Any:
        if not self.is_split:
            return jax.device_put(np.zeros(()), self.devices[0]).sharding
        size, count = math.prod(self.field_shape), len(self.devices)
        axes = [axis for axis, length in enumerate(shape) if length >= size and length % count == 0]
        axes += [-3] * (shape[-3:] == self.field_shape)
        return NamedSharding(self._mesh, slabs.along(axes[0], len(shape)) if axes else PartitionSpec())

    def put(self, array: Any) -> jax.Array:
        if isinstance(array, jax.Array) or not self.is_split:
            return jax.device_put(array, self.sharding(array.shape))
        # Across processes, device_put would gather the whole array to check that they agree.
        return jax.make_array_from_callback(array.shape, self.sharding(array.shape), array.__getitem__)

    def tracing(self) -> AbstractContextManager[Any]:
        return slabs.sharded(self.devices) if self.is_split else jax.default_device(self.devices[0])


def _whole(array: Any) -> np.ndarray:
    if not isinstance(array, jax.Array) or array.is_fully_addressable or array.is_fully_replicated:
        return np.asarray(array)
    whole = np.zeros(array.shape, array.dtype)
    # One at a time, so that no device holds them all. JAX lists them in an order that differs between processes.
    for shard in sorted(array.global_shards, key=lambda shard: shard.device.id):
        mine = shard.data is not None
        part = np.asarray(shard.data) if mine else whole[shard.index]
        whole[shard.index] = multihost_utils.broadcast_one_to_all(part, is_source=mine)
    return whole


def to_host[T](tree: T) -> T:
    """As NumPy arrays. Where the slabs span processes, all must call this together."""
    return jax.tree.map(_whole, tree)
