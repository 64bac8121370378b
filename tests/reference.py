"""The outside data in tests/data."""

import json
from pathlib import Path

import h5py
import numpy as np
from retrodict.models import Particles, Simulation, density
from retrodict.models.spectra import cross_correlation

DATA = Path(__file__).parent / "data"
ORACLE = json.loads((DATA / "oracle.json").read_text())
SNAPSHOT, TRUTH, CAMB = DATA / "gadget4_snapshot.hdf5", DATA / "gadget4_truth.h5", DATA / "camb_matterpower.dat"
BOX = 256.0


def gadget_run():
    """GADGET-4's linear field, its positions at z = 0, and the rows and velocities of a random subsample."""
    with h5py.File(TRUTH) as file:
        positions = (4.0 * np.indices((64,) * 3).reshape(3, -1).T + file["displacements"][()]) % BOX
        subsample = file["subsample/rows"][()], file["subsample/velocities"][()].astype(np.float32)
        return file["fields/linear"][()].astype(np.float32), positions.astype(np.float32), *subsample


def against_gadget(positions):
    """k, the ratio of the power to GADGET-4's at z = 0, and their cross-correlation, by TSC on 128³ cells."""
    fine = Simulation(128, BOX)
    ours, theirs = (np.asarray(density(fine, Particles(x, x), "tsc")) for x in (positions, gadget_run()[1]))
    spectra = cross_correlation(ours, theirs, BOX)
    return spectra.k, spectra.first / spectra.second, spectra.correlation
