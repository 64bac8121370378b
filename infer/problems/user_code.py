"""A user's own functions: importing them, trying them out, and telling when they have changed."""

import inspect
import pkgutil
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from ..algorithms import target
from ..compilation.environment import digest, program_digest
from ..errors import InputError
from .problem import Problem


@contextmanager
def blaming(key: str, name: str, remark: str = "") -> Iterator[None]:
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
            f"{key}={name} failed{place}: {type(error).__name__}: {str(error).partition(chr(10))[0]}{remark}"
        ) from None


def import_function(key: str, name: str) -> Callable[..., Any]:
    with blaming(key, name):
        function = pkgutil.resolve_name(name)
        inspect.signature(function)
    return function


def with_user_code(problem: Problem, key: str, name: str, data: Any) -> Problem:
    """Try the model out, and make its program part of the run's identity, so that an edit starts a new run."""
    # JAX keeps the traces of equal models, though a global that one reads may have changed. A new `version` makes it
    # trace again, and the program then serves as the version.
    original: Any = problem.model
    model, words = replace(original, version=object()), target.key_words(0, target.Stream.START)
    with blaming(key, name):
        if data is None:
            data = jax.eval_shape(partial(target.mock, model), problem.inputs, {}, words)["data"]
        latents = jax.eval_shape(partial(target.start, model), problem.inputs, data, {}, {}, words)
        if not latents:
            raise InputError("model.free: nothing is left to infer")
        spec = target.arrange(model, {name: value.shape for name, value in latents.items()}, ())
        arguments = target.Conditions(problem.inputs, data, np.zeros(target.BASELINES)), np.zeros(spec.size)
        programs = (
            jax.jit(partial(target.gradient, spec)).lower(*arguments),
            jax.jit(partial(target.record, spec)).lower(*arguments[0][:2], arguments[1]),
        )
    program = digest("".join(map(program_digest, programs)))[:16]
    return replace(
        problem, model=replace(original, version=program), user_code=True, checksums=problem.checksums | {key: program}
    )
