"""Small NumPyro models with known answers, brought in as a user's would be."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

# Correlated columns, whose scales differ 10,000-fold.
DESIGN = (np.random.default_rng(0).standard_normal((40, 3)) + 2) * [100, 1, 0.01]
PRIOR_SD = 2.0
traces = []


def linear(data):
    traces.append(1)
    weights = numpyro.sample("weights", dist.Normal(jnp.zeros(3), PRIOR_SD))
    numpyro.sample("data", dist.Normal(DESIGN @ weights, 1), obs=data)


def linear_posterior(data):
    covariance = np.linalg.inv(DESIGN.T @ DESIGN + np.eye(3) / PRIOR_SD**2)
    return covariance @ DESIGN.T @ data, covariance


def walled(data):
    """A unit normal that is NaN past 1.2."""
    x = numpyro.sample("x", dist.Normal(0, 0.3))
    numpyro.factor("wall", x**2 / (2 * 0.3**2) - x**2 / 2 + 0 * jnp.sqrt(1.2 - x))
    numpyro.sample("data", dist.Normal(0, 1), obs=data)


def discrete(data):
    numpyro.sample("data", dist.Normal(numpyro.sample("kind", dist.Bernoulli(0.5)), 1), obs=data)


def broken(data):
    raise ZeroDivisionError("my own bug")


def hostile_names(data):
    x = numpyro.sample("<script>alert(1)</script> $^$ [red]", dist.Normal(0, 1))
    numpyro.sample("data", dist.Normal(x, 1), obs=data)


def stiff(state, time, rate):
    return -1e9 * rate * (state - jnp.cos(time))
