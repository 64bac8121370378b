"""The NumPyro model of a dynamical system's noisy trajectory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.experimental.ode import odeint

from .priors import Prior

MAX_SOLVER_STEPS = 10_000  # Between two output times.


class OdeInputs(NamedTuple):
    """The `fixed` values, the `priors` of the rest, increasing `times` from 0 on, and the `noise`'s sd."""

    fixed: dict[str, Any]
    priors: dict[str, Prior]
    times: Any
    noise: Any


@dataclass(frozen=True)
class OdeModel:
    """dx/dt = rhs(x, t, **parameters) from `initial_state` at t = 0, observed with independent Gaussian noise."""

    rhs: Callable[..., jax.Array]

    def __repr__(self) -> str:
        return f"OdeModel({self.rhs.__module__}.{self.rhs.__qualname__})"

    def __call__(self, inputs: OdeInputs, data: jax.Array | None) -> None:
        values = inputs.fixed | {name: prior.sample(name) for name, prior in inputs.priors.items()}
        state = values.pop("initial_state")
        tolerance = 1e-6 if state.dtype == jnp.float32 else 1e-10
        # The solver cannot take a step of no length, so it starts just before an observation at t = 0.
        times = jnp.append(-1e-10 * inputs.times[-1], inputs.times)
        trajectory = odeint(self._slope, state, times, values, rtol=tolerance, atol=tolerance, mxstep=MAX_SOLVER_STEPS)[1:]
        numpyro.deterministic("trajectory", trajectory)
        observed = numpyro.sample("data", dist.Normal(trajectory, inputs.noise), obs=data)
        numpyro.deterministic("residual_power", jnp.mean(((observed - trajectory) / inputs.noise) ** 2, axis=0))

    def _slope(self, state: jax.Array, time: jax.Array, parameters: dict[str, jax.Array]) -> jax.Array:
        return self.rhs(state, time, **parameters)
