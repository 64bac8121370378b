"""Linear power spectra, as CAMB and CLASS write them."""

import re
from pathlib import Path

import numpy as np

from ...models import PowerTable
from ...models.power import SIGMA8_K, SIGMA8_WEIGHTS
from ..errors import InputError
from .tables import read_table

_K_FOR_SIGMA8 = (0.01, 1.0)  # h/Mpc. Beyond these, a power law is close enough for the σ8 integral.
_SIGMA8_TODAY = (0.7, 1.0)


def read_power_table(path: Path, k_range: tuple[float, float], sigma8: float | None) -> tuple[PowerTable, float]:
    """The table, and σ8: the given one, or else its own. It must span `k_range`, in h/Mpc."""
    rows, header = read_table(path)
    if rows.shape[1] != 2:
        over_k = rows.shape[1] > 4 and rows[0, 0] > 0 and np.all(np.diff(rows[:, 0]) > 0)
        guess = "; it looks like a table of transfer functions" if over_k else ""
        raise InputError(f"{path} has {rows.shape[1]} columns, but model.power needs two, k and P(k){guess}")
    if re.search(r"k\s*[\[(]\s*(1/mpc|mpc\^?-1)", header, re.IGNORECASE):
        raise InputError(f"{path} has k in 1/Mpc by its header, but model.power needs h/Mpc and (Mpc/h)³")
    k, power = np.unique(rows, axis=0).T
    if k[0] <= 0 or power.min() <= 0:
        raise InputError(f"{path} has values that are not positive; model.power needs k and P(k), not their logarithms")
    if not np.diff(k).all():
        raise InputError(f"{path} has more than one P(k) at k = {k[np.argmin(np.diff(k))]:g}; keep one redshift only")
    low, high = min(k_range[0], _K_FOR_SIGMA8[0]), max(k_range[1], _K_FOR_SIGMA8[1])
    if k[0] > low or k[-1] < high:
        raise InputError(
            f"{path} spans k = {k[0]:.3g} to {k[-1]:.3g} h/Mpc, but this run needs {low:.3g} to {high:.3g}"
        )
    if not 0.002 < (peak := k[np.argmax(power)]) < 0.1:
        raise InputError(
            f"{path} peaks at k = {peak:.3g}, but a linear P(k) peaks near 0.02 h/Mpc; is it T(k) or Δ²(k)?"
        )

    if sigma8 is None:
        log_power = np.interp(np.log(SIGMA8_K), np.log(k), np.log(power), left=-np.inf, right=-np.inf)
        sigma8 = round(float(np.sqrt(SIGMA8_WEIGHTS @ np.exp(log_power))), 5)
        stated = re.search(r"\b(?:redshift|z)\s*=\s*(\d+\.?\d*)", header, re.IGNORECASE)
        if (stated and float(stated[1]) > 0) or not _SIGMA8_TODAY[0] < sigma8 < _SIGMA8_TODAY[1]:
            evidence = (
                f"is at z = {stated[1]}"
                if stated and float(stated[1])
                else "suggests another redshift than 0, or other units"
            )
            raise InputError(
                f"{path} has σ8 = {sigma8:.3g} and {evidence}; "
                "to use its shape, set model.parameters.sigma8 to today's value"
            )
    return PowerTable(k, power), sigma8
