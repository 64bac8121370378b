"""Poses `model=ode`."""

import inspect

import numpy as np

from ...models import dynamics
from ...models.ode import OdeInputs, OdeModel
from ..errors import InputError
from ..settings import OdeSettings, Settings, settle
from .plain_data import read_plain_data, with_data
from .problem import Problem, split_free
from .user_code import import_function, with_user_code

_MOCK_TIMES, _MOCK_DURATION, _MOCK_NOISE = 20, 10.0, 0.05
_MAX_VARIABLES = 1000


def ode_problem(settings: Settings, model: OdeSettings) -> Problem:
    observation, stated = read_plain_data(settings)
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
    if times is not None and not (np.ndim(times) == 1 and times[0] >= 0 and np.all(np.diff(times) > 0)):
        raise InputError(f"{settings.data.path}: the attribute times must increase from 0 on")
    count = settle("model.times", model.times, times and len(times), _MOCK_TIMES)
    duration = settle("model.duration", model.duration, times and times[-1], _MOCK_DURATION)
    times = times or np.linspace(0, duration, count + 1)[1:].tolist()
    noise = model.noise or stated.get("noise") or (None if observation else _MOCK_NOISE)
    if noise is None:
        raise InputError("model.noise is needed, since data.path does not state it")

    rhs = import_function("model.rhs._target_", model.rhs.target)
    stated_values = {name: value for name, value in model.parameters.items() if value is not None}
    if not isinstance(initial_state := stated_values.get("initial_state"), list) or not initial_state:
        raise InputError("model.parameters.initial_state must be a list, with one number for each variable")
    size = len(initial_state)
    if size > _MAX_VARIABLES:
        raise InputError(f"model.parameters.initial_state has {size} variables, past the limit of {_MAX_VARIABLES}")
    if observation and observation.data.shape != (count, size):
        raise InputError(
            f"data.path has {observation.data.shape[-1]} variables, but model.parameters.initial_state has {size}"
        )
    try:
        inspect.signature(rhs).bind(0, 0, **{name: 0 for name in stated_values if name != "initial_state"})
    except TypeError as error:
        raise InputError(
            f"model.parameters does not suit {model.rhs.target}: {error}; see model/system in docs/own-model.md"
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
    problem = with_data(problem, observation, times)
    if getattr(rhs, "__module__", None) == dynamics.__name__:
        if rhs is dynamics.lotka_volterra and size != 2:
            raise InputError(f"model.parameters.initial_state needs two numbers for {model.rhs.target}, not {size}")
        return problem
    return with_user_code(problem, "model.rhs._target_", model.rhs.target, observation and observation.data)
