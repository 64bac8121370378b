"""Tables in plain text. The first lines show the layout, and Astropy parses the rows."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .columns import CHUNK, Rows, Table, ecsv_units, header_facts, plain, refuse_rows
from .units import is_unit

MAX_BYTES, MAX_WHOLE_BYTES = 64 * 2**30, 64 * 2**20
_SAMPLE_CHARACTERS, _SAMPLE_LINES = 2**20, 300
_SEPARATORS = (";", "\t", "|", ",", " ")
_BLANK = ' \t,;|"'
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)")
_AXIS_NAME = re.compile(r"[xyz]_\w+|\w+_[xyz]", re.IGNORECASE)
_NAME_AND_UNIT = re.compile(r"(?:\d+:)?(.*?)\s*(?:[\[(](.*)[\])])?")


class _Layout(NamedTuple):
    """A row has `width` cells, of which those `filled` are not blank in the first rows. Those start at line `start`."""

    separator: str
    width: int
    filled: list[int]
    start: int


def _content(line: str) -> str:
    """Empty for a comment or a blank row."""
    content = (_SPREADSHEET_ERROR.sub("nan", line).partition("#")[0] if "#" in line else line).strip(" \n")
    return content if content.strip(_BLANK) else ""


def _cells(content: str, separator: str) -> list[str]:
    content = content.replace("\t", " ").strip() if separator == " " else content
    return [cell.strip() for cell in next(csv.reader([content], delimiter=separator, skipinitialspace=True))]


def _number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def _signature(content: str, separator: str) -> tuple[int, int]:
    """How many cells a line has, and how many of them are numbers."""
    cells = _cells(content, separator)
    return len(cells), sum(_number(cell) is not None for cell in cells)


def _has_decimal_commas(content: str) -> bool:
    splits = (_cells(content, separator) for separator in _SEPARATORS)
    return any(len(cells) > 1 and any(map(_DECIMAL_COMMA.fullmatch, cells)) for cells in splits)


def _layout(path: Path, lines: list[str]) -> _Layout:
    lines_of_content = ((number, content) for number, line in enumerate(lines, 1) if (content := _content(line)))
    contents = dict(itertools.islice(lines_of_content, _SAMPLE_LINES))
    commas = [number for number, content in contents.items() if _has_decimal_commas(content)]
    if 2 * len(commas) > len(contents):
        raise InputError(f"{_place(path, commas[0], contents[commas[0]])} seems to have decimal commas; use points")

    def usual_row(separator: str) -> tuple[int, int, int]:
        """How many numbers lie in rows of the commonest width, that width, and the most numbers in one such row."""
        signatures, totals = [_signature(content, separator) for content in contents.values()], Counter[int]()
        for width, numbers in signatures:
            totals[width] += numbers
        width, total = totals.most_common(1)[0] if totals else (0, 0)
        return total, width, max((numbers for own, numbers in signatures if own == width), default=0)

    separator = max(_SEPARATORS, key=lambda separator: usual_row(separator)[0])
    if separator == "\t" and not any(re.search(r"[^\t]\t[^\t]", content) for content in contents.values()):
        separator = " "  # Runs of tabs only align the columns.
    total, width, usual_numbers = usual_row(separator)
    if not total:
        raise InputError(f"{path} has no rows of numbers in its first {_SAMPLE_LINES} lines of content")

    def is_row(content: str) -> bool:
        """A damaged row must not pass for a title."""
        cells, numbers = _signature(content, separator)
        only_numbers = numbers == cells - _cells(content, separator).count("")
        return (numbers == cells) or (cells == width and (only_numbers or 2 * numbers >= usual_numbers))

    start = next(number for number, content in contents.items() if is_row(content))
    rows = {number: _cells(content, separator) for number, content in contents.items() if number >= start}
    counting = [str(index) for index in range(width)]
    if rows[start] in (counting, ["", *counting[:-1]]) and any("." in cell for row in rows.values() for cell in row):
        del rows[start]  # These are the names that pandas gives to columns that have none.
    filled = [index for index in range(width) if any(row[index : index + 1] not in ([], [""]) for row in rows.values())]
    return _Layout(separator, width, filled, min(rows))


def _headings(line: str, layout: _Layout) -> list[str]:
    """A line above the rows, as one heading for each column. Empty if it does not have that many."""
    text = re.sub(r"^[\s#%!/]*((columns?|fields?)\s*[:=])?", "", line.rstrip(" \n"), flags=re.IGNORECASE)
    if not text:
        return []
    if len(cells := _cells(text, layout.separator)) == layout.width and layout.separator != " ":
        return cells
    words = re.findall(r"""[^\s,;|"'\[(]+(?:\s*[\[(][^\])]*[\])])?|[\[(][^\])]*[\])]""", text)
    placed = dict(zip(layout.filled, words, strict=False))
    return [placed.get(index, "") for index in range(layout.width)] if len(words) == len(layout.filled) else []


