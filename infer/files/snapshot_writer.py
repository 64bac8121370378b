"""Writes particles in GADGET-4's HDF5 layout."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ...models import Particles, Simulation
from . import hdf5
from .gadget_header import COSMOLOGY, CRITICAL_DENSITY
from .units import CM_PER_MPC

_UNITS = {"UnitLength_in_cm": CM_PER_MPC, "UnitMass_in_g": 1.989e43, "UnitVelocity_in_cm_per_s": 1e5}
_SCALINGS = ("a_scaling", "h_scaling", "length_scaling", "mass_scaling", "velocity_scaling", "to_cgs")
_SCALED = {"Coordinates": (1.0, -1.0, 1.0, 0.0, 0.0, CM_PER_MPC), "Velocities": (0.5, 0.0, 0.0, 0.0, 1.0, 1e5)}


def write_snapshot(
    path: Path, settings: str, sim: Simulation, parameters: dict[str, float], redshift: float, particles: Particles
) -> None:
    """Write one file, in Mpc/h, 10¹⁰ Msun/h and km/s. A particle's ID is its row plus 1."""
    counts = np.array([0, sim.size, 0, 0, 0, 0], np.uint32)
    about_run: dict[str, Any] = _UNITS | {key: parameters[name] for name, key in COSMOLOGY.items()}
    about_run["OmegaLambda"] = 1 - parameters["Omega_m"] - parameters["Omega_k"]
    about_run["BoxSize"] = sim.box[0] if len(set(sim.box)) == 1 else sim.box
    with hdf5.writing(path, settings) as file:
        file.create_group("Header").attrs.update(
            about_run,
            LatticeShape=sim.shape,
            Redshift=redshift,
            Time=1 / (1 + redshift),
            NumFilesPerSnapshot=1,
            NumPart_ThisFile=counts,
            NumPart_Total=counts,
            NumPart_Total_HighWord=0 * counts,
            MassTable=np.sign(counts) * parameters["Omega_m"] * CRITICAL_DENSITY * sim.cell_volume,
        )
        # Readers look for the units in one place or the other.
        file.create_group("Parameters").attrs.update(about_run, ComovingIntegrationOn=1)
        columns = {
            "Coordinates": particles.positions,
            "Velocities": np.asarray(particles.velocities) * math.sqrt(1 + redshift),
            "ParticleIDs": np.arange(1, sim.size + 1, dtype=np.uint32),
        }
        hdf5.put(file, {"PartType1": columns, "parameters": parameters})
        for name, values in _SCALED.items():
            file["PartType1"][name].attrs.update(zip(_SCALINGS, values, strict=True))
