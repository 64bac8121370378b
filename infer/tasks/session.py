"""A problem with its data and its stages: what the tasks share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from ..algorithms import target
from ..algorithms.loop import State
from ..algorithms.sites import split_sites
from ..algorithms.target import Conditions, Stream, Target, key_words
from ..cluster.placement import to_host
from ..compilation.stages import Stages
from ..errors import RunError
from ..files.migrations import current_checkpoint
from ..files.posterior import SPECTRA
from ..files.run_folder import CHECKPOINT, MOCK, RunFolder
from ..problems import Observation, Problem


@dataclass
class Session:
    posed: Problem
    stages: Stages
    folder: RunFolder

    @cached_property
    def problem(self) -> Problem:
        return self.posed.complete(self.posed, self.stages) if self.posed.complete else self.posed

    @cached_property
    def observation(self) -> Observation:
        """From the user's file, or else the run's mock, which is drawn and saved if it is not there yet."""
        problem = self.problem
        if problem.observe:
            return problem.observe(self.stages)
        mock = {} if self.stages.rehearsal else self.folder.load(MOCK)[0]
        if not mock:
            truth = {name: np.asarray(value, float) for name, value in problem.values.items()}
            sites = self.stages.run(
                target.mock, problem.model, problem.inputs, truth, key_words(problem.settings.data.seed, Stream.MOCK)
            )
            values, fields = self.outputs(sites)
            mock = {"data": to_host(sites["data"]), "parameters": values | truth, "fields": fields}
            if not np.isfinite(mock["data"]).all():
                raise RunError("The mock has values that are not finite; check model.parameters")
            if not self.stages.rehearsal:
                self.folder.save(MOCK, mock | problem.stored, **problem.about.get("attributes", {}))
        return Observation(mock["data"].astype(float), {"parameters": mock["parameters"], "fields": mock["fields"]})

    @cached_property
    def target(self) -> Target:
        shapes = {name: value.shape for name, value in self._start(0, hold=False).items()}
        problem, shards = self.problem, self.problem.settings.parallel.shards
        return target.arrange(problem.model, shapes, problem.groups, in_modes=problem.in_modes, shards=shards)

    @cached_property
    def fit_target(self) -> Target:
        """A joint maximum of a field and its amplitude would be biased, so a fit of a field holds the scalars."""
        return replace(self.target, holds_scalars=bool(self.problem.groups))

    @cached_property
    def checkpoint(self) -> State:
        """As last saved. Tasks update their own parts of it."""
        stored, attributes = ({}, {}) if self.stages.rehearsal else self.folder.load(CHECKPOINT)
        return stored and current_checkpoint(stored, attributes["format_version"])

    def save_checkpoint(self, **parts: State) -> None:
        self.checkpoint.update(to_host(parts))
        self.folder.save(CHECKPOINT, self.checkpoint)

    def conditions(self, stages: Stages, data: np.ndarray) -> Conditions:
        return stages.put(Conditions(self.problem.inputs, data, np.zeros(target.BASELINES)))

    def start(self, index: int, hold: bool) -> np.ndarray:
        """The `index`th dispersed start. With `hold`, the scalars that a fit holds have their stated values."""
        return self.target.flatten(to_host(self._start(index, hold)))

    def record(self, conditions: Conditions, position: np.ndarray) -> dict[str, np.ndarray]:
        """The model's sites at a flat vector."""
        return to_host(self.stages.run(target.record, self.target, conditions.inputs, conditions.data, position))

    def outputs(self, sites: dict[str, Any]) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The parameters and the fields among a model's sites."""
        values, fields = split_sites(sites, self.problem.fields)
        return {name: value for name, value in values.items() if name not in SPECTRA}, fields

    def _start(self, index: int, hold: bool) -> dict[str, jax.Array]:
        problem = self.problem
        given = {name: value if hold else np.nan for name, value in problem.values.items() if problem.groups}
        given |= {name: np.zeros(0) for name in problem.groups}
        words = key_words(problem.settings.seed, Stream.START, index)
        return self.stages.run(
            target.start, problem.model, problem.inputs, self.observation.data, given, problem.start_spread, words
        )
