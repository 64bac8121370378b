"""Poses `model=ode` and `model=custom`, which may both hold a user's code."""

import inspect
import json
import pkgutil
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import h5py
import jax
import numpy as np
from numpyro import handlers

from ...models.ode import OdeInputs, OdeModel
from ..algorithms import target
from ..compilation.environment import digest, program_digest
from ..errors import InputError
from ..files import hdf5
from ..files.tables import read_table
from ..settings import CustomSettings, OdeSettings, Settings
from .problem import Observation, Problem, checksum, read_mock, refuse_unknown, settle, split_free

_MOCK_TIMES, _MOCK_DURATION, _MOCK_NOISE = 20, 10.0, 0.05


@dataclass(frozen=True)
class CustomModel:
    """A user's `function(data, **arguments)`, with its `arguments` as JSON. Its inputs are the values to hold fixed."""

    function: Callable[..., Any]
    arguments: str

    def __call__(self, fixed: dict[str, Any], data: Any) -> None:
        handlers.condition(self.function, data=fixed)(data, **json.loads(self.arguments))


@contextmanager
def _blaming(key: str, name: str) -> Iterator[None]:
    """Report a failure in a user's code as bad input, with the line of theirs that it came from."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        module = name.rpartition(".")[0].replace(".", "/") + ".py"
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith("/" + module)]
        place = f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise InputError(
            f"{key}={name} failed{place}: {type(error).__name__}: {str(error).partition(chr(10))[0]}"
        ) from None


def _import(key: str, name: str) -> Callable[..., Any]:
    with _blaming(key, name):
        function = pkgutil.resolve_name(name)
        inspect.signature(function)
    return function


def _read(settings: Settings) -> tuple[Observation | None, dict[str, Any]]:
    """The observation in an HDF5 file or a text table, and the former's attributes."""
    for key, value in [("snapshots", settings.snapshots), *settings.data.model_dump(exclude={"path", "seed"}).items()]:
        if value is not None:
            raise InputError(f"{'' if key == 'snapshots' else 'data.'}{key} applies to model=field only")
    if settings.data.path is None:
        return None, {}
    path = hdf5.existing(settings.data.path, "data.path")
    return (
        read_mock(path)
        if h5py.is_hdf5(path)
        else (Observation(read_table(path).rows, {"parameters": {}, "fields": {}}), {})
    )


def _with_data(problem: Problem, observation: Observation | None, *extra: Any) -> Problem:
    if observation is None:
        return problem
    return replace(problem, observe=lambda _: observation, checksums={"data.path": checksum(observation.data, *extra)})


def _sites(model: target.Model, inputs: Any, data: Any) -> dict[str, Any]:
    """The shape of each sample site's value, with whether it is observed."""
    found = {}

    def run(inputs: Any, data: Any) -> None:
        trace = handlers.trace(handlers.seed(model, 0)).get_trace(inputs, data)
        samples = {name: site for name, site in trace.items() if site["type"] == "sample"}
        found.update({name: (np.shape(site["value"]), site["is_observed"]) for name, site in samples.items()})

    jax.eval_shape(run, inputs, data)
    return found


def _with_user_code(problem: Problem, key: str, name: str, data: Any) -> Problem:
    """Try the model out, and make its program part of the run's identity, so that an edit starts a new run."""
    model, words = problem.model, target.key_words(0, target.Stream.START)
    with _blaming(key, name):
        if data is None:
            data = jax.eval_shape(partial(target.mock, model), problem.inputs, {}, words)["data"]
        latents = jax.eval_shape(partial(target.start, model), problem.inputs, data, {}, words)
        if not latents:
            raise InputError("model.free: nothing is left to infer")
        spec = target.arrange(model, {name: value.shape for name, value in latents.items()}, ())
        arguments = target.Conditions(problem.inputs, data, np.zeros(target.BASELINES)), np.zeros(spec.size)
        programs = (
            jax.jit(partial(target.gradient, spec)).lower(*arguments),
            jax.jit(partial(target.record, spec)).lower(*arguments[0][:2], arguments[1]),
        )
    program = digest("".join(map(program_digest, programs)))[:16]
    return replace(problem, user_code=True, checksums=problem.checksums | {key: program})


def ode_problem(settings: Settings, model: OdeSettings) -> Problem:
    observation, stated = _read(settings)
    times = stated.get("times")
    if observation and times is None:
        rows = observation.data
        if (
            rows.ndim != 2
            or rows.shape[1] < 2
            or rows[0, 0] < 0
            or rows[-1, 0] <= 0
            or np.any(np.diff(rows[:, 0]) <= 0)
        ):
            raise InputError(
                f"{settings.data.path} must have a column of increasing times from 0 on, then one for each variable"
            )
        times, observation = rows[:, 0].tolist(), observation._replace(data=rows[:, 1:])
    count = settle("model.times", model.times, times and len(times), _MOCK_TIMES)
    duration = settle("model.duration", model.duration, times and times[-1], _MOCK_DURATION)
    times = times or np.linspace(0, duration, count + 1)[1:].tolist()
    noise = model.noise or stated.get("noise") or (None if observation else _MOCK_NOISE)
    if noise is None:
        raise InputError("model.noise is needed, since data.path does not state it")

    rhs = _import("model.rhs._target_", model.rhs.target)
    stated_values = {name: value for name, value in model.parameters.items() if value is not None}
    if not isinstance(initial_state := stated_values.get("initial_state"), list) or not initial_state:
        raise InputError("model.parameters.initial_state must be a list, with one number for each variable")
    size = len(initial_state)
    if observation and observation.data.shape != (count, size):
        raise InputError(
            f"data.path has {observation.data.shape[-1]} variables, but model.parameters.initial_state has {size}"
        )
    try:
        inspect.signature(rhs).bind(0, 0, **{name: 0 for name in stated_values if name != "initial_state"})
    except TypeError as error:
        raise InputError(
            f"model.parameters does not suit {model.rhs.target}: {error}; see model/system in docs/settings.md"
        ) from None
    if not model.free:
        raise InputError("model.free: nothing is left to infer")
    fixed, priors = split_free(stated_values, model.free, model.priors)

    about = {
        "attributes": {"times": times, "noise": noise},
        "residual_bands": [{"label": f"variable {index}", "count": count} for index in range(size)],
    }
    settings = settings.updated(model=model.updated(times=count, duration=duration, noise=noise))
    inputs = OdeInputs(fixed, priors, np.array(times), noise)
    problem = Problem(settings, OdeModel(rhs), inputs, stated_values, fields=("trajectory",), about=about)
    problem = _with_data(problem, observation, times)
    if rhs.__module__ == "retrodict.models.dynamics":
        if rhs.__name__ == "lotka_volterra" and size != 2:
            raise InputError(f"model.parameters.initial_state needs two numbers for {model.rhs.target}, not {size}")
        return problem
    return _with_user_code(problem, "model.rhs._target_", model.rhs.target, observation and observation.data)


def custom_problem(settings: Settings, model: CustomSettings) -> Problem:
    observation, _ = _read(settings)
    if (
        observation
        and observation.data.ndim == 2
        and observation.data.shape[1] == 1
        and not observation.truth["parameters"]
    ):
        observation = observation._replace(data=observation.data[:, 0])  # A table of one column is a vector.
    data = observation and observation.data
    spec = CustomModel(_import("model._target_", model.target), json.dumps(model.arguments, sort_keys=True))
    with _blaming("model._target_", model.target):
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
    problem = _with_data(Problem(settings, spec, fixed, model.parameters), observation)
    return _with_user_code(problem, "model._target_", model.target, data)
