"""The data of a model that is not a field: an array, from an HDF5 file or a text table."""

from dataclasses import replace
from typing import Any

import h5py

from ..errors import InputError, existing
from ..files.tables import read_table
from ..settings import Settings
from .problem import Observation, Problem, checksum, read_mock


def read_plain_data(settings: Settings) -> tuple[Observation | None, dict[str, Any]]:
    """The observation in an HDF5 file or a text table, and the former's attributes."""
    for key, value in [("snapshots", settings.snapshots), *settings.data.model_dump(exclude={"path", "seed"}).items()]:
        if value is not None:
            raise InputError(f"{'' if key == 'snapshots' else 'data.'}{key} applies to model=field only")
    if settings.data.path is None:
        return None, {}
    path = existing(settings.data.path, "data.path")
    return (
        read_mock(path)
        if h5py.is_hdf5(path)
        else (Observation(read_table(path).rows, {"parameters": {}, "fields": {}}), {})
    )


def with_data(problem: Problem, observation: Observation | None, *extra: Any) -> Problem:
    if observation is None:
        return problem
    return replace(problem, observe=lambda _: observation, checksums={"data.path": checksum(observation.data, *extra)})
