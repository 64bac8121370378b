"""The box round a survey."""

import math
from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len

from ...models.simulation import MAX_CELLS
from ..cluster.memory import GIB, host_limit
from ..errors import InputError
from ..settings import FieldSettings, Settings

_CELL, _PADDING = 10.0, 20.0  # Mpc/h
_FEWEST_CELLS = 8
_BYTES_PER_CELL = 200  # Less than any run needs, and more than placing the survey does.


class SurveyBox(NamedTuple):
    """Cubic cells of side `cell`, with the `observer` at this position from cell [0, 0, 0]'s centre, in Mpc/h."""

    shape: tuple[int, ...]
    cell: float
    observer: np.ndarray

    def centres(self) -> list[np.ndarray]:
        """Along each axis, from the observer."""
        return [self.cell * np.arange(side) - own for side, own in zip(self.shape, self.observer, strict=True)]

    def radii(self) -> np.ndarray:
        return np.sqrt(sum(axis**2 for axis in np.ix_(*self.centres())))

    def indices(self, offsets: np.ndarray) -> np.ndarray:
        """The flat index of the cell at each offset from the observer, or −1 outside the box."""
        cells = np.rint((offsets + self.observer) / self.cell).astype(int)
        inside = np.all((cells >= 0) & (cells < self.shape), axis=1)
        return np.where(inside, np.ravel_multi_index(tuple(cells.T), self.shape, mode="clip"), -1)

    def summed(self, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(indices + 1, weights, math.prod(self.shape) + 1)[1:].reshape(self.shape)


def place_box(settings: Settings, model: FieldSettings, low: np.ndarray, high: np.ndarray) -> SurveyBox:
    """For a survey that reaches from `low` to `high` along each axis. The padding keeps its opposite ends apart."""
    survey = settings.survey
    if model.box is not None:
        raise InputError("A survey's box is placed for it; leave model.box unset, and set survey.cell or model.shape")
    if model.shape is not None and survey.cell is not None:
        raise InputError(f"model.shape and survey.cell={survey.cell:g} both set the cells; set one of them to null")
    extent = high - low + 2 * (_PADDING if survey.padding is None else survey.padding)
    if model.shape is None:
        cell, step = survey.cell or _CELL, math.lcm(2, settings.parallel.shards)
        sides = np.clip(np.ceil(extent / cell - 1e-6), _FEWEST_CELLS, MAX_CELLS)
        shape = tuple(step * (next_fast_len(math.ceil(side / step), real=True) or 0) for side in sides)
    elif np.size(model.shape) in (1, 3) and np.min(model.shape) >= 2:
        shape = tuple(np.broadcast_to(model.shape, 3).tolist())
        cell = math.ceil(100 * np.max(extent / shape)) / 100
    else:
        raise InputError(f"model.shape must be one whole number of at least 2, or three, not {model.shape}")
    if math.prod(shape) > min(MAX_CELLS, host_limit() / _BYTES_PER_CELL):
        raise InputError(
            f"The survey needs {list(shape)} cells of {cell:g} Mpc/h, past the limit of 2³¹ − 1 cells or of this "
            f"machine's {host_limit() / GIB:.3g} GiB; raise survey.cell, or lower survey.max_redshift"
        )
    return SurveyBox(shape, cell, ((np.array(shape) - 1) * cell - (low + high)) / 2)
