"""Nested dictionaries of arrays as HDF5 files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ... import __version__
from ..errors import InputError
from .atomic import replacing

FORMAT_VERSION = 2
UNITS = "lengths in Mpc/h, wavenumbers in h/Mpc, power in (Mpc/h)^3, densities as overdensities or counts in cells"

type Tree = dict[str, Any]


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Whatever shows that the file is damaged or incomplete becomes an `InputError`."""
    try:
        yield
    except (OSError, KeyError, ValueError, TypeError, IndexError) as error:
        raise InputError(f"{path} is not an HDF5 file of the expected layout: {error.args[-1]}") from None


@contextmanager
def reading(path: Path) -> Iterator[Any]:
    """An open file, on which errors are blamed."""
    with blamed_on(path), h5py.File(path, locking=False) as file:
        if "retrodict_version" in file.attrs and (version := file.attrs.get("format_version", 0)) > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}, which needs a newer retrodict")
        yield file


@contextmanager
def writing(path: Path, settings: str) -> Iterator[Any]:
    """A new file that appears once it is complete, and that carries the resolved `settings` as YAML."""
    # Older layouts cap an attribute at 64 KiB.
    with replacing(path) as draft, h5py.File(draft, "w", libver="v108", locking=False) as file:
        file.attrs.update(format_version=FORMAT_VERSION, retrodict_version=__version__, units=UNITS, settings=settings)
        yield file


def put(group: Any, tree: Tree) -> None:
    for name, value in tree.items():
        if isinstance(value, dict):
            put(group.create_group(name), value)
        else:
            group[name] = np.asarray(value)


def get(group: Any) -> Tree:
    return {name: get(item) if isinstance(item, h5py.Group) else item[()] for name, item in group.items()}


def save(path: Path, settings: str, tree: Tree, **attributes: Any) -> None:
    with writing(path, settings) as file:
        put(file, tree)
        file.attrs.update(attributes)


def load(path: Path) -> tuple[Tree, dict[str, Any]]:
    """The datasets and the attributes."""
    with reading(path) as file:
        return get(file), {
            name: value.tolist() if hasattr(value, "tolist") else value for name, value in file.attrs.items()
        }
