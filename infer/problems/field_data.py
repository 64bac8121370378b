"""The data of a field model: a mesh from a mock's file, or a snapshot painted on one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import h5py
import jax
import jax.numpy as jnp
import numpy as np

from ...models import Cosmology, Particles, mesh, windows
from ...models.background import hubble_flow
from ...models.field import FieldModel
from ..algorithms.target import Stream, key_words
from ..cluster.placement import to_host
from ..compilation.stages import Stages
from ..errors import InputError, existing
from ..files import gadget, hdf5
from ..settings import DataSettings, MeshAttributes, validate
from .problem import Observation, checksum, read_mock

# The settings that say what a mesh of data means, and so travel with a mock.
DESCRIBING = ("box", "redshift", "rsd", "assignment", "deconvolve", "likelihood")


@dataclass(frozen=True)
class FieldData:
    """What a file states, by the names of the settings. `snapshot` or `observation` holds the rest."""

    stated: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, float] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)
    snapshot: gadget.Snapshot | None = None
    observation: Observation | None = None


def read_field_data(data: DataSettings, rsd: bool) -> FieldData:
    path, is_snapshot = None if data.path is None else existing(data.path, "data.path"), False
    if path:
        if not h5py.is_hdf5(path):
            raise InputError(
                f"data.path: {path} is not an HDF5 file; give a Gadget snapshot or a mesh, not a catalogue"
            )
        with hdf5.reading(path) as file:
            is_snapshot = "data" not in file
    if path and is_snapshot:
        snapshot = gadget.read_snapshot(path, data.length_unit, with_velocities=rsd)
        snapshot = snapshot if data.whole is None else replace(snapshot, whole=data.whole)
        stated = {"box": list(snapshot.box), "redshift": snapshot.redshift}
        return FieldData(stated, snapshot.parameters, {"data.path": snapshot.checksum}, snapshot=snapshot)
    for key in ("length_unit", "whole"):
        if getattr(data, key) is not None:
            raise InputError(f"data.{key} applies only when data.path is a snapshot")
    if path is None:
        return FieldData()
    observation, attributes = read_mock(path)
    shape = observation.data.shape
    if len(shape) != 3 or np.shape(observation.truth["fields"].get("linear", observation.data)) != shape:
        raise InputError(f"{path}: model=field needs three dimensions in /data, and the same in any /fields/linear")
    stated = validate(MeshAttributes, attributes, f"{path}, attribute ").model_dump() | {"shape": list(shape)}
    parameters = {name: float(value) for name, value in observation.truth["parameters"].items() if np.ndim(value) == 0}
    return FieldData(stated, parameters, {"data.path": checksum(observation.data)}, observation=observation)


def read_true_field(path: str, shape: tuple[int, ...]) -> np.ndarray:
    """The linear field at z = 0 from /fields/linear or /delta_lin."""
    with hdf5.reading(existing(path, "data.truth")) as file:
        linear = np.asarray(file["delta_lin" if "delta_lin" in file else "fields/linear"][()], float)
    if linear.shape != shape or not np.isfinite(linear).all():
        raise InputError(
            f"data.truth: {path} must hold finite numbers of the model's shape {shape}, not {linear.shape}"
        )
    return linear


def paint(model: FieldModel, cosmo: Cosmology, particles: Particles, masses: jax.Array) -> jax.Array:
    """One chunk's mass on the model's cells."""
    sim = model.sim
    positions = particles.positions.at[:, 2].add(particles.velocities[:, 2] / hubble_flow(cosmo, sim.scale_factor))
    in_cells = (positions / sim.cell).T.reshape(3, 1, 1, -1)
    if model.likelihood == "poisson":
        in_cells = jnp.round(in_cells)  # On a node, cloud-in-cell counts a particle whole.
    assignment = "cic" if model.likelihood == "poisson" else model.assignment
    return mesh.paint(mesh.Grid(sim.shape, assignment, sim.backend), in_cells, masses.reshape(1, 1, -1))


def snapshot_observer(
    snapshot: gadget.Snapshot,
    model: FieldModel,
    cosmo: Cosmology,
    tracers_per_cell: float,
    seed: int,
    truth: dict[str, Any],
) -> Callable[[Stages], Observation]:
    shape = model.sim.shape

    def observe(stages: Stages) -> Observation:
        mass = np.zeros(shape)
        for particles, masses in snapshot.chunks(model.rsd and snapshot.has_velocities):
            # Chunks of one size share an executable.
            padded = jax.tree.map(lambda array: np.resize(array, (gadget.CHUNK, *array.shape[1:])), particles)
            mass += masses[0] * to_host(
                stages.run(paint, model, cosmo, padded, np.pad(masses / masses[0], (0, gadget.CHUNK - len(masses))))
            )
        density = mass / max(mass.mean(), np.finfo(float).tiny)
        random = np.random.default_rng(key_words(seed, Stream.MOCK))
        if model.likelihood == "poisson":
            counts = density * tracers_per_cell
            return Observation(np.rint(counts) if not snapshot.whole else random.poisson(counts).astype(float), truth)
        x, y, z = windows.compensation(shape, model.assignment, model.deconvolve)
        data = np.fft.irfftn(np.fft.rfftn(density - 1) * x * y * z, shape, (0, 1, 2))
        # All of a simulation's particles have no shot noise, and a subsample has its own. Sampling would take the
        # noise that is missing out of the signal, and so underestimate σ8.
        own_variance = 0 if snapshot.whole else model.sim.size / snapshot.count
        missing = np.sqrt(max(1 / tracers_per_cell - own_variance, 0))
        return Observation(data, truth, data + missing * random.standard_normal(shape))

    return observe
