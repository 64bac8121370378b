"""The Hessian of the energy at a fit, from Hessian-vector products taken one at a time.

A product is a central difference of the compiled gradient. It needs no second program, no more memory than one
gradient, and no second derivative of the model.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type Gradient = Callable[[np.ndarray], np.ndarray]

_PASSES = 8


class Laplace(NamedTuple):
    """The Gaussian that matches the posterior at a point, in unconstrained coordinates.

    `root` has columns r with covariance = Σ r rᵀ. `distance` is how far its centre lies from the point, in sd.
    """

    root: np.ndarray
    log_evidence: float
    distance: float


class Diagonal(NamedTuple):
    """Estimates of the Hessian's `diagonal` and `trace`, and the trace's standard error."""

    diagonal: np.ndarray
    trace: float
    trace_error: float


def _step(position: np.ndarray) -> float:
    """In units of the posterior's width: long enough to stand clear of rounding, and of an ODE solver's own error."""
    return 0.1 if position.dtype == np.float32 else 1e-3


def _product(gradient: Gradient, position: np.ndarray, direction: np.ndarray) -> np.ndarray:
    step = _step(position)
    ahead, behind = (gradient((position + sign * step * direction).astype(position.dtype)) for sign in (1, -1))
    return (ahead - behind) / (2 * step)


def whitening(curvature: np.ndarray, limit: float) -> np.ndarray:
    """|curvature|^(−1/2) of a symmetric matrix, with no direction stretched by more than `limit`."""
    values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
    return vectors / np.sqrt(np.maximum(np.abs(values), limit**-2)) @ vectors.T


def first_basis(position: np.ndarray) -> np.ndarray:
    """Steps along each axis, for measuring a curvature of which nothing is known yet."""
    return np.diag(0.01 * np.maximum(np.abs(position), 1)).astype(float)


def laplace(gradient: Gradient, position: np.ndarray, energy: float) -> Laplace | None:
    """The Laplace approximation, or None where the Hessian is not positive definite."""
    size = len(position)
    # Each pass measures the Hessian in the basis that the last one whitened, so scales need not be known.
    basis = first_basis(position)
    for _ in range(_PASSES):
        hessian = np.array([_product(gradient, position, direction) for direction in basis.T]) @ basis
        if not np.isfinite(hessian).all():
            basis /= 10
            continue
        hessian = (hessian + hessian.T) / 2
        values = np.linalg.eigvalsh(hessian)
        if values[0] > 0.5 and values[-1] < 2:
            log_volume = np.linalg.slogdet(basis).logabsdet - np.linalg.slogdet(hessian).logabsdet / 2
            root = basis @ whitening(hessian, 10)
            distance = np.linalg.norm(gradient(position) @ root)
            return Laplace(root, float(size / 2 * np.log(2 * np.pi) + log_volume - energy), float(distance))
        basis = basis @ whitening(hessian, 30)
    return None


def diagonal(gradient: Gradient, position: np.ndarray, weights: np.ndarray, probes: int, seed: np.ndarray) -> Diagonal:
    """The Hessian's diagonal times `weights`, by random signs (Hutchinson 1990; Bekas, Kokiopoulou & Saad 2007).

    Coordinates of zero weight are held still.
    """
    random, total, traces = np.random.default_rng(seed), np.zeros_like(position), []
    for _ in range(probes):
        signs = (2 * random.integers(2, size=len(position), dtype=np.int8) - 1) * (weights != 0)
        estimate = weights * signs * _product(gradient, position, signs.astype(position.dtype))
        total += estimate
        traces.append(estimate.sum(dtype=float))
    return Diagonal(total / probes, float(np.mean(traces)), float(np.std(traces, ddof=1) / np.sqrt(probes)))
