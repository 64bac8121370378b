"""How fast a sampler moves each part of the coordinates: a fixed linear map, or mass matrix, on top of them.

The coordinates scale Fourier modes, which cannot single out a place. Yet the stiffest directions, which set the step
for all, sit at a field's peaks. So a sampler moves u, and the field is modes × Hartley(cells × u).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ...models import fourier, slabs
from .coordinates import Coordinates
from .target import Target

# 1/2 would even out the cells' mean curvature. A peak's stiffest direction stands out more than its mean does.
_CELL_EXPONENT = 0.75
# Long modes are stiffer than linear theory says, but no narrower, so at the common speed they would mix last.
_MODE_EXPONENT = 0.3
# Where steps are short, the longest few modes can go nearly as fast as linear theory would have them.
_LINEAR_PACE, _MAX_PHASE_PER_STEP = 0.7, 0.6
_MAX_SHARE = 100  # Of one cell in one round, over the mean. Far from equilibrium, gradients can be huge.


class Speeds(NamedTuple):
    """Of a target's `scalars` and, for a field in modes, of its `modes` and `cells`."""

    target: Target
    scalars: jax.Array
    modes: jax.Array | None = None
    cells: jax.Array | None = None

    def to_y(self, u: jax.Array) -> jax.Array:
        """The coordinates' y at the sampler's u."""
        return self._apply(u, lambda field, modes, cells: modes * fourier.hartley(cells * field))

    def slope_to_u(self, slope: jax.Array) -> jax.Array:
        """The transpose of `to_y`."""
        return self._apply(slope, lambda field, modes, cells: cells * fourier.hartley(modes * field))

    def reciprocal(self) -> "Speeds":
        """Its `slope_to_u` undoes `to_y`, and its `to_y` undoes `slope_to_u`."""
        return Speeds(self.target, *jax.tree.map(jnp.reciprocal, self[1:]))

    def _apply(self, vector: jax.Array, change: Callable[..., jax.Array]) -> jax.Array:
        scalars, field = self.target.parts(vector)
        if self.cells is not None:
            field = change(field.reshape(self.cells.shape), self.modes, self.cells).ravel()
        return self.target.joined(self.scalars * scalars, field)


def speeds_for(target: Target, coordinates: Coordinates, scalar_speed: jax.Array, step_size: jax.Array) -> Speeds:
    if not target.in_modes:
        return Speeds(target, scalar_speed)
    shape = target.fields[0][1]
    smooth = coordinates.roughness.reshape(shape)
    for axis in range(len(shape)):
        smooth = (slabs.roll(smooth, 1, axis) + 4 * smooth + slabs.roll(smooth, -1, axis)) / 6
    cells = jnp.exp(_CELL_EXPONENT * (jnp.log(smooth).mean() - jnp.log(smooth)))
    quickest = jnp.minimum(_LINEAR_PACE / coordinates.scale, _MAX_PHASE_PER_STEP / step_size)
    modes = jnp.maximum(jnp.minimum(coordinates.scale, 1) ** -_MODE_EXPONENT, quickest)
    return Speeds(target, scalar_speed, coordinates.per_value(modes).reshape(shape), cells)


def updated_roughness(target: Target, roughness: jax.Array, field_slope: jax.Array, rate: jax.Array) -> jax.Array:
    """The running mean of each cell's squared gradient, relative to the mean over cells."""
    if not target.in_modes:
        return roughness
    squared = fourier.hartley(field_slope.reshape(target.fields[0][1])).ravel() ** 2
    share = jnp.nan_to_num(squared / squared.mean(), nan=1)
    return roughness + rate * (jnp.minimum(share, _MAX_SHARE) - roughness)
