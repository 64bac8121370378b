"""The transfer function with baryon oscillations of Eisenstein & Hu 1998 (arXiv:astro-ph/9709112).

Numbers in the comments are that paper's equations.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from .cosmology import Cosmology

_THETA_CMB = 2.7255 / 2.7


class _Scales(NamedTuple):
    """Wavenumbers are in h/Mpc, and the sound horizon in Mpc/h."""

    baryon_fraction: jax.Array
    k_equality: jax.Array
    k_silk: jax.Array
    horizon: jax.Array
    alpha_c: jax.Array
    beta_c: jax.Array
    alpha_b: jax.Array
    beta_b: jax.Array
    beta_node: jax.Array


def _scales(cosmo: Cosmology) -> _Scales:
    matter, baryons = jnp.asarray(cosmo.Omega_m * cosmo.h**2), jnp.asarray(cosmo.Omega_b * cosmo.h**2)
    fraction = baryons / matter
    z_equality = 2.50e4 * matter / _THETA_CMB**4  # 2
    k_equality = 7.46e-2 * matter / _THETA_CMB**2 / cosmo.h  # 3
    b1 = 0.313 * matter**-0.419 * (1 + 0.607 * matter**0.674)
    b2 = 0.238 * matter**0.223
    z_drag = 1291 * matter**0.251 / (1 + 0.659 * matter**0.828) * (1 + b1 * baryons**b2)  # 4
    r_drag, r_equality = (31.5e3 * baryons / _THETA_CMB**4 / z for z in (z_drag, z_equality))  # 5
    logarithm = jnp.log((jnp.sqrt(1 + r_drag) + jnp.sqrt(r_drag + r_equality)) / (1 + jnp.sqrt(r_equality)))
    horizon = 2 / (3 * k_equality) * jnp.sqrt(6 / r_equality) * logarithm  # 6
    k_silk = 1.6 * baryons**0.52 * matter**0.73 * (1 + (10.4 * matter) ** -0.95) / cosmo.h  # 7

    a1 = (46.9 * matter) ** 0.670 * (1 + (32.1 * matter) ** -0.532)
    a2 = (12.0 * matter) ** 0.424 * (1 + (45.0 * matter) ** -0.582)
    alpha_c = a1**-fraction * a2 ** -(fraction**3)  # 11
    b1 = 0.944 / (1 + (458 * matter) ** -0.708)
    b2 = (0.395 * matter) ** -0.0266
    beta_c = 1 / (1 + b1 * ((1 - fraction) ** b2 - 1))  # 12

    y = (1 + z_equality) / (1 + z_drag)
    root = jnp.sqrt(1 + y)
    suppression = y * (-6 * root + (2 + 3 * y) * jnp.log((root + 1) / (root - 1)))  # 15
    alpha_b = 2.07 * k_equality * horizon * (1 + r_drag) ** -0.75 * suppression  # 14
    beta_b = 0.5 + fraction + (3 - 2 * fraction) * jnp.sqrt((17.2 * matter) ** 2 + 1)  # 24
    beta_node = 8.41 * matter**0.435  # 23
    return _Scales(fraction, k_equality, k_silk, horizon, alpha_c, beta_c, alpha_b, beta_b, beta_node)


def _power_of(x: jax.Array, exponent: float) -> jax.Array:
    # XLA vectorises exp and log on a CPU, but not pow.
    return jnp.exp(exponent * jnp.log(x))


def transfer(cosmo: Cosmology, k: jax.Array) -> jax.Array:
    """T(k) for positive `k` in h/Mpc."""
    scales = _scales(cosmo)
    q = k / (13.41 * scales.k_equality)  # 10
    ks = k * scales.horizon
    shared = 386 / (1 + 69.9 * _power_of(q, 1.08))

    def pressureless(alpha: jax.Array | float, beta: jax.Array | float) -> jax.Array:  # 19, 20
        logarithm = jnp.log(jnp.e + 1.8 * beta * q)
        return logarithm / (logarithm + (14.2 / alpha + shared) * q**2)

    blend = 1 / (1 + (ks / 5.4) ** 4)  # 18
    cold = blend * pressureless(1, scales.beta_c) + (1 - blend) * pressureless(scales.alpha_c, scales.beta_c)  # 17
    phase = ks**2 * _power_of(ks**3 + scales.beta_node**3, -1 / 3)  # 22
    silk = scales.alpha_b * ks**3 / (ks**3 + scales.beta_b**3) * jnp.exp(-_power_of(k / scales.k_silk, 1.4))
    baryons = (pressureless(1, 1) / (1 + (ks / 5.2) ** 2) + silk) * jnp.sin(phase) / phase  # 21
    return scales.baryon_fraction * baryons + (1 - scales.baryon_fraction) * cold  # 16
