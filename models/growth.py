"""Growth of structure to second order.

With ′ = d/dln a and the friction ν = 2 + dln H/dln a (Bouchet et al. 1995, A&A 296, 575):

    D″ + ν D′ = (3/2) Ωm(a) D
    E″ + ν E′ = (3/2) Ωm(a) (E − D²)

The solver follows ln(D/a), f = D′/D, E/D² and E′/D², which are all constant while matter dominates.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from .background import relative_densities
from .cosmology import Cosmology

_STEPS = 48
_EARLIEST = np.log(1e-5)
_LATEST = 1.01  # Leaves room for a finite difference about a = 1.
_MATTER_DOMINATED = np.array([0.0, 1.0, -3 / 7, -6 / 7])


class Growth(NamedTuple):
    """`first` is D, with D(1) = 1; `rate` is dln D/dln a; `second` is E ≈ −3D²/7; `second_slope` is dE/dD."""

    first: jax.Array
    rate: jax.Array
    second: jax.Array
    second_slope: jax.Array


def _coefficients(cosmo: Cosmology, log_a: np.ndarray) -> jax.Array:
    """(3/2) Ωm(a) and the friction ν, stacked on a new last axis."""
    a = np.exp(log_a)
    curvature, dark_energy = relative_densities(cosmo, a)
    total = cosmo.Omega_m + curvature + dark_energy
    w = cosmo.w0 + cosmo.wa * (1 - a)
    return jnp.stack([1.5 * cosmo.Omega_m / total, 0.5 + (curvature - 3 * w * dark_energy) / (2 * total)], axis=-1)


@jax.jit
def _slope(state: jax.Array, coefficients: jax.Array) -> jax.Array:
    _, f, e, de = state
    source, friction = coefficients
    return jnp.stack([f - 1, source - (friction + f) * f, de - 2 * f * e, source * (e - 1) - (friction + 2 * f) * de])


def _solve(cosmo: Cosmology) -> tuple[np.ndarray, jax.Array, jax.Array]:
    """Nodes in ln a, and the state and its slope at each, by fourth-order Runge-Kutta."""
    # Steps shorten towards today, where dark energy bends the solution.
    remaining = np.linspace(1, 0, _STEPS + 1)
    nodes = _EARLIEST * (0.15 * remaining + 0.85 * remaining**2)
    widths = np.append(np.diff(nodes), 0.0)
    coefficients = _coefficients(cosmo, nodes[:, None] + widths[:, None] * np.array([0, 0.5, 1]))

    def step(state: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        width, (start, middle, end) = row
        k1 = _slope(state, start)
        k2 = _slope(state + width / 2 * k1, middle)
        k3 = _slope(state + width / 2 * k2, middle)
        k4 = _slope(state + width * k3, end)
        return state + width / 6 * (k1 + 2 * k2 + 2 * k3 + k4), (state, k1)

    _, (states, slopes) = jax.lax.scan(step, jnp.asarray(_MATTER_DOMINATED), (jnp.asarray(widths), coefficients))
    return nodes, states, slopes


@jax.jit
def growth(cosmo: Cosmology, a: ArrayLike) -> Growth:
    """Growth at scale factors `a` ≤ 1, of any shape. The future gives NaN."""
    a = jnp.asarray(a)
    nodes, states, slopes = _solve(cosmo)
    log_a = jnp.log(jnp.maximum(a, np.exp(_EARLIEST)))
    left = jnp.sum(log_a[..., None] >= nodes[1:-1], axis=-1)
    width = jnp.asarray(np.diff(nodes))[left][..., None]
    t = (log_a - jnp.asarray(nodes)[left])[..., None] / width
    # Cubic Hermite interpolation.
    state = (1 - t) ** 2 * ((1 + 2 * t) * states[left] + t * width * slopes[left])
    state += t**2 * ((3 - 2 * t) * states[left + 1] - (1 - t) * width * slopes[left + 1])
    log_ratio, rate, e, de = jnp.moveaxis(jnp.where(a[..., None] <= _LATEST, state, jnp.nan), -1, 0)
    first = a * jnp.exp(log_ratio - states[-1, 0])
    return Growth(first, rate, e * first**2, de * first / rate)


@jax.jit
def growth_factor(cosmo: Cosmology, a: ArrayLike) -> jax.Array:
    """The linear growth factor D at scale factors `a` ≤ 1, with D(1) = 1."""
    return growth(cosmo, a).first


@jax.jit
def growth_rate(cosmo: Cosmology, a: ArrayLike) -> jax.Array:
    """The linear growth rate f = dln D/dln a at scale factors `a` ≤ 1."""
    return growth(cosmo, a).rate
