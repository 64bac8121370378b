"""Priors on scalars. Their numbers are traced, so changing one compiles nothing."""

from typing import Any, NamedTuple

import numpyro
import numpyro.distributions as dist
from numpyro.distributions.transforms import Transform


class Prior(NamedTuple):
    """A normal of `mean` and `sd`, cut at `low` and `high` where those are given. Without an `sd` it is uniform."""

    mean: Any = None
    sd: Any = None
    low: Any = None
    high: Any = None

    def sample(self, name: str, transform: Transform | None = None) -> Any:
        """The NumPyro site `name`. A `transform` from the real line onto its support replaces NumPyro's own."""
        if self.sd is None:
            prior = dist.Uniform(self.low, self.high)
        else:
            prior = dist.TruncatedNormal(self.mean, self.sd, low=self.low, high=self.high)
        return numpyro.sample(name, prior, infer={"transform": transform})
