"""Coordinates in which the degeneracy between σ8 and the bias is a straight line.

Tracers mostly tell (1 + b1) σ8, b2 σ8² and bs2 σ8², and redshift space adds terms that are linear in σ8.
"""

from typing import Any

from numpyro.distributions.transforms import AffineTransform, ComposeTransform, SoftplusTransform, Transform

from .priors import Prior

_OFFSETS_AND_POWERS = {"b1": (-1.0, 1), "b2": (0.0, 2), "bs2": (0.0, 2)}
_SIGMA8_BEND = 0.1  # Further than this from its lower bound, σ8 is linear in its coordinate.


def ridge_transform(name: str, prior: Prior, earlier: dict[str, Any]) -> Transform | None:
    """From a parameter's coordinate to its value, if it has one of these. σ8 must be `earlier` than a bias."""
    if name == "sigma8" and prior.high is None:
        return ComposeTransform([SoftplusTransform(), AffineTransform(prior.low, _SIGMA8_BEND)])
    if name in _OFFSETS_AND_POWERS and prior.low is None and prior.high is None:
        offset, power = _OFFSETS_AND_POWERS[name]
        return AffineTransform(offset, earlier["sigma8"] ** -power)
    return None
