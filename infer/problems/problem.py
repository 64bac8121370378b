"""What the engine knows of a model: a NumPyro function, its inputs, and a few optional hooks."""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...models.priors import Prior
from ..algorithms.target import Model
from ..compilation.stages import Stages
from ..errors import InputError
from ..files import hdf5
from ..settings import PriorSettings, Settings


class Observation(NamedTuple):
    """The `data`, what is known of the `truth` ("parameters" and "fields"), and the data to sample if it differs."""

    data: np.ndarray
    truth: dict[str, dict[str, Any]]
    with_noise: np.ndarray | None = None


class Thinning(Protocol):
    """Weaker versions of the data, whose posteriors lead to the real one without a barrier."""

    def first_share(self, data: np.ndarray) -> float:
        """The share of the data's information at which the posterior has a single mode."""
        ...

    def __call__(self, inputs: Any, data: np.ndarray, share: float, random: np.random.Generator) -> tuple[Any, Any]:
        """The inputs and data with that share. Equal `random` states give results that vary smoothly with it."""
        ...


@dataclass(frozen=True)
class Problem:
    """
    Attributes:
        settings: With every null that a file or a default settles filled in.
        model, inputs: The NumPyro function and its first argument.
        values: The stated value of each parameter, free or not: the truth of a mock.
        observe: Gives the observation. None draws a mock.
        checksums: Stand for the contents of files and of users' code in the run's identity.
        complete: Gives the problem with what only a stage can work out. It is called before any other stage.
        user_code: See `Stages`.
        groups: For each latent site that is a field, which of its values are alike. Fields start at zero, and a fit
            holds the other latents at `values`. Without any, a fit is of all latents.
        in_modes: See `Target`.
        start_spread: See `target.start`.
        thinning: Lets warm-up anneal.
        fields: Deterministic sites to summarise by their mean and sd. Large sites always are.
        about: Plain data for the verdict and the report. It is stored with a mock and with the results.
        stored: Datasets to store beside a mock and a fit.
        notes: What was understood of the input, for the log.
    """

    settings: Settings
    model: Model
    inputs: Any
    values: dict[str, Any]
    observe: Callable[[Stages], Observation] | None = None
    checksums: dict[str, str] = field(default_factory=dict)
    complete: "Callable[[Problem, Stages], Problem] | None" = None
    user_code: bool = False
    groups: dict[str, np.ndarray] = field(default_factory=dict)
    in_modes: bool = False
    start_spread: dict[str, float] = field(default_factory=dict)
    thinning: Thinning | None = None
    fields: tuple[str, ...] = ()
    about: dict[str, Any] = field(default_factory=dict)
    stored: hdf5.Tree = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def checksum(*arrays: Any) -> str:
    return hashlib.sha256(b"".join(np.asarray(array, float).tobytes() for array in arrays)).hexdigest()[:16]


def refuse_unknown(key: str, names: Collection[str], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{key}: the model has no parameter {unknown[0]}; it has {', '.join(known)}")


def split_free(
    values: dict[str, Any], free: Collection[str], priors: dict[str, PriorSettings]
) -> tuple[dict[str, Any], dict[str, Prior]]:
    """The values of the fixed parameters, and the priors of the free ones in the shapes of their values."""
    refuse_unknown("model.free", free, values)
    if missing := [name for name in free if name not in priors]:
        raise InputError(f"model.priors.{missing[0]} is needed, since model.free lists it")

    def prior(name: str) -> Prior:
        numbers = priors[name].model_dump() | ({"mean": None} if priors[name].sd is None else {})
        return Prior(
            **{key: np.full(np.shape(values[name]), value) for key, value in numbers.items() if value is not None}
        )

    fixed = {name: np.asarray(value, float) for name, value in values.items() if name not in free}
    return fixed, {name: prior(name) for name in free}


def refuse_non_finite(path: Path, data: np.ndarray) -> None:
    if (bad := ~np.isfinite(data)).any():
        index = [int(own) for own in np.unravel_index(np.argmax(bad), data.shape)]
        raise InputError(f"{path} has a value that is not a finite number at index {index}")


def read_mock(path: Path) -> tuple[Observation, dict[str, Any]]:
    """A file with /data, and perhaps the truth under /parameters and /fields; and its attributes."""
    with hdf5.reading(path) as file:
        data = np.asarray(file["data"][()], float)
        truth = {group: hdf5.get(file[group]) if group in file else {} for group in ("parameters", "fields")}
        attributes = {name: np.asarray(value).tolist() for name, value in file.attrs.items()}
    refuse_non_finite(path, data)
    return Observation(data, truth), attributes
