"""The NumPyro model of a redshift survey's counts in cells."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from . import fourier
from .counts import Counts
from .field import FieldInputs, FieldModel, cosmology_of, positive_density, record_border
from .initial import mode_amplitudes
from .light_cone import Observer, in_redshift_space, observed_flow
from .tracers import Bias, bias_weights, displaced_overdensity

SURVEY_DEFAULTS = {"mean_density": 1.0, "count_scatter": 0.3}
_RATE_FLOOR = 0.15  # Of the survey's mean density. Real voids are not empty.
LANDMARK_SMOOTHING = 5.0  # The sd of a Gaussian, in Mpc/h.


class Survey(NamedTuple):
    """
    Attributes:
        selection: The expected count in each cell, over its mean in the observed ones. It is 0 in the others.
        observer: Where it is seen from.
        fading: dln n̄ / dr at each particle's starting point in h/Mpc, if n̄ follows true distance; otherwise 0.
        landmarks: (n, 3) positions in the box, in Mpc/h, at which to record the density of matter.
    """

    selection: Any
    observer: Observer
    fading: Any
    landmarks: Any


class Preconditioner(NamedTuple):
    """From latents z to white noise: `last` ∗ (`cells`[0] z + `cells`[1] (`first` ∗ z)), where ∗ multiplies modes."""

    first: Any
    cells: Any
    last: Any


def relative_rate(overdensity: Any, observed: Any) -> Any:
    """1 + δ, made positive and of unit mean over the box.

    Were the floor a share of the cosmic mean, a survey could deepen its voids by being overdense as a whole.
    """
    local_mean = positive_density((overdensity * observed).sum() / observed.sum(), _RATE_FLOOR)
    density = positive_density(overdensity, _RATE_FLOOR * local_mean)
    return density / density.mean()


@dataclass(frozen=True)
class SurveyModel(FieldModel):
    """The field model round an observer. docs/surveys.md has the equations."""

    def __call__(self, inputs: FieldInputs, data: jax.Array | None) -> None:
        sim, values, survey = self.sim, self._parameters(inputs), inputs.survey
        cosmo = cosmology_of(values, inputs.power_table)
        amplitudes = mode_amplitudes(sim, cosmo)
        white = self._white_modes(None if data is None else inputs.preconditioner)
        modes = fourier.unfold(amplitudes, sim.shape) * white

        flow = observed_flow(sim, cosmo, survey.observer, modes)
        displacement, shift = in_redshift_space(sim, survey.observer, flow) if self.rsd else (flow.displacement, 0)
        weights = bias_weights(sim, Bias(*(values[name] for name in Bias._fields)), modes, flow.epoch.first)
        # The selection is applied at the apparent distance, but a limit on flux acts at the true one (Kaiser 1987).
        weights *= jnp.exp(-survey.fading * shift)
        painted, border_used = displaced_overdensity(sim, displacement, weights, self.assignment)
        record_border(border_used)
        overdensity = fourier.convolve(painted, self._windows()[1])

        expected = values["mean_density"] * inputs.tracers_per_cell * survey.selection
        counts = Counts(expected * relative_rate(overdensity, expected > 0), values["count_scatter"], expected > 0)
        excess = jnp.where(counts.observed, numpyro.sample("data", counts, obs=data) - counts.expected, 0)
        # One object in a cell that expects almost none would otherwise swamp the rest.
        tamed = counts.variance + 1
        residual = excess * jax.lax.rsqrt(tamed * jnp.mean(counts.variance / tamed))

        matter, _ = displaced_overdensity(sim, flow.displacement, None, self.assignment)
        white = fourier.hartley(fourier.inverse(white, sim.shape))
        # The linear field's mean over the observed cells, in units of its sd under the prior.
        window = fourier.unfold(amplitudes, sim.shape, full=True) * fourier.hartley(counts.observed.astype(white.dtype))
        numpyro.deterministic("survey_mean", jnp.sum(window * white) / jnp.sqrt(jnp.sum(window**2) + 1e-12))
        others = {"density": overdensity, "matter": matter, "landmark_density": self._at(survey.landmarks, matter)}
        self._summarise(inputs, amplitudes, white, modes, residual, **others)

    def _white_modes(self, preconditioner: Preconditioner | None) -> jax.Array:
        """The map from the latents is fixed and linear, so it changes the coordinates and leaves the model as it is."""
        sim = self.sim
        prior = dist.Normal(0, jnp.ones(sim.shape)).mask(preconditioner is None)
        modes = fourier.from_hartley(
            jnp.asarray(numpyro.sample("_modes", prior)), reverse_only=sim.backend != "autodiff"
        )
        if preconditioner is None:
            return modes
        plain, filtered = fourier.inverse(jnp.stack([modes, preconditioner.first * modes]), sim.shape)
        white = preconditioner.last * fourier.forward(
            preconditioner.cells[0] * plain + preconditioner.cells[1] * filtered
        )
        # By Parseval's theorem. A plane counts twice unless it is its own mirror image.
        copies = 1 + (2 * np.arange(white.shape[2]) % sim.shape[2] > 0)
        numpyro.factor("_prior", -copies / (2 * sim.size) * (white.real**2 + white.imag**2))
        return white

    def _at(self, places: jax.Array, field: jax.Array) -> jax.Array:
        """A field's smoothed values."""
        kernels = []
        for axis, (cells, side) in enumerate(zip(self.sim.shape, self.sim.cell.tolist(), strict=True)):
            kernels.append(
                jax.nn.softmax(-(((side * jnp.arange(cells) - places[:, axis, None]) / LANDMARK_SMOOTHING) ** 2) / 2)
            )
        return jnp.einsum("ijk,ni,nj,nk->n", field, *kernels, precision="highest")
