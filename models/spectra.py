"""Bands of |k|, and the spectra of NumPy fields in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from . import fourier


class Spectra(NamedTuple):
    """For each band: the mean `k` in h/Mpc, two fields' powers in (Mpc/h)³, and their correlation coefficient."""

    k: np.ndarray
    first: np.ndarray
    second: np.ndarray
    correlation: np.ndarray


def wavenumbers(shape: Sequence[int], box: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """|k| in h/Mpc and its |cosine| to the z axis, on the full grid of k."""
    kx, ky, kz = fourier.wavevectors(shape, box, full=True)
    k = np.sqrt(kx**2 + ky**2 + kz**2)
    return k, np.abs(kz) / np.where(k > 0, k, 1)


def label(keys: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Number the distinct non-negative integer `keys` among those to `keep` from 0, in order. The rest get −1."""
    present = np.bincount(keys[keep], minlength=keys.max() + 1) > 0
    return np.where(keep, (np.cumsum(present) - 1)[keys], -1).astype(np.int32)


def logarithmic_bands(k: np.ndarray, per_octave: float) -> np.ndarray:
    """A band number for each mode, and −1 for the mean. The first band reaches 1.5 times the fundamental."""
    octaves = np.log2(np.maximum(k / (1.5 * k[k > 0].min()), 1))
    # The few modes in the far corners of the grid join the band before them.
    octaves = np.minimum(octaves, max(octaves.max() - 0.4, 0))
    return label(np.ceil(per_octave * octaves - 1e-9).astype(np.int64), k > 0)


def band_means(values: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """The mean of `values` in each band."""
    shifted = bands.ravel() + 1
    return np.bincount(shifted, values.ravel())[1:] / np.bincount(shifted)[1:]


def cross_spectra(first: np.ndarray, second: np.ndarray, box: float | Sequence[float]) -> Spectra:
    """Compare two overdensity fields in shells one fundamental wide, up to the Nyquist frequency.

    `box` is in Mpc/h. Neither shot noise nor an assignment window is removed.
    """
    sides = np.broadcast_to(box, 3)
    k, _ = wavenumbers(first.shape, sides.tolist())
    shells = np.rint(k * sides.max() / (2 * np.pi)).astype(np.int64)
    bands = label(shells, (k > 0) & (k <= np.pi * np.min(first.shape / sides) * (1 + 1e-9)))
    a, b = (fourier.hartley(np.asarray(field, np.float64)) for field in (first, second))
    aa, bb, ab = (band_means(product, bands) * sides.prod() / first.size for product in (a * a, b * b, a * b))
    return Spectra(band_means(k, bands), aa, bb, ab / np.sqrt(np.maximum(aa * bb, np.finfo(float).tiny)))
