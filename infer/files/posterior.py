"""Draws in ArviZ's layout: netCDF 4, which is HDF5 with named dimensions."""

import json
from typing import Any, NamedTuple

import numpy as np

from . import hdf5
from .run_folder import POSTERIOR, RunFolder

SPECTRA = ("band_power", "white_power", "residual_power", "landmark_density", "survey_mean")
_GROUPS = ("posterior", "spectra", "sample_stats", "starts")


class Draws(NamedTuple):
    """Arrays by name, each of shape (chain, draw, …); `starts` has one draw. `about` describes the run."""

    posterior: dict[str, np.ndarray]
    spectra: dict[str, np.ndarray]
    sample_stats: dict[str, np.ndarray]
    starts: dict[str, np.ndarray]
    about: dict[str, Any]


def save_draws(folder: RunFolder, draws: Draws) -> None:
    with hdf5.writing(folder / POSTERIOR, folder.settings_text) as file:
        file.attrs["about"] = json.dumps(draws.about)
        for group_name in _GROUPS:
            group = file.create_group(group_name)
            for name, values in getattr(draws, group_name).items():
                variable = group.create_dataset(name, data=values.astype(np.int8) if values.dtype == bool else values)
                if values.dtype == bool:
                    variable.attrs["dtype"] = "bool"  # netCDF has no such type; this is xarray's convention.
                dimensions = ["chain", "draw", *(f"{name}_dim_{axis}" for axis in range(values.ndim - 2))]
                for axis, dimension in enumerate(dimensions):
                    if dimension not in group:
                        group.create_dataset(dimension, data=np.arange(values.shape[axis])).make_scale(dimension)
                    variable.dims[axis].attach_scale(group[dimension])


def load_draws(folder: RunFolder) -> Draws | None:
    tree, attributes = folder.load(POSTERIOR)
    if not tree:
        return None
    groups = {group: {name: values for name, values in tree[group].items() if values.ndim > 1} for group in _GROUPS}
    return Draws(**groups, about=json.loads(attributes["about"]))


def components(variables: dict[str, Any], leading: int = 0) -> dict[str, np.ndarray]:
    """Split vectors into scalars named like x[0], keeping the first `leading` axes."""
    split = {}
    for name, values in variables.items():
        values = np.asarray(values)
        for index in np.ndindex(values.shape[leading:]):
            split[f"{name}{list(index)}" if index else name] = values[(..., *index)]
    return split
