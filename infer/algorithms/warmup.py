"""Learning the coordinates while a chain finds the typical set.

Each round moves the chain by MCLMC, which needs no accept step and so is not held back far from equilibrium. It
then nudges every part of the coordinates:

- Each group's scale, so that its mean squared gradient, which is its mean curvature, becomes 1.
- The shear and stretch, down the gradient of the mean curvature along each scalar. By Stein's identity, that
  curvature for a change u of the field per unit scalar is E[(u, 1)ᵀ H (u, 1) + tr(∇u ∇u)].
- The speed of each cell, so that the peaks are no stiffer than the rest.
- The scalars' basis, so that the curvature that remains becomes the identity.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .coordinates import Coordinates, dot, energy_in
from .curvature import whitening
from .samplers import MCLMC_STEPS, Tuning, Walker, mclmc
from .speeds import updated_roughness
from .target import Conditions, Target

_PROBE = 0.2  # The finite-difference step, in conditional sd.


class Rates(NamedTuple):
    """Whether a round `moves` the chain, and what share of each indicated change it makes."""

    moves: Any
    scale: Any
    response: Any


def _learn_response(
    coordinates: Coordinates, y_field: jax.Array, mixed: jax.Array, rate: jax.Array, inverse_basis: jax.Array
) -> Coordinates:
    """One step of descent for each scalar. `mixed` is the (k, n) block of the Hessian."""
    stretch = coordinates.group_means(mixed * y_field) / (1 + coordinates.group_means(y_field**2))
    # Polyak's step length, since the curvature is about 1 and cannot fall below 0. It also tames the rare huge probe.
    step = -jnp.minimum(rate / jnp.sum(mixed**2, axis=1, keepdims=True), 3 * rate)
    shear, stretch = (dot(inverse_basis.T, step * change) for change in (mixed, stretch))
    return coordinates._replace(
        shear=coordinates.shear + shear * coordinates.per_value(coordinates.scale),
        stretch=coordinates.stretch + stretch,
    )


def _learn_scales(
    coordinates: Coordinates, y_field: jax.Array, squared_slope: jax.Array, rate: jax.Array
) -> tuple[Coordinates, jax.Array]:
    """Rescale each group and pull the centre towards the field, without moving the field or changing its response."""
    shift = rate / 2 * coordinates.per_value(coordinates.scale) * y_field
    # A small group's mean is noisy, so it counts for less.
    weight = rate * coordinates.counts / (coordinates.counts + 4)
    factor = jax.lax.rsqrt(1 + weight * (jnp.minimum(coordinates.group_means(squared_slope), 100) - 1))
    changed = coordinates._replace(
        centre=coordinates.centre + shift,
        shear=coordinates.shear + coordinates.per_value(coordinates.stretch) * shift,
        scale=coordinates.scale * factor,
    )
    return changed, (1 - rate / 2) * y_field / coordinates.per_value(factor)


def warmup(
    target: Target,
    conditions: Conditions,
    coordinates: Coordinates,
    walker: Walker,
    tuning: Tuning,
    words: jax.Array,
    rates: Rates,
    inverse_basis: jax.Array,
) -> tuple[Coordinates, Walker, dict[str, jax.Array]]:
    """One round. The result has y_scalars = 0, so its basis can be replaced; its energy and gradient are then stale."""
    k = len(coordinates.origin)
    energy, slope, baseline = energy_in(target, conditions, coordinates, walker.y)
    walker = walker._replace(energy=energy, slope=slope)

    def move() -> tuple[Walker, jax.Array, jax.Array]:
        moved, _, statistics = mclmc(target, conditions, coordinates, walker, tuning, words)
        return moved, statistics["energy_error"], statistics["diverging"]

    walker, error, undone = jax.lax.cond(rates.moves, move, lambda: (walker, jnp.zeros_like(energy), False))

    def curvature_along(index: jax.Array) -> tuple[jax.Array, jax.Array]:
        probed = target.joined(y_scalars + _PROBE * (jnp.arange(k) == index), y_field)
        return target.parts((energy_in(target, conditions, coordinates, probed)[1] - walker.slope) / _PROBE)

    (y_scalars, y_field), (_, field_slope) = target.parts(walker.y), target.parts(walker.slope)
    curvature, mixed = jax.lax.map(curvature_along, jnp.arange(k))
    learnt = coordinates.recentred(y_scalars)
    if target.fields:
        if k:
            mixed = jnp.where(jnp.isfinite(curvature).all() & jnp.isfinite(mixed).all(), mixed, 0)
            learnt = _learn_response(learnt, y_field, mixed, rates.response, inverse_basis)
        learnt, y_field = _learn_scales(learnt, y_field, field_slope**2, rates.scale)
        learnt = learnt._replace(roughness=updated_roughness(target, learnt.roughness, field_slope, rates.scale / 3))
    measured = {"curvature": curvature, "energy_error": error, "diverging": undone, "baseline": baseline}
    return learnt, walker._replace(y=target.joined(jnp.zeros_like(y_scalars), y_field)), measured


def gradients_per_round(target: Target, moves: bool) -> int:
    return 1 + 2 * MCLMC_STEPS * moves + target.scalar_count


def rebased(basis: np.ndarray, curvature: np.ndarray, rate: float) -> np.ndarray:
    """The basis after a share `rate` of the change that `curvature`, measured in it, asks for."""
    if not np.isfinite(curvature).all():
        return basis / 2
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    mean = vectors * (1 - rate + rate * np.abs(values)) @ vectors.T
    return basis @ whitening(mean, 10)


def quickened(basis: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The basis, stretched in the directions where the scalars' `offsets` spread wider than their curvature says.

    Such a direction moves only as the field gives way, and makes more of that when it is fast. Twice as fast is
    still no stiffer than the field's own stiffest modes.
    """
    spread = np.linalg.solve(basis, offsets.T)
    values, vectors = np.linalg.eigh(spread @ spread.T / len(offsets))
    return basis @ (vectors * np.clip(np.abs(values) ** 0.4, 1, 2) @ vectors.T)
