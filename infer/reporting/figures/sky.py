"""Maps of a survey's reconstruction."""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from scipy.ndimage import map_coordinates

from ...files.sky import unit_vectors
from ..results import Results
from ..survey import cell_offsets, uncertainty
from .layout import as_text, panels_of

_PIXELS, _SHELLS, _STEPS_IN_A_SHELL = 241, 3, 12
_DENSITY: dict[str, Any] = {"cmap": "RdBu_r", "rasterized": True}
_LABELLED_WITHIN = 11  # Mpc/h of a slice.


def _sampled(results: Results, field: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The field at these offsets from the observer, and NaN outside the box."""
    cell = np.divide(results.about["attributes"]["box"], field.shape)
    cells = (offsets + results.fit["survey"]["observer"]["position"]) / cell
    return map_coordinates(field.astype(float), np.moveaxis(cells, -1, 0), order=1, cval=np.nan)


def _landmarks(results: Results, rotation: np.ndarray) -> dict[str, np.ndarray]:
    stored = results.fit["survey"]
    offsets = (stored["landmarks"] - stored["observer"]["position"]) @ rotation
    return dict(zip(results.about["survey"]["landmarks"], offsets, strict=True))


def _mark(axes: Any, name: str, x: float, y: float) -> None:
    axes.plot(x, y, "k+", markersize=5)
    outline = [withStroke(linewidth=2, foreground="white")]
    side = {"ha": "right", "xytext": (-3, 3)} if x < -0.1 * np.ptp(axes.get_xlim()) else {"xytext": (3, 3)}
    axes.annotate(as_text(name), (x, y), textcoords="offset points", fontsize=8, path_effects=outline, **side)


def supergalactic_slices(results: Results) -> Figure | None:
    if "survey" not in results.about:
        return None
    rotation, selection = np.array(results.about["survey"]["to_supergalactic"]), results.fit["survey"]["selection"]
    observed = cell_offsets(results)[selection > 0] @ rotation
    low, high = observed.min(axis=0), observed.max(axis=0)
    # Through the observer if the survey lies all round, and otherwise through its middle.
    centre = np.zeros(3) if np.all((low < -high / 2) & (high > -low / 2)) else np.median(observed, axis=0)
    steps = np.linspace(-0.55, 0.55, _PIXELS) * np.max(high - low)
    rows = [("mean" if results.fields else "fit", results.estimates["matter"])]
    rows += [("sd", results.fields["sd"]["matter"])] if results.fields else []
    figure, grid = panels_of(len(rows), 3, 3.9, 3.6)
    for row, (kind, field) in zip(grid, rows, strict=True):
        colours = (
            {"cmap": "viridis", "norm": LogNorm(0.1, 2)} if kind == "sd" else _DENSITY | {"norm": LogNorm(1 / 5, 5)}
        )
        for axes, (first, second, normal) in zip(row, ((0, 1, 2), (0, 2, 1), (1, 2, 0)), strict=True):
            x, y = ((low + high)[axis] / 2 + steps for axis in (first, second))
            points = np.full((_PIXELS, _PIXELS, 3), centre[normal])
            points[..., first], points[..., second] = np.meshgrid(x, y)
            values = _sampled(results, field, points @ rotation.T) + (kind != "sd")
            image = axes.imshow(np.maximum(values, 1e-3), origin="lower", extent=[*x[[0, -1]], *y[[0, -1]]], **colours)
            inside = np.nan_to_num(_sampled(results, selection > 0, points @ rotation.T))
            if inside.max() > 0.5:
                axes.contour(x, y, inside, [0.5], colors="0.3", linewidths=0.6)
            for name, place in _landmarks(results, rotation).items():
                if abs(place[normal] - centre[normal]) < _LABELLED_WITHIN:
                    _mark(axes, name, place[first], place[second])
            across, up, fixed = (f"SG{'XYZ'[axis]}" for axis in (first, second, normal))
            axes.set(xlabel=f"{across} [Mpc/h]", ylabel=f"{up} [Mpc/h]", title=f"{fixed} = {centre[normal]:.0f} Mpc/h")
            if normal == 0:
                label = "posterior sd of δ" if kind == "sd" else f"1 + δ of matter, {kind}"
                figure.colorbar(
                    image, ax=axes, label=label, shrink=0.85, ticks=[0.1, 0.2, 0.5, 1, 2, 5], format="%g"
                ).minorticks_off()
    return figure


def sky_maps(results: Results) -> Figure | None:
    if "survey" not in results.about:
        return None
    rotation, (nearest, furthest) = (
        np.array(results.about["survey"]["to_galactic"]),
        results.about["survey"]["distances"],
    )
    edges = np.linspace(nearest, furthest, _SHELLS + 1)
    longitude, latitude = np.linspace(-179, 179, 180), np.linspace(-89, 89, 90)
    directions = unit_vectors(*np.meshgrid(longitude, latitude)) @ rotation.T
    counts, expected = results.data, results.expected_counts
    figure, grid = panels_of(_SHELLS, 2, 5.8, 3.2, subplot_kw={"projection": "mollweide"})
    for row, near, far in zip(grid, edges[:-1], edges[1:], strict=True):
        points = np.linspace(near, far, _STEPS_IN_A_SHELL)[:, None, None, None] * directions
        seen, due, matter, inside = (
            np.nansum(_sampled(results, field, points), axis=0)
            for field in (counts, expected, 1 + results.estimates["matter"], np.ones(counts.shape))
        )
        maps = {
            "Counts over the selection": seen / np.where(due > 0.3 * due.max(), due, np.nan),
            "Matter": matter / np.where(inside > 0, inside, np.nan),
        }
        for axes, (title, values) in zip(row, maps.items(), strict=True):
            # Longitude grows to the left, as on the sky.
            angles = -np.radians(longitude), np.radians(latitude)
            image = axes.pcolormesh(*angles, np.maximum(values, 1e-3), norm=LogNorm(1 / 4, 4), **_DENSITY)
            axes.set_xticks(np.radians([-120, -60, 0, 60, 120]), ["120°", "60°", "0°", "300°", "240°"], fontsize=7)
            axes.set_yticks(np.radians([-60, -30, 0, 30, 60]))
            axes.set(title=f"{title}, {near:.0f} to {far:.0f} Mpc/h", xlabel="galactic l", ylabel="b", facecolor="0.8")
            for name, (x, y, z) in _landmarks(results, rotation).items():
                if near <= np.linalg.norm([x, y, z]) < far:
                    _mark(axes, name, -np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)))
            if title == "Matter":
                figure.colorbar(
                    image, ax=axes, label="1 + δ", shrink=0.7, ticks=[0.25, 0.5, 1, 2, 4], format="%g"
                ).minorticks_off()
    return figure


def uncertainty_by_distance(results: Results) -> Figure | None:
    if "survey" not in results.about or not (curves := uncertainty(results)):
        return None
    figure, ((axes,),) = panels_of(1, 1, 6, 3.4)
    for key, label in (("observed", "observed"), ("galactic_plane", "within 5° of the galactic plane")):
        if np.isfinite(curves[key]).any():
            axes.plot(curves["distance"], curves[key], "o-", label=label)
    axes.axhline(1, color="black", linewidth=1, label="prior")
    axes.set(xlabel="distance [Mpc/h]", ylabel="sd of the linear field / the prior's")
    axes.legend()
    return figure
