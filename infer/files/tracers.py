"""Points in a periodic box, from a file of any kind."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .columns import refuse_rows

_MARGIN = 0.25  # Of the box. Unwrapped points stray less, and a missing factor of h takes them further.
_MAX_STRAYED = 10  # Mpc/h, in the mean over a face of the box.
_MAX_SPEED = 3e4  # km/s


class Chunk(NamedTuple):
    """Comoving `positions` in Mpc/h, peculiar `velocities` in km/s or zeros, `weights`, and a row's `place`."""

    positions: np.ndarray
    velocities: np.ndarray
    weights: np.ndarray
    place: Callable[[int], str]


@dataclass(frozen=True)
class Tracers:
    """What a file's header says, and what `checked` found.

    Attributes:
        kind: "particles", which trace the matter, or "halos" or "objects", which are biased.
        chunks: Reads them, with their velocities or without.
        box: In Mpc/h.
        understood: How the file was read, for the log.
        lattice: The grid that the particles would fill.
        whole: They are all of a simulation's particles, and so have no shot noise.
        rows, count: Their number, and the number of equal weights that would have their shot noise.
    """

    path: Path
    kind: str
    chunks: Callable[[bool], Iterator[Chunk]]
    box: tuple[float, ...]
    redshift: float | None
    has_velocities: bool
    understood: str
    parameters: dict[str, float] = field(default_factory=dict)
    lattice: tuple[int, ...] | None = None
    whole: bool = False
    rows: int = 0
    count: int = 0
    checksum: str = ""


def _refuse_bad_rows(chunk: Chunk, box: np.ndarray, lowest: float) -> None:
    positions, velocities, weights, place = chunk
    faults = {
        "has a position, velocity or weight that is not a finite number": ~(
            np.isfinite(positions).all(axis=1) & np.isfinite(velocities).all(axis=1) & np.isfinite(weights)
        ),
        "has a negative weight": weights < 0,
        f"is far outside the box of {box.tolist()}; check model.box, data.columns, data.length_unit, data.origin": (
            (positions < (lowest - _MARGIN) * box) | (positions > (1 + _MARGIN) * box)
        ).any(axis=1),
        f"moves at over {_MAX_SPEED:g} km/s; check data.velocity_unit": (np.abs(velocities) > _MAX_SPEED).any(axis=1),
    }
    refuse_rows(faults, place)


def checked(tracers: Tracers, with_velocities: bool, origin: float | list[float] | None) -> Tracers:
    """Check every row. Without an `origin`, the box may start at 0 or be centred on it."""
    read, box = tracers.chunks, np.array(tracers.box)

    def chunks(with_velocities: bool) -> Iterator[Chunk]:
        for chunk in read(with_velocities and tracers.has_velocities):
            yield chunk if origin is None else chunk._replace(positions=chunk.positions - np.array(origin))

    checksum, rows, total, squares, low, high = hashlib.sha256(), 0, 0.0, 0.0, np.inf, -np.inf
    corners = np.array([0, -0.5] if origin is None else [0])[:, None, None]
    below, above = np.zeros((2, len(corners), 3))
    for chunk in chunks(with_velocities):
        scaled = chunk.positions / box
        below, above = below + (scaled < corners).sum(axis=1), above + (scaled > corners + 1).sum(axis=1)
        _refuse_bad_rows(chunk, box, -0.5 if origin is None else 0)
        for values in chunk[:3]:
            checksum.update(np.ascontiguousarray(values))
        rows, total, squares = (
            rows + len(chunk.weights),
            total + chunk.weights.sum(),
            squares + (chunk.weights**2).sum(),
        )
        low, high = np.minimum(low, chunk.positions.min(axis=0)), np.maximum(high, chunk.positions.max(axis=0))
    if not total:
        raise InputError(f"{tracers.path} holds no {tracers.kind}{' with a weight above 0' * bool(rows)}")
    gap = max(0.02, 1.2 * rows ** (-1 / 3), 1.01 / min(tracers.lattice or [np.inf]))
    best = np.argmin((below + above).sum(axis=1))
    # Points stray past both ends of a side. A box that is too small leaves them past its far end alone.
    overflows = np.any((below + above)[best] * box > _MAX_STRAYED * rows + 5 * box) or (
        not below[best].any() and np.all(above[best] > 5 + 0.005 * rows)
    )
    if np.any(high - low < (1 - gap) * box) or (overflows and np.any(high - low > box)):
        raise InputError(
            f"{tracers.path}: the {tracers.kind} span {np.round(high - low, 3).tolist()} Mpc/h, which does not suit a "
            f"periodic box of {box.tolist()}; are they and the box in one unit? Check model.box and data.length_unit"
        )
    count = round(float(total**2 / squares))
    return replace(tracers, chunks=chunks, rows=rows, count=count, checksum=checksum.hexdigest()[:16])
