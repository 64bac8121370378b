"""Counts in cells that scatter more than a Poisson process does."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist


class Counts(dist.Distribution):
    """The negative binomial of mean λ = `rate` and variance λ + (`scatter` λ)², for a `scatter` of at most 1.

    It is Poisson's for a rate that is itself off by that fraction. Cells that are not `observed` hold 0 and say
    nothing. The log density leaves out a function of the counts alone, which need not be whole numbers.
    """

    support = dist.constraints.real  # pyright: ignore[reportIncompatibleMethodOverride, reportAssignmentType]
    pytree_data_fields = ("expected", "scatter", "observed")

    def __init__(self, rate: jax.Array, scatter: Any, observed: jax.Array) -> None:
        self.expected, self.scatter, self.observed = jnp.where(observed, rate, 1), scatter, observed
        super().__init__(batch_shape=rate.shape)

    @property
    def variance(self) -> jax.Array:
        return self.observed * (self.expected + (self.scatter * self.expected) ** 2)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        counts = dist.NegativeBinomial2(self.expected, self.scatter**-2).sample(key, sample_shape)
        return jnp.where(self.observed, counts, 0).astype(self.expected.dtype)

    def log_prob(self, value: Any, intermediates: Any = None) -> jax.Array:
        counts, excess = jnp.where(self.observed, value, 0), self.scatter**2
        size = 1 / excess

        def stirling(x: jax.Array) -> jax.Array:
            inverse = 1 / x
            return inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))

        # With Stirling's series for ln Γ(n + r) − ln Γ(r), the terms that would cancel in float32 do so on paper.
        ratio = jnp.log1p(excess * (counts - self.expected) / (1 + excess * self.expected))
        terms = counts * jnp.log(self.expected / jnp.maximum(counts, 1)) + (counts + size) * ratio
        terms += stirling(counts + size) - stirling(size) - jnp.log1p(excess * counts) / 2
        return jnp.where(self.observed, terms, 0)
