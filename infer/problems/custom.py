"""Poses `model=custom`: a user's own NumPyro model."""

import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpyro import handlers

from ..algorithms import target
from ..errors import InputError
from ..settings import CustomSettings, Settings
from .plain_data import read_plain_data, with_data
from .problem import Problem, refuse_unknown
from .user_code import blaming, import_function, with_user_code


@dataclass(frozen=True)
class CustomModel:
    """A user's `function(data, **arguments)`, with its `arguments` as JSON. Its inputs are the values to hold fixed."""

    function: Callable[..., Any]
    arguments: str
    version: Hashable = None  # See `with_user_code`.

    def __call__(self, fixed: dict[str, Any], data: Any) -> None:
        handlers.condition(self.function, data=fixed)(data, **json.loads(self.arguments))


def _sites(model: target.Model, inputs: Any, data: Any) -> dict[str, Any]:
    """The shape of each sample site's value, with whether it is observed."""
    found = {}

    def run(inputs: Any, data: Any) -> None:
        trace = handlers.trace(handlers.seed(model, 0)).get_trace(inputs, data)
        samples = {name: site for name, site in trace.items() if site["type"] == "sample"}
        found.update({name: (np.shape(site["value"]), site["is_observed"]) for name, site in samples.items()})

    jax.eval_shape(run, inputs, data)
    return found


def custom_problem(settings: Settings, model: CustomSettings) -> Problem:
    observation, _ = read_plain_data(settings)
    if (
        observation
        and observation.data.ndim == 2
        and observation.data.shape[1] == 1
        and not observation.truth["parameters"]
    ):
        observation = observation._replace(data=observation.data[:, 0])  # A table of one column is a vector.
    data = observation and observation.data
    spec = CustomModel(import_function("model._target_", model.target), json.dumps(model.arguments, sort_keys=True))
    without_data = " (data.path is unset, so it was called with data=None for a mock)" * (data is None)
    with blaming("model._target_", model.target, without_data):
        sites = _sites(spec, {}, data)
    if "data" not in sites or (observation and not sites["data"][1]):
        raise InputError(
            f'model._target_={model.target} must observe its first argument: numpyro.sample("data", …, obs=data)'
        )
    latents = [name for name, (_, observed) in sites.items() if not observed and name != "data"]
    refuse_unknown("model.parameters", model.parameters, latents)
    refuse_unknown("model.free", model.free or (), latents)
    for name, value in model.parameters.items():
        if np.shape(value) not in ((), sites[name][0]):
            raise InputError(f"model.parameters.{name} must be one number or have shape {sites[name][0]}")
    held = [name for name in latents if model.free is not None and name not in model.free]
    if missing := [name for name in held if name not in model.parameters]:
        raise InputError(f"model.parameters.{missing[0]} is needed, since model.free leaves it out")
    fixed = {name: np.broadcast_to(model.parameters[name], sites[name][0]) for name in held}
    problem = with_data(Problem(settings, spec, fixed, model.parameters), observation)
    return with_user_code(problem, "model._target_", model.target, data)
