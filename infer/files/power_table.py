"""Linear power spectra, as CAMB and CLASS write them."""

import re
from pathlib import Path

import numpy as np

from ...models import PowerTable
from ...models.power import SIGMA8_K, SIGMA8_WEIGHTS
from ..errors import InputError
from . import units
from .text_tables import read_numbers

_K_FOR_SIGMA8 = (0.01, 1.0)  # h/Mpc. Beyond these, a power law is close enough for the σ8 integral.
_PER_MPC = re.compile(r"""k(in|,unit:)?[\[(_/'"]?(1/mpc|mpc-1)(?![/h])""")  # In lower case, without spaces.
_REDSHIFT = re.compile(r"\b(?:redshift|z)\s*=\s*(\d+\.?\d*(?:e[-+]?\d+)?)", re.IGNORECASE)


def read_power_table(path: Path, k_range: tuple[float, float], h: float | None) -> tuple[PowerTable, float | None]:
    """The table, and the redshift that its header states. It must span `k_range`, in h/Mpc."""
    rows, header = read_numbers(path)
    if rows.shape[1] != 2:
        over_k = rows.shape[1] > 4 and rows[0, 0] > 0 and np.all(np.diff(rows[:, 0]) > 0)
        guess = "; it looks like a table of transfer functions" if over_k else ""
        raise InputError(f"{path} has {rows.shape[1]} columns, but model.power needs two, k and P(k){guess}")
    k, power = np.unique(rows, axis=0).T
    if k[0] <= 0 or power.min() <= 0:
        raise InputError(f"{path} has values that are not positive; model.power needs k and P(k), not their logarithms")
    if _PER_MPC.search(re.sub(r"[\s^{}$*]", "", header.lower().replace("⁻¹", "-1"))):
        h = units.known_h(h, f"{path} has wavenumbers in 1/Mpc")
        k, power = k / h, power * h**3
    if not np.diff(k).all():
        raise InputError(f"{path} has more than one P(k) at k = {k[np.argmin(np.diff(k))]:g}; keep one redshift only")
    low, high = min(k_range[0], _K_FOR_SIGMA8[0]), max(k_range[1], _K_FOR_SIGMA8[1])
    if k[0] > low or k[-1] < high:
        raise InputError(
            f"{path} spans k = {k[0]:.3g} to {k[-1]:.3g} h/Mpc, but this run needs model.power from {low:.3g} to "
            f"{high:.3g}"
        )
    if not 0.002 < (peak := k[np.argmax(power)]) < 0.1:
        raise InputError(
            f"{path} peaks at k = {peak:.3g}, but model.power needs a linear P(k), which peaks near 0.02 h/Mpc; is it "
            "a transfer function or Δ²(k)?"
        )
    stated = _REDSHIFT.search(header)
    return PowerTable(k, power), stated and float(stated[1])


def sigma8_of(table: PowerTable) -> float:
    """At the table's own redshift."""
    log_power = np.interp(np.log(SIGMA8_K), np.log(table.k), np.log(table.power), left=-np.inf, right=-np.inf)
    return float(np.sqrt(SIGMA8_WEIGHTS @ np.exp(log_power)))
