"""Opens a table by its contents: FITS, HDF5, .npy or text."""

import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from ..errors import InputError
from . import hdf5
from .columns import CHUNK, Rows, Table, ecsv_units, header_facts, plain
from .text_tables import open_text_table

_MAX_COMPONENTS = 64
_ASTROPY_META = ".__table_column_meta__"


class _Column(NamedTuple):
    """`array[rows]` has it, at `component` after the rows or, if the array lies `across`, before them."""

    name: str
    unit: str
    length: int
    array: Any
    component: tuple[int, ...]
    across: bool
    null: int | None = None  # What stands for a missing value among whole numbers.

    def part(self, rows: slice) -> np.ndarray:
        return self.array[(*self.component, rows)] if self.across else self.array[rows][(slice(None), *self.component)]


type _Contents = tuple[list[_Column], dict[str, Any]]  # With the header's facts.


def file_format(path: Path) -> str:
    """ "fits", "hdf5", "npy" or "text"."""
    try:
        with path.open("rb") as file:
            start = file.read(9)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    if start.startswith((b"\x1f\x8b", b"BZh", b"PK\x03\x04", b"\xfd7zXZ")):
        raise InputError(f"{path} is compressed, or an archive; unpack it first")
    if start.startswith(b"\x89HDF") or h5py.is_hdf5(path):
        return "hdf5"
    return "npy" if start.startswith(b"\x93NUMPY") else "fits" if start == b"SIMPLE  =" else "text"


def _components(name: str, unit: Any, array: Any, shape: tuple[int, ...], dtype: np.dtype) -> list[_Column]:
    unit = unit.decode() if isinstance(unit, bytes) else str(unit or "")
    if dtype.names:
        part = array.fields if isinstance(array, h5py.Dataset) else array.__getitem__
        fields = [(own, "", part(own), shape + dtype[own].shape, dtype[own].base) for own in dtype.names]
        return [column for own in fields for column in _components(*own)]
    if len(shape) == 1:
        return [_Column(name, unit, shape[0], array, (), False)]
    if len(shape) != 2 or min(shape) > _MAX_COMPONENTS:
        return []
    across = shape[1] > _MAX_COMPONENTS
    return [_Column(name, unit, shape[across], array, (index,), across) for index in range(shape[not across])]


def mapped_npy(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path} is truncated, or is not a .npy file of numbers: {error}") from None


@contextmanager
def fits_table(path: Path, name: str | None) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The extension of that name, or the only table, and what its own and the primary header state."""
    from astropy.io import fits  # Slow to import.

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "(?s).*(truncated|Error validating header)")
            with path.open("rb") as stream, fits.open(stream, lazy_load_hdus=False) as file:
                units: list[Any] = list(file)
                tables = {
                    f"{number}": unit
                    for number, unit in enumerate(units)
                    if isinstance(unit, fits.BinTableHDU | fits.TableHDU)
                }
                found: list[Any] = [
                    unit for key, unit in tables.items() if name is None or name.upper() in (key, unit.name)
                ]
                if len(found) != 1:
                    listed = ", ".join(unit.name or key for key, unit in tables.items())
                    choice = f"the tables {listed}; set data.table to one of them" if tables else "no table"
                    raise InputError(f"{path} has {choice}")
                cards = [*units[0].header.items(), *found[0].header.items()]
                yield found[0], {plain(key): value for key, value in cards}
                for column in found[0].columns:
                    del column.array  # On closing, Astropy would copy the whole of it out of the mapped file.
    except (OSError, ValueError, TypeError, UserWarning, Warning) as error:
        raise InputError(f"{path} is not a whole FITS file: {error}") from None


@contextmanager
def _fits_columns(path: Path, name: str | None) -> Iterator[_Contents]:
    with fits_table(path, name) as (table, facts):
        # Text would be converted as a whole, and no number is read from it.
        numeric = [column for column in table.columns if not set("APQL") & set(str(column.format))]
        columns = []
        for column in numeric:
            array = table.data[column.name]
            parts = _components(column.name, column.unit, array, array.shape, array.dtype)
            columns += [part._replace(null=column.null) for part in parts]
        yield columns, facts


@contextmanager
def _npy_columns(path: Path, name: str | None) -> Iterator[_Contents]:
    array = mapped_npy(path)
    yield _components("", "", array, array.shape, array.dtype), {}


def hdf5_item(path: Path, file: Any, name: str | None) -> Any:
    """The group or dataset of that name. Without one, the first level that holds more than one thing."""
    if name is not None and name not in file:
        raise InputError(f"data.table: {path} has no {name}; it has {', '.join(file)}")
    item = file[name or "/"]
    while isinstance(item, h5py.Group):
        inside = [key for key in map(str, item) if key.lower() != "header" and not key.endswith(_ASTROPY_META)]
        if len(inside) != 1:
            break
        item = item[inside[0]]
    return item


def hdf5_datasets(item: Any) -> list[Any]:
    """Those directly within a group, or the one that is given."""
    return [own for own in item.values() if isinstance(own, h5py.Dataset)] if isinstance(item, h5py.Group) else [item]


@contextmanager
def _hdf5_columns(path: Path, name: str | None) -> Iterator[_Contents]:
    with hdf5.reading(path) as file:
        item = hdf5_item(path, file, name)
        columns = []
        for own in hdf5_datasets(item):
            unit = next((value for key, value in own.attrs.items() if key.lower() in ("unit", "units")), "")
            columns += _components(own.name.rpartition("/")[2], unit, own, own.shape, own.dtype)
        meta = b"\n".join(file.get(item.name + _ASTROPY_META, ())).decode()
        stated = ecsv_units(meta)
        holders = [file, *(file[key] for key in file if key.lower() == "header"), item.parent, item]
        facts = {plain(key): value for holder in holders for key, value in holder.attrs.items()}
        columns = [column._replace(unit=column.unit or stated.get(plain(column.name), "")) for column in columns]
        yield columns, header_facts(meta) | facts


def _binary_table(path: Path, opened: Callable[[], AbstractContextManager[_Contents]]) -> Table:
    with opened() as (columns, facts):
        names, units, lengths = ([getattr(column, key) for column in columns] for key in ("name", "unit", "length"))

    def read(indices: list[int]) -> Iterator[Rows]:
        if len({lengths[index] for index in indices}) > 1:
            raise InputError(f"{path}: the columns {table.label(indices)} differ in length")
        for start in range(0, lengths[indices[0]], CHUNK):
            with opened() as (columns, _):  # Anew, or the pages of a mapped file would stay in memory.
                parts = [columns[index].part(slice(start, start + CHUNK)) for index in indices]
                if any(part.dtype.kind not in "iuf" for part in parts):
                    raise InputError(f"{path}: not all of the columns {table.label(indices)} hold numbers")
                values = np.stack(parts, axis=1, dtype=float)
                values[values == np.array([columns[index].null for index in indices], float)] = np.nan
            yield Rows(values, lambda row, start=start: f"{path}, row {start + row + 1}")

    table = Table(path, names, units, read, facts, "", list(range(len(names))))
    return table


def open_table(path: Path, name: str | None, known: Collection[str]) -> Table:
    """`name` chooses among a FITS or HDF5 file's tables. `known` is for `open_text_table`."""
    kind = file_format(path)
    if name is not None and kind not in ("fits", "hdf5"):
        raise InputError(f"data.table applies to FITS and HDF5 files, and {path} is neither")
    if kind == "text":
        return open_text_table(path, known)
    opener = {"fits": _fits_columns, "hdf5": _hdf5_columns, "npy": _npy_columns}[kind]
    return _binary_table(path, lambda: opener(path, name))
