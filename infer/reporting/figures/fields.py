"""Figures of a field in its box."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ....models.field import RATE_FLOOR, positive_density
from ....models.spectra import cross_correlation, power_spectrum
from ....models.survey import relative_rate
from ..results import Results
from .layout import MAX_PANELS, TRUTH, panels_of, wavenumber_axis

_REPLICAS, _REPLICA_CELLS = 48, 2**24


def _as_overdensity(results: Results, data: np.ndarray) -> np.ndarray:
    """A survey's is tapered where few objects are expected, and keeps the mean square of a full box's."""
    if results.about["attributes"]["likelihood"] != "poisson":
        return data
    expected = results.expected_counts
    return (data - expected) / (expected + 1) / np.sqrt(np.mean((expected / (expected + 1)) ** 2))


def slices(results: Results) -> Figure | None:
    if "bands" not in results.about:
        return None
    box, truth = results.about["attributes"]["box"], results.fit["truth"]["fields"].get("linear")
    estimate, kind = results.estimates, "Posterior mean" if results.fields else "Fit"
    data = _as_overdensity(results, results.data)
    observed, initial = (2.5 * float(np.std(field)) for field in (data, estimate["linear"] if truth is None else truth))
    panels = [("Data", data, observed), (f"{kind}: tracers", estimate["density"], observed)]
    panels += [("Truth: linear field", truth, initial)] * (truth is not None) + [
        (f"{kind}: linear field", estimate["linear"], initial)
    ]
    panels += [("Posterior sd: linear field", results.fields["sd"]["linear"], None)] if results.fields else []
    columns = 2 if len(panels) == 4 else 3
    figure, grid = panels_of(-(-len(panels) // columns), columns, 3.9, 3.3)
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
    figure, ((power, correlation),) = panels_of(1, 2, 5.5, 3.6)
    linear = cross_correlation(estimate["linear"], estimate["linear"] if truth is None else truth, box)
    power.plot(linear.k, linear.first, label=kind)
    if (draws := results.fields.get("draws", {}).get("linear")) is not None:
        for index, draw in enumerate(draws[:MAX_PANELS, -1]):
            power.plot(
                linear.k,
                power_spectrum(draw, box).power[0],
                color="C1",
                alpha=0.6,
                linewidth=1,
                label=None if index else "posterior draws",
            )
    if truth is not None:
        power.plot(linear.k, linear.second, **TRUTH, label="truth")
        correlation.plot(linear.k, linear.correlation, label=f"linear field: {kind} × truth")
    tracers = cross_correlation(estimate["density"], _as_overdensity(results, results.data), box)
    correlation.plot(tracers.k, tracers.correlation, color="C2", label=f"tracers: {kind} × data")
    power.set(yscale="log", ylabel="P(k) [(Mpc/h)³]", title="Power of the linear field at z = 0")
    correlation.set(ylim=(0, 1.03), ylabel="r(k)", title="Cross-correlation")
    for axes in (power, correlation):
        wavenumber_axis(axes)
        axes.legend()
    return figure


def _replica(results: Results, draw: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """New data from one draw of the posterior."""
    assert results.draws
    chain, index = draw
    density, step = results.fields["draws"]["density"][chain, index], results.fields["draw_numbers"][index]
    drawn = {name: values[chain, step] for name, values in results.draws.posterior.items()}
    values, expected = results.about.get("noise", {}) | drawn, results.expected_counts
    if results.about["attributes"]["likelihood"] != "poisson":
        return density + values.get("noise_amplitude", 1) / np.sqrt(expected) * random.standard_normal(density.shape)
    if "survey" not in results.about:
        return random.poisson(expected * positive_density(density, RATE_FLOOR)).astype(float)
    excess = values["count_scatter"] ** 2
    scattered = relative_rate(density, expected > 0) * random.gamma(1 / excess, excess, density.shape)
    return random.poisson(values["mean_density"] * expected * scattered).astype(float)


def predictive(results: Results) -> Figure | None:
    if "bands" not in results.about or not results.draws or "density" not in results.fields.get("draws", {}):
        return None
    stated, random = results.about["attributes"], np.random.default_rng(0)
    orders = (0, 2) if stated["rsd"] and "survey" not in results.about else (0,)
    draws = list(np.ndindex(results.fields["draws"]["density"].shape[:2]))

    def spectrum(data: np.ndarray) -> Any:
        return power_spectrum(_as_overdensity(results, data), stated["box"], multipoles=orders)

    count = int(np.clip(_REPLICA_CELLS // results.data.size, 8, _REPLICAS))
    observed = spectrum(results.data)
    replicas = [spectrum(_replica(results, draws[index % len(draws)], random)) for index in range(count)]
    figure, grid = panels_of(2, len(orders), 5.5, 2.4, sharex=True, height_ratios=[2, 1])
    for (power, residual), order in zip(grid.T, orders, strict=True):
        predicted = np.array([replica.power[order] for replica in replicas])
        mean, sd = observed.k * predicted.mean(axis=0), observed.k * predicted.std(axis=0, ddof=1)
        power.fill_between(observed.k, mean - 2 * sd, mean + 2 * sd, alpha=0.4, linewidth=0, label="predicted, ± 2 sd")
        power.plot(observed.k, observed.k * observed.power[order], "k.", label="data")
        power.set(ylabel=f"k P{order}(k) [(Mpc/h)²]", title="Quadrupole" if order else "Monopole")
        residual.axhspan(-2, 2, alpha=0.4, linewidth=0)
        residual.plot(observed.k, (observed.k * observed.power[order] - mean) / sd, "k.")
        residual.set_ylabel("difference [sd]")
        residual.update_datalim([(0, -4), (0, 4)], updatex=False)
        wavenumber_axis(residual)
        if (k_max := results.about.get("k_max")) and k_max < observed.k.max(initial=0):
            residual.set_ylim(-6, 6)
            power.axvspan(k_max, observed.k[-1], color="0.9", zorder=0, label="not in the likelihood")
            residual.axvspan(k_max, observed.k[-1], color="0.9", zorder=0)
    grid[0, 0].legend()
    return figure
