"""The coordinates in which samplers move, chosen so that the posterior looks like a unit normal in them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from .target import Conditions, Target, compiled_once, gradient

dot = partial(jnp.matmul, precision="highest")
_TERMS_PER_SUM = 2**18


class Coordinates(NamedTuple):
    """The map from a sampler's (y_scalars, y_field) to the model's k scalars and n field values:

        Δ = basis y_scalars
        scalars = origin + Δ
        field = centre + Δ · shear + scale exp(Δ · stretch) y_field

    The shear and the stretch let the field follow the scalars, which could otherwise hardly move.

    Attributes:
        origin: (k,).
        basis: (k, k).
        centre: (n,).
        shear: (k, n).
        scale: (groups,). Field values of one group share a scale and a stretch.
        stretch: (k, groups).
        roughness: (n,), for `speeds.speeds_for`.
        groups: (n,), the group of each field value.
        counts: (groups,), the size of each group.
    """

    origin: Any
    basis: Any
    centre: Any
    shear: Any
    scale: Any
    stretch: Any
    roughness: Any
    groups: Any
    counts: Any

    def recentred(self, y_scalars: jax.Array) -> "Coordinates":
        """The same map with its origin moved to `y_scalars`."""
        delta = dot(self.basis, y_scalars)
        return self._replace(
            origin=self.origin + delta,
            centre=self.centre + sum(map(jnp.multiply, delta, self.shear)),
            scale=self.scale * jnp.exp(dot(delta, self.stretch)),
        )

    def position(self, target: Target, y: jax.Array) -> jax.Array:
        """The model's flat vector at `y`."""
        y_scalars, y_field = target.parts(y)
        moved = self.recentred(y_scalars)
        return target.joined(moved.origin, moved.centre + moved.per_value(moved.scale) * y_field)

    def per_value(self, per_group: jax.Array) -> jax.Array:
        """Spread the last axis from groups to field values."""
        return per_group.at[..., self.groups].get(mode="promise_in_bounds")

    def group_means(self, values: jax.Array) -> jax.Array:
        """Average the last axis from field values to groups."""
        size = len(self.groups)
        # A scatter adds one term at a time, and in float32 would lose the late ones of a long sum.
        runs = max(min(size // _TERMS_PER_SUM, size // max(len(self.counts), 1)), 1)
        sums = jnp.zeros((*values.shape[:-1], runs * len(self.counts)), values.dtype)
        sums = sums.at[..., self.groups * runs + jnp.arange(size) % runs].add(values, mode="promise_in_bounds")
        return sums.reshape(*values.shape[:-1], len(self.counts), runs).sum(axis=-1) / self.counts


@compiled_once
def energy_in(
    target: Target, conditions: Conditions, coordinates: Coordinates, y: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """`target.gradient` in the sampler's coordinates, with their Jacobian."""
    y_scalars, y_field = target.parts(y)
    energy, slope, baseline = gradient(target, conditions, coordinates.position(target, y))
    by_scalars, by_field = target.parts(slope)
    field_slope = coordinates.per_value(coordinates.recentred(y_scalars).scale) * by_field
    # A stretch changes the field and the Jacobian. Their terms nearly cancel, so they are summed as one.
    excess = coordinates.counts * coordinates.group_means(field_slope * y_field - 1)
    scalar_slope = by_scalars + dot(coordinates.shear, by_field) + dot(coordinates.stretch, excess)
    log_jacobian = dot(dot(coordinates.basis, y_scalars), dot(coordinates.stretch, coordinates.counts))
    return energy - log_jacobian, target.joined(dot(scalar_slope, coordinates.basis), field_slope), baseline


def differentiable(
    value_and_gradient: Callable[[jax.Array], tuple[jax.Array, ...]],
) -> Callable[[jax.Array], jax.Array]:
    """A function for a library to differentiate, which then calls `value_and_gradient` and traces nothing new."""

    @jax.custom_jvp
    def function(y: jax.Array) -> jax.Array:
        return value_and_gradient(y)[0]

    @function.defjvp
    def _(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
        value, slope = value_and_gradient(*primals)[:2]
        return value, jnp.sum(slope * tangents[0])

    return function
