"""The static description of a simulation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

MAX_CELLS = 2**31 - 1  # Of a field, and of the mesh on one device: the array code indexes them with 32-bit integers.
MAX_STEPS = 10_000
CHOICES = {
    "lpt_order": (1, 2),
    "integrator": ("bullfrog", "fastpm"),
    "assignment": ("cic", "tsc"),
    "backend": ("auto", "arrays", "autodiff"),
}

type Shape = tuple[int, int, int]


def _three(name: str, value: Any) -> tuple[Any, ...]:
    values = np.ravel(value).tolist()
    if len(values) not in (1, 3):
        raise ValueError(f"{name} must be one number or three, not {value}")
    return tuple(values * (3 // len(values)))


@dataclass(frozen=True, init=False)
class Simulation:
    """A periodic box with one particle per cell. Frozen and hashable; each distinct one is compiled once.

    Args:
        shape: Cells per side, one number or three.
        box: Side lengths in Mpc/h, one number or three.
        steps: N-body steps, evenly spaced in the scale factor. 0 is Lagrangian perturbation theory (LPT) alone.
        mesh_factor: How many times finer than the particles the force mesh is.
        redshift: Where the simulation ends.
        lpt_order: 1 or 2.
        integrator: "bullfrog" or "fastpm".
        assignment: The force's mass assignment, "cic" or "tsc".
        backend: "auto" is compiled loops on a CPU and array code elsewhere; "arrays" is array code everywhere. Both
            have the hand-written adjoint, which allows reverse mode only. "autodiff" is array code without it, for
            forward mode and higher derivatives; its reverse mode takes memory in proportion to `steps`.
        border: Within `sharded`, how far a particle may move along x, in Mpc/h. Past it, the result is NaN.
    """

    shape: Shape
    box: tuple[float, float, float]
    steps: int
    mesh_factor: int
    redshift: float
    lpt_order: int
    integrator: str
    assignment: str
    backend: str
    border: float

    def __init__(
        self,
        shape: int | Sequence[int],
        box: float | Sequence[float],
        steps: int = 10,
        mesh_factor: int = 2,
        redshift: float = 0.0,
        lpt_order: int = 2,
        integrator: str = "bullfrog",
        assignment: str = "cic",
        backend: str = "auto",
        border: float = 50.0,
    ) -> None:
        vars(self).update(
            shape=_three("shape", shape),
            box=tuple(float(side) for side in _three("box", box)),
            steps=steps,
            mesh_factor=mesh_factor,
            redshift=float(redshift),
            lpt_order=lpt_order,
            integrator=integrator,
            assignment=assignment,
            backend=backend,
            border=float(border),
        )
        if not all(isinstance(side, Integral) and side >= 2 for side in self.shape):
            raise ValueError(f"shape must be whole numbers of at least 2, not {shape}")
        if not all(0 < side < math.inf for side in self.box):
            raise ValueError(f"box must be positive, not {box}")
        if not (isinstance(steps, Integral) and 0 <= steps <= MAX_STEPS):
            raise ValueError(f"steps must be a whole number from 0 to {MAX_STEPS}, not {steps}")
        if not (isinstance(mesh_factor, Integral) and mesh_factor >= 1):
            raise ValueError(f"mesh_factor must be a whole number of at least 1, not {mesh_factor}")
        if not 0 <= redshift < math.inf:
            raise ValueError(f"redshift must be 0 or more, not {redshift}")
        if not 0 < border < math.inf:
            raise ValueError(f"border must be positive, not {border}")
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}")
        if self.size > MAX_CELLS:
            raise ValueError(f"shape {shape} is past the limit of 2³¹ − 1 cells")

    @property
    def size(self) -> int:
        """The number of cells, and of particles."""
        return math.prod(self.shape)

    @property
    def cell(self) -> np.ndarray:
        """The three sides of a cell, in Mpc/h."""
        return np.divide(self.box, self.shape)

    @property
    def cell_volume(self) -> float:
        """In (Mpc/h)³."""
        return math.prod(self.box) / self.size

    @property
    def mesh_shape(self) -> Shape:
        """The shape of the force mesh."""
        x, y, z = (side * self.mesh_factor for side in self.shape)
        return x, y, z

    @property
    def border_cells(self) -> int:
        return math.ceil(self.border / self.cell[0])

    @property
    def scale_factor(self) -> float:
        """Where the simulation ends."""
        return 1 / (1 + self.redshift)
