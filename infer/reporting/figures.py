"""The report's figures. Each function returns None if the run has nothing for it to show."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, ScalarFormatter
from scipy.ndimage import gaussian_filter

from ...models.spectra import cross_correlation
from ..files.posterior import components
from .results import Results

MAX_PANELS = 8
_MAX_POINTS = 2000
_SYMBOLS = {"Omega_m": "Ωm", "Omega_b": "Ωb", "Omega_k": "Ωk", "sigma8": "σ8", "bn2": "bn2 [(Mpc/h)²]"}
_TRUTH: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1}


def _grid(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def _label(name: str) -> str:
    return _SYMBOLS.get(name, name).replace("$", r"\$")


def _wavenumber_axis(axes: Any) -> None:
    axes.set(xscale="log", xlabel="k [h/Mpc]")
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=ScalarFormatter(), minor_formatter=NullFormatter()
    )


def _scalars(results: Results) -> dict[str, np.ndarray]:
    scalars = components(results.draws.posterior, 2) if results.draws else {}
    usable = [(name, values) for name, values in scalars.items() if np.isfinite(values).all() and np.ptp(values) > 0]
    return dict(usable[:MAX_PANELS])


def slices(results: Results) -> Figure | None:
    if "bands" not in results.about:
        return None
    box, truth = results.about["attributes"]["box"], results.fit["truth"]["fields"].get("linear")
    estimate, kind = results.estimates, "Posterior mean" if results.fields else "Fit"
    data = (results.fields or results.fit)["data"]
    counts = results.about["attributes"]["likelihood"] == "poisson"
    data = data / max(data.mean(), 1e-30) - 1 if counts else data
    observed, initial = (2.5 * float(np.std(field)) for field in (data, estimate["linear"] if truth is None else truth))
    panels = [("Data", data, observed), (f"{kind}: tracers", estimate["density"], observed)]
    panels += [("Truth: linear field", truth, initial)] * (truth is not None) + [
        (f"{kind}: linear field", estimate["linear"], initial)
    ]
    panels += [("Posterior sd: linear field", results.fields["sd"]["linear"], None)] if results.fields else []
    columns = 2 if len(panels) == 4 else 3
    figure, grid = _grid(-(-len(panels) // columns), columns, 3.9, 3.3)
    # The x-z plane shows the line of sight. Cells are centred on their nodes.
    extent = [edge for axis in (0, 2) for edge in np.array([0, box[axis]]) - box[axis] / data.shape[axis] / 2]
    for axes, (title, field, limit) in zip(grid.flat, panels, strict=False):
        colours = {"cmap": "viridis"} if limit is None else {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
        image = axes.imshow(field[:, field.shape[1] // 2].T, origin="lower", extent=extent, **colours)
        axes.set(title=title, xlabel="x [Mpc/h]", ylabel="z [Mpc/h]")
        figure.colorbar(image, label="overdensity", shrink=0.85)
    for axes in grid.flat[len(panels) :]:
        axes.set_axis_off()
    return figure


def spectra(results: Results) -> Figure | None:
    if "bands" not in results.about:
        return None
    box, truth = results.about["attributes"]["box"], results.fit["truth"]["fields"].get("linear")
    estimate, kind = results.estimates, "posterior mean" if results.fields else "fit"
    figure, ((power, correlation),) = _grid(1, 2, 5.5, 3.6)
    linear = cross_correlation(estimate["linear"], estimate["linear"] if truth is None else truth, box)
    power.plot(linear.k, linear.first, label=kind)
    if (draws := results.fields.get("draws", {}).get("linear")) is not None:
        for index, draw in enumerate(draws[:MAX_PANELS, -1]):
            power.plot(
                linear.k,
                cross_correlation(draw, draw, box).first,
                color="C1",
                alpha=0.6,
                linewidth=1,
                label=None if index else "posterior draws",
            )
    if truth is not None:
        power.plot(linear.k, linear.second, **_TRUTH, label="truth")
        correlation.plot(linear.k, linear.correlation, label=f"linear field: {kind} × truth")
    tracers = cross_correlation(estimate["density"], (results.fields or results.fit)["data"], box)
    correlation.plot(tracers.k, tracers.correlation, color="C2", label=f"tracers: {kind} × data")
    power.set(yscale="log", ylabel="P(k) [(Mpc/h)³]", title="Power of the linear field at z = 0")
    correlation.set(ylim=(0, 1.03), ylabel="r(k)", title="Cross-correlation")
    for axes in (power, correlation):
        _wavenumber_axis(axes)
        axes.legend()
    return figure


def trajectory(results: Results) -> Figure | None:
    if (times := results.about.get("attributes", {}).get("times")) is None:
        return None
    figure, ((axes,),) = _grid(1, 1, 8, 3.8)
    for index, estimate in enumerate(results.estimates["trajectory"].T[:MAX_PANELS]):
        axes.plot(times, estimate, color=f"C{index}", label=f"variable {index}")
        axes.plot(times, results.fit["data"][:, index], ".", color=f"C{index}", markersize=4)
        if results.fields:
            width = 2 * results.fields["sd"]["trajectory"][:, index]
            axes.fill_between(times, estimate - width, estimate + width, color=f"C{index}", alpha=0.3, linewidth=0)
    if (truth := results.fit["truth"]["fields"].get("trajectory")) is not None:
        axes.plot(times, truth[:, :MAX_PANELS], **_TRUTH)[0].set_label("truth")
    axes.set(xlabel="time", ylabel="state")
    axes.legend()
    return figure


def traces(results: Results) -> Figure | None:
    if not (scalars := _scalars(results)):
        return None
    truth = components(results.fit["truth"]["parameters"])
    figure, grid = _grid(len(scalars), 1, 10, 1.6, sharex=True)
    for axes, (name, values) in zip(grid.flat, scalars.items(), strict=True):
        shown = np.arange(0, values.shape[1], -(-values.shape[1] // _MAX_POINTS))
        axes.plot(shown, values[:, shown].T, linewidth=0.6)
        axes.set_ylabel(_label(name))
        if name in truth:
            axes.axhline(truth[name], **_TRUTH)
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
                    axes.axhline(float(truth[y]), **_TRUTH)
            if x in truth:
                axes.axvline(float(truth[x]), **_TRUTH)
            axes.xaxis.set_major_locator(MaxNLocator(3))
            axes.set_xlabel(_label(x) if y == names[-1] else "")
            axes.tick_params(labelsize=8, labelleft=not column, labelbottom=y == names[-1])
    return figure
