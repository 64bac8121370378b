"""The particle-mesh force."""

import jax
import jax.numpy as jnp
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


def acceleration(sim: Simulation, displacement: jax.Array) -> jax.Array:
    """A = −∇∇⁻²δ at each particle. Both it and `displacement` are in cells, of shape (3, *sim.shape)."""
    # Half a mesh cell off the nodes, the unperturbed lattice avoids the kinks of the assignment kernel.
    grid = mesh.Grid(sim.mesh_shape, sim.assignment, sim.backend, spacing=sim.mesh_factor, staggered=True)
    counts = mesh.paint(grid, displacement)
    potential = fourier.inverse(_green(sim, displacement.dtype) * fourier.forward(counts), sim.mesh_shape)
    to_cells = (-sim.mesh_factor / sim.cell**2).astype(displacement.dtype).reshape(3, 1, 1, 1)
    return to_cells * mesh.read_gradient(grid, displacement, potential)
