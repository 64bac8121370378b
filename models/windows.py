"""What painting on a mesh does to each Fourier mode (Jing 2005, arXiv:astro-ph/0409240).

Each window is a product over the axes, returned as three factors that broadcast to the layout of `rfftn`.
"""

import numpy as np

from . import fourier
from .mesh import ORDERS

type Window = list[np.ndarray]

# The aliased power of white noise after painting, as a polynomial in sin²(k cell / 2).
_SHOT_NOISE = {"cic": (1, -2 / 3), "tsc": (1, -1, 2 / 15)}


def _half_phases(shape: tuple[int, int, int]) -> list[np.ndarray]:
    return [k / 2 for k in fourier.wavevectors(shape, shape)]


def smoothing(shape: tuple[int, int, int], order: int) -> Window:
    """The smoothing by an assignment that spans `order` nodes; 1 is counting in cells."""
    return [np.sinc(phase / np.pi) ** order for phase in _half_phases(shape)]


def compensation(shape: tuple[int, int, int], assignment: str, deconvolve: bool) -> Window:
    """The factor that makes a painted field's shot noise white or, with `deconvolve`, its signal whole."""
    if deconvolve:
        return [1 / factor for factor in smoothing(shape, ORDERS[assignment])]
    polynomial = np.polynomial.Polynomial(_SHOT_NOISE[assignment])
    return [polynomial(np.sin(phase) ** 2) ** -0.5 for phase in _half_phases(shape)]
