"""A redshift survey as counts in cells, with the selection that the likelihood needs."""

from typing import Any

import numpy as np

from ...models import light_cone
from ...models.survey import Survey
from ..errors import InputError
from ..files import sky
from ..files.columns import Table
from ..settings import FieldSettings, Settings, SurveySettings
from . import selection
from .expected_counts import ExpectedCounts, from_profile, from_randoms, refuse_empty_sky
from .field_data import FieldData, PlacedSurvey
from .problem import Observation, checksum
from .selection import Distances
from .survey_box import SurveyBox
from .survey_sample import read_sample, redshift_range

_MAX_OUTSIDE = 0.05
_MAX_FADING = 0.1  # h/Mpc
_USED = ("survey.", "data.table", "data.truth", "data.tracer_density")
_USED_COLUMNS = tuple(f"data.columns.{key}" for key in ("sky", "redshift", "group_redshift", "weight"))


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
    settings: Settings, found: ExpectedCounts, distances: Distances, coordinates: str, near: float, far: float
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
    sample = objects and read_sample(objects)
    coordinates = objects.coordinates if objects else survey.coordinates or "galactic"
    profile, of_profile = selection.read_profile(survey.profile, distances) if survey.profile else (None, None)
    span = redshift_range(survey, sample, of_profile)
    near, far = distances.at(span).tolist()
    if sample:
        sample.keep(sample.objects.redshifts >= span[0], f"below z = {span[0]:g}")
        sample.keep(sample.objects.redshifts <= span[1], f"above z = {span[1]:g}")
    footprint = selection.read_footprint(survey, coordinates, sample and sample.objects.directions)
    if sample:
        for reason, part in footprint.parts.items():
            sample.keep(part(sample.objects.directions) > 0, reason)
    if objects and sample and survey.randoms:
        found = from_randoms(settings, model, footprint, distances, span, objects, sample)
    else:
        directions, redshifts, weights = sample.objects if sample else (np.zeros((0, 3)), np.zeros(0), np.zeros(0))
        profile = profile or selection.estimate_profile(distances.at(redshifts), weights, near, far)
        found = from_profile(settings, model, footprint, profile, near, far, directions)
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
        refuse_empty_sky(box, found.expected, counts)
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
