"""Units as headers spell them."""

import math
import re
from typing import Any

import numpy as np

from ..errors import InputError

CM_PER_MPC = 3.085678e24
_IN_MPC = {"kpc": 1e-3, "Mpc": 1.0, "Gpc": 1e3}
DEGREES = {"deg": 1.0, "rad": 180 / math.pi, "hour": 15.0}
MENTIONED_LENGTH = re.compile(
    r"(?:h\W{0,3}[-⁻][1¹]\W{0,3})?c?[kmg]pc(?:\s*/\s*(?:little)?h|\W?h\W{0,3}[-⁻][1¹])?", re.I
)


def _compact(text: str) -> str:
    return re.sub(r"""[\s^*{}$()\[\]\\.'"]|little""", "", text.lower().replace("⁻", "-").replace("¹", "1"))


def length_name(text: str) -> str | None:
    """Such as "Mpc/h" for "h^-1 Mpc". None if it is no comoving length."""
    found = re.fullmatch(r"(h-1)?c?([kmg]pc)(/h|h-1)?", _compact(text))
    return found and {name.lower(): name for name in _IN_MPC}[found[2]] + "/h" * bool(found[1] or found[3])


def in_km_per_s(text: str) -> float | None:
    """None if it is no speed."""
    found = re.fullmatch(r"([kc]?m)(/s|/sec|s-1)", _compact(text))
    return found and {"km": 1.0, "m": 1e-3, "cm": 1e-5}[found[1]]


def angle_name(text: str) -> str | None:
    """A key of `DEGREES`, or None."""
    found = re.fullmatch(r"(deg|rad|hour)(rees?|ians?|angle|s)?", {"h": "hour", "°": "deg"}.get(text, _compact(text)))
    return found and found[1]


def is_unit(text: str) -> bool:
    return bool(length_name(text) or in_km_per_s(text) or angle_name(text))


def stated_length(facts: dict[str, Any]) -> str:
    """The unit of length that a header gives for a whole file, by its facts' plain names, or ""."""
    for key in ("lengthunit", "lengthunits", "unit", "units"):
        text = np.squeeze(facts.get(key, "")).tolist()
        if name := length_name(text.decode() if isinstance(text, bytes) else str(text)):
            return name
    in_cm = np.squeeze(facts.get("unitlengthincm", 0))  # Gadget's key, whose lengths are over h.
    sizes = _IN_MPC.items() if in_cm.dtype.kind == "f" and in_cm.size == 1 else ()
    return next((f"{name}/h" for name, size in sizes if abs(in_cm / (size * CM_PER_MPC) - 1) < 1e-3), "")


def known_h(h: float | None, reason: str) -> float:
    if h is None:
        raise InputError(f"{reason}, so its h is needed to convert them; set model.parameters.h")
    return h


def in_mpc_over_h(name: str, h: float | None, source: object) -> float:
    """The size of a unit that `length_name` gave."""
    size = _IN_MPC[name.removesuffix("/h")]
    return size if name.endswith("/h") else size * known_h(h, f"{source} has lengths in {name}")
