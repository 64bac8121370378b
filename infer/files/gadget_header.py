"""What the header of a Gadget, Arepo or SWIFT file states."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, existing
from . import hdf5, units

CRITICAL_DENSITY = 27.7536627  # 10¹⁰ Msun/h per (Mpc/h)³
COSMOLOGY = {"Omega_m": "Omega0", "Omega_b": "OmegaBaryon", "h": "HubbleParam"}
_SWIFT_COSMOLOGY = {"Omega_m": "Omega_m", "Omega_b": "Omega_b", "h": "h", "w0": "w_0", "wa": "w_a"}
_SWIFT_LENGTH, _SWIFT_TIME = "Unit length in cgs (U_L)", "Unit time in cgs (U_t)"


class Header(NamedTuple):
    """The `box` and the `length_unit` are in Mpc/h, and the `velocity_unit` in km/s. `counts` is by particle type."""

    files: tuple[Path, ...]
    is_swift: bool
    box: tuple[float, ...]
    redshift: float
    parameters: dict[str, float]
    counts: np.ndarray
    length_unit: float
    velocity_unit: float
    has_all_the_mass: bool


def attribute(file: Any, name: str) -> Any:
    """From whichever group the code keeps it in; None if none has it. Some codes wrap scalars."""
    for group in ("Header", "Parameters", "Units", "Cosmology"):
        if group in file and name in file[group].attrs:
            return np.squeeze(file[group].attrs[name]).tolist()
    return None


def table_mass(file: Any, kind: int) -> float:
    masses = attribute(file, "MassTable")
    return masses[kind] if masses and kind < len(masses) else 0.0


def _parameters(file: Any) -> dict[str, float]:
    keys = [*COSMOLOGY.items(), *_SWIFT_COSMOLOGY.items()]
    stated = {name: value for name, key in keys if (value := attribute(file, key))}
    if cold := attribute(file, "Omega_cdm"):
        stated["Omega_m"] = cold + stated.get("Omega_b", 0)
    curvature = attribute(file, "Omega_k")
    if curvature is None and "Omega_m" in stated and (dark_energy := attribute(file, "OmegaLambda")) is not None:
        curvature = 1 - stated["Omega_m"] - dark_energy
    if curvature is not None:
        stated["Omega_k"] = round(curvature, 6) if abs(curvature) > 1e-3 else 0.0  # Less is radiation, or rounding.
    stated |= hdf5.get(file["parameters"]) if "parameters" in file else {}
    return {name: float(value) for name, value in stated.items()}


def _files(path: Path, count: int) -> tuple[Path, ...]:
    if count <= 1:
        return (path,)
    if not (parts := re.fullmatch(r"(.*)\.\d+(\.\w+)", path.name)):
        raise InputError(f"{path} is one of {count} files, but is not named like snapshot.0.hdf5")
    return tuple(existing(path.with_name(f"{parts[1]}.{index}{parts[2]}"), "data.path") for index in range(count))


def _unit_by_mass(file: Any, box: np.ndarray, counts: np.ndarray) -> float | None:
    """In Mpc/h, if the particles' mass adds up to the mean density of matter in a usual unit."""
    omega_m = attribute(file, "Omega0") or np.inf
    density = sum(count * table_mass(file, kind) for kind, count in enumerate(counts)) / box.prod()
    return next((unit for unit in (1.0, 1e-3) if 0.8 < density / unit**3 / (omega_m * CRITICAL_DENSITY) < 1.1), None)


def _is_free_of_h(file: Any) -> bool:
    """By the attribute that Arepo and GADGET-4 give each dataset."""
    names = ("PartType1/Coordinates", "Group/GroupPos")
    return any(np.all(file[name].attrs.get("h_scaling", -1) == 0) for name in names if name in file)


def read_header(path: Path, file: Any, length_setting: str | None, h_setting: float | None) -> Header:
    if missing := [name for name in ("BoxSize", "Redshift") if attribute(file, name) is None]:
        raise InputError(f"{path} has no Header/{missing[0]}")
    box, redshift = np.broadcast_to(attribute(file, "BoxSize"), 3).astype(float), float(attribute(file, "Redshift"))
    if not (np.all(box > 0) and redshift > -1e-6):
        raise InputError(f"{path} has BoxSize {attribute(file, 'BoxSize')} and Redshift {redshift}, which cannot be")
    counts = np.array(attribute(file, "NumPart_Total") or [0], np.int64)
    high_words = np.array(attribute(file, "NumPart_Total_HighWord") or 0, np.int64)
    counts += 2**32 * high_words * (counts < 2**32)  # Some codes store the whole count as well.
    parameters, is_swift = _parameters(file), attribute(file, _SWIFT_LENGTH) is not None

    in_cm = attribute(file, _SWIFT_LENGTH if is_swift else "UnitLength_in_cm")
    in_cm_per_s = in_cm / attribute(file, _SWIFT_TIME) if is_swift else attribute(file, "UnitVelocity_in_cm_per_s")
    speed = float(f"{(in_cm_per_s or 1e5) / 1e5:.6g}")
    by_mass = _unit_by_mass(file, box, counts)
    unit = float(f"{in_cm / units.CM_PER_MPC:.5g}") if in_cm else by_mass
    if unit and (hubble := attribute(file, "Hubble")) and "h" in parameters:
        # GADGET-4 can leave h out of its units, by HubbleParam = 1 and the true rate of expansion as Hubble.
        share = round(hubble * speed / unit / 100, 6)
        unit, parameters["h"] = unit * share, parameters["h"] * share
    h = parameters.get("h") or h_setting
    if unit and (is_swift or _is_free_of_h(file)):
        unit *= units.known_h(h, f"{path} has lengths free of h")
    given = length_setting and units.in_mpc_over_h(length_setting, h, path)
    if unit and given and not np.isclose(unit, given, rtol=1e-4):
        raise InputError(f"data.length_unit={length_setting} conflicts with {path}, whose unit is {unit:g} Mpc/h")
    if not (unit := unit or given):
        raise InputError(f"{path} does not state its unit of length; set data.length_unit to Mpc/h, kpc/h, Mpc or kpc")
    files = _files(path, int(attribute(file, "NumFilesPerSnapshot") or attribute(file, "NumFiles") or 1))
    sides = tuple(float(f"{side:.12g}") for side in unit * box)
    return Header(files, is_swift, sides, max(redshift, 0.0), parameters, counts, unit, speed, bool(by_mass))
