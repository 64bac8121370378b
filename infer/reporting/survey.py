"""What a survey's run says of its landmarks, and of where it is sure."""

from typing import Any

import numpy as np

from .results import Results

_SHELLS = 8
_PLANE_LATITUDE = 5  # Degrees.


def cell_offsets(results: Results) -> np.ndarray:
    """Of each cell from the observer in Mpc/h, with a last axis of 3."""
    cell = np.divide(results.about["attributes"]["box"], results.data.shape)
    return np.moveaxis(np.indices(results.data.shape), 0, -1) * cell - results.fit["survey"]["observer"]["position"]


def landmarks(results: Results) -> dict[str, dict[str, float]]:
    """The smoothed overdensity of matter at each, and the share of draws in which it is positive."""
    if not results.draws:
        return {}
    draws = np.moveaxis(results.draws.spectra["landmark_density"], -1, 0).astype(float)
    return {
        name: {"mean": float(own.mean()), "sd": float(own.std()), "share_positive": float(np.mean(own > 0))}
        for name, own in zip(results.about["survey"]["landmarks"], draws, strict=True)
    }


def uncertainty(results: Results) -> dict[str, list[float]]:
    """By distance, the linear field's posterior sd over its prior's: where observed, and in the galactic plane."""
    if not (results.fields and results.draws):
        return {}
    spectra, counts = results.draws.spectra, [band["count"] for band in results.about["bands"]]
    prior = np.mean(spectra["band_power"] / spectra["white_power"] @ counts) / np.prod(
        results.about["attributes"]["box"]
    )
    offsets, (near, far) = cell_offsets(results), results.about["survey"]["distances"]
    radii, height = np.linalg.norm(offsets, axis=-1), offsets @ np.array(results.about["survey"]["to_galactic"])[:, 2]
    observed = results.fit["survey"]["selection"] > 0
    in_plane = np.abs(height) <= radii * np.sin(np.radians(_PLANE_LATITUDE))
    edges = np.linspace(near, far, _SHELLS + 1)
    share = results.fields["sd"]["linear"].astype(float) ** 2 / prior

    def by_shell(cells: np.ndarray) -> list[float]:
        total, count = (np.histogram(radii[cells], edges, weights=weights)[0] for weights in (share[cells], None))
        return np.sqrt(total / np.where(count > 0, count, np.nan)).round(4).tolist()

    centres = ((edges[1:] + edges[:-1]) / 2).round(1).tolist()
    return {"distance": centres, "observed": by_shell(observed & ~in_plane), "galactic_plane": by_shell(in_plane)}


def survey_summary(results: Results) -> dict[str, Any]:
    left_out = results.about["survey"]["left_out"]
    mean = {"mean_in_prior_sd": float(results.draws.spectra["survey_mean"].mean())} if results.draws else {}
    return {"left_out": left_out, "landmarks": landmarks(results), "uncertainty": uncertainty(results)} | mean
