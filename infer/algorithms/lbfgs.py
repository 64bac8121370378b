"""TFP's L-BFGS, from a batch of starts."""

from dataclasses import dataclass
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from ..cluster.placement import Placement, to_host
from ..compilation.stages import Stages
from .loop import State
from .target import Conditions, Target, gradient

_HISTORY = 10
_LINE_SEARCH_ITERATIONS = 20


def lbfgs(target: Target, conditions: Conditions, state: State, tolerance: jax.Array) -> State:
    """One iteration of each start that has not stopped."""
    from tensorflow_probability.substrates.jax import optimizer
    from tensorflow_probability.substrates.jax.optimizer.lbfgs import LBfgsOptimizerResults

    def one(position: jax.Array) -> tuple[jax.Array, jax.Array]:
        energy, slope, _ = gradient(target, conditions, position)
        # The line search steps back from +inf, but gives up on NaN.
        valid = jnp.isfinite(energy) & jnp.isfinite(slope).all()
        return jnp.where(valid, energy, jnp.inf), jnp.where(valid, slope, 0)

    @jax.jit(inline=target.shards == 1 and jax.Inline.XLA_LATE)
    def objective(positions: jax.Array) -> tuple[jax.Array, ...]:
        return tuple(result[None] for result in one(positions[0])) if len(positions) == 1 else jax.vmap(one)(positions)

    known = state["objective_value"], state["objective_gradient"]
    value, slope = jax.lax.cond(state["num_iterations"] == 0, objective, lambda _: known, state["position"])
    previous = LBfgsOptimizerResults(**state | {"objective_value": value, "objective_gradient": slope})
    # In float32, TFP would call it converged as soon as two values round to the same number. NaN turns that off.
    result = cast(Any, optimizer.lbfgs_minimize)(
        objective,
        None,
        previous_optimizer_results=previous,
        tolerance=tolerance,
        f_relative_tolerance=np.nan,
        f_absolute_tolerance=np.nan,
        max_iterations=state["num_iterations"] + 1,
        max_line_search_iterations=_LINE_SEARCH_ITERATIONS,
    )
    # Once the gradient is lost in rounding, TFP divides by zero and ruins the position, though not its value.
    position = jnp.where(jnp.isfinite(result.position).all(axis=1, keepdims=True), result.position, state["position"])
    return result._replace(position=position)._asdict()


def initial_state(starts: np.ndarray) -> State:
    """The optimiser before its first evaluation, from `starts` of shape (starts, size)."""
    count = len(starts)
    history = np.zeros((_HISTORY, *starts.shape), starts.dtype)
    return {
        "converged": np.zeros(count, bool),
        "failed": np.zeros(count, bool),
        "num_iterations": np.int32(0),
        "num_objective_evaluations": np.int32(1),
        "position": starts,
        "objective_value": np.zeros(count, starts.dtype),
        "objective_gradient": np.zeros_like(starts),
        "position_deltas": history,
        "gradient_deltas": history,
    }


@dataclass
class Fit:
    """A job that minimises the energy. A start stops when no component of its gradient exceeds `tolerance`."""

    stages: Stages
    target: Target
    conditions: Conditions
    tolerance: float
    iterations: int
    state: State
    name: str = "fit"

    @property
    def placement(self) -> Placement:
        return self.stages.placement

    def step(self) -> None:
        state = self.stages.run(lbfgs, self.target, self.conditions, self.state, self.tolerance)
        self.state = jax.block_until_ready(state)

    def finished(self) -> bool:
        stopped = np.asarray(self.state["converged"]) | np.asarray(self.state["failed"])
        return bool(stopped.all()) or int(self.state["num_iterations"]) >= self.iterations

    def progress(self) -> tuple[str, int, int]:
        return "L-BFGS", int(self.state["num_iterations"]), self.iterations

    def best(self) -> tuple[np.ndarray, float, np.ndarray]:
        """The position, energy and gradient of the start that got lowest."""
        position, energy, slope = (
            to_host(self.state[name]) for name in ("position", "objective_value", "objective_gradient")
        )
        index = np.argmin(np.where(np.isfinite(energy), energy, np.inf))
        return position[index], float(energy[index]), slope[index]
