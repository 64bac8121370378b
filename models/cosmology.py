"""Cosmological parameters, as a pytree."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, NamedTuple

import jax

type Scalar = float | jax.Array


class PowerTable(NamedTuple):
    """A linear spectrum: increasing `k` in h/Mpc and `power` in (Mpc/h)³, each of shape (n,)."""

    k: Any
    power: Any


@dataclass(frozen=True)
class Cosmology:
    """A w0-wa universe without radiation or massive neutrinos. The defaults are Planck 2018's.

    `Omega_m` includes the baryons, and dark energy has w(a) = w0 + wa (1 − a). A `power_table` replaces
    Eisenstein-Hu as the shape of the spectrum, which then depends on no parameter; `sigma8` sets its amplitude.
    """

    Omega_m: Scalar = 0.3111
    Omega_b: Scalar = 0.049
    h: Scalar = 0.6766
    n_s: Scalar = 0.9665
    sigma8: Scalar = 0.8102
    w0: Scalar = -1.0
    wa: Scalar = 0.0
    Omega_k: Scalar = 0.0
    power_table: PowerTable | None = None

    def __post_init__(self) -> None:
        # Traced values cannot be checked; priors keep those in range.
        known = {name: float(value) for name in PARAMETERS if isinstance(value := getattr(self, name), Real)}
        for name, value in known.items():
            object.__setattr__(self, name, value)
            if name in ("Omega_m", "Omega_b", "h", "sigma8") and not value > 0:
                raise ValueError(f"{name} must be positive, not {value:g}")
        if known.get("Omega_m", float("inf")) <= known.get("Omega_b", 0):
            raise ValueError(f"Omega_m = {self.Omega_m:g} must exceed Omega_b = {self.Omega_b:g}, which it includes")
        if "w0" in known and "wa" in known and not known["w0"] + known["wa"] < 0:
            raise ValueError("w0 + wa must be negative, or matter never dominates the early universe")


_FIELDS = tuple(field.name for field in fields(Cosmology))
PARAMETERS = _FIELDS[:-1]


def _unflatten(_: None, leaves: Any) -> Cosmology:
    # Gradients are Cosmology objects too, so they must bypass the checks.
    cosmo = object.__new__(Cosmology)
    vars(cosmo).update(zip(_FIELDS, leaves, strict=True))
    return cosmo


jax.tree_util.register_pytree_with_keys(
    Cosmology,
    lambda cosmo: ([(jax.tree_util.GetAttrKey(name), getattr(cosmo, name)) for name in _FIELDS], None),
    _unflatten,
)
