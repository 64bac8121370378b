"""The objects of a survey that a run uses."""

from dataclasses import dataclass, field

import numpy as np

from ..errors import InputError
from ..files import sky
from ..settings import SurveySettings
from .selection import Distances

MAX_OBJECTS = 10**8
_FEWEST_OBJECTS = 10
_NEAREST = 0.002  # Below this redshift, peculiar velocities exceed the expansion.


@dataclass
class Sample:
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


def read_sample(table: sky.SkyTable) -> Sample:
    parts = []
    for chunk in table.chunks():
        parts.append(chunk)
        if sum(len(part.weights) for part in parts) > MAX_OBJECTS:
            raise InputError(f"{table.table.path} is past the limit of {MAX_OBJECTS:,} objects in a survey")
    if not parts:
        raise InputError(f"{table.table.path} holds no objects")
    sample = Sample(sky.Objects(*map(np.concatenate, zip(*parts, strict=True))))
    sample.keep(np.isfinite(sample.objects.redshifts), "without a redshift")
    sample.keep(sample.objects.weights > 0, "with a weight of 0")
    return sample


def redshift_range(
    survey: SurveySettings, sample: Sample | None, of_profile: tuple[float, float] | None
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
