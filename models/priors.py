"""Priors on scalars. Their numbers are traced, so changing one compiles nothing."""

from typing import Any, NamedTuple

import numpyro
import numpyro.distributions as dist


class Prior(NamedTuple):
    """A normal of `mean` and `sd`, cut at `low` and `high` where those are given. Without an `sd` it is uniform."""

    mean: Any = None
    sd: Any = None
    low: Any = None
    high: Any = None

    def sample(self, name: str) -> Any:
        """The NumPyro site `name`."""
        if self.sd is None:
            return numpyro.sample(name, dist.Uniform(self.low, self.high))
        return numpyro.sample(name, dist.TruncatedNormal(self.mean, self.sd, low=self.low, high=self.high))
