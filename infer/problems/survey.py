"""A redshift survey as counts in cells, with the selection that the likelihood needs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter

from ...models import light_cone
from ...models.survey import Survey
from ..errors import InputError, existing
from ..files import sky
from ..files.catalogue import open_catalogue
from ..files.columns import Table
from ..settings import FieldSettings, Settings, SurveySettings
from . import selection
from .field_data import FieldData, PlacedSurvey
from .problem import Observation, checksum
from .selection import Distances, Footprint, Profile
from .survey_box import SurveyBox, place_box

MAX_OBJECTS = 10**8
_NEAREST = 0.002  # Below this redshift, peculiar velocities exceed the expansion.
_LEAST_COVERED, _LEAST_RANDOMS, _FEWEST_OBJECTS = 0.2, 5, 10
_MAX_OUTSIDE, _MAX_EMPTY = 0.05, 0.25
_MAX_FADING = 0.1  # h/Mpc
_USED = ("survey.", "data.table", "data.truth", "data.tracer_density")
_USED_COLUMNS = tuple(f"data.columns.{key}" for key in ("sky", "redshift", "group_redshift", "weight"))


@dataclass
class _Sample:
    """The objects that are kept so far, and how many were left out for each reason."""

    objects: sky.Objects
    left_out: dict[str, int] = field(default_factory=dict)

    def keep(self, kept: np.ndarray, reason: str) -> None:
        if count := int(np.sum(~kept)):
            self.objects, self.left_out[reason] = sky.Objects(*(column[kept] for column in self.objects)), count
        if len(self.objects.weights) < _FEWEST_OBJECTS:
            raise InputError(f"data.path has under {_FEWEST_OBJECTS} objects to use{self.report()}")

    def report(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.items())
        return f"; left out: {reasons}" if reasons else ""

    def offsets(self, distances: Distances) -> np.ndarray:
        return self.objects.directions * distances.at(self.objects.redshifts)[:, None]


class _Selection(NamedTuple):
    """The `expected` count in each cell of a `box`, up to a factor, and any radial `profile` behind it."""

    box: SurveyBox
    expected: np.ndarray
    profile: Profile | None
    note: str


def _read_sample(table: sky.SkyTable) -> _Sample:
    parts = []
    for chunk in table.chunks():
        parts.append(chunk)
        if sum(len(part.weights) for part in parts) > MAX_OBJECTS:
            raise InputError(f"{table.table.path} is past the limit of {MAX_OBJECTS:,} objects in a survey")
    if not parts:
        raise InputError(f"{table.table.path} holds no objects")
    sample = _Sample(sky.Objects(*map(np.concatenate, zip(*parts, strict=True))))
    sample.keep(np.isfinite(sample.objects.redshifts), "without a redshift")
    sample.keep(sample.objects.weights > 0, "with a weight of 0")
    return sample


def _redshift_range(
    survey: SurveySettings, sample: _Sample | None, of_profile: tuple[float, float] | None
) -> tuple[float, float]:
    """By default, the profile's or most of the objects'. A sparse tail would swell the box, and add little."""
    usual = of_profile or np.quantile(sample.objects.redshifts if sample else [0], [0.001, 0.98]).round(5).tolist()
    low = max(usual[0], _NEAREST) if survey.min_redshift is None else survey.min_redshift
    high = survey.max_redshift or usual[1]
    if of_profile and not (of_profile[0] <= low + 1e-9 and high <= of_profile[1] + 1e-9):
        raise InputError(f"survey.profile spans z = {usual[0]:g} to {usual[1]:g}, but the survey {low:g} to {high:g}")
    if not low < high:
        raise InputError(f"The survey spans z = {low:g} to {high:g}; check survey.min_redshift and survey.max_redshift")
    return low, high


def _from_profile(
    settings: Settings,
    model: FieldSettings,
    footprint: Footprint,
    profile: Profile,
    near: float,
    far: float,
    objects: np.ndarray,
) -> _Selection:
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
    return _Selection(box, density * box.cell**3 * (covered >= _LEAST_COVERED), profile, note)


def _from_randoms(
    settings: Settings,
    model: FieldSettings,
    footprint: Footprint,
    distances: Distances,
    span: tuple[float, float],
    objects: sky.SkyTable,
    sample: _Sample,
) -> _Selection:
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
    return _Selection(box, expected, None, f"{table.path}: {count:,} randoms in range, with {randoms.understood()}")


def _refuse_conflicts(settings: Settings, has_objects: bool, is_mock: bool) -> None:
    survey = settings.survey
    settings.refuse_unused("a survey", *_USED, *_USED_COLUMNS)
    conflicts = {
        "survey.randoms gives the radial profile, so leave survey.profile and survey.flux_limited unset": (
            survey.randoms and (survey.profile or survey.flux_limited)
        ),
        "A survey needs its table as data.path; for a mock without one, set survey.profile and no survey.randoms": (
            not has_objects and (survey.randoms or not survey.profile or survey.mock is False)
        ),
        "data.truth does not apply to a mock, which has its own": is_mock and settings.data.truth,
    }
    if found := [message for message, holds in conflicts.items() if holds]:
        raise InputError(found[0])


def _refuse_empty_sky(box: SurveyBox, expected: np.ndarray, counts: np.ndarray) -> None:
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


def _landmarks(
    survey: SurveySettings, box: SurveyBox, distances: Distances, coordinates: str
) -> tuple[list[str], np.ndarray]:
    """The names and positions of those that lie in the box."""
    given = survey.landmarks or {}
    longitude, latitude, speed = np.reshape(list(given.values()), (-1, 3)).T
    directions = sky.unit_vectors(longitude, latitude)
    redshifts = sky.in_cmb_frame(speed / sky.LIGHT_SPEED, directions, "galactic", "heliocentric")
    offsets = directions @ sky.rotation("galactic", coordinates) * distances.at(redshifts)[:, None]
    inside = box.indices(offsets) >= 0
    return [name for name, kept in zip(given, inside, strict=True) if kept], offsets[inside] + box.observer


def _placed(
    settings: Settings, found: _Selection, distances: Distances, coordinates: str, near: float, far: float
) -> PlacedSurvey:
    survey, (box, expected, profile, _) = settings.survey, found
    fading = np.zeros(box.shape)
    if survey.flux_limited and profile:
        inner, outer = (np.clip(box.radii() + sign * box.cell, near, far) for sign in (-1, 1))
        logs = [np.log(np.maximum(profile(radii), 1e-30)) for radii in (inner, outer)]
        fading = np.clip((logs[1] - logs[0]) / np.maximum(outer - inner, 1e-9), -_MAX_FADING, _MAX_FADING)
    reach = np.array([max(near - 3 * box.cell, 0), far + 3 * box.cell])
    scale_factors = 1 / (1 + distances.redshift_at(reach.mean() + np.diff(reach) / 2 * light_cone.NODES))
    names, landmarks = _landmarks(survey, box, distances, coordinates)
    observer = light_cone.Observer(box.observer, reach, scale_factors)
    about = {
        "coordinates": coordinates,
        "distances": [near, far],
        "landmarks": names,
        "to_galactic": sky.rotation(coordinates, "galactic").tolist(),
        "to_supergalactic": sky.rotation(coordinates, "supergalactic").tolist(),
    }
    return PlacedSurvey(Survey(expected / expected[expected > 0].mean(), observer, fading, landmarks), about)


def read_survey(settings: Settings, model: FieldSettings, table: Table | None) -> FieldData:
    """Without a `table` of objects, or if the settings ask for one, it poses a mock."""
    survey, distances = settings.survey, selection.distances_for(model)
    is_mock = bool(survey.mock or settings.task == "simulate" or not table)
    _refuse_conflicts(settings, bool(table), is_mock)
    if model.likelihood == "gaussian":
        raise InputError("A survey is modelled as counts in cells; leave model.likelihood unset")
    objects = table and sky.read_sky_table(table, settings.data.columns, survey)
    sample = objects and _read_sample(objects)
    coordinates = objects.coordinates if objects else survey.coordinates or "galactic"
    profile, of_profile = selection.read_profile(survey.profile, distances) if survey.profile else (None, None)
    span = _redshift_range(survey, sample, of_profile)
    near, far = distances.at(span).tolist()
    if sample:
        sample.keep(sample.objects.redshifts >= span[0], f"below z = {span[0]:g}")
        sample.keep(sample.objects.redshifts <= span[1], f"above z = {span[1]:g}")
    footprint = selection.read_footprint(survey, coordinates, sample and sample.objects.directions)
    if sample:
        for reason, part in footprint.parts.items():
            sample.keep(part(sample.objects.directions) > 0, reason)
    if objects and sample and survey.randoms:
        found = _from_randoms(settings, model, footprint, distances, span, objects, sample)
    else:
        directions, redshifts, weights = sample.objects if sample else (np.zeros((0, 3)), np.zeros(0), np.zeros(0))
        profile = profile or selection.estimate_profile(distances.at(redshifts), weights, near, far)
        found = _from_profile(settings, model, footprint, profile, near, far, directions)
    box, observed = found.box, found.expected > 0
    if not observed.any():
        raise InputError(f"The survey fills no cell of {box.cell:g} Mpc/h; lower survey.cell")

    counts, notes = found.expected, [found.note]
    if objects and sample:
        reason = "outside the randoms" if survey.randoms else "in cells that the survey barely reaches"
        sample.keep(np.append(observed, False)[box.indices(sample.offsets(distances))], reason)
        weights = sample.objects.weights
        if (outside := sample.left_out.get("outside the randoms", 0)) > _MAX_OUTSIDE * len(weights):
            raise InputError(f"survey.randoms does not cover data.path: {outside:,} objects lie outside the randoms")
        # A sum of weights, scaled so that its variance is its mean (Bohm & Zech 2014, arXiv:1309.1287).
        counts = box.summed(box.indices(sample.offsets(distances)), weights * weights.sum() / (weights @ weights))
        _refuse_empty_sky(box, found.expected, counts)
        notes = [f"{objects.table.path}: {objects.understood()}", f"{len(weights):,} objects kept{sample.report()}"]
        notes += ["It has no group redshifts, so fingers of God are not collapsed"] * (len(objects.redshifts) == 1)
        notes.append(found.note)
    notes.append(f"{observed.sum():,} cells are observed, from {near:.4g} to {far:.4g} Mpc/h in the CMB's frame")
    placed = _placed(settings, found, distances, coordinates, near, far)
    placed.about.update(left_out=sample.left_out if sample else {}, steps=model.steps or 0)
    density = float(counts[observed].mean()) / box.cell**3
    redshift = round(float(distances.redshift_at(np.average(box.radii(), weights=found.expected))), 4)
    return FieldData(
        stated={
            "shape": list(box.shape),
            "box": [side * box.cell for side in box.shape],
            "likelihood": "poisson",
            "tracer_density": density,
        },
        usual={"redshift": redshift, "rsd": True, "steps": 0},
        checksums={"the survey": checksum(placed.arrays.selection.astype(np.float16), 0 if is_mock else counts)},
        notes=(*notes, *["A mock is drawn with this selection"] * is_mock),
        observation=None if is_mock else Observation(counts, {"parameters": {}, "fields": {}}),
        survey=placed,
        biased=True,
    )


def describe_residuals(about: dict[str, Any], expected: np.ndarray) -> dict[str, Any]:
    """For the verdict: a selection leaves each band fewer independent modes, and rare counts scatter their power."""
    share = expected / (expected + 1)
    independent = share.mean() ** 2 / np.mean(share**2)
    bands = [band | {"count": max(independent * band["count"], 1)} for band in about["residual_bands"]]
    return {"residual_bands": bands, "residual_variance": float(2 * np.sum(share / (expected + 1)) / share.sum() ** 2)}
