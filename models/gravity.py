"""The particle-mesh force."""

import jax
import numpy as np

from . import fourier, mesh
from .simulation import Simulation


def _green(sim: Simulation, dtype: np.dtype) -> jax.Array:
    """Turns the modes of the particle count into those of the potential ∇⁻²δ."""
    green = sim.mesh_factor**3 * fourier.inverse_laplacian(sim.mesh_shape, sim.box, dtype)
    if sim.mesh_factor == 1:
        # Painting and reading each smooth the force. Undoing that helps only here: on a finer mesh it amplifies the
        # particles' own lattice.
        for k, cell in zip(fourier.wavevectors(sim.shape, sim.box), sim.cell, strict=True):
            green *= (np.sinc(k * cell / (2 * np.pi)) ** (-2 * mesh.ORDERS[sim.assignment])).astype(dtype)
    return green


def gravity(sim: Simulation) -> tuple[mesh.Grid, mesh.Force]:
    """The mesh, and the force A = −∇∇⁻²δ on it, for displacements and accelerations in cells."""

    def potential(counts: jax.Array) -> jax.Array:
        return fourier.convolve(counts, _green(sim, counts.dtype))

    # Half a mesh cell off the nodes, the unperturbed lattice avoids the kinks of the assignment kernel.
    grid = mesh.Grid(
        sim.mesh_shape, sim.assignment, sim.backend, sim.mesh_factor, staggered=True, border=sim.border_cells
    )
    return grid, mesh.Force(potential, -sim.mesh_factor / sim.cell**2)
