"""How long a warm-up lasts, and how fast it learns in each round."""

import os
from typing import Any, NamedTuple

import numpy as np

from .loop import State

E = lambda k, d: float(os.environ.get(k, d))
ENERGY_ERROR = E("EE", 1e-4)  # The variance per step and dimension that warm-up allows itself.
TRAJECTORY = E("TR", 3.0)
SCALAR_SPEED = E("SP", 2.0)  # Scalars move this much faster than their curvature asks, as they are few and the slowest to mix.
MAX_DRAWS = 1
_STILL_ROUNDS = 4


class Round(NamedTuple):
    """The MCLMC `draws` to take, and the share of each indicated change to make."""

    draws: int
    scale: float
    response: float
    basis: float
    step: float


def initial_state(rounds: int | None, scalars: int) -> State:
    return {"round": 0, "total": _STILL_ROUNDS + (rounds or 200) + 1}


def finished(state: State) -> bool:
    return state["round"] >= state["total"]


def progress(state: State) -> tuple[int, int]:
    return int(state["round"]), int(state["total"])


def next_round(state: State) -> Round:
    done, total = progress(state)
    if done < _STILL_ROUNDS:
        return Round(0, 0.0, 0.0, 1.0, 0.0)
    if done == total - 1:
        return Round(0, 0.0, 0.0, 0.0, 0.0)
    decay = 1 / (1 + max(done - total // 2, 0) / E("T0", 10))
    return Round(1, 0.3 * decay, E("RR", 0.5) * decay, 0.3 * max(decay, 0.3), max(decay, 0.3))


def advanced(state: State, scalars: np.ndarray) -> State:
    return state | {"round": state["round"] + 1}


def step_factor(statistics: dict[str, Any], wanted: float, gain: float) -> float:
    """What to multiply MCLMC's step by. The variance of its energy error goes as the step's sixth power."""
    if statistics["diverging"]:
        return 0.5**gain
    ratio = min(float(statistics["energy_error"]) / wanted, 30)
    # Linear in the measured variance, which is skewed, so that its mean and not its median reaches the target.
    return float(np.exp(gain * (1 - ratio) / 6 / max(1, ratio / 4)))


def first_step_size(warmup_step: float, energy_error: float | None, size: int) -> float:
    """A sampler's step before it is tuned: MCLMC's for an `energy_error`, else a leapfrog's with an accept step."""
    if energy_error:
        return warmup_step * (energy_error / ENERGY_ERROR) ** (1 / 6)
    return warmup_step * min(0.5, 2 * size**-0.25)
