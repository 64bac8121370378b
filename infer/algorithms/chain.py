"""One chain, as a job: a fit from dispersed scalars, a warm-up, the tuning of its step, then draws."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from ..cluster.placement import Placement
from ..compilation.stages import Stages
from ..errors import RunError
from ..settings import SamplerSettings
from . import lbfgs, schedule, tally, warmup
from .coordinates import Coordinates
from .curvature import first_basis
from .loop import State
from .samplers import MCLMC_MIN_SIZE, SAMPLERS, Tuning, Walker
from .sites import split_sites
from .target import Conditions, Stream, Target, key_words, record

_FIT_ITERATIONS, _FIT_TOLERANCE = 30, 0.1
_FIRST_STEP_SIZE = 0.05
_FIRST_NOISE = 0.1  # More would throw the stiff long modes, and all that they move, off the data.


def initial_state(start: np.ndarray, start_values: dict[str, Any]) -> State:
    """A chain that begins at the flat vector `start`."""
    return {
        "fit": lbfgs.initial_state(start[None]),
        "start": start_values,
        "tally": tally.empty(),
        "warmup_gradients": 0,
    }


@dataclass
class Chain:
    """
    Attributes:
        fit_target: The target of the first fit, which may hold the scalars.
        groups: The group of each field value; see `Coordinates`.
        fields: See `split_sites`.
        first_share, thinned: Where annealing starts, and the conditions with a share of the data's information.
        until: The number of draws at which it is finished, for now.
    """

    stages: Stages
    target: Target
    conditions: Conditions
    settings: SamplerSettings
    seed: int
    index: int
    fit_target: Target
    groups: np.ndarray
    fields: tuple[str, ...]
    first_share: float
    thinned: Callable[[Conditions, float, np.random.Generator], Conditions]
    state: State
    until: int = 0
    name: str = field(init=False)

    def __post_init__(self) -> None:
        self.name = f"chain {self.index}"
        self._grouping = self.stages.put({"groups": self.groups, "counts": np.bincount(self.groups).astype(float)})

    @property
    def placement(self) -> Placement:
        return self.stages.placement

    def step(self) -> None:
        phases = {"fit": self._fit, "warm-up": self._warm_up, "tuning": self._tune, "sampling": self._sample}
        self.state = phases[self.progress()[0]](self.state)

    def rehearse(self) -> None:
        """Call each stage once, for `Stages` that only compile."""
        self._fit(self.state)
        state = self._perturbed(self.state, np.asarray(self.state["fit"]["position"])[0])
        self._warm_up(state)
        self._sample(state)

    def finished(self) -> bool:
        return self.state["tally"]["count"] >= self.until

    def progress(self) -> tuple[str, int, int]:
        state = self.state
        if "fit" in state:
            return "fit", int(state["fit"]["num_iterations"]), _FIT_ITERATIONS
        if schedule.rounds_left(state["schedule"]):
            return "warm-up", *schedule.progress(state["schedule"], self.first_share)
        if state["tuned"] < self._tuning_draws:
            return "tuning", int(state["tuned"]), self._tuning_draws
        return "sampling", int(state["tally"]["count"]), self.until

    @property
    def _tuning_draws(self) -> int:
        return min(self.settings.warmup or 10**9, 15 if self.settings.name == "mclmc" else 20)

    def _conditions(self, share: float) -> Conditions:
        if share == 1:
            return self.conditions
        random = np.random.default_rng(key_words(self.seed, Stream.HOST, self.index, 1))
        return self.thinned(self.conditions, share, random)

    def _fit(self, state: State) -> State:
        conditions = self._conditions(self.first_share)
        fit = lbfgs.Fit(self.stages, self.fit_target, conditions, _FIT_TOLERANCE, _FIT_ITERATIONS, state["fit"])
        fit.step()
        if not fit.finished():
            return state | {"fit": fit.state}
        position, energy, _ = fit.best()
        if not np.isfinite(energy):
            raise RunError(
                f"The model's log density or its gradient is not finite where {self.name} starts: {state['start']}"
            )
        return self._perturbed(state, position) | {"warmup_gradients": int(fit.state["num_objective_evaluations"])}

    def _perturbed(self, state: State, fit: np.ndarray) -> State:
        k, groups, dtype = self.target.scalar_count, len(self._grouping["counts"]), fit.dtype
        random = np.random.default_rng(key_words(self.seed, Stream.HOST, self.index))
        scalars, centre = self.target.parts(fit)
        y = self.target.joined(np.zeros(k), _FIRST_NOISE * random.standard_normal(len(centre))).astype(dtype)
        extra = random.standard_normal(max(MCLMC_MIN_SIZE - len(fit), 0)).astype(dtype)
        momentum = random.standard_normal(len(y) + len(extra)).astype(dtype)
        coordinates = {
            "origin": scalars,
            "basis": first_basis(scalars),
            "centre": centre,
            "shear": np.zeros((k, len(centre)), dtype),
            "scale": np.ones(groups, dtype),
            "stretch": np.zeros((k, groups), dtype),
            "roughness": np.ones_like(centre),
        }
        return {name: value for name, value in state.items() if name != "fit"} | {
            "coordinates": coordinates,
            "walker": Walker(y, dtype.type(0), np.zeros_like(y), momentum / np.linalg.norm(momentum), extra)._asdict(),
            "baseline": np.asarray(self.conditions.baseline),
            "step_size": _FIRST_STEP_SIZE,
            "schedule": schedule.initial_state(self.settings.warmup, k),
            "tuned": 0,
        }

    def _arguments(
        self, state: State, trajectory: float, scalar_speed: float = 1.0, share: float = 1.0
    ) -> tuple[Any, ...]:
        return (
            self.target,
            self._conditions(share)._replace(baseline=state["baseline"]),
            Coordinates(**state["coordinates"], **self._grouping),
            Walker(**state["walker"]),
            Tuning(float(state["step_size"]), trajectory, scalar_speed),
        )

    def _warm_up(self, state: State) -> State:
        plan, basis = schedule.next_round(state["schedule"]), np.asarray(state["coordinates"]["basis"], float)
        rates = warmup.Rates(plan.moves, plan.scale * self.settings.learn, plan.response * self.settings.learn)
        words = key_words(self.seed, Stream.WARMUP, self.index, int(state["schedule"]["round"]))
        speed = schedule.scalar_speed(state["schedule"]) if self.fit_target.holds_scalars else 1.0
        share = schedule.data_share(state["schedule"], self.first_share)
        arguments = self._arguments(state, schedule.TRAJECTORY, speed, share)
        learnt, walker, measured = self.stages.run(warmup.warmup, *arguments, words, rates, np.linalg.inv(basis))
        measured = jax.tree.map(np.asarray, measured)
        state = state | {
            "walker": walker._asdict(),
            "schedule": schedule.advanced(state["schedule"], np.asarray(learnt.origin), self.first_share),
            "warmup_gradients": state["warmup_gradients"] + warmup.gradients_per_round(self.target, plan.moves),
        }
        if plan.moves:
            state["step_size"] = state["step_size"] * schedule.step_factor(measured, schedule.ENERGY_ERROR, plan.step)
        if plan.basis:
            basis = warmup.rebased(basis, measured["curvature"].astype(float), plan.basis)
            if schedule.rounds_left(state["schedule"]) == 1 and self.target.fields:
                basis = warmup.quickened(basis, schedule.recent(state["schedule"]))
            state["coordinates"] = {name: getattr(learnt, name) for name in state["coordinates"]} | {"basis": basis}
            state["baseline"] = np.nan_to_num(measured["baseline"], nan=0, posinf=0, neginf=0)
        return state

    def _draw(self, state: State, iteration: int) -> tuple[State, Any, dict[str, np.ndarray]]:
        words = key_words(self.seed, Stream.SAMPLING, self.index, iteration)
        arguments = self._arguments(state, self.settings.trajectory or 0.0)
        walker, position, statistics = self.stages.run(SAMPLERS[self.settings.name], *arguments, words)
        return state | {"walker": walker._asdict()}, position, jax.tree.map(np.asarray, statistics)

    def _tune(self, state: State) -> State:
        done, settings = int(state["tuned"]), self.settings
        energy_error = settings.energy_error and settings.energy_error * schedule.energy_error_share(self.target.size)
        if done == 0:
            state = state | {"step_size": schedule.first_step_size(state["step_size"], energy_error, self.target.size)}
        state, _, statistics = self._draw(state, done)
        gain = 3 / (done + 4)  # Robbins and Monro's shrinking steps.
        if energy_error:
            factor = schedule.step_factor(statistics, energy_error, gain)
        else:
            factor = np.exp(gain * (float(statistics["acceptance_rate"]) - (settings.target_accept or 0)))
        gradients = state["warmup_gradients"] + int(statistics["n_steps"])
        return state | {"step_size": state["step_size"] * factor, "tuned": done + 1, "warmup_gradients": gradients}

    def _sample(self, state: State) -> State:
        state, position, statistics = self._draw(state, self._tuning_draws + int(state["tally"]["count"]))
        sites = self.stages.run(record, self.target, self.conditions.inputs, self.conditions.data, position)
        values, fields = split_sites(sites, self.fields)
        statistics["step_size"] = np.asarray(state["step_size"])
        return state | {"tally": tally.added(state["tally"], values, statistics, fields, self.settings.field_draws)}
