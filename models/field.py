"""The NumPyro model of an observed density field."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from . import cosmology, fourier, slabs, windows
from .cosmology import Cosmology, PowerTable
from .growth import growth
from .initial import mode_amplitudes
from .mesh import ORDERS
from .priors import Prior
from .ridge import ridge_transform
from .simulation import Simulation
from .tracers import Bias, kaiser_factor, particle_overdensity

RATE_FLOOR = 0.02  # Of the mean density.


class FieldInputs(NamedTuple):
    """What the model needs besides the data. All of it is traced.

    Attributes:
        fixed: The value of each parameter that is not free.
        priors: The prior of each that is.
        power_table: Replaces Eisenstein-Hu.
        tracers_per_cell: The mean count, whose inverse is the shot noise's variance.
        k_max: The likelihood leaves out modes above it, in h/Mpc. None keeps all.
        bands, residual_bands: For each mode of the full grid of k, a row number of the per-draw summaries, or −1.
        survey, preconditioner: For a `SurveyModel`.
    """

    fixed: dict[str, Any]
    priors: dict[str, Prior]
    power_table: PowerTable | None
    tracers_per_cell: Any
    k_max: Any
    bands: Any
    residual_bands: Any
    survey: Any = None
    preconditioner: Any = None


def cosmology_of(values: dict[str, Any], power_table: PowerTable | None) -> Cosmology:
    """The cosmology among the values of all parameters."""
    return Cosmology(**{name: values[name] for name in cosmology.PARAMETERS}, power_table=power_table)


def _product(window: windows.Window) -> jax.Array:
    return math.prod(map(jnp.asarray, window), start=jnp.ones(()))


def _band_means(values: jax.Array, bands: jax.Array, count: int) -> jax.Array:
    # A scatter would add one term at a time, which in float32 loses the late ones.
    return jax.lax.map(lambda band: jnp.mean(values, where=bands == band), jnp.arange(count))


def positive_density(overdensity: Any, floor: Any) -> Any:
    """1 + δ, bent away from zero below `floor`: bias weights can be negative, and a rate of counts cannot."""
    return floor * overdensity.__array_namespace__().logaddexp(0.0, (1 + overdensity) / floor) + 1e-6


def record_border(used: jax.Array) -> None:
    if slabs.count() > 1:
        numpyro.deterministic("_border_used", used)


@dataclass(frozen=True)
class FieldModel:
    """White noise → linear field → tracers → the observed field. docs/model.md has the equations.

    Attributes:
        sim: The box, and how particles evolve.
        linear: Use linear theory in place of particles.
        biased: Weight particles by the bias parameters.
        rsd: Observe in redshift space, along z.
        assignment, deconvolve: How tracers are painted; see `windows.compensation`.
        likelihood: "gaussian" for an overdensity, or "poisson" for counts in cells.
        band_counts: The number of `FieldInputs.bands` and of `FieldInputs.residual_bands`.
        on_ridge: σ8 and the bias have the coordinates of `ridge_transform`.
    """

    sim: Simulation
    linear: bool
    biased: bool
    rsd: bool
    assignment: str
    deconvolve: bool
    likelihood: str
    band_counts: tuple[int, int]
    on_ridge: bool = False

    def __call__(self, inputs: FieldInputs, data: jax.Array | None) -> None:
        sim, values = self.sim, self._parameters(inputs)
        cosmo = cosmology_of(values, inputs.power_table)
        bias = Bias(*(values[name] for name in Bias._fields))
        noise = values["noise_amplitude"] / jnp.sqrt(inputs.tracers_per_cell)
        amplitudes = mode_amplitudes(sim, cosmo)
        kaiser = kaiser_factor(sim, growth(cosmo, sim.scale_factor), bias, self.rsd)
        observed = fourier.on_octant(lambda x, y, z: x**2 + y**2 + z**2, sim.shape, sim.box)
        observed = observed <= (jnp.inf if inputs.k_max is None else inputs.k_max**2)
        smoothing, compensation = self._windows()

        # Each latent is a mode of the white noise over its posterior sd in linear theory (Simon-Onfroy, Lanusse &
        # de Mattia 2025, arXiv:2504.20130). That changes the coordinates and leaves the model as it is.
        window = (smoothing * compensation)[: observed.shape[0], : observed.shape[1]]
        signal = observed * window * kaiser * amplitudes / noise
        stiffness = fourier.unfold(jnp.sqrt(1 + signal**2), sim.shape, full=True)
        white = jnp.asarray(numpyro.sample("_modes", dist.Normal(0, stiffness))) / stiffness
        modes = fourier.unfold(amplitudes, sim.shape) * fourier.from_hartley(
            white, reverse_only=sim.backend != "autodiff"
        )

        if self.linear:
            painted = smoothing * fourier.unfold(kaiser, sim.shape) * modes
        else:
            weights = bias if self.biased else None
            painted, border_used = particle_overdensity(sim, cosmo, modes, weights, self.rsd, self.assignment)
            painted = fourier.forward(painted)
            record_border(border_used)
        predicted = compensation * painted
        overdensity = fourier.inverse(predicted, sim.shape)

        if self.likelihood == "poisson":
            mean = inputs.tracers_per_cell * positive_density(overdensity, RATE_FLOOR)
            residual = (numpyro.sample("data", dist.Poisson(mean), obs=data) - mean) * noise
        else:
            mean = overdensity
            if data is not None and inputs.k_max is not None:
                # Past the cut the mean is the data itself, so those modes say nothing, not even about the noise.
                keep = fourier.unfold(observed, sim.shape)
                mean = fourier.inverse(jnp.where(keep, predicted, fourier.forward(data)), sim.shape)
                left_out = jnp.sum(~fourier.unfold(observed, sim.shape, full=True))
                numpyro.factor("_cut", left_out * jnp.log(values["noise_amplitude"]))
            residual = (numpyro.sample("data", dist.Normal(mean, noise), obs=data) - mean) / noise

        self._summarise(inputs, amplitudes, white, modes, residual, density=overdensity, _stiffness=stiffness)

    def _parameters(self, inputs: FieldInputs) -> dict[str, Any]:
        """The value of each, free or not."""
        values = dict(inputs.fixed)
        for name in sorted(inputs.priors, key=lambda name: name not in ("Omega_b", "sigma8")):
            prior = inputs.priors[name]
            if name == "Omega_m":
                prior = prior._replace(low=jnp.maximum(prior.low, values["Omega_b"]))
            values[name] = prior.sample(name, ridge_transform(name, prior, values) if self.on_ridge else None)
        return values

    def _summarise(
        self,
        inputs: FieldInputs,
        amplitudes: jax.Array,
        white: jax.Array,
        modes: jax.Array,
        residual: jax.Array,
        **others: jax.Array,
    ) -> None:
        """Record the sites that the verdict and the report use. `white` holds Hartley amplitudes."""
        sim = self.sim
        power = sim.cell_volume * (fourier.unfold(amplitudes, sim.shape, full=True) * white) ** 2
        bands, residual_bands = self.band_counts
        summaries = {
            "linear": fourier.inverse(modes, sim.shape),
            "band_power": _band_means(power, inputs.bands, bands),
            "white_power": _band_means(white**2, inputs.bands, bands),
            "residual_power": _band_means(fourier.hartley(residual) ** 2, inputs.residual_bands, residual_bands),
        }
        for name, value in (summaries | others).items():
            numpyro.deterministic(name, value)

    def _windows(self) -> tuple[jax.Array, jax.Array]:
        """The smoothing by the assignment, and what turns a painted field into an observed one."""
        shape = self.sim.shape
        smoothing = _product(windows.smoothing(shape, ORDERS[self.assignment]))
        if self.likelihood == "poisson":
            return smoothing, _product(windows.smoothing(shape, 1)) / smoothing
        return smoothing, _product(windows.compensation(shape, self.assignment, self.deconvolve))
