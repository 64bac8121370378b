"""Ωm and w0 from the distances of supernovae."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from retrodict.models import Cosmology, comoving_distance


def model(data, count, scatter):
    omega_m = numpyro.sample("Omega_m", dist.Uniform(0.1, 0.6))
    w0 = numpyro.sample("w0", dist.Uniform(-2.0, -0.4))
    redshifts = jnp.linspace(0.05, 1.5, count)
    distances = (1 + redshifts) * comoving_distance(Cosmology(Omega_m=omega_m, w0=w0), 1 / (1 + redshifts))
    numpyro.sample("data", dist.Normal(5 * jnp.log10(distances) + 25, scatter), obs=data)
