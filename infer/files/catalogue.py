"""A catalogue of positions in a periodic box."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..settings import DataSettings, FieldSettings, settle
from . import sky, units
from .columns import Table, plain
from .tables import open_table
from .tracers import Chunk, Tracers


def _triples(*patterns: str) -> list[tuple[str, ...]]:
    return [tuple(pattern.format(axis) for axis in "xyz") for pattern in patterns]


_POSITIONS = [
    *_triples("{}", "pos{}", "{}pos", "position{}"),
    ("pos",),
    ("position",),
    ("positions",),
    ("coordinates",),
]
_VELOCITIES = [
    *_triples("v{}", "vel{}", "{}vel", "velocity{}"),
    ("vel",),
    ("velocity",),
    ("velocities",),
    ("vz",),
    ("velz",),
]


def open_catalogue(path: Path, data: DataSettings) -> Table:
    """Of a box or of a survey."""
    given = [name for value in data.columns.model_dump().values() for name in np.ravel(value).tolist()]
    usual = [name for names in (*_POSITIONS, *_VELOCITIES, *sky.USUAL_NAMES) for name in names]
    return open_table(path, data.table, {*usual, *(plain(name) for name in given if isinstance(name, str))})


def _position_columns(table: Table, setting: Any) -> list[int]:
    if found := table.find("position", setting, _POSITIONS, 3):
        return found
    if "nside" in table.facts:
        raise InputError(f"{table.path} is a HEALPix map, which belongs in survey.mask")
    if table.has(sky.SKY):
        raise InputError(
            f"{table.path} has positions on the sky, so it needs a survey's selection; set survey.randoms, "
            "survey.mask or survey.latitude_cut"
        )
    if len(table.filled) == 3 and len(set(table.names)) == 1:
        return table.filled
    raise InputError(
        f"{table.path} has {table.listing()}; set data.columns.position to the names or numbers of x, y and z, "
        "as in 'data.columns.position=[1,2,3]'"
    )


def _velocity_columns(table: Table, setting: Any, used: list[int]) -> list[int]:
    """Three, or the one along z. None mean that the positions are in redshift space, so that must be clear."""
    found = table.find("velocity", setting, _VELOCITIES, 3, 1)
    others = [index for index in table.filled if index not in used]
    possible = [index for index in others if re.search("^$|^v|vel|pec", plain(table.names[index]))]
    if setting is None and not found and possible:
        raise InputError(
            f"{table.path} has {table.label(possible)}, which may be velocities; set data.columns.velocity to them, or "
            "to false if the positions are in redshift space already"
        )
    return found


def _length_unit(table: Table, columns: list[int], setting: str | None) -> str:
    stated = table.unit(columns) or units.stated_length(table.facts)
    # A title may give the unit, though it may as well speak of something else.
    mentioned = [stated] if stated else units.MENTIONED_LENGTH.findall(table.header)
    unclear = [text for text in mentioned if units.length_name(text) != "Mpc/h"]
    if unclear and not (setting or units.length_name(stated)):
        raise InputError(
            f"{table.path} speaks of {unclear[0]!r}, which leaves the unit of its positions unclear; "
            "set data.length_unit to Mpc/h, kpc/h, Mpc or kpc"
        )
    return settle("data.length_unit", setting, units.length_name(stated), "Mpc/h")


def _velocity_unit(table: Table, columns: list[int], setting: float | None) -> float:
    stated = table.unit(columns)
    if stated and not (setting or units.in_km_per_s(stated)):
        raise InputError(f"{table.path} has velocities in {stated!r}; set data.velocity_unit to that unit in km/s")
    return settle("data.velocity_unit", setting, units.in_km_per_s(stated), 1.0)


def _fact(table: Table, *names: str, sizes: tuple[int, ...] = (1,)) -> Any:
    """The first of these that the header states as so many numbers."""
    values = (np.squeeze(table.facts[name]) for name in names if name in table.facts)
    return next((value.tolist() for value in values if value.dtype.kind in "iuf" and value.size in sizes), None)


def read_catalogue(table: Table, data: DataSettings, model: FieldSettings) -> Tracers:
    position = _position_columns(table, data.columns.position)
    weight = table.find("weight", data.columns.weight, sky.WEIGHTS, 1)
    velocity = _velocity_columns(table, data.columns.velocity, position + weight) if model.rsd else []
    unit = _length_unit(table, position, data.length_unit)
    own_h = _fact(table, "hubbleparam", "h")
    length = units.in_mpc_over_h(unit, own_h or model.parameters.get("h"), table.path)
    speed = _velocity_unit(table, velocity, data.velocity_unit)
    own_box = _fact(table, "boxsize", "lbox", "box", sizes=(1, 3))
    # The header's box may be in another unit than the positions, so a setting wins. The positions must suit it.
    box = model.box or (own_box and (length * np.broadcast_to(own_box, 3)).tolist())
    if box is None:
        raise InputError(f"model.box is needed, in Mpc/h, since {table.path} does not state it")
    if np.size(box) not in (1, 3) or not 0 < np.min(box) <= np.max(box) < np.inf:
        raise InputError(f"model.box must be one positive number or three, not {box}")

    def chunks(with_velocities: bool) -> Iterator[Chunk]:
        for values, place in table.read(position + velocity * with_velocities + weight):
            positions = length * values[:, :3]
            velocities = np.zeros_like(positions)
            if with_velocities:
                velocities[:, -len(velocity) :] = speed * values[:, 3 : 3 + len(velocity)]
            yield Chunk(positions, velocities, values[:, -1] if weight else np.ones(len(values)), place)

    understood = f"positions from {table.label(position)} in {unit}"
    understood += f", velocities from {table.label(velocity)}" * bool(velocity)
    understood += f", weights from {table.label(weight)}" if weight else ", equal weights"
    understood += table.unused(position + velocity + weight)
    return Tracers(
        table.path,
        "objects",
        chunks,
        tuple(np.broadcast_to(box, 3).astype(float).tolist()),
        _fact(table, "redshift"),
        bool(velocity),
        understood,
        {"h": own_h} if own_h else {},
    )
