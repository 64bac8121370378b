"""The physics: pure functions that work alone and under `jit`, `grad` and `vmap`."""

from .background import comoving_distance, expansion_rate, transverse_distance
from .cosmology import Cosmology, PowerTable
from .evolution import Particles, density, evolve
from .growth import growth_factor, growth_rate
from .initial import linear_field
from .power import linear_power
from .simulation import Simulation
from .slabs import sharded
from .snapshots import stream_snapshots
from .spectra import cross_correlation, power_spectrum

__all__ = [
    "Cosmology",
    "Particles",
    "PowerTable",
    "Simulation",
    "comoving_distance",
    "cross_correlation",
    "density",
    "evolve",
    "expansion_rate",
    "growth_factor",
    "growth_rate",
    "linear_field",
    "linear_power",
    "power_spectrum",
    "sharded",
    "stream_snapshots",
    "transverse_distance",
]
