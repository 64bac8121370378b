"""What a field model learns from `data.path` and a survey's selection."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...models.light_cone import Observer
from ...models.survey import Survey
from ..files.hdf5 import Tree
from ..files.tracers import Tracers
from .problem import Observation

# The settings that say what a mesh of data means, and so travel with a mock.
DESCRIBING = ("box", "redshift", "rsd", "assignment", "deconvolve", "likelihood")


class PlacedSurvey(NamedTuple):
    """A survey in its box: the model's `arrays`, and plain data `about` it for the report."""

    arrays: Survey
    about: dict[str, Any]

    def as_tree(self) -> Tree:
        about = json.dumps(self.about).encode()
        return self.arrays._asdict() | {"observer": self.arrays.observer._asdict(), "about": about}

    @classmethod
    def from_tree(cls, tree: Tree) -> "PlacedSurvey":
        arrays = {name: tree[name] for name in Survey._fields} | {"observer": Observer(**tree["observer"])}
        return cls(Survey(**arrays), json.loads(tree["about"]))


@dataclass(frozen=True)
class FieldData:
    """
    Attributes:
        stated: What the file states, by the names of the settings, which may not contradict it.
        usual: Defaults that suit the file.
        notes: What was understood, for the log.
        tracers, observation: Points that are still to be painted, or a mesh. With neither, a mock is drawn.
        biased: The data are of halos or galaxies, whose bias is not known.
        is_initial_field: The file is a run's result, to be run forward.
    """

    stated: dict[str, Any] = field(default_factory=dict)
    usual: dict[str, Any] = field(default_factory=dict)
    parameters: dict[str, float] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    tracers: Tracers | None = None
    observation: Observation | None = None
    survey: PlacedSurvey | None = None
    biased: bool = False
    is_initial_field: bool = False
