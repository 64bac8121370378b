"""The coordinates in which samplers move, chosen so that the posterior looks like a unit normal in them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from .target import Conditions, Target, compiled_once, gradient

dot = partial(jnp.matmul, precision="highest")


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

    def recentred(self, y: jax.Array) -> tuple["Coordinates", jax.Array]:
        """The same map with its origin moved to the scalars of `y`, and `y` in it."""
        delta = dot(self.basis, y[: len(self.origin)])
        moved = self._replace(
            origin=self.origin + delta,
            centre=self.centre + sum(map(jnp.multiply, delta, self.shear)),
            scale=self.scale * jnp.exp(dot(delta, self.stretch)),
        )
        return moved, y.at[: len(self.origin)].set(0)

    def position(self, y: jax.Array) -> jax.Array:
        """The model's flat vector at `y`."""
        moved, _ = self.recentred(y)
        return jnp.concatenate([moved.origin, moved.centre + moved.per_value(moved.scale) * y[len(self.origin) :]])

    def per_value(self, per_group: jax.Array) -> jax.Array:
        """Spread the last axis from groups to field values."""
        return per_group.at[..., self.groups].get(mode="promise_in_bounds")

    def group_means(self, values: jax.Array) -> jax.Array:
        """Average the last axis from field values to groups."""
        sums = jnp.zeros((*values.shape[:-1], len(self.counts)), values.dtype)
        return sums.at[..., self.groups].add(values, mode="promise_in_bounds") / self.counts


@compiled_once
def energy_in(
    target: Target, conditions: Conditions, coordinates: Coordinates, y: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """`target.gradient` in the sampler's coordinates, with their Jacobian."""
    k = len(coordinates.origin)
    moved, _ = coordinates.recentred(y)
    energy, slope, baseline = gradient(target, conditions, coordinates.position(y))
    field_slope = moved.per_value(moved.scale) * slope[k:]
    # A stretch changes the field and the Jacobian. Their terms nearly cancel, so they are summed as one.
    excess = coordinates.counts * coordinates.group_means(field_slope * y[k:] - 1)
    scalar_slope = slope[:k] + dot(coordinates.shear, slope[k:]) + dot(coordinates.stretch, excess)
    log_jacobian = dot(dot(coordinates.basis, y[:k]), dot(coordinates.stretch, coordinates.counts))
    return energy - log_jacobian, jnp.concatenate([dot(scalar_slope, coordinates.basis), field_slope]), baseline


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
