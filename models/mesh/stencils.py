"""Assignment weights and their derivatives, written once for the array code and the CPU loops.

A stencil is a table of polynomials in a particle's fractional position f, one for each node that it touches.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import slabs
from ..simulation import MAX_CELLS

ORDERS = {"cic": 2, "tsc": 3}  # Nodes per axis.

# Rows are powers of f and columns are nodes (Hockney & Eastwood 1988, chapter 5).
WEIGHTS = {
    2: np.array([[1.0, 0.0], [-1.0, 1.0]]),
    3: np.array([[0.5, 0.5, 0.0], [-1.0, 1.0, 0.0], [0.5, -1.0, 0.5]]),
}

# The fourth-order central difference, over the nodes from −REACH to REACH.
DIFFERENCE = np.array([1, -8, 0, 8, -1]) / 12
REACH = 2
LANES = 8  # The CPU loops hold the widest stencil in one vector.


def widened(order: int, kind: str) -> np.ndarray:
    """A stencil over `LANES` nodes, of which the first lies `REACH` before the first weight.

    Kind "w" is the weights and "d" their finite difference on the mesh. "W" and "D" are the derivatives of those
    with respect to the particle's position.
    """
    kernel = DIFFERENCE if kind in "dD" else np.eye(2 * REACH + 1)[REACH]
    table = np.array([np.convolve(row, kernel) for row in WEIGHTS[order]])
    table = np.pad(table, [(0, 0), (0, LANES - table.shape[1])])
    return np.polynomial.polynomial.polyder(table) if kind.isupper() else table


@dataclass(frozen=True)
class Grid:
    """A periodic mesh, and where on it a set of particles of shape (3, a, b, c) lies.

    With a `spacing`, coordinates are displacements from a lattice with that many mesh cells between its points, in
    units of that spacing; float32 then keeps its precision in a large box. Without one they are positions in mesh
    cells. `staggered` moves all particles by half a mesh cell. On a field in slabs, displacements along x may be
    at most `border`.
    """

    shape: tuple[int, int, int]
    assignment: str
    backend: str
    spacing: int = 0
    staggered: bool = False
    border: int = 0

    def __post_init__(self) -> None:
        if self.assignment not in ORDERS:
            raise ValueError(f"assignment must be one of {tuple(ORDERS)}, not {self.assignment!r}")
        if math.prod(self.shape) > MAX_CELLS * slabs.count():
            raise ValueError(f"a mesh of {self.shape} is past the limit of 2³¹ − 1 cells on one device")

    @property
    def order(self) -> int:
        return ORDERS[self.assignment]

    @property
    def half_cells(self) -> int:
        """Half cells to add to a position so that its floor is the first node of its stencil."""
        return self.staggered + 2 - self.order


class Force(NamedTuple):
    """`scale`, of shape (3,), times the finite-difference gradient of `potential(counts)`: a symmetric linear map."""

    potential: Callable[[Any], Any]
    scale: np.ndarray
