"""Meshes of data, as .npy or HDF5."""

from pathlib import Path
from typing import Any

import numpy as np

from ..cluster.memory import GIB, host_limit
from ..errors import InputError
from . import hdf5, units
from .columns import plain
from .tables import hdf5_datasets, hdf5_item, mapped_npy

_COPIES = 4  # In float64, while the mesh is checked.


def mesh_dataset(path: Path, file: Any, name: str | None) -> Any:
    """The file's mesh, or None if it holds none. Where it could as well be a catalogue, the user must choose."""
    item = file["data"] if name is None and "data" in file else hdf5_item(path, file, name)
    datasets = hdf5_datasets(item)
    meshes = [own for own in datasets if own.ndim == 3]
    if meshes and sum(own.ndim > 1 for own in datasets) > 1:
        raise InputError(
            f"{path} has {', '.join(own.name for own in datasets)}; set data.table to the mesh to use, or "
            "data.columns.position to the positions"
        )
    return meshes[0] if meshes else None


def _loaded(path: Path, array: Any) -> np.ndarray:
    if array.dtype.kind not in "iuf":
        raise InputError(f"{path}: a mesh must hold real numbers, not {array.dtype}")
    if (needed := 8 * _COPIES * array.size) > host_limit():
        raise InputError(f"{path} has a mesh of {array.shape}, and reading it needs {needed / GIB:.3g} GiB of memory")
    return np.array(array[()], float)


def read_npy_mesh(path: Path) -> np.ndarray:
    return _loaded(path, mapped_npy(path))


def read_hdf5_mesh(
    path: Path, name: str | None, h: float | None
) -> tuple[np.ndarray, dict[str, hdf5.Tree], dict[str, Any]]:
    """The mesh, a mock's groups, and the attributes of the file and the dataset."""
    with hdf5.reading(path) as file:
        dataset = mesh_dataset(path, file, name)
        mesh = _loaded(path, dataset)
        groups = {key: hdf5.get(file[key]) if key in file else {} for key in ("parameters", "fields", "survey")}
        stated = {
            key.lower(): np.squeeze(value).tolist() for own in (file, dataset) for key, value in own.attrs.items()
        }
        box = stated.get("box", stated.get("boxsize"))
        if box is not None and (unit := units.stated_length({plain(key): value for key, value in stated.items()})):
            box = (np.array(box, float) * units.in_mpc_over_h(unit, stated.get("h", h), path)).tolist()
    return mesh, groups, stated | {"box": box}
