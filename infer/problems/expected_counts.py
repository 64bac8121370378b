"""What a survey's selection expects in each cell, from a mask and a profile or from randoms."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter

from ..errors import InputError, existing
from ..files import sky
from ..files.catalogue import open_catalogue
from ..settings import FieldSettings, Settings
from . import selection
from .selection import Distances, Footprint, Profile
from .survey_box import SurveyBox, place_box
from .survey_sample import Sample

_LEAST_COVERED, _LEAST_RANDOMS, _MAX_EMPTY = 0.2, 5, 0.25


class ExpectedCounts(NamedTuple):
    """The `expected` count in each cell of a `box`, up to a factor, and any radial `profile` behind it."""

    box: SurveyBox
    expected: np.ndarray
    profile: Profile | None
    note: str


def from_profile(
    settings: Settings,
    model: FieldSettings,
    footprint: Footprint,
    profile: Profile,
    near: float,
    far: float,
    objects: np.ndarray,
) -> ExpectedCounts:
    """`objects` are directions that are known to be in the footprint, however small it is."""
    directions = selection.sky_directions()
    sky_share = float(np.mean(seen := footprint(directions) > 0))
    if not len(directions := np.concatenate([directions[seen], objects])):
        raise InputError("survey.mask and survey.latitude_cut leave no sky")
    low, high = directions.min(axis=0), directions.max(axis=0)
    box = place_box(settings, model, np.minimum(near * low, far * low), np.maximum(near * high, far * high))
    density, covered = selection.cell_averages(footprint, profile, near, far, box.centres(), box.cell)
    origin = settings.survey.profile or "the objects"
    note = f"The selection covers {sky_share:.1%} of the sky, with a radial profile from {origin}"
    return ExpectedCounts(box, density * box.cell**3 * (covered >= _LEAST_COVERED), profile, note)


def from_randoms(
    settings: Settings,
    model: FieldSettings,
    footprint: Footprint,
    distances: Distances,
    span: tuple[float, float],
    objects: sky.SkyTable,
    sample: Sample,
) -> ExpectedCounts:
    survey, columns = settings.survey, settings.data.columns
    table = open_catalogue(existing(survey.randoms or "", "survey.randoms"), settings.data.updated(table=None))
    if not (columns.redshift or table.has(sky.REDSHIFTS)):
        raise InputError(f"survey.randoms: {table.path} needs redshifts too; for the sky alone, use survey.mask")
    # Randoms often lack the objects' weights and groups.
    has_weights = isinstance(columns.weight, str) and table.has([(columns.weight,)])
    weight = columns.weight if has_weights or not columns.weight else None
    same_frame = survey.updated(frame=survey.frame or objects.frames[0])
    randoms = sky.read_sky_table(table, columns.updated(weight=weight, group_redshift=False), same_frame)

    def chunks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for directions, redshifts, weights in randoms.chunks():
            directions = directions @ sky.rotation(randoms.coordinates, objects.coordinates)
            kept = (redshifts >= span[0]) & (redshifts <= span[1]) & (footprint(directions) > 0)
            yield directions[kept] * distances.at(redshifts[kept])[:, None], weights[kept]

    low, high, count = np.full(3, np.inf), np.full(3, -np.inf), 0
    for offsets, _ in chunks():
        low, high = np.vstack([low, offsets]).min(axis=0), np.vstack([high, offsets]).max(axis=0)
        count += len(offsets)
    if count < _LEAST_RANDOMS * len(sample.objects.weights):
        raise InputError(
            f"survey.randoms: {table.path} has {count:,} points in the survey's range for "
            f"{len(sample.objects.weights):,} objects, and needs at least {_LEAST_RANDOMS} times as many"
        )
    box = place_box(settings, model, low, high)
    expected = sum((box.summed(box.indices(offsets), weights) for offsets, weights in chunks()), np.zeros(box.shape))
    # A cell can have an object and by chance no random. Leaving those out would make sparse regions seem empty.
    occupied = box.summed(box.indices(sample.offsets(distances)), sample.objects.weights) > 0
    by_chance = occupied & (expected == 0) & maximum_filter(expected > 0, 3)
    expected[by_chance] = 0.01 * expected.sum() / count
    return ExpectedCounts(box, expected, None, f"{table.path}: {count:,} randoms in range, with {randoms.understood()}")


def refuse_empty_sky(box: SurveyBox, expected: np.ndarray, counts: np.ndarray) -> None:
    """No void empties a large part of the sky at every distance, but a wrong selection does."""
    x, y, z = np.ix_(*box.centres())
    around, up = map(np.ravel, np.broadcast_arrays(np.arctan2(y, x) / np.pi, z / np.maximum(box.radii(), 1e-9)))
    due, seen = (
        np.histogram2d(around, up, (12, 6), [(-1, 1)] * 2, weights=own.ravel() / own.sum())[0]
        for own in (expected, counts)
    )
    if (empty := due[(seen < 0.05 * due) & (due * counts.sum() > 5)].sum()) > _MAX_EMPTY:
        raise InputError(
            f"{empty:.0%} of the selection lies in parts of the sky where data.path has almost no objects; check "
            "survey.mask, survey.randoms or survey.latitude_cut, and their coordinates"
        )
