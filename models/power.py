"""The linear matter power spectrum."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from scipy.special import spherical_jn

from . import slabs
from .cosmology import Cosmology
from .eisenstein_hu import transfer

# σ8² = Σ SIGMA8_WEIGHTS × P(SIGMA8_K): the integral of k³ P W² / 2π² over ln k, for a top hat W of 8 Mpc/h.
SIGMA8_K = np.geomspace(3e-4, 60, 448)
_TOP_HAT = 3 * spherical_jn(1, 8 * SIGMA8_K) / (8 * SIGMA8_K)
SIGMA8_WEIGHTS = np.log(SIGMA8_K[1] / SIGMA8_K[0]) * SIGMA8_K**3 * _TOP_HAT**2 / (2 * np.pi**2)


def _unnormalised(cosmo: Cosmology, k: jax.Array) -> jax.Array:
    if cosmo.power_table is None:
        return jnp.exp(cosmo.n_s * jnp.log(k)) * transfer(cosmo, k) ** 2
    log_k, log_power = (jnp.log(jnp.asarray(column)) for column in cosmo.power_table)
    return jnp.exp(jnp.interp(jnp.log(k), log_k, log_power, left="extrapolate", right="extrapolate"))


@jax.jit
def linear_power(cosmo: Cosmology, k: ArrayLike) -> jax.Array:
    """P(k) at z = 0 in (Mpc/h)³, for `k` ≥ 0 in h/Mpc, normalised to `cosmo.sigma8`.

    A table is interpolated in the logarithms, and continued beyond its ends as a power law.
    """
    k = jnp.asarray(k)
    # The constants are copied because JAX remembers an array's precision, even after jax_enable_x64 has changed.
    parts = jnp.asarray(SIGMA8_K.copy()), jnp.where(k == 0, 1.0, k)
    if slabs.count() > 1:  # Joining them would gather the slabs.
        for_sigma8, power = (_unnormalised(cosmo, part) for part in parts)
    else:  # One call serves both, so the formula is compiled once.
        for_sigma8, power = jnp.split(_unnormalised(cosmo, jnp.append(*parts)), [SIGMA8_K.size])
    variance = jnp.sum(SIGMA8_WEIGHTS.copy() * for_sigma8)
    return jnp.where(k == 0, 0.0, cosmo.sigma8**2 / variance * power.reshape(k.shape))
