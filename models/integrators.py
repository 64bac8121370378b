"""Integrators, as tables of coefficients.

Each is drift-kick-drift in the growth factor D, with v = dx/dD. A step of length h and midpoint Dm kicks by

    v ← α v + (1 − α) A / Dm,    A = −∇∇⁻²δ,

which follows the Zel'dovich solution for any α. The integrators differ in α alone.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .background import expansion_rate
from .cosmology import Cosmology
from .growth import Growth
from .simulation import Simulation


class Schedule(NamedTuple):
    """Steps with the friction α scaled out: u = v / (the product of α so far) obeys u += kick A(x); x += drift u.

    Every step is then exactly reversible. The first α passes through zero for some step lengths, so it is applied
    before the loop, and never divided by.

    Attributes:
        lead: The drift in D that comes before the first kick.
        first_alpha: Turns the starting v into u.
        table: The kick and the drift of each step, of shape (steps, 2). A drift reaches the next step's midpoint, or
            the end for the last one.
        velocity_scale: Turns u after each step back into v, of shape (steps,).
    """

    lead: jax.Array
    first_alpha: jax.Array
    table: jax.Array
    velocity_scale: jax.Array


def step_boundaries(sim: Simulation) -> np.ndarray:
    """The `steps + 1` scale factors between steps. LPT runs to a = 0.1, or half way if that is earlier."""
    if sim.steps == 0:
        return np.array([sim.scale_factor])
    return np.linspace(min(0.1, sim.scale_factor / 2), sim.scale_factor, sim.steps + 1)


def _alpha(integrator: str, cosmo: Cosmology, a: jax.Array, epochs: Growth) -> jax.Array:
    first, rate, second, slope = epochs
    if integrator == "fastpm":
        # Conserves the canonical momentum a² dx/dt (Feng et al. 2016, arXiv:1603.00476), in the form of
        # List & Hahn 2024, arXiv:2301.09655.
        momentum = a**2 * expansion_rate(cosmo, a).astype(a.dtype) * rate * first
        return momentum[:-1] / momentum[1:]
    # BullFrog follows second-order growth too (Rampf, List & Hahn 2025, arXiv:2409.19049).
    middle = (first[:-1] + first[1:]) / 2
    force = (second[:-1] + jnp.diff(first) / 2 * slope[:-1]) / middle - middle
    return (slope[1:] - force) / (slope[:-1] - force)


def schedule(integrator: str, cosmo: Cosmology, a: jax.Array, epochs: Growth) -> Schedule:
    """The steps between scale factors `a`, of shape (steps + 1,), whose growth is `epochs`."""
    alpha = _alpha(integrator, cosmo, a, epochs)
    middle = (epochs.first[:-1] + epochs.first[1:]) / 2
    # The derivative of cumprod is a program that grows with the steps.
    scale = jnp.exp(jnp.cumsum(jnp.log(alpha.at[0].set(1))))
    drifts = jnp.diff(middle, append=epochs.first[-1:]) * scale
    table = jnp.stack([(1 - alpha) / (middle * scale), drifts], axis=1)
    return Schedule(middle[0] - epochs.first[0], alpha[0], table, scale)