def _names_and_units(above: list[str], layout: _Layout, known: Collection[str]) -> tuple[list[str], list[str]]:
    """From the line that has most `known` names, of which a title may have one by chance."""
    names = units = [""] * layout.width
    best = 1.5
    for headings in filter(None, (_headings(line, layout) for line in above)):
        parts = [found.groups("") for heading in headings if (found := _NAME_AND_UNIT.fullmatch(heading))]
        if (score := sum(plain(name) in known or bool(_AXIS_NAME.fullmatch(name)) for name, _ in parts)) >= best:
            best, names, units = score, [name for name, _ in parts], [unit for _, unit in parts]
        elif any(names) and not any(units) and sum(map(is_unit, headings)) > 1:
            units = [heading if is_unit(heading) else "" for heading in headings]
    stated = ecsv_units("".join(above))
    return names, [unit or stated.get(plain(name), "") for name, unit in zip(names, units, strict=True)]


def _place(path: Path, number: int, content: str) -> str:
    return f"{path}, line {number}: {content[:60]!r}"


def _parsed(path: Path, layout: _Layout, lines: list[tuple[int, str]], indices: list[int]) -> Rows:
    from astropy.io.ascii import FastNoHeader, cparser  # pyright: ignore[reportAttributeAccessIssue]

    # Astropy's parser takes ASCII alone, and would strip a tab beside an empty cell at the end of a row.
    delimiter = "\x1f" if layout.separator == "\t" else layout.separator
    text = "".join(content + "\n" for _, content in lines).encode("ascii", "replace").decode()
    text = text.replace("\t", delimiter if layout.separator == "\t" else " ")
    wanted = [f"col{index + 1}" for index in indices]
    try:
        names = [f"col{index + 1}" for index in range(layout.width)]
        table: Any = FastNoHeader(delimiter=delimiter, names=names, include_names=wanted).read(text)
        if len(table) != len(lines):
            raise ValueError("a quotation mark is left open")
    except (ValueError, cparser.CParserError) as error:
        for number, content in lines:
            if (width := len(_cells(content, layout.separator))) != layout.width:
                place = _place(path, number, content)
                raise InputError(f"{place} has {width} columns, but expected {layout.width} columns") from None
        raise InputError(f"{path}, from line {lines[0][0]} on: {error}") from None

    def numbers(column: np.ma.MaskedArray) -> np.ndarray:
        values = np.array(column.data if column.dtype.kind in "if" else list(map(_number, column.data)), float)
        return np.where(column.mask, np.nan, values)

    values = np.stack([numbers(np.ma.asarray(table[name].data)) for name in wanted], axis=1)
    return Rows(values, lambda row: _place(path, *lines[row]))


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read as a table in UTF-8 text: {error}")


def _read(path: Path, layout: _Layout, indices: list[int]) -> Iterator[Rows]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            numbered = itertools.islice(enumerate(map(_content, file), 1), layout.start - 1, None)
            filled = (line for line in numbered if line[1])
            while lines := list(itertools.islice(filled, CHUNK)):
                yield _parsed(path, layout, lines, indices)
    except (OSError, UnicodeError, csv.Error) as error:
        raise _unreadable(path, error) from None


def open_text_table(path: Path, known: Collection[str] = ()) -> Table:
    """The `known` names, in their `plain` form, tell the line of headings from a title."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB for text; use FITS or HDF5")
    try:
        with path.open(encoding="utf-8-sig") as file:
            sample = file.read(_SAMPLE_CHARACTERS)
        lines = [line + "\n" for line in sample.split("\n")[: -1 if len(sample) == _SAMPLE_CHARACTERS else None]]
        layout = _layout(path, lines)
        above = lines[: layout.start - 1]
        names, units = _names_and_units(above, layout, known)
    except (OSError, UnicodeError, csv.Error) as error:
        raise _unreadable(path, error) from None
    header = "".join(above)
    return Table(path, names, units, partial(_read, path, layout), header_facts(header), header, layout.filled)


def read_numbers(path: Path) -> tuple[np.ndarray, str]:
    """All the rows of a small table of finite numbers, and the text above them."""
    if path.stat().st_size > MAX_WHOLE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_WHOLE_BYTES >> 20} MiB for this table")
    table, parts = open_text_table(path), []
    for values, place in table.read(table.filled):
        refuse_rows({"is not a row of finite numbers": ~np.isfinite(values).all(axis=1)}, place)
        parts.append(values)
    return np.concatenate(parts), table.header
