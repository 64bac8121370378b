"""Growth of structure to second order.

With ′ = d/dln a, the friction ν = 2 + dln H/dln a and the pull s = (3/2) Ωm(a) (Bouchet et al. 1995, A&A 296, 575):

    D″ + ν D′ − s D = 0
    E″ + ν E′ − s E = −s D²

Both are solved by Chebyshev collocation in ln a, for the departure from matter domination, where ν = 1/2, s = 3/2,
D = a and E = −3a²/7. That takes a few small matrix products, where a stepping solver's loop would cost more than
the rest of a small simulation.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from numpy.polynomial import chebyshev

from .background import relative_densities
from .cosmology import Cosmology

_DEGREE = 47
_EARLIEST, _LATEST = np.log(1e-5), np.log(1.01)  # Leaves room for a finite difference about a = 1.
_HALF_RANGE = (_LATEST - _EARLIEST) / 2
_NODES = chebyshev.chebpts2(_DEGREE + 1)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE))

_dot = partial(jnp.matmul, precision="highest")


class Growth(NamedTuple):
    """`first` is D, with D(1) = 1; `rate` is dln D/dln a; `second` is E ≈ −3D²/7; `second_slope` is dE/dD."""

    first: jax.Array
    rate: jax.Array
    second: jax.Array
    second_slope: jax.Array


def _response(order: int) -> np.ndarray:
    """Matrices from a force at the nodes to the g and g′ that it causes in a matter-dominated a^order g, from rest."""
    antiderivative = chebyshev.chebint(_TO_SERIES, lbnd=-1, scl=_HALF_RANGE)
    integral = chebyshev.chebvander(_NODES, _DEGREE + 1) @ antiderivative
    operator = np.eye(_DEGREE + 1) + (2 * order + 0.5) * integral + (order**2 + order / 2 - 1.5) * integral @ integral
    slope = integral @ np.linalg.inv(operator)
    return np.stack([integral @ slope, slope])


def _solve(order: int, start: float, friction: jax.Array, pull: jax.Array, source: jax.Array | float) -> jax.Array:
    """g − start and g′ at the nodes, given how far ν, s and the right side depart from matter domination."""
    response = _response(order)
    stiffness = pull - order * friction
    feedback = stiffness[:, None] * response[0] - friction[:, None] * response[1]
    force = source + stiffness * start
    # The Neumann series of a causal kernel converges like an exponential's. Squaring sums its first 32 terms.
    for _ in range(5):
        force, feedback = force + _dot(feedback, force), _dot(feedback, feedback)
    return _dot(response, force)


@jax.jit
def growth(cosmo: Cosmology, a: ArrayLike) -> Growth:
    """Growth at scale factors `a` ≤ 1, of any shape. The future gives NaN."""
    nodes = np.exp(_EARLIEST + _HALF_RANGE * (_NODES + 1))
    curvature, dark_energy = relative_densities(cosmo, nodes)
    total = cosmo.Omega_m + curvature + dark_energy
    friction = (curvature - 3 * (cosmo.w0 + cosmo.wa * (1 - nodes)) * dark_energy) / (2 * total)
    pull = -1.5 * (curvature + dark_energy) / total
    first = _solve(1, 1.0, friction, pull, 0.0)
    second = _solve(2, -3 / 7, friction, pull, 1.5 - (1.5 + pull) * (1 + first[0]) ** 2)

    a = jnp.asarray(a)
    log_a = jnp.log(jnp.maximum(jnp.append(a, 1.0), nodes[1]))
    basis = jnp.cos(np.arange(_DEGREE + 1)[:, None] * jnp.arccos((log_a - _EARLIEST) / _HALF_RANGE - 1))
    departures = _dot(_dot(jnp.concatenate([first, second]), _TO_SERIES.T), basis)
    g, g_slope, e, e_slope = departures[:, :-1].reshape(4, *a.shape)
    g, e, scaled = 1 + g, e - 3 / 7, a / (1 + departures[0, -1])
    return Growth(scaled * g, 1 + g_slope / g, scaled**2 * e, scaled * (2 * e + e_slope) / (g + g_slope))


@jax.jit
def growth_factor(cosmo: Cosmology, a: ArrayLike) -> jax.Array:
    """The linear growth factor D at scale factors `a` ≤ 1, with D(1) = 1."""
    return growth(cosmo, a).first


@jax.jit
def growth_rate(cosmo: Cosmology, a: ArrayLike) -> jax.Array:
    """The linear growth rate f = dln D/dln a at scale factors `a` ≤ 1."""
    return growth(cosmo, a).rate
