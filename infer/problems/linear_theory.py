"""What linear theory says of a field's data before any fit: the bias, and the posterior's width from place to place."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from ...models import Cosmology, fourier, windows
from ...models.field import FieldInputs, FieldModel
from ...models.growth import growth
from ...models.initial import mode_amplitudes
from ...models.survey import Preconditioner
from ..cluster.placement import to_host
from ..compilation.stages import Stages

_LINEAR_K = 0.1  # h/Mpc
_TYPICAL_BOOST = 4  # Of galaxies' power over the matter's. It only weights the modes.
_LEAST_BIAS = 0.3


class LinearTheory(NamedTuple):
    """The matter's `power` over the cell's volume, as the data's window shows it, and with RSD the growth `rate`."""

    power: np.ndarray
    rate: float


def linear_amplitudes(model: FieldModel, cosmo: Cosmology) -> tuple[jax.Array, jax.Array]:
    epoch = growth(cosmo, model.sim.scale_factor)
    return fourier.unfold(mode_amplitudes(model.sim, cosmo), model.sim.shape) * epoch.first, epoch.rate


def linear_theory(stages: Stages, model: FieldModel, cosmo: Cosmology) -> LinearTheory:
    amplitudes, rate = to_host(stages.run(linear_amplitudes, model, cosmo))
    window = math.prod(windows.smoothing(model.sim.shape, 1)) if model.likelihood == "poisson" else 1
    # A rehearsal's stages give zeros.
    return LinearTheory(np.maximum((amplitudes * window).astype(float) ** 2, 1e-30), float(rate) * model.rsd)


def _expected(inputs: FieldInputs, shape: tuple[int, ...]) -> np.ndarray:
    return inputs.tracers_per_cell * (inputs.survey.selection if inputs.survey else np.ones(shape))


def _k_squared(model: FieldModel) -> Any:
    return sum(k**2 for k in fourier.wavevectors(model.sim.shape, model.sim.box))


def estimate_b1(model: FieldModel, inputs: FieldInputs, theory: LinearTheory, data: np.ndarray) -> float:
    """From the monopole at low k, with the weights of Feldman, Kaiser & Peacock 1994 (arXiv:astro-ph/9304022)."""
    expected, k_squared = _expected(inputs, data.shape), _k_squared(model)
    excess = data - expected if model.likelihood == "poisson" else data * expected
    used = (k_squared > 0) & (k_squared <= max(_LINEAR_K, 4 * np.pi / max(model.sim.box)) ** 2)
    power = theory.power[used]
    weights = 1 / (1 + expected * _TYPICAL_BOOST * np.median(power))
    measured = np.abs(np.fft.rfftn(weights * excess, norm="ortho")[used]) ** 2
    signal, noise = power * np.mean((weights * expected) ** 2), np.mean(weights**2 * expected)
    by_mode = signal / (_TYPICAL_BOOST * signal + noise) ** 2
    boost, f = by_mode @ (measured - noise) / (by_mode @ signal), theory.rate
    # Kaiser's monopole is b² + 2 b f / 3 + f² / 5.
    return round(max(math.sqrt(max(boost - 4 * f**2 / 45, 0)) - f / 3, _LEAST_BIAS) - 1, 3) if boost < 1e6 else 0.0


def survey_preconditioner(
    model: FieldModel, inputs: FieldInputs, theory: LinearTheory, values: dict[str, float]
) -> Preconditioner:
    """White noise of wavenumber k at a place x has a posterior sd of about (1 + w(x) Q(k))^(−1/2).

    Here w is a cell's information and Q the tracers' power. Interpolating linearly in Q^(−1/2) between its extremes
    is exact both where w is 0 and where it is large, and takes two transforms.
    """
    shape, bias, f = model.sim.shape, 1 + values["b1"], theory.rate
    expected = _expected(inputs, shape)
    per_cell = expected / (1 + values["count_scatter"] ** 2 * expected)
    information = np.fft.rfftn(per_cell)
    power = max(bias**2 + 2 * bias * f / 3 + f**2 / 5, _LEAST_BIAS**2) * theory.power
    high, low = power.max(), np.quantile(power, 0.25)

    def width(power: float, reach: float) -> np.ndarray:
        """A wave feels the data within about a wavelength, and a particle lands about a cell away."""
        seen = np.fft.irfftn(information * np.exp(-_k_squared(model) * reach**2 / 2), shape, (0, 1, 2))
        return (1 + power * np.maximum(seen, 0)) ** -0.5

    cell = float(model.sim.cell.max())
    long_waves, short_waves = width(high, max(cell, 15.0)), width(low, cell)
    share = (np.clip(power, low, high) ** -0.5 - high**-0.5) / max(low**-0.5 - high**-0.5, 1e-30)
    share[0, 0, 0] = 0
    # A long wave also shifts every short one that the data pin down, which makes it stiffer by 1 + κ² / k².
    pinned = 1 - 1 / (1 + power * np.mean(per_cell[expected > 0]))
    k_squared = np.maximum(_k_squared(model), (2 * np.pi / max(model.sim.box)) ** 2)
    kappa_squared = np.mean(k_squared * theory.power * pinned) * 2 / 3  # Twice the estimate, as warm-up finds it.
    return Preconditioner(
        share, np.stack([long_waves, short_waves - long_waves]), (1 + kappa_squared / k_squared) ** -0.5
    )
