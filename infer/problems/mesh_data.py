"""A mesh as data: a run's mock, or a user's own."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import hdf5, meshes
from ..files.tables import file_format
from ..settings import DataSettings, FieldSettings, MeshAttributes, validate
from .field_data import FieldData, PlacedSurvey
from .painting import compensated
from .problem import Observation, checksum, refuse_non_finite


def _as_overdensity(path: Path, mesh: np.ndarray) -> tuple[np.ndarray, str]:
    mean = float(mesh.mean())
    if mesh.min() >= 0 and mean > 0:
        return mesh / mean - 1, f"a density, which is divided by its mean of {mean:.4g}"
    if abs(mean) > 0.05 + 6 * mesh.std() / np.sqrt(mesh.size):
        raise InputError(
            f"{path} has a mean of {mean:.3g} and negative values, so it is neither an overdensity nor a density"
        )
    return mesh, "an overdensity"


def read_mesh(path: Path, data: DataSettings, model: FieldSettings) -> FieldData:
    if file_format(path) == "npy":
        mesh, groups, attributes = meshes.read_npy_mesh(path), {"parameters": {}, "fields": {}, "survey": {}}, {}
    else:
        mesh, groups, attributes = meshes.read_hdf5_mesh(path, data.table, model.parameters.get("h"))
    with hdf5.blamed_on(path):
        survey = PlacedSurvey.from_tree(tree) if (tree := groups.pop("survey")) else None
        mesh = np.where(survey.arrays.selection > 0, mesh, 0) if survey else mesh
    refuse_non_finite(path, mesh)
    if mesh.ndim != 3 or np.shape(groups["fields"].get("linear", mesh)) != mesh.shape:
        raise InputError(f"{path}: model=field needs three dimensions in its mesh, and the same in any /fields/linear")
    stated = validate(MeshAttributes, attributes, f"{path}, attribute ").model_dump() | {"shape": list(mesh.shape)}
    is_mock = "retrodict_version" in attributes and stated["assignment"] is not None
    if is_counts := (stated["likelihood"] or model.likelihood) == "poisson":
        meaning = "counts in cells"
        if mesh.min() < 0:
            raise InputError("model.likelihood=poisson needs counts, but data.path has negative values")
    else:
        mesh, meaning = (mesh, "an overdensity") if is_mock else _as_overdensity(path, mesh)
    if data.painted_with:
        if is_counts or is_mock:
            raise InputError(f"data.painted_with does not apply to {'a mock' if is_mock else meaning}")
        mesh, stated["assignment"] = compensated(mesh, data.painted_with, bool(model.deconvolve)), data.painted_with
    elif not (is_mock or is_counts):
        meaning += ", free of any assignment's window; if it has one, set data.painted_with"
    parameters = {name: float(value) for name, value in groups["parameters"].items() if isinstance(value, np.number)}
    return FieldData(
        stated=stated,
        usual={"steps": survey.about["steps"]} if survey else {},
        parameters=parameters,
        checksums={"data.path": checksum(mesh, *([survey.arrays.selection] if survey else []))},
        notes=(f"{path}: a mesh of {list(mesh.shape)}, taken as {meaning}",),
        observation=Observation(mesh, groups),
        survey=survey,
        biased=bool(survey),
    )
