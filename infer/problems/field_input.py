"""Tells what kind of file `data.path` is, and reads it."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError, existing
from ..files import hdf5, meshes
from ..files.catalogue import open_catalogue, read_catalogue
from ..files.gadget import has_gadget_layout, read_gadget
from ..files.tables import file_format, mapped_npy
from ..files.tracers import Tracers, checked
from ..settings import FieldSettings, Settings
from .field_data import FieldData
from .initial_field import read_initial_field
from .mesh_data import read_mesh
from .survey import read_survey

_BOX_KEYS = ("data.tracer_density", "data.truth", "data.table", "data.length_unit", "data.origin")


def _kind(path: Path, settings: Settings) -> str:
    """ "result", "gadget", "mesh" or "catalogue"."""
    container, data = file_format(path), settings.data
    if container != "hdf5":
        return "mesh" if container == "npy" and mapped_npy(path).ndim == 3 else "catalogue"
    with hdf5.reading(path) as file:
        if "retrodict_version" in file.attrs and ("draw_numbers" in file or "start_energies" in file):
            return "result"
        if data.columns.position is not None or data.columns.sky is not None:
            return "catalogue"
        if has_gadget_layout(file):
            return "gadget"
        return "catalogue" if meshes.mesh_dataset(path, file, data.table) is None else "mesh"


def _from_tracers(tracers: Tracers, settings: Settings, rsd: bool) -> FieldData:
    tracers = checked(tracers, rsd, settings.data.origin)
    tracers = tracers if settings.data.whole is None else replace(tracers, whole=settings.data.whole)
    effective = f" with the shot noise of {tracers.count:,}" * (tracers.count != tracers.rows)
    notes = [
        f"{tracers.path}: {tracers.understood}",
        f"{tracers.rows:,} {tracers.kind}{effective} in a box of {np.round(tracers.box, 3).tolist()} Mpc/h, "
        f"{tracers.rows / math.prod(tracers.box):.3g} per (Mpc/h)³",
        "They are taken as a whole simulation, so sampling adds the shot noise"
        if tracers.whole
        else "They are taken as tracers with their own shot noise",
    ]
    moved = (
        "Their velocities move them to" if tracers.has_velocities else "Having no velocities, they are taken to be in"
    )
    notes.append(f"{moved} redshift space, along z" if rsd else "They are taken to be in real space")
    return FieldData(
        stated={"box": list(tracers.box), "redshift": tracers.redshift},
        parameters=tracers.parameters,
        checksums={"data.path": tracers.checksum},
        notes=tuple(notes),
        tracers=tracers,
        biased=tracers.kind != "particles",
    )


def read_field_data(settings: Settings, model: FieldSettings) -> FieldData:
    data = settings.data
    path = None if data.path is None else existing(data.path, "data.path")
    kind = path and _kind(path, settings)
    if settings.survey.has_selection and kind in (None, "catalogue"):
        return read_survey(settings, model, path and open_catalogue(path, data))
    if path is None:
        settings.refuse_unused("a mock of a periodic box", "data.tracer_density")
        return FieldData()
    if (kind == "result") != (settings.task == "simulate") and settings.task not in ("compile", "report"):
        raise InputError(
            f"data.path: {path} is a run's result, which task=simulate can run forward"
            if kind == "result"
            else "task=simulate takes as data.path a run's fields.h5 or fit.h5, or a survey, or nothing"
        )
    if kind == "result":
        settings.refuse_unused("a run's result", "data.draw")
        return read_initial_field(path, data.draw)
    if kind == "mesh":
        settings.refuse_unused("a mesh", "data.tracer_density", "data.truth", "data.table", "data.painted_with")
        return read_mesh(path, data, model)
    if kind == "gadget":
        settings.refuse_unused("a snapshot or halo table", *_BOX_KEYS, "data.whole")
        tracers = read_gadget(path, data.table, data.length_unit, model.parameters.get("h"))
    else:
        columns = (f"data.columns.{key}" for key in ("position", "velocity", "weight"))
        settings.refuse_unused("a catalogue in a periodic box", *_BOX_KEYS, *columns, "data.velocity_unit")
        tracers = read_catalogue(open_catalogue(path, data), data, model)
    return _from_tracers(tracers, settings, bool(model.rsd))


def read_true_field(path: str, shape: tuple[int, ...]) -> np.ndarray:
    """The linear field at z = 0 from /fields/linear or /delta_lin."""
    with hdf5.reading(existing(path, "data.truth")) as file:
        linear = np.asarray(file["delta_lin" if "delta_lin" in file else "fields/linear"][()], float)
    if linear.shape != shape or not np.isfinite(linear).all():
        raise InputError(
            f"data.truth: {path} must hold finite numbers of the model's shape {shape}, not {linear.shape}"
        )
    return linear
