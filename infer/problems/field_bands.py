"""The bands of k by which a field is sampled and judged."""

from typing import Any

import numpy as np

from ...models import Simulation, spectra

_BANDS_PER_OCTAVE, _GROUPS_PER_OCTAVE, _ANGLE_GROUPS = 2, 4, 3


def field_bands(
    sim: Simulation, rsd: bool, k_max: float | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
    """Each mode's band, its residuals' band and its group in the sampler's coordinates; then the bands' labels."""
    k, cosine = spectra.wavenumbers(sim.shape, sim.box)
    bands = spectra.logarithmic_bands(k, _BANDS_PER_OCTAVE)
    # Fingers of God show along the line of sight, and would be diluted among all directions.
    along = (cosine > 0.7) & rsd
    residual_bands = spectra.label(2 * bands + along, (bands >= 0) & (k <= (k_max or np.inf)))
    angle = np.minimum(_ANGLE_GROUPS * cosine, _ANGLE_GROUPS - 1).astype(int) * rsd
    shells = 2 * (spectra.logarithmic_bands(k, _GROUPS_PER_OCTAVE) + 1) + (k > (k_max or np.inf))
    groups = spectra.label(_ANGLE_GROUPS * shells + angle, np.ones(k.shape, bool))

    def describe(labels: np.ndarray) -> list[dict[str, Any]]:
        rows = zip(
            spectra.band_means(k, labels),
            spectra.band_means(along, labels),
            np.bincount(labels.ravel() + 1)[1:],
            strict=True,
        )
        return [
            {
                "label": f"k = {k:.2g} h/Mpc" + (" along the line of sight" if share == 1 else ""),
                "k": float(k),
                "count": int(count),
            }
            for k, share, count in rows
        ]

    return bands, residual_bands, groups, {"bands": describe(bands), "residual_bands": describe(residual_bands)}
