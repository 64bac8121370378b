"""A run's inferred initial field, for a constrained simulation."""

from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError, existing
from ..files import hdf5
from ..files.run_folder import POSTERIOR
from .field_data import FieldData
from .problem import Observation, checksum


def _draw(path: Path, file: Any, number: int) -> tuple[Any, dict[str, float], str]:
    """The field, the scalars that were drawn with it, and which draw that is."""
    chains, kept = file["draws/linear"].shape[:2] if "draws/linear" in file else (0, 0)
    if not chains:
        raise InputError(f"data.path: {path} holds no draws of the field, since its run had sampler.field_draws=0")
    if number >= chains * kept:
        raise InputError(f"data.draw={number}: {path} holds the draws 0 to {chains * kept - 1}")
    chain, index = number % chains, number // chains
    step = int(file["draw_numbers"][index])
    with hdf5.reading(existing(path.with_name(POSTERIOR), "The draw's parameters")) as posterior:
        scalars = {name: float(own[chain, step]) for name, own in posterior["posterior"].items() if own.ndim == 2}
    return file["draws/linear"][chain, index], scalars, f"draw {step} of chain {chain}"


def read_initial_field(path: Path, number: int | None) -> FieldData:
    """From fields.h5 or fit.h5."""
    with hdf5.reading(path) as file:
        model = yaml.safe_load(file.attrs["settings"])["model"]
        if model["name"] != "field":
            raise InputError(f"data.path: {path} is a result of model={model['name']}, which has no initial field")
        if "draw_numbers" in file:
            linear, scalars, which = _draw(path, file, number or 0)
        elif number is None:
            linear, scalars, which = file["fields/linear"][()], hdf5.get(file["parameters"]), "the fit"
        else:
            raise InputError(f"data.draw applies to a run's fields.h5, and {path} holds a fit")
    parameters = {name: float(value) for name, value in (model["parameters"] | scalars).items() if value is not None}
    return FieldData(
        stated={"shape": model["shape"], "box": model["box"]},
        usual={"redshift": 0.0, "steps": model["steps"] or None},
        parameters=parameters,
        checksums={"data.path": checksum(linear)},
        notes=(f"{path}: {which}, with Ωm = {parameters['Omega_m']:.4g} and σ8 = {parameters['sigma8']:.4g}",),
        observation=Observation(linear, {"parameters": parameters, "fields": {"linear": linear}}),
        is_initial_field=True,
    )
