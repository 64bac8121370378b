"""A survey's selection on the sky and in distance."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from ...models import Cosmology
from ..errors import InputError, existing
from ..files.healpix import read_mask
from ..files.sky import rotation
from ..files.text_tables import read_numbers
from ..settings import FieldSettings, SurveySettings, settle

type Profile = Callable[[np.ndarray], np.ndarray]  # The number density at distances in Mpc/h.

_SHELLS, _MPC_PER_DEGREE_OF_FIT, _MAX_DEGREE = 60, 100, 10
# A rank-1 lattice in a cell. It has as many levels along each axis as it has points, which a regular grid has not.
_POINTS = (np.arange(64)[:, None] * [1, 19, 27] + 0.5) / 64 % 1 - 0.5


class Distances(NamedTuple):
    """A table of `redshifts` and their `comoving` distances in Mpc/h."""

    redshifts: np.ndarray
    comoving: np.ndarray

    def at(self, redshifts: Any) -> Any:
        return np.interp(redshifts, self.redshifts, self.comoving)

    def redshift_at(self, distances: Any) -> Any:
        return np.interp(distances, self.comoving, self.redshifts)


def distances_for(model: FieldSettings) -> Distances:
    """In the cosmology that the settings state. They stay as they are when that is sampled."""
    from astropy.cosmology import w0waCDM  # Slow to import.

    names = ("Omega_m", "Omega_k", "w0", "wa")
    values = {name: getattr(Cosmology, name) for name in names}
    values |= {name: value for name in names if (value := model.parameters.get(name)) is not None}
    if values["Omega_k"] or "Omega_k" in (model.free or ()):
        raise InputError("A survey is placed in a flat box, so model.parameters.Omega_k must be 0, and not free")
    if not 0 < values["Omega_m"] <= 1:
        raise InputError(f"model.parameters.Omega_m={values['Omega_m']:g} must be above 0 and at most 1 for a survey")
    cosmology: Any = w0waCDM(100, values["Omega_m"], 1 - values["Omega_m"], w0=values["w0"], wa=values["wa"])  # pyright: ignore
    redshifts = np.append(0, np.geomspace(1e-3, 20, 1000))
    return Distances(redshifts, cosmology.comoving_distance(redshifts).value)


@dataclass(frozen=True)
class Footprint:
    """Each of its `parts` gives the completeness towards unit vectors, by the reason that it gives for a zero."""

    parts: dict[str, Callable[[np.ndarray], np.ndarray]]

    def __call__(self, directions: np.ndarray) -> np.ndarray:
        return np.prod([np.ones(len(directions)), *(part(directions) for part in self.parts.values())], axis=0)


def read_footprint(survey: SurveySettings, coordinates: str, objects: np.ndarray | None) -> Footprint:
    """For directions in these `coordinates`. The `objects`' show whether a mask that names none shares them."""
    parts = {}
    if survey.latitude_cut or survey.bulge_cut:
        to_galactic, (half_width, height) = rotation(coordinates, "galactic"), survey.bulge_cut or (0, 0)

        def away_from_the_plane(directions: np.ndarray) -> np.ndarray:
            x, y, z = (directions @ to_galactic).T
            cut = np.where(np.abs(np.arctan2(y, x)) < np.radians(half_width), height, 0)
            return np.abs(z) >= np.sin(np.radians(np.maximum(cut, survey.latitude_cut or 0)))

        parts["near the galactic plane"] = away_from_the_plane
    if survey.mask:
        path = existing(survey.mask, "survey.mask")
        mask = read_mask(path)
        own = settle("survey.mask_coordinates", survey.mask_coordinates, mask.coordinates, None, path)
        if not own and objects is not None and (outside := np.mean(mask.completeness(objects) == 0)) > 0.05:
            raise InputError(
                f"{path} does not state its coordinates, and in {coordinates} ones it leaves out {outside:.0%} of the "
                "objects; set survey.mask_coordinates to equatorial or galactic"
            )
        to_mask = rotation(coordinates, own or coordinates)
        parts["outside the mask"] = lambda directions: mask.completeness(directions @ to_mask)
    elif survey.mask_coordinates:
        raise InputError("survey.mask_coordinates needs a survey.mask")
    return Footprint(parts)


