"""The data of a model that is not a field: an array, from an HDF5 file or a text table."""

from dataclasses import replace
from typing import Any

import h5py

from ..errors import InputError, existing
from ..files.text_tables import read_numbers
from ..settings import Settings
from .problem import Observation, Problem, checksum, read_mock


def read_plain_data(settings: Settings) -> tuple[Observation | None, dict[str, Any]]:
    """The observation in an HDF5 file or a text table, and the former's attributes."""
    settings.refuse_unused(f"model={settings.model.name}")
    if settings.snapshots:
        raise InputError("snapshots applies to model=field only")
    if settings.task == "simulate" and settings.data.path is not None:
        raise InputError("task=simulate draws a mock, so it takes no data.path")
    if settings.data.path is None:
        return None, {}
    path = existing(settings.data.path, "data.path")
    return (
        read_mock(path)
        if h5py.is_hdf5(path)
        else (Observation(read_numbers(path)[0], {"parameters": {}, "fields": {}}), {})
    )


def with_data(problem: Problem, observation: Observation | None, *extra: Any) -> Problem:
    if observation is None:
        return problem
    return replace(problem, observe=lambda _: observation, checksums={"data.path": checksum(observation.data, *extra)})
