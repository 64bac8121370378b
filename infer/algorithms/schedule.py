"""How long a warm-up lasts, and how fast it learns in each round.

A few still rounds find the scalars' scales. The search then anneals, if the problem allows, and runs on until
the scalars have stopped drifting. Settling
takes half as long again, with shrinking rates. A last still round changes nothing, and leaves the walker's energy
and gradient valid for the sampler.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .loop import State
from .target import MAX_SCALARS

ENERGY_ERROR = 1e-4  # The variance per step and dimension that warm-up allows itself.
TRAJECTORY = 5.0
_STILL_ROUNDS, _MIN_SEARCH, _MAX_SEARCH = 4, 60, 1000
_HELD_ROUNDS, _RELEASE_ROUNDS = 12, 12
_ROUNDS_PER_E_FOLD, _ROUNDS_AFTER_ANNEALING = 25, 15
_REFERENCE_SIZE = 64**3 + MAX_SCALARS
_DRIFT = 0.6  # A scalar whose correlation with time exceeds this is still on its way.


class Round(NamedTuple):
    """Whether the chain `moves`, and the share of each indicated change to make."""

    moves: bool
    scale: float
    response: float
    basis: float
    step: float


def initial_state(rounds: int | None, scalars: int) -> State:
    """`rounds` is the number that move; None lets the drift decide."""
    search = _MAX_SEARCH if rounds is None else -(-2 * rounds // 3)
    return {"round": 0, "search": search, "automatic": rounds is None, "trace": np.zeros((0, scalars))}


def _total(search: int) -> int:
    return _STILL_ROUNDS + search + search // 2 + 1


def rounds_left(state: State) -> int:
    return _total(int(state["search"])) - int(state["round"])


def _annealing_rounds(first_share: float) -> float:
    return _HELD_ROUNDS - _ROUNDS_PER_E_FOLD * math.log(first_share)


def _least_search(first_share: float) -> int:
    return max(_MIN_SEARCH, round(_annealing_rounds(first_share)) + _ROUNDS_AFTER_ANNEALING)


def data_share(state: State, first_share: float) -> float:
    """The share of the data's information that this round sees.

    With all of it at once, each peak of a field would keep the first explanation that it found, right or wrong.
    """
    end = min(_annealing_rounds(first_share), 0.7 * state["search"])
    return first_share ** float(np.clip((end - len(state["trace"])) / max(end - _HELD_ROUNDS, end / 2), 0, 1))


def progress(state: State, first_share: float) -> tuple[int, int]:
    """The rounds done, and the fewest that there can be in all."""
    search = max(len(state["trace"]), _least_search(first_share)) if state["automatic"] else int(state["search"])
    return int(state["round"]), _total(search)


def next_round(state: State) -> Round:
    if state["round"] < _STILL_ROUNDS:
        return Round(False, 0.0, 0.0, 1.0, 0.0)
    if rounds_left(state) == 1:
        return Round(False, 0.0, 0.0, 0.0, 0.0)
    decay = 1 / (1 + max(len(state["trace"]) - int(state["search"]), 0) / 10)
    return Round(True, 0.3 * decay, 0.15 * decay, 0.3 * max(decay, 0.3), max(decay, 0.3))


def scalar_speed(state: State) -> float:
    """Next to a field, the scalars wait until it has warmed up, and are then let go slowly.

    They would otherwise run off to absorb its misfit, and the field would lock on to them there.
    """
    return float(np.clip((len(state["trace"]) - _HELD_ROUNDS) / _RELEASE_ROUNDS, 0.01, 1))


def recent(state: State) -> np.ndarray:
    """The scalars in the last two fifths of the rounds so far, about their mean."""
    trace = state["trace"][3 * len(state["trace"]) // 5 :]
    return trace - trace.mean(axis=0)


def advanced(state: State, scalars: np.ndarray, first_share: float) -> State:
    """The state after a round that ended at `scalars`."""
    trace = np.vstack([state["trace"], scalars]) if next_round(state).moves else state["trace"]
    state = state | {"round": state["round"] + 1, "trace": trace}
    if state["automatic"] and len(trace) >= _least_search(first_share):
        offsets = recent(state)
        time = np.linspace(-1, 1, len(offsets))
        drifting = np.abs(time @ offsets) > _DRIFT * np.linalg.norm(time) * np.linalg.norm(offsets, axis=0)
        if not drifting.any() or len(trace) >= _MAX_SEARCH:
            state |= {"search": len(trace), "automatic": False}
    return state


def step_factor(statistics: dict[str, Any], wanted: float, gain: float) -> float:
    """What to multiply MCLMC's step by. The variance of its energy error goes as the step's sixth power."""
    if statistics["diverging"]:
        return 0.5**gain
    ratio = float(statistics["energy_error"]) / wanted
    # Linear in the measured variance, which is skewed, so that its mean and not its median reaches the target.
    return float(np.exp(gain * max(1 - ratio, -3) / 6))


def energy_error_share(size: int) -> float:
    """What to multiply a limit on MCLMC's energy error by, so that the bias, in sd, does not grow with the field.

    The bias goes as the step squared and the sd as size^(−1/2), while the energy error goes as the step to the sixth.
    """
    return min(1, (_REFERENCE_SIZE / size) ** 1.5)


def first_step_size(warmup_step: float, energy_error: float | None, size: int) -> float:
    """A sampler's step before it is tuned: MCLMC's for an `energy_error`, else a leapfrog's with an accept step."""
    if energy_error:
        return warmup_step * (energy_error / ENERGY_ERROR) ** (1 / 6)
    return warmup_step * min(0.5, 2.3 * size**-0.25)
