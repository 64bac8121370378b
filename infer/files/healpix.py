"""An angular mask, as a HEALPix map in FITS (Górski et al. 2005, arXiv:astro-ph/0409513)."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .tables import file_format, fits_table

MAX_NSIDE = 8192
_UNSEEN = -1e29  # HEALPix marks a pixel without data by −1.6375e30.
_COORDINATES = {"G": "galactic", "C": "equatorial", "Q": "equatorial", "EQUATORIAL": "equatorial"}


class Mask(NamedTuple):
    """The `completeness` towards vectors in the map's own `coordinates`, which are None if it does not state them."""

    completeness: Callable[[np.ndarray], np.ndarray]
    coordinates: str | None


def _values(path: Path, table: Any, facts: dict[str, Any]) -> np.ndarray:
    nside = facts.get("nside")
    if not isinstance(nside, int) or not 0 < nside <= MAX_NSIDE:
        raise InputError(f"survey.mask: {path} must state an NSIDE of at most {MAX_NSIDE}, not {nside}")
    lists_pixels = facts.get("indxschm") == "EXPLICIT"
    if len(table.columns) <= lists_pixels:
        raise InputError(f"survey.mask: {path} has no column of values")
    values = np.array(table.data.field(int(lists_pixels)), np.float32).ravel()
    if lists_pixels:
        pixels, listed, values = np.ravel(table.data.field(0)), values, np.zeros(12 * nside**2, np.float32)
        if np.any((pixels < 0) | (pixels >= len(values))):
            raise InputError(f"survey.mask: {path} lists pixels that NSIDE = {nside} does not have")
        values[pixels] = listed
    if len(values) != 12 * nside**2:
        raise InputError(f"survey.mask: {path} has {len(values)} pixels, but NSIDE = {nside} needs {12 * nside**2}")
    values[~(values > _UNSEEN)] = 0
    if not (values.min() >= 0 and 0 < values.max() < np.inf):
        raise InputError(
            f"survey.mask: {path} must hold a completeness, which is 0 outside the survey and positive within it, "
            f"but spans {values.min():g} to {values.max():g}"
        )
    return values / values.max()


def read_mask(path: Path) -> Mask:
    from astropy_healpix import xyz_to_healpix  # Slow to import.

    if file_format(path) != "fits":
        raise InputError(f"survey.mask: {path} is not a FITS file")
    with fits_table(path, "1") as (table, facts):
        facts = {key: value.strip().upper() if isinstance(value, str) else value for key, value in facts.items()}
        values = _values(path, table, facts)
    if (order := {"RING": "ring", "NESTED": "nested", "NEST": "nested"}.get(facts.get("ordering", ""))) is None:
        raise InputError(f"survey.mask: {path} must state its ORDERING, as RING or NESTED")
    system = str(facts.get("coordsys", ""))
    coordinates = _COORDINATES.get(system) or _COORDINATES.get(system[:1])
    if system and not coordinates:
        raise InputError(f"survey.mask: {path} has COORDSYS = {system}; only galactic and equatorial maps can be read")

    def completeness(vectors: np.ndarray) -> np.ndarray:
        x, y, z = vectors.T
        return values[xyz_to_healpix(x, y, z, facts["nside"], order=order)]

    return Mask(completeness, coordinates)
