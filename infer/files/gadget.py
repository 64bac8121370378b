"""Snapshots in Gadget's HDF5 layout."""

import hashlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...models import Particles, Simulation
from ..errors import InputError, existing
from . import hdf5

CHUNK = 2**18  # Particles read at once.
_CM_PER_MPC = 3.085678e24
_CRITICAL_DENSITY = 27.7536627  # 10¹⁰ Msun/h per (Mpc/h)³
_LENGTH_UNITS = {"Mpc/h": 1.0, "kpc/h": 1e-3}
_COSMOLOGY = {"Omega_m": "Omega0", "Omega_b": "OmegaBaryon", "h": "HubbleParam"}


@dataclass(frozen=True)
class Snapshot:
    """What a snapshot's header says, in Mpc/h and km/s, and what a pass through its particles found.

    `lattice` is the grid that the particles would fill. They are a `whole` simulation if they fill one and no IDs are
    missing among them. `count` is the number of equal masses that would have their shot noise.
    """

    files: tuple[Path, ...]
    box: tuple[float, ...]
    redshift: float
    parameters: dict[str, float]
    lattice: tuple[int, ...] | None
    length_unit: float
    velocity_unit: float
    has_velocities: bool
    has_gas: bool
    whole: bool = False
    count: float = 0
    checksum: str = ""

    def chunks(self, with_velocities: bool) -> Iterator[tuple[Particles, np.ndarray]]:
        """The particles of every type, with their relative masses, `CHUNK` or fewer at a time."""
        for path in self.files:
            with hdf5.reading(path) as file:
                for kind, group in _particle_groups(file).items():
                    for start in range(0, len(group["Coordinates"]), CHUNK):
                        part = slice(start, start + CHUNK)
                        positions = self.length_unit * group["Coordinates"][part].astype(float)
                        velocities = (
                            self.velocity_unit * group["Velocities"][part] if with_velocities else 0 * positions
                        )
                        masses = group["Masses"][part] if "Masses" in group else _table_mass(file, kind) or 1.0
                        yield Particles(positions, velocities), np.broadcast_to(masses, len(positions)).astype(float)


def _particle_groups(file: Any) -> dict[int, Any]:
    return {
        int(name[8:]): file[name] for name in file if re.fullmatch(r"PartType\d+", name) and "Coordinates" in file[name]
    }


def _attribute(file: Any, name: str) -> Any:
    """From the header or, as GADGET-4 has it, the parameters; None if neither has it. Some codes wrap scalars."""
    for group in ("Header", "Parameters"):
        if group in file and name in file[group].attrs:
            return np.squeeze(file[group].attrs[name]).tolist()
    return None


def _table_mass(file: Any, kind: int) -> float:
    masses = _attribute(file, "MassTable")
    return masses[kind] if masses else 0.0


def _length_unit(path: Path, file: Any, box: np.ndarray, counts: np.ndarray, setting: str | None) -> float:
    unit = None
    if in_cm := _attribute(file, "UnitLength_in_cm"):
        unit = float(f"{in_cm / _CM_PER_MPC:.5g}")
    elif omega_m := _attribute(file, "Omega0"):
        # The particles' mass tells: it must add up to the mean density of matter.
        density = sum(count * _table_mass(file, kind) for kind, count in enumerate(counts)) / box.prod()
        fitting = [
            unit for unit in _LENGTH_UNITS.values() if 0.8 < density / unit**3 / (omega_m * _CRITICAL_DENSITY) < 1.1
        ]
        unit = fitting[0] if fitting else None
    if unit and setting and unit != _LENGTH_UNITS[setting]:
        raise InputError(f"data.length_unit={setting} conflicts with {path}, whose unit is {unit:g} Mpc/h")
    if unit is None and setting is None:
        raise InputError(f"{path} does not state its unit of length; set data.length_unit to Mpc/h or kpc/h")
    return unit or _LENGTH_UNITS[str(setting)]


def _parameters(file: Any) -> dict[str, float]:
    stated = {name: value for name, key in _COSMOLOGY.items() if (value := _attribute(file, key))}
    if "Omega_m" in stated and (dark_energy := _attribute(file, "OmegaLambda")) is not None:
        curvature = 1 - stated["Omega_m"] - dark_energy
        stated["Omega_k"] = round(curvature, 6) if abs(curvature) > 1e-3 else 0.0  # Less is radiation, or rounding.
    return stated | (hdf5.get(file["parameters"]) if "parameters" in file else {})


def _files(path: Path, count: int) -> tuple[Path, ...]:
    if count <= 1:
        return (path,)
    if not (parts := re.fullmatch(r"(.*)\.\d+(\.\w+)", path.name)):
        raise InputError(f"{path} is one of {count} files, but is not named like snapshot.0.hdf5")
    return tuple(existing(path.with_name(f"{parts[1]}.{index}{parts[2]}"), "data.path") for index in range(count))


def _ids_are_consecutive(snapshot: Snapshot) -> bool:
    low, high, count = math.inf, -math.inf, 0
    for path in snapshot.files:
        with hdf5.reading(path) as file:
            ids = file.get("PartType1/ParticleIDs", ())
            for start in range(0, len(ids), CHUNK):
                part = ids[start : start + CHUNK]
                low, high, count = min(low, int(part.min())), max(high, int(part.max())), count + len(part)
    # Codes that interleave gas with dark matter use every second ID.
    return high - low < count * (1 + snapshot.has_gas)


