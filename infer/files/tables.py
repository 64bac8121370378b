"""Plain-text tables of numbers."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError

MAX_BYTES = 64 * 2**20
_DECIMAL_COMMA = re.compile(r"\d,\d")


class Table(NamedTuple):
    """The `rows`, of shape (n, columns), and the `header`: all the text above them."""

    rows: np.ndarray
    header: str


def _numbers(cells: list[str]) -> list[float] | None:
    try:
        return [float(cell) for cell in cells]
    except ValueError:
        return None


def read_table(path: Path) -> Table:
    """Columns may be separated by white space, commas or semicolons. Titles, # comments and blank rows are skipped."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB for a text table")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}") from None
    rows, header = [], []
    for number, line in enumerate(lines, 1):
        content = line.partition("#")[0].strip()
        cells = [cell for cell in re.split(r"""[\s,;"']+""", content) if cell]
        values = _numbers(cells)
        # A line that starts with a number and is mostly numbers is a damaged row, not a title.
        damaged = (
            values is None and _numbers(cells[:1]) and 2 * sum(bool(_numbers([cell])) for cell in cells) >= len(cells)
        )
        if not rows and not values and not damaged:
            header.append(line)
        elif cells:
            place = f"{path}, line {number}"
            if (
                _DECIMAL_COMMA.search(content)
                and "." not in content
                and re.search(r"""\d(["']|;|\s+[-+\d])""", content)
            ):
                raise InputError(f"{place}: {content[:40]!r} seems to have decimal commas; save it with decimal points")
            if values is None or not np.isfinite(values).all():
                raise InputError(f"{place}: {content[:40]!r} is not a row of finite numbers")
            if rows and len(values) != len(rows[0]):
                raise InputError(f"{place}: expected {len(rows[0])} columns, as above, but found {len(values)}")
            rows.append(values)
    if not rows:
        raise InputError(f"{path} holds no rows of numbers")
    return Table(np.array(rows), "\n".join(header))
