"""A redshift survey's table, and the frames that it is given in."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..settings import ColumnSettings, SurveySettings, settle
from . import units
from .columns import Table, plain, refuse_rows

LIGHT_SPEED = 299792.458  # km/s
_FRAMES = {"equatorial": "icrs", "galactic": "galactic", "supergalactic": "supergalactic"}
_DIPOLE_L, _DIPOLE_B, _DIPOLE_SPEED = 264.021, 48.253, 369.82  # Degrees and km/s (Planck 2018 I, arXiv:1807.06205)
_LEAST_GROUP_REDSHIFT = 4e-4
_MAX_REDSHIFT = 20  # Redshifts are lower, and speeds in km/s higher.

_EQUATORIAL = [("ra", "dec"), ("raj2000", "dej2000"), ("raj2000", "decj2000"), ("radeg", "decdeg"), ("radeg", "dedeg")]
_GALACTIC = [("l", "b"), ("glon", "glat"), ("gall", "galb")]
SKY = [*_EQUATORIAL, *_GALACTIC, ("lon", "lat"), ("long", "lat"), ("longitude", "latitude")]
WEIGHTS = [("weight",), ("weights",)]
_ENDINGS = ("cmb", "helio", "hel", "")
REDSHIFTS = [(start + end,) for end in _ENDINGS for start in ("redshift", "cz", "z", "v") if start + end != "v"]
_GROUP_REDSHIFTS = [
    (start + end,) for end in _ENDINGS for start in ("zgroup", "czgroup", "groupz", "groupcz", "vgroup")
]
USUAL_NAMES = [*SKY, *WEIGHTS, *REDSHIFTS, *_GROUP_REDSHIFTS]


def unit_vectors(longitude: np.ndarray | float, latitude: np.ndarray | float) -> np.ndarray:
    """From degrees, with a last axis of 3."""
    longitude, latitude = np.radians(longitude), np.radians(latitude)
    return np.stack([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], -1)


@cache
def rotation(source: str, target: str) -> np.ndarray:
    """The matrix that takes row vectors from one system of coordinates to another."""
    from astropy.coordinates import CartesianRepresentation, SkyCoord  # Slow to import.

    axes = SkyCoord(CartesianRepresentation(np.eye(3)), frame=_FRAMES[source])
    return np.asarray(axes.transform_to(_FRAMES[target]).cartesian.xyz).T  # pyright: ignore


def in_cmb_frame(redshifts: np.ndarray, directions: np.ndarray, coordinates: str, frame: str) -> np.ndarray:
    """The redshifts that an observer at rest in the CMB would measure."""
    if frame == "cmb":
        return redshifts
    velocity = _DIPOLE_SPEED / LIGHT_SPEED * unit_vectors(_DIPOLE_L, _DIPOLE_B) @ rotation("galactic", coordinates)
    return (1 + redshifts) * np.sqrt(1 - velocity @ velocity) / (1 - directions @ velocity) - 1


class Objects(NamedTuple):
    """Unit vectors in the table's own coordinates, redshifts in the CMB's frame or NaN, and weights."""

    directions: np.ndarray
    redshifts: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class SkyTable:
    """A table with the indices of its columns, and for the object's own and its group's redshift, the frame."""

    table: Table
    sky: list[int]
    redshifts: list[int]
    weight: list[int]
    coordinates: str
    frames: list[str]
    angle_setting: str | None

    def understood(self) -> str:
        own, *group = (
            f"{self.table.label([index])} ({frame})" for index, frame in zip(self.redshifts, self.frames, strict=True)
        )
        text = f"{self.coordinates} coordinates from {self.table.label(self.sky)}, redshifts from {own}"
        text += "".join(f" or for groups {label}" for label in group)
        text += f", weights from {self.table.label(self.weight)}" if self.weight else ", equal weights"
        return text + self.table.unused(self.sky + self.redshifts + self.weight)

    def chunks(self) -> Iterator[Objects]:
        scales = None
        for values, place in self.table.read(self.sky + self.redshifts + self.weight):
            if scales is None:
                scales = [*self._degrees(values[:, :2]), self._per_redshift(self.redshifts[0], values[:, 2])]
            longitude, latitude, own = (values[:, :3] * scales).T
            weights = values[:, -1] if self.weight else np.ones(len(values))
            faults = {
                "has no valid position on the sky, as two numbers with the longitude first; see data.columns.sky": ~(
                    (np.abs(longitude) <= 360) & (np.abs(latitude) <= 90)
                ),
                "has a weight that is negative or not a finite number": ~(np.isfinite(weights) & (weights >= 0)),
            }
            refuse_rows(faults, place)
            directions = unit_vectors(longitude, latitude)
            own = in_cmb_frame(own, directions, self.coordinates, self.frames[0])
            for frame, scale in itertools.product(self.frames[1:], (1, 1 / LIGHT_SPEED)):
                # A group lies near its members. That tells its unit, and shows up a sentinel such as −1 or 99.
                group = in_cmb_frame(scale * values[:, 3], directions, self.coordinates, frame)
                is_real = (scale * values[:, 3] > _LEAST_GROUP_REDSHIFT) & (np.abs(group - own) < 0.02 * (1 + own))
                own = np.where(is_real, group, own)
            yield Objects(directions, own, weights)

    def _degrees(self, angles: np.ndarray) -> list[float]:
        stated = [self.table.units[index] for index in self.sky]
        if unknown := [text for text in stated if text and not units.angle_name(text) and not self.angle_setting]:
            raise InputError(f"{self.table.path} has angles in {unknown[0]!r}; set survey.angle_unit to deg or rad")
        names = [units.angle_name(text) or self.angle_setting for text in stated]
        if not any(names) and np.all(np.abs(angles) <= [24, 90]):
            raise InputError(
                f"{self.table.path} has longitudes under 24, which may be degrees, radians or hours; "
                "set survey.angle_unit to deg, rad or hour"
            )
        settle("survey.angle_unit", self.angle_setting, units.angle_name(stated[0]), None)
        return [units.DEGREES[names[0] or "deg"], units.DEGREES["rad" if names[1] == "rad" else "deg"]]

    def _per_redshift(self, index: int, values: np.ndarray) -> float:
        if speed := units.in_km_per_s(self.table.units[index]):
            return speed / LIGHT_SPEED
        positive = values[values > 0]
        return 1 / LIGHT_SPEED if len(positive) and np.median(positive) > _MAX_REDSHIFT else 1.0


def _frame(table: Table, index: int, setting: str | None, default: str | None) -> str:
    name = plain(table.names[index])
    stated = "cmb" if "cmb" in name else "heliocentric" if re.search("hel(io)?", name) else None
    if (frame := settle("survey.frame", setting, stated, default)) is None:
        raise InputError(
            f"{table.path} does not give the frame of {table.label([index])}; set survey.frame to heliocentric or cmb"
        )
    return frame


def read_sky_table(table: Table, columns: ColumnSettings, survey: SurveySettings) -> SkyTable:
    sky, own = table.find("sky", columns.sky, SKY, 2), table.find("redshift", columns.redshift, REDSHIFTS, 1)
    for key, found, example in (("sky", sky, "[ra,dec]"), ("redshift", own, "z")):
        if not found:
            raise InputError(
                f"{table.path} has {table.listing()}; for a survey, set data.columns.{key} by name or number, "
                f"as in 'data.columns.{key}={example}'"
            )
    names = tuple(plain(table.names[index]) for index in sky)
    stated = "equatorial" if names in _EQUATORIAL else "galactic" if names in _GALACTIC else None
    if (coordinates := settle("survey.coordinates", survey.coordinates, stated, None)) is None:
        raise InputError(
            f"{table.path} does not say what {table.label(sky)} are; set survey.coordinates to equatorial or galactic"
        )
    if coordinates == "equatorial" and str(table.facts.get("radesys", "")).startswith("FK4"):
        raise InputError(f"{table.path} has RADESYS = FK4; convert its coordinates to ICRS or J2000")
    group = table.find("group_redshift", columns.group_redshift, _GROUP_REDSHIFTS, 1)
    frame = _frame(table, own[0], survey.frame, None)
    frames = [frame, *(_frame(table, index, None, frame) for index in group)]
    weight = table.find("weight", columns.weight, WEIGHTS, 1)
    return SkyTable(table, sky, own + group, weight, coordinates, frames, survey.angle_unit)
