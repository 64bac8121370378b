"""Figures of the scalars, and of a dynamical system."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter

from ...files.posterior import components
from ..results import Results
from .layout import MAX_PANELS, TRUTH, as_text, panels_of

_MAX_POINTS = 2000
_SYMBOLS = {"Omega_m": "Ωm", "Omega_b": "Ωb", "Omega_k": "Ωk", "sigma8": "σ8", "bn2": "bn2 [(Mpc/h)²]"}


def _label(name: str) -> str:
    return as_text(_SYMBOLS.get(name, name))


def _scalars(results: Results) -> dict[str, np.ndarray]:
    scalars = components(results.draws.posterior, 2) if results.draws else {}
    usable = [(name, values) for name, values in scalars.items() if np.isfinite(values).all() and np.ptp(values) > 0]
    return dict(usable[:MAX_PANELS])


def trajectory(results: Results) -> Figure | None:
    if (times := results.about.get("attributes", {}).get("times")) is None:
        return None
    figure, ((axes,),) = panels_of(1, 1, 8, 3.8)
    for index, estimate in enumerate(results.estimates["trajectory"].T[:MAX_PANELS]):
        axes.plot(times, estimate, color=f"C{index}", label=f"variable {index}")
        axes.plot(times, results.fit["data"][:, index], ".", color=f"C{index}", markersize=4)
        if results.fields:
            width = 2 * results.fields["sd"]["trajectory"][:, index]
            axes.fill_between(times, estimate - width, estimate + width, color=f"C{index}", alpha=0.3, linewidth=0)
    if (truth := results.fit["truth"]["fields"].get("trajectory")) is not None:
        axes.plot(times, truth[:, :MAX_PANELS], **TRUTH)[0].set_label("truth")
    axes.set(xlabel="time", ylabel="state")
    axes.legend()
    return figure


def traces(results: Results) -> Figure | None:
    if not (scalars := _scalars(results)):
        return None
    truth = components(results.fit["truth"]["parameters"])
    figure, grid = panels_of(len(scalars), 1, 10, 1.6, sharex=True)
    for axes, (name, values) in zip(grid.flat, scalars.items(), strict=True):
        shown = np.arange(0, values.shape[1], -(-values.shape[1] // _MAX_POINTS))
        axes.plot(shown, values[:, shown].T, linewidth=0.6)
        axes.set_ylabel(_label(name))
        if name in truth:
            axes.axhline(truth[name], **TRUTH)
    grid[-1, 0].set_xlabel("draw")
    return figure


def _contours(axes: Any, x: np.ndarray, y: np.ndarray) -> None:
    bounds = [(values.min() - 0.15 * np.ptp(values), values.max() + 0.15 * np.ptp(values)) for values in (x, y)]
    counts, *edges = np.histogram2d(x, y, bins=40, range=bounds)
    density = gaussian_filter(counts, 1.3)
    descending = np.sort(density.ravel())[::-1]
    levels = descending[np.searchsorted(np.cumsum(descending), np.array([0.95, 0.68]) * descending.sum())]
    centres = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
    axes.contourf(*centres, density.T, np.unique([*levels, 2 * descending[0]]), colors=["#b3cde3", "#4a86c0"])


def corner(results: Results) -> Figure | None:
    if not (scalars := _scalars(results)):
        return None
    names, truth = list(scalars), components(results.fit["truth"]["parameters"])
    side = max(1.6, 5 / len(names))
    figure = Figure(figsize=(side * len(names), side * len(names)), layout="constrained")
    grid, diagonal = figure.add_gridspec(len(names), len(names)), {}
    for row, y in enumerate(names):
        for column, x in reversed(list(enumerate(names[: row + 1]))):
            axes = figure.add_subplot(grid[row, column], sharex=diagonal.get(x))
            if x == y:
                diagonal[x] = axes
                axes.hist(scalars[x].ravel().astype(float), bins=25, color="#4a86c0")
                axes.set_yticks([])
            else:
                _contours(axes, scalars[x].ravel().astype(float), scalars[y].ravel().astype(float))
                axes.yaxis.set_major_locator(MaxNLocator(3))
                axes.set_ylabel("" if column else _label(y))
                if y in truth:
                    axes.axhline(float(truth[y]), **TRUTH)
            if x in truth:
                axes.axvline(float(truth[x]), **TRUTH)
            axes.xaxis.set_major_locator(MaxNLocator(3))
            axes.set_xlabel(_label(x) if y == names[-1] else "")
            axes.tick_params(labelsize=8, labelleft=not column, labelbottom=y == names[-1])
    return figure