def _checked(snapshot: Snapshot, expected: int, with_velocities: bool) -> Snapshot:
    path, box = snapshot.files[0], np.array(snapshot.box)
    checksum, count, mass, squared_mass, low, high = hashlib.sha256(), 0, 0.0, 0.0, np.inf, -np.inf
    for (positions, velocities), masses in snapshot.chunks(with_velocities):
        if positions.shape[1:] != (3,) or velocities.shape != positions.shape:
            raise InputError(f"{path}: Coordinates and Velocities must have one row of 3 for each particle")
        # Boxes start at 0 or are centred on it, and unwrapped particles stray a little further.
        bad = ~((positions > -0.75 * box) & (positions < 1.25 * box)).all(axis=1)
        bad |= ~np.isfinite(velocities).all(axis=1) | ~(np.isfinite(masses) & (masses > 0))
        if bad.any():
            row = int(np.argmax(bad))
            raise InputError(
                f"{path}: particle {count + row}, at {positions[row].round(2).tolist()} Mpc/h, is far outside the box "
                f"of {box.tolist()}, or has a position, velocity or mass that is not a valid number"
            )
        for values in (positions, velocities, masses):
            checksum.update(np.ascontiguousarray(values))
        count, mass, squared_mass = count + len(masses), mass + masses.sum(), squared_mass + masses @ masses
        low, high = np.minimum(low, positions.min(axis=0)), np.maximum(high, positions.max(axis=0))
    if count != expected:
        raise InputError(f"{path} holds {count} particles, but its header's NumPart_Total says {expected}")
    if np.any(high - low < 0.45 * box):
        raise InputError(f"{path}: the particles fill under half of the box's side; are they and BoxSize in one unit?")
    return replace(snapshot, count=round(float(mass**2 / squared_mass)), checksum=checksum.hexdigest()[:16])


def read_snapshot(path: Path, length_unit: str | None, with_velocities: bool) -> Snapshot:
    """Read the header, and check every particle. Velocities are checked if they are wanted and present."""
    with hdf5.reading(path) as file:
        if "Units" in file and "Unit length in cgs (U_L)" in file["Units"].attrs:
            raise InputError(f"{path} has SWIFT's layout, with lengths free of h; only Gadget's layout can be read")
        groups = _particle_groups(file)
        if not groups and "Group" in file:
            raise InputError(f"{path} is a halo table; only a snapshot's particles can be read")
        if not groups:
            raise InputError(f"{path} has neither a snapshot's PartType1/Coordinates nor a mock's /data")
        header = {name: _attribute(file, name) for name in ("BoxSize", "Redshift", "NumPart_Total")}
        if missing := [name for name, value in header.items() if value is None]:
            raise InputError(f"{path} has no Header/{missing[0]}")
        box = np.broadcast_to(header["BoxSize"], 3).astype(float)
        if not (np.all(box > 0) and header["Redshift"] > -1e-6):
            raise InputError(
                f"{path} has BoxSize {header['BoxSize']} and Redshift {header['Redshift']}, which cannot be"
            )
        counts = np.array(header["NumPart_Total"]) + 2**32 * np.array(_attribute(file, "NumPart_Total_HighWord") or 0)
        unit, redshift = _length_unit(path, file, box, counts, length_unit), max(float(header["Redshift"]), 0.0)
        side = round(counts.max() ** (1 / 3))
        lattice = _attribute(file, "LatticeShape") or ([side] * 3 if side**3 == counts.max() else None)
        snapshot = Snapshot(
            files=_files(path, int(_attribute(file, "NumFilesPerSnapshot") or 1)),
            box=tuple((unit * box).tolist()),
            redshift=redshift,
            parameters={name: float(value) for name, value in _parameters(file).items()},
            lattice=tuple(lattice) if lattice and math.prod(lattice) == counts.max() else None,
            length_unit=unit,
            # Gadget stores the peculiar velocity over √a.
            velocity_unit=(_attribute(file, "UnitVelocity_in_cm_per_s") or 1e5) / 1e5 / math.sqrt(1 + redshift),
            has_gas=0 in groups,
            has_velocities=all("Velocities" in group for group in groups.values()),
        )
    snapshot = replace(snapshot, whole=bool(snapshot.lattice) and _ids_are_consecutive(snapshot))
    return _checked(snapshot, int(counts.sum()), with_velocities and snapshot.has_velocities)


def write_snapshot(
    path: Path, settings: str, sim: Simulation, parameters: dict[str, float], redshift: float, particles: Particles
) -> None:
    """Write one file, in Mpc/h, 10¹⁰ Msun/h and km/s. A particle's ID is its row plus 1."""
    counts = np.array([0, sim.size, 0, 0, 0, 0], np.uint32)
    with hdf5.writing(path, settings) as file:
        file.create_group("Header").attrs.update(
            {key: parameters[name] for name, key in _COSMOLOGY.items()},
            BoxSize=sim.box[0] if len(set(sim.box)) == 1 else sim.box,
            LatticeShape=sim.shape,
            Redshift=redshift,
            Time=1 / (1 + redshift),
            NumFilesPerSnapshot=1,
            NumPart_ThisFile=counts,
            NumPart_Total=counts,
            NumPart_Total_HighWord=0 * counts,
            MassTable=np.sign(counts) * parameters["Omega_m"] * _CRITICAL_DENSITY * sim.cell_volume,
            OmegaLambda=1 - parameters["Omega_m"] - parameters["Omega_k"],
            UnitLength_in_cm=_CM_PER_MPC,
            UnitMass_in_g=1.989e43,
            UnitVelocity_in_cm_per_s=1e5,
        )
        columns = {
            "Coordinates": particles.positions,
            "Velocities": np.asarray(particles.velocities) * math.sqrt(1 + redshift),
            "ParticleIDs": np.arange(1, sim.size + 1, dtype=np.uint32),
        }
        hdf5.put(file, {"PartType1": columns, "parameters": parameters})
