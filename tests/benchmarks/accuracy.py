"""Error against GADGET-4, and the time that it takes to reach it, beside the peers."""

import argparse

import jax
import numpy as np
from matplotlib.figure import Figure

from ..reference import against_gadget, gadget_run
from .codes import available, prepared
from .timing import header, interleaved, row

CASES = [(1, 5), (2, 5), (2, 10), (3, 10)]  # The mesh factor and the steps.
K = 0.3


def main(plot):
    linear, names = jax.numpy.asarray(gadget_run()[0]), available()
    calls = {
        (name, case): prepared(name, (64, *case), lambda code: jax.jit(code.positions), linear, 0.3111)[0]
        for name in names
        for case in CASES
    }
    times, errors = interleaved(calls, rounds=3), {}
    header("code", "mesh", "steps", "seconds", *(f"power ratio / correlation at k = {k}" for k in (0.1, K, 0.5)))
    for (name, case), call in calls.items():
        k, ratio, correlation = against_gadget(call())
        # The power of the difference between the two fields, over GADGET-4's.
        errors[name, case] = np.interp(K, k, 1 + ratio - 2 * correlation * np.sqrt(ratio))
        cells = (f"{np.interp(at, k, ratio):.3f} / {np.interp(at, k, correlation):.4f}" for at in (0.1, K, 0.5))
        row(name, f"{case[0]}×", case[1], times[name, case], *cells)

    figure = Figure(figsize=(6.5, 4.2), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="seconds for one simulation of 64³ particles")
    axes.set(
        ylabel=f"power of the error / GADGET-4's, at k = {K} h/Mpc", title="Labels give the mesh factor and the steps"
    )
    for name in names:
        points = [(times[name, case], errors[name, case]) for case in CASES]
        axes.plot(*zip(*points, strict=True), "o-", label=name)
        for case, point in zip(CASES, points, strict=True):
            axes.annotate(
                "{}×, {}".format(*case),
                point,
                xytext=(-32, -10) if name == "discodj" else (4, 4),
                textcoords="offset points",
                fontsize=8,
            )
    axes.legend()
    figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="outputs/accuracy.png")
    main(parser.parse_args().plot)
