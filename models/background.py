"""The expansion history and distances (Hogg 1999, arXiv:astro-ph/9905116)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from .cosmology import Cosmology

HUBBLE_DISTANCE = 2997.92458  # Mpc/h


def relative_densities(cosmo: Cosmology, a: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """Curvature and dark energy at scale factor `a`, times a³, in units of today's critical density."""
    a = jnp.asarray(a)
    today = 1 - cosmo.Omega_m - cosmo.Omega_k
    return cosmo.Omega_k * a, today * jnp.exp(-3 * ((cosmo.w0 + cosmo.wa) * jnp.log(a) + cosmo.wa * (1 - a)))


@jax.jit
def expansion_rate(cosmo: Cosmology, a: ArrayLike) -> jax.Array:
    """H(a) / H0."""
    curvature, dark_energy = relative_densities(cosmo, a)
    return jnp.sqrt((cosmo.Omega_m + curvature + dark_energy) / jnp.asarray(a) ** 3)


def hubble_flow(cosmo: Cosmology, a: ArrayLike) -> jax.Array:
    """a H(a), in km/s per comoving Mpc/h."""
    return 100 * a * expansion_rate(cosmo, a)


@jax.jit
def comoving_distance(cosmo: Cosmology, a: ArrayLike) -> jax.Array:
    """Line-of-sight comoving distance to scale factor `a`, in Mpc/h.

    Solves dχ/da = −c / (a² H) by Gauss-Legendre quadrature in s = √a, where the integrand is smooth.
    """
    nodes, weights = np.polynomial.legendre.leggauss(32)
    half_range = (1 - jnp.asarray(a)) / (1 + jnp.sqrt(a)) / 2
    s = 1 - half_range[..., None] * (nodes + 1)
    return HUBBLE_DISTANCE * half_range * jnp.sum(2 * weights / (s**3 * expansion_rate(cosmo, s**2)), axis=-1)


@jax.jit
def transverse_distance(cosmo: Cosmology, a: ArrayLike) -> jax.Array:
    """Transverse comoving distance to scale factor `a`, in Mpc/h."""
    distance = comoving_distance(cosmo, a)
    x = cosmo.Omega_k * (distance / HUBBLE_DISTANCE) ** 2
    # The series of sinh(√x) / √x covers both signs of curvature, and is differentiable at zero.
    series = jnp.ones_like(x)
    for term in range(12, 0, -1):
        series = 1 + series * x / (2 * term * (2 * term + 1))
    return distance * series
