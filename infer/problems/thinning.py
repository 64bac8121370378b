"""A field's data as if only a share of its tracers had been observed, for warm-up to start from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...models.field import FieldInputs
from ...models.priors import Prior

_FIRST_SIGNAL_TO_NOISE = 0.2  # In variance, for one cell.
_LEAST_SHARE = 1e-4
_NARROWEST = 0.1  # Of a prior's own sd.


def _narrowed(prior: Prior, factor: float) -> Prior:
    if prior.sd is None:
        return prior
    return prior._replace(mean=np.clip(prior.mean, prior.low, prior.high), sd=factor * prior.sd)


@dataclass(frozen=True)
class TracerThinning:
    """For `counts` in cells, or else an overdensity whose noise is `noise_amplitude` times the shot noise.

    A survey's `selection` multiplies its `tracers_per_cell`. The `narrowed` priors start narrow, and widen as the data
    grow. Thin data would let their scalars roam, and peaks would keep the explanations that they found there.
    """

    counts: bool
    tracers_per_cell: float
    noise_amplitude: float
    selection: Any = 1.0
    narrowed: dict[str, Prior] = field(default_factory=dict)

    def first_share(self, data: np.ndarray) -> float:
        noise = self.tracers_per_cell if self.counts else self.noise_amplitude**2 / self.tracers_per_cell
        scatter = np.var(data - self.selection * data.mean() / np.mean(self.selection)) / np.mean(self.selection)
        signal_to_noise = max(float(scatter) / noise - 1, _FIRST_SIGNAL_TO_NOISE)
        return max(_FIRST_SIGNAL_TO_NOISE / signal_to_noise, _LEAST_SHARE)

    def __call__(
        self, inputs: FieldInputs, data: np.ndarray, share: float, random: np.random.Generator
    ) -> tuple[FieldInputs, np.ndarray]:
        # A likelihood that was merely widened would find too little scatter, and shrink the signal to make up for it.
        if self.counts:
            data = random.binomial(np.rint(data).astype(int), share).astype(float)
        else:
            added = self.noise_amplitude * np.sqrt((1 / share - 1) / self.tracers_per_cell)
            data = data + added * random.standard_normal(data.shape, np.float32)
        priors = {name: _narrowed(prior, max(share**2, _NARROWEST)) for name, prior in self.narrowed.items()}
        return inputs._replace(tracers_per_cell=share * self.tracers_per_cell, priors=inputs.priors | priors), data
