"""Bands of |k|, and the spectra of fields in them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import eval_legendre

from . import fourier, windows
from .mesh import ORDERS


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


class Multipoles(NamedTuple):
    """For each band: the mean `k` in h/Mpc, the number of `modes`, and by ℓ, the `power` in (Mpc/h)³."""

    k: np.ndarray
    modes: np.ndarray
    power: dict[int, Any]


def _sums(values: Any, bands: np.ndarray, count: int) -> Any:
    if isinstance(values, np.ndarray):
        return np.bincount(bands.ravel() + 1, values.ravel(), count + 1)[1:]
    # Plane by plane, since float32 would lose the late terms of one long sum.
    planes = np.arange(len(bands))[:, None, None]
    return jnp.zeros((len(bands), count + 1), values.dtype).at[planes, bands + 1].add(values).sum(axis=0)[1:]


def _shells(shape: Sequence[int], sides: np.ndarray, k: np.ndarray, edges: Sequence[float] | None) -> np.ndarray:
    if edges is None:
        shells = np.rint(k * sides.max() / (2 * np.pi)).astype(np.int64)
        return label(shells, (k > 0) & (k <= np.pi * np.min(shape / sides) * (1 + 1e-9)))
    if len(edges) < 2 or not np.all(np.diff(edges) > 0):
        raise ValueError(f"edges must be two or more increasing wavenumbers, not {edges}")
    shells = np.digitize(k, edges)
    return label(shells, (k > 0) & (shells > 0) & (shells < len(edges)))


def power_spectrum(
    field: Any,
    box: float | Sequence[float],
    other: Any = None,
    *,
    multipoles: Sequence[int] = (0,),
    edges: Sequence[float] | None = None,
    assignment: str | None = None,
    shot_noise: float = 0.0,
) -> Multipoles:
    """P_ℓ(k) = (2ℓ + 1) ⟨δ δ* L_ℓ(μ)⟩ V of an overdensity in a periodic box, with the line of sight along z.

    NumPy fields give NumPy results, and JAX fields differentiable ones.

    Args:
        box: In Mpc/h, one number or three.
        other: A second field, for the cross-spectrum.
        multipoles: Even values of ℓ.
        edges: Of the bands, in h/Mpc; empty ones are left out. By default they are one fundamental wide, and end at
            the Nyquist frequency.
        assignment: "cic" or "tsc", to divide out its window.
        shot_noise: 1 / n̄ in (Mpc/h)³, to subtract as that assignment aliases it (Jing 2005, arXiv:astro-ph/0409240).
    """
    if field.ndim != 3 or (other is not None and other.shape != field.shape):
        raise ValueError("the fields must have three dimensions, and the same shape")
    if any(order < 0 or order % 2 for order in multipoles):
        raise ValueError(f"multipoles must be even and not negative, not {multipoles}")
    if assignment not in (None, *ORDERS):
        raise ValueError(f"assignment must be None or one of {tuple(ORDERS)}, not {assignment!r}")
    shape, sides = field.shape, np.broadcast_to(box, 3).astype(float)
    k, cosine = wavenumbers(shape, sides.tolist())
    bands = _shells(shape, sides, k, edges)
    modes = np.bincount(bands.ravel() + 1)[1:]
    first = fourier.hartley(field.astype(float) if isinstance(field, np.ndarray) else field)
    power = first * (first if other is None else fourier.hartley(other)) * (sides.prod() / k.size)
    if assignment:

        def squared(deconvolve: bool) -> np.ndarray:
            x, y, z = windows.compensation(shape, assignment, deconvolve)
            return (x * y * np.concatenate([z, z[..., (shape[2] - 1) // 2 : 0 : -1]], axis=2)) ** 2

        power = (power - shot_noise / squared(False)) * squared(True)
    else:
        power = power - shot_noise
    found = {
        order: (2 * order + 1) * _sums(power * eval_legendre(order, cosine), bands, len(modes)) / modes
        for order in multipoles
    }
    return Multipoles(band_means(k, bands), modes, found)


def cross_correlation(first: Any, second: Any, box: float | Sequence[float], **options: Any) -> Spectra:
    """Two fields' monopoles, and r = P₁₂ / √(P₁₁ P₂₂). It takes `power_spectrum`'s `edges` and `assignment`."""
    aa, bb, ab = (power_spectrum(a, box, b, **options) for a, b in ((first, None), (second, None), (first, second)))
    norm = (aa.power[0] * bb.power[0]) ** 0.5
    return Spectra(aa.k, aa.power[0], bb.power[0], ab.power[0] / (norm + (norm == 0)))
