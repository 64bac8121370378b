"""What is kept of the sites that a model records."""

from typing import Any

import numpy as np

from ..cluster.placement import to_host
from ..errors import RunError

MAX_VALUES_PER_SITE = 1024  # Larger sites are summarised as fields.
# Past the border the density is NaN, which a sampler takes for a wall. States this near it show that the wall matters.
_MAX_BORDER_USED = 0.9


def split_sites(sites: dict[str, Any], fields: tuple[str, ...]) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """A model's small values and its fields, on the host. Names that start with an underscore are not kept."""
    if not np.asarray(sites.get("_border_used", 0)) <= _MAX_BORDER_USED:
        raise RunError(
            "A particle has come to the edge of the border that the shards exchange, or is not at a finite position. "
            "Raise parallel.border; the same run then continues."
        )
    public = to_host({name: value for name, value in sites.items() if not name.startswith("_") and name != "data"})
    large = {name: value for name, value in public.items() if name in fields or value.size > MAX_VALUES_PER_SITE}
    return {name: value for name, value in public.items() if name not in large}, large
