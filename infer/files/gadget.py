"""Snapshots and halo tables of Gadget, Arepo and SWIFT, in one HDF5 file or several."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from . import hdf5
from .columns import CHUNK
from .gadget_header import Header, attribute, read_header, table_mass
from .tracers import Chunk, Tracers

MAX_OBJECTS = 10**13
_SWIFT_NEUTRINOS = "PartType6"
_INITIAL_REDSHIFT = 10  # Nobody thins out initial conditions, whatever lattice or glass they are on.


class _Datasets(NamedTuple):
    """A group's names for its columns. Its velocities times a^`a_exponent` are peculiar. `total` is in the header."""

    positions: str
    velocities: str
    a_exponent: float
    total: tuple[str, ...] = ()


_HALOS = {
    "Group": _Datasets("GroupPos", "GroupVel", -1, ("Ngroups_Total",)),
    "Subhalo": _Datasets("SubhaloPos", "SubhaloVel", 0, ("Nsubhalos_Total", "Nsubgroups_Total")),
    "Groups": _Datasets("Centres", "Velocities", 0, ("NumGroups_Total",)),
}


def _particle_groups(file: Any) -> list[str]:
    return [name for name in file if re.fullmatch(r"PartType\d+", name)]


def has_gadget_layout(file: Any) -> bool:
    totals = (key for datasets in _HALOS.values() for key in datasets.total)
    return bool(_particle_groups(file)) or any(attribute(file, key) is not None for key in totals)


def _masses(file: Any, name: str) -> Any:
    """A dataset, or one number, which is 0 if the file does not say."""
    if name in _HALOS:
        return 1.0
    own = next((file[name][key] for key in ("Masses", "DynamicalMasses") if key in file[name]), None)
    return table_mass(file, int(name[8:])) if own is None else own


def _groups(header: Header, wanted: dict[str, _Datasets]) -> Iterator[tuple[Path, Any, str, _Datasets]]:
    """Each wanted group that has positions, in each file."""
    for path in header.files:
        with hdf5.reading(path) as file:
            for name, datasets in wanted.items():
                if f"{name}/{datasets.positions}" in file:
                    yield path, file, name, datasets


def _chunks(header: Header, wanted: dict[str, _Datasets], with_velocities: bool) -> Iterator[Chunk]:
    for path, file, name, datasets in _groups(header, wanted):
        group, masses = file[name], _masses(file, name)
        for start in range(0, len(group[datasets.positions]), CHUNK):
            part = slice(start, start + CHUNK)
            with hdf5.blamed_on(path):
                positions = header.length_unit * group[datasets.positions][part].astype(float)
                velocities = 0 * positions
                if with_velocities:
                    speed = header.velocity_unit / (1 + header.redshift) ** datasets.a_exponent
                    velocities = speed * group[datasets.velocities][part]
                weights = np.broadcast_to(masses[part] if np.ndim(masses) else masses or 1.0, len(positions))
            if positions.shape[1:] != (3,) or velocities.shape != positions.shape:
                raise InputError(f"{path}: the positions and velocities in {name} must have one row of 3 each")
            place = partial(lambda path, name, start, row: f"{path}, {name}, row {start + row + 1}", path, name, start)
            yield Chunk(positions, velocities, weights.astype(float), place)


def _none_is_missing(header: Header, wanted: dict[str, _Datasets]) -> bool:
    """By the particles' IDs or, without any, by their mass."""
    low, high, count = math.inf, -math.inf, 0
    for path, file, name, _ in _groups(header, wanted):
        ids: Any = file[name].get("ParticleIDs", ()) if name == "PartType1" else ()
        for start in range(0, len(ids), CHUNK):
            with hdf5.blamed_on(path):
                part = ids[start : start + CHUNK]
            low, high, count = min(low, int(part.min())), max(high, int(part.max())), count + len(part)
    # Codes that interleave gas with dark matter use every second ID.
    return high - low < count * (1 + ("PartType0" in wanted)) if count else header.has_all_the_mass


def _wanted(path: Path, file: Any, header: Header, table: str | None) -> tuple[dict[str, _Datasets], dict[str, int]]:
    """The groups to read, and how many rows each should have."""
    if table is None and _particle_groups(file):
        if not header.counts.any():
            raise InputError(f"{path} has no Header/NumPart_Total")
        totals = {f"PartType{kind}": int(count) for kind, count in enumerate(header.counts) if count}
        totals = {name: count for name, count in totals.items() if not (header.is_swift and name == _SWIFT_NEUTRINOS)}
        return dict.fromkeys(totals, _Datasets("Coordinates", "Velocities", 0 if header.is_swift else 0.5)), totals
    totals = {name: attribute(file, key) for name, own in _HALOS.items() for key in own.total if attribute(file, key)}
    name = next((name for name in totals if table is None or name.lower() == table.lower()), None)
    if name is None:
        others = f"no {table}; set data.table to {' or '.join(totals)}" if totals else "no halos"
        raise InputError(f"{path} has {others}{'; leave data.table unset' * bool(table and not totals)}")
    return {name: _HALOS[name]}, {name: int(totals[name])}


def read_gadget(path: Path, table: str | None, length_unit: str | None, h: float | None) -> Tracers:
    """All of a snapshot's particles, weighted by mass, or the halos in `table`, by default the FoF groups."""
    with hdf5.reading(path) as file:
        header = read_header(path, file, length_unit, h)
        wanted, totals = _wanted(path, file, header, table)
        lattice = attribute(file, "LatticeShape")
    if sum(totals.values()) > MAX_OBJECTS:
        raise InputError(f"{path} states {sum(totals.values()):,} objects, past the limit of {MAX_OBJECTS:.0e}")
    found, has_velocities, massless = Counter[str](), True, set()
    for _, file, name, datasets in _groups(header, wanted):
        found[name] += len(file[name][datasets.positions])
        has_velocities &= datasets.velocities in file[name]
        massless |= {name} if np.ndim(masses := _masses(file, name)) == 0 and not masses else set()
    for name, total in totals.items():
        if found[name] != total and (found[name] or name != "PartType3"):  # Arepo's tracers have no positions.
            raise InputError(f"{path} holds {found[name]} of {name}, but its header says {total}; is a part missing?")
    if massless and len(+found) > 1:
        raise InputError(f"{path} has several types of particle, but no mass for {min(massless)}")

    are_particles, most = not wanted.keys() & _HALOS, max(totals.values())
    lattice = lattice or [round(most ** (1 / 3))] * 3
    lattice = tuple(lattice) if are_particles and math.prod(lattice) == most else None
    is_initial = are_particles and header.redshift >= _INITIAL_REDSHIFT
    layout = "SWIFT" if header.is_swift else "Gadget"
    return Tracers(
        path,
        "particles" if are_particles else "halos",
        partial(_chunks, header, wanted),
        header.box,
        header.redshift,
        has_velocities,
        f"{', '.join(+found)} in {layout}'s layout, in units of {header.length_unit:g} Mpc/h",
        header.parameters,
        lattice,
        whole=is_initial or (bool(lattice) and _none_is_missing(header, wanted)),
    )
