"""From tracers in a box to the mesh that the likelihood takes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ...models import Cosmology, Particles, mesh, windows
from ...models.background import hubble_flow
from ...models.field import FieldModel
from ..algorithms.target import Stream, key_words
from ..cluster.placement import to_host
from ..compilation.stages import Stages
from ..files.columns import CHUNK
from ..files.tracers import Tracers
from .problem import Observation


def paint(model: FieldModel, cosmo: Cosmology, particles: Particles, masses: jax.Array) -> jax.Array:
    """One chunk's mass on the model's cells."""
    sim = model.sim
    positions = particles.positions.at[:, 2].add(particles.velocities[:, 2] / hubble_flow(cosmo, sim.scale_factor))
    in_cells = (positions / sim.cell).T.reshape(3, 1, 1, -1)
    if model.likelihood == "poisson":
        in_cells = jnp.round(in_cells)  # On a node, cloud-in-cell counts a particle whole.
    assignment = "cic" if model.likelihood == "poisson" else model.assignment
    return mesh.paint(mesh.Grid(sim.shape, assignment, sim.backend), in_cells, masses.reshape(1, 1, -1))


def compensated(overdensity: np.ndarray, assignment: str, deconvolve: bool) -> np.ndarray:
    """A painted field as an observed one; see `windows.compensation`."""
    x, y, z = windows.compensation(overdensity.shape, assignment, deconvolve)
    return np.fft.irfftn(np.fft.rfftn(overdensity) * x * y * z, overdensity.shape, (0, 1, 2))


def painted(
    tracers: Tracers,
    model: FieldModel,
    cosmo: Cosmology,
    tracers_per_cell: float,
    seed: int,
    truth: dict[str, Any],
    stages: Stages,
) -> Observation:
    mass = np.zeros(model.sim.shape)
    for positions, velocities, weights, _ in tracers.chunks(model.rsd):
        # Chunks of one size share an executable, and weights near 1 suit any precision.
        padded = Particles._make(np.resize(array, (CHUNK, 3)) for array in (positions, velocities))
        unit = weights.max() or 1.0
        mass += unit * to_host(
            stages.run(paint, model, cosmo, padded, np.pad(weights / unit, (0, CHUNK - len(weights))))
        )
    density = mass / max(mass.mean(), np.finfo(float).tiny)
    random = np.random.default_rng(key_words(seed, Stream.MOCK))
    if model.likelihood == "poisson":
        counts = density * tracers_per_cell
        return Observation(random.poisson(counts).astype(float) if tracers.whole else np.rint(counts), truth)
    data = compensated(density - 1, model.assignment, model.deconvolve)
    # All of a simulation's particles have no shot noise, and a subsample has its own. Sampling would take the
    # noise that is missing out of the signal, and so underestimate σ8.
    own_variance = 0 if tracers.whole else model.sim.size / tracers.count
    missing = np.sqrt(max(1 / tracers_per_cell - own_variance, 0))
    return Observation(data, truth, data + missing * random.standard_normal(data.shape))
