"""A run's results, read back from its folder."""

import json
from typing import Any, NamedTuple

import numpy as np

from ..files.posterior import Draws, load_draws
from ..files.run_folder import FIELDS, FIT, RunFolder


class Results(NamedTuple):
    """The datasets and `attributes` of the `fit`, the `draws` and `fields` if it was sampled, and `Problem.about`."""

    fit: dict[str, Any]
    attributes: dict[str, Any]
    draws: Draws | None
    fields: dict[str, Any]
    about: dict[str, Any]

    @property
    def data(self) -> Any:
        """As they were sampled, or else fitted."""
        return (self.fields or self.fit)["data"]

    @property
    def expected_counts(self) -> np.ndarray:
        """Of a field's tracers in each cell, without structure."""
        stated, shape = self.about["attributes"], self.data.shape
        selection = self.fit.get("survey", {}).get("selection", np.ones(shape))
        return selection * stated["tracer_density"] * np.prod(np.divide(stated["box"], shape))

    @property
    def estimates(self) -> dict[str, Any]:
        """The best estimate of each field: the posterior mean, or else the fit."""
        return self.fields["mean"] if self.fields else self.fit["fields"]


def load_results(folder: RunFolder) -> Results | None:
    fit, attributes = folder.load(FIT)
    if not fit:
        return None
    return Results(fit, attributes, load_draws(folder), folder.load(FIELDS)[0], json.loads(attributes["about"]))
