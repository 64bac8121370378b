"""The NumPyro model of a dynamical system's noisy trajectory."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.experimental.ode import odeint
from jax.flatten_util import ravel_pytree

from .priors import Prior

MAX_SOLVER_STEPS = 10_000  # Between two output times.
_MAX_PRIOR_SDS = 1000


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
    version: Hashable = None  # Tells apart the traces of one `rhs` whose hidden state has changed.

    def __repr__(self) -> str:
        return f"OdeModel({self.rhs.__module__}.{self.rhs.__qualname__})"

    def __call__(self, inputs: OdeInputs, data: jax.Array | None) -> None:
        free = {name: prior.sample(name) for name, prior in inputs.priors.items()}
        # A line search can try values so absurd that the solver would spend all its steps. On NaN it stops at once.
        for name, prior in inputs.priors.items():
            if prior.sd is not None:
                free[name] += jnp.where(jnp.abs(free[name] - prior.mean) < _MAX_PRIOR_SDS * prior.sd, 0, jnp.nan)
        trajectory = numpyro.deterministic("trajectory", self._solve(inputs.fixed, free, inputs.times))
        observed = jnp.asarray(numpyro.sample("data", dist.Normal(trajectory, inputs.noise), obs=data))
        numpyro.deterministic("residual_power", jnp.mean(((observed - trajectory) / inputs.noise) ** 2, axis=0))

    def _solve(self, fixed: dict[str, Any], free: dict[str, Any], times: jax.Array) -> jax.Array:
        """The state at `times`, of shape (times, variables). It can be differentiated once, with respect to `free`.

        The derivatives are solved for beside the state. A backward solve would compile a second solver, restart it at
        every observation, and be unstable for a system that decays.
        """
        flat, unflatten = ravel_pytree(free)
        point, directions = jax.lax.stop_gradient(flat), jnp.eye(len(flat))

        def initial(point: jax.Array) -> jax.Array:
            return (fixed | unflatten(point))["initial_state"]

        def slopes(rows: jax.Array, time: jax.Array) -> jax.Array:
            def slope(state: jax.Array, point: jax.Array) -> jax.Array:
                values = fixed | unflatten(point)
                del values["initial_state"]
                return jnp.asarray(self.rhs(state, time, **values))

            value, linearised = jax.linearize(slope, rows[0], point)
            return jnp.vstack([value, jax.vmap(linearised)(rows[1:-1], directions), rows[-1] / times[-1]])

        rows = jnp.vstack([initial(point), jax.jacfwd(initial)(point).T, jnp.ones_like(initial(point))])
        tolerance = 1e-6 if rows.dtype == jnp.float32 else 1e-10
        # The solver cannot take a step of no length, so it starts just before an observation at t = 0.
        outputs = jnp.append(-1e-10 * times[-1], times)
        solution = odeint(slopes, rows, outputs, rtol=tolerance, atol=tolerance, mxstep=MAX_SOLVER_STEPS)[1:]
        trajectory = solution[:, 0] + jnp.sum((flat - point)[:, None] * solution[:, 1:-1], axis=1)
        # A solver that runs out of steps extrapolates in silence. The last row, whose answer is known, shows that.
        reached = jnp.abs(solution[:, -1] - jnp.exp(times / times[-1])[:, None]) < 1e-3
        return jnp.where(reached, trajectory, jnp.nan)
