"""A table of any format, as named columns that are read a chunk at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError

CHUNK = 2**18  # Rows read at once.
_MAX_LISTED = 20
_NUMBER = r"\d+\.?\d*(?:e[-+]?\d+)?"

type Usual = Sequence[tuple[str, ...]]  # Sets of `plain` names, the preferred first.


class Rows(NamedTuple):
    """`values` of shape (n, columns), NaN where a cell is no number, and the `place` of a row in words."""

    values: np.ndarray
    place: Callable[[int], str]


def refuse_rows(faults: dict[str, np.ndarray], place: Callable[[int], str]) -> None:
    """Name the first row that has the first of these faults."""
    for fault, bad in faults.items():
        if bad.any():
            raise InputError(f"{place(int(np.argmax(bad)))} {fault}")


def plain(name: str) -> str:
    """Without case or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def ecsv_units(header: str) -> dict[str, str]:
    """By `plain` name, from the YAML that Astropy puts in ECSV and HDF5 files."""
    found = re.findall(r"\bname: (\S+?),?[\s#]+unit: ([^,}\n]+)", header, re.IGNORECASE)
    return {plain(name): unit.strip("'\" ") for name, unit in found}


def header_facts(header: str) -> dict[str, Any]:
    """Each bare number, or list of numbers, that follows a name and a colon or an equals sign."""
    found = re.findall(rf"(\w+) ?[:=] ?\[?({_NUMBER}(?:, ?{_NUMBER})*)\]? *(?=[,;}}\n]|$)", header, re.IGNORECASE)
    return {plain(key): np.array(values.split(","), float) for key, values in found}


@dataclass(frozen=True)
class Table:
    """
    Attributes:
        names, units: Of each column, or "". The components of a vector share its name.
        read: Gives the columns with these indices.
        facts: What the header states, by `plain` name.
        header: The text above a text table's rows.
        filled: The indices of the columns that do not start blank.
    """

    path: Path
    names: list[str]
    units: list[str]
    read: Callable[[list[int]], Iterator[Rows]]
    facts: dict[str, Any]
    header: str
    filled: list[int]

    def label(self, indices: list[int]) -> str:
        return ", ".join(dict.fromkeys(self.names[index] or f"column {index + 1}" for index in indices))

    def unused(self, used: list[int]) -> str:
        """A clause for the log."""
        others = [index for index in self.filled if index not in used]
        return f"; not used: {self.label(others[:_MAX_LISTED])}{', …' * (len(others) > _MAX_LISTED)}" * bool(others)

    def listing(self) -> str:
        if not any(self.names):
            return f"{len(self.filled)} columns without known names"
        names = list(dict.fromkeys(filter(None, self.names)))
        return f"the columns {', '.join(names[:_MAX_LISTED])}{', …' * (len(names) > _MAX_LISTED)}"

    def unit(self, indices: list[int]) -> str:
        """The one that these columns state, or ""."""
        units = {self.units[index] for index in indices} - {""}
        if len(units) > 1:
            raise InputError(f"{self.path}: the columns {self.label(indices)} differ in their units, {sorted(units)}")
        return units.pop() if units else ""

    def has(self, usual: Usual) -> bool:
        return any(all(map(self._named, names)) for names in usual)

    def find(self, key: str, setting: Any, usual: Usual, *counts: int) -> list[int]:
        """Those that data.columns.`key` gives, else the first `usual` ones, else none. Their number is in `counts`."""
        if setting is False:
            return []
        if setting is None:
            wanted = next((names for names in usual if self.has([names])), ())
            found = [index for name in wanted for index in self._named(name)]
        else:
            wanted = setting if isinstance(setting, list) else [setting]
            found = [index for name in wanted for index in self._given(key, name)]
        if wanted and not (len(found) == len(set(found)) and len(found) in counts):
            raise InputError(
                f"{self.path}: {', '.join(map(str, wanted))} matches {len(set(found))} columns, but the {key} needs "
                f"{counts[0]}; set data.columns.{key} to exact names or to numbers"
            )
        return found

    def _named(self, name: str) -> list[int]:
        return [index for index, own in enumerate(self.names) if own and plain(own) == plain(name)]

    def _given(self, key: str, name: str | int) -> list[int]:
        if isinstance(name, int):
            found = [name - 1] * (1 <= name <= len(self.names))
        else:
            found = [index for index, own in enumerate(self.names) if own == name] or self._named(name)
        if not found:
            hint = ", numbered from 1" * isinstance(name, int)
            raise InputError(f"data.columns.{key}: {self.path} has no column {name}; it has {self.listing()}{hint}")
        return found