def read_profile(path: str, distances: Distances) -> tuple[Profile, tuple[float, float]]:
    """The profile in a table of redshift and number density, and the redshifts between which that is positive."""
    rows, _ = read_numbers(existing(path, "survey.profile"))
    if rows.shape[1] != 2 or len(rows) < 2 or np.any(np.diff(rows[:, 0]) <= 0) or rows.min() < 0 or rows[-1, 0] > 20:
        raise InputError(f"survey.profile: {path} must have two columns: increasing z, and objects per (Mpc/h)³")
    if len(filled := rows[rows[:, 1] > 0, 0]) < 2:
        raise InputError(f"survey.profile: {path} needs a positive density in at least two rows")
    table = distances.at(rows[:, 0]), rows[:, 1]
    return lambda radii: np.interp(radii, *table, left=0, right=0), (float(filled[0]), float(filled[-1]))


def estimate_profile(radii: np.ndarray, weights: np.ndarray, near: float, far: float) -> Profile:
    """The exponential of a polynomial, fitted to counts in shells. It is stiff, to take up little structure."""
    from scipy.optimize import minimize

    counts, edges = np.histogram(radii, _SHELLS, (near, far), weights=weights)
    volumes = np.diff(edges**3)
    degree = min(2 + int((far - near) / _MPC_PER_DEGREE_OF_FIT), _MAX_DEGREE)

    def scaled(radii: np.ndarray) -> np.ndarray:
        return np.clip(2 * (radii - near) / (far - near) - 1, -1, 1)

    design = legendre.legvander(scaled((edges[1:] + edges[:-1]) / 2), degree)

    def poisson_loss(series: np.ndarray) -> tuple[float, np.ndarray]:
        expected = volumes / volumes.sum() * np.exp(design @ series)
        return expected.sum() - counts / counts.sum() @ design @ series, (expected - counts / counts.sum()) @ design

    series = minimize(poisson_loss, np.zeros(degree + 1), jac=True, options={"gtol": 1e-9}).x
    return lambda radii: np.exp(legendre.legval(scaled(radii), series))


def sky_directions(count: int = 200_000) -> np.ndarray:
    """Unit vectors that cover the sphere evenly, on a Fibonacci spiral."""
    z, angle = 1 - (2 * np.arange(count) + 1) / count, np.pi * (3 - np.sqrt(5)) * np.arange(count)
    return np.stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z], axis=1)


def cell_averages(
    footprint: Footprint, profile: Profile, near: float, far: float, centres: list[np.ndarray], cell: float
) -> tuple[np.ndarray, np.ndarray]:
    """Of the number density, and of the share that is observed, in cells whose `centres` are given along each axis."""
    shape = tuple(map(len, centres))
    density, covered = np.zeros(shape), np.zeros(shape)
    rows = max(2**12 // shape[2], 1)
    for i, j in itertools.product(range(shape[0]), range(0, shape[1], rows)):
        block = np.stack(np.broadcast_arrays(centres[0][i], centres[1][j : j + rows, None], centres[2]), axis=-1)
        distance = np.linalg.norm(block, axis=-1)
        inside = (distance > near - cell) & (distance < far + cell)
        points = (block[inside][:, None] + cell * _POINTS).reshape(-1, 3)
        radii = np.linalg.norm(points, axis=1)
        if len(points):
            values = footprint(points / radii[:, None]) * profile(radii) * ((radii >= near) & (radii <= far))
            density[i, j : j + rows][inside] = values.reshape(-1, len(_POINTS)).mean(axis=1)
            covered[i, j : j + rows][inside] = (values > 0).reshape(-1, len(_POINTS)).mean(axis=1)
    return density, covered
