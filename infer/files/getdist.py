"""Draws as GetDist's text chains."""

import re
from typing import Any

import numpy as np

from . import atomic
from .posterior import Draws, components
from .run_folder import GETDIST, RunFolder

_LATEX = {
    "Omega_m": r"\Omega_{\rm m}",
    "Omega_b": r"\Omega_{\rm b}",
    "Omega_k": r"\Omega_k",
    "sigma8": r"\sigma_8",
    "n_s": r"n_{\rm s}",
    "w0": "w_0",
    "wa": "w_a",
    "b1": "b_1",
    "b2": "b_2",
    "bs2": "b_{s^2}",
    "bn2": r"b_{\nabla^2}",
}


def _safe_names(names: list[str]) -> list[str]:
    """GetDist splits its lists at white space, and hands labels to LaTeX."""
    safe: dict[str, None] = {}
    for name in names:
        name = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_") or "parameter"
        while name in safe:
            name += "_"
        safe[name] = None
    return list(safe)


def export(folder: RunFolder, draws: Draws, priors: dict[str, Any]) -> None:
    """Write chain_1.txt, … with their names and the bounds of the `priors`. The column for −log posterior is 0."""
    if not (scalars := components(draws.posterior, 2)):
        return
    root = folder / GETDIST
    root.mkdir(exist_ok=True)
    labels, ranges = [], []
    for name, safe in zip(scalars, _safe_names(list(scalars)), strict=True):
        labels.append(f"{safe} " + _LATEX.get(name, r"{\rm " + safe.replace("_", r"\_") + "}"))
        bounds = (priors.get(name.partition("[")[0], {}).get(end) for end in ("low", "high"))
        ranges.append(" ".join([safe, *("N" if bound is None else str(bound) for bound in bounds)]))
    atomic.write_text(root / "chain.paramnames", "\n".join(labels) + "\n")
    atomic.write_text(root / "chain.ranges", "\n".join(ranges) + "\n")
    chains = np.stack(list(scalars.values()), axis=-1, dtype=float)
    for number, values in enumerate(chains, 1):
        with atomic.replacing(root / f"chain_{number}.txt") as draft:
            np.savetxt(draft, np.column_stack([np.ones(len(values)), np.zeros(len(values)), values]), "%.9g")
    for stale in root.glob("chain_*.txt"):  # Runs that are combined again can be fewer.
        if stale.stem[6:].isdigit() and int(stale.stem[6:]) > len(chains):
            stale.unlink()
