"""Small surveys for the tests."""

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table

LIGHT_SPEED = 299792.458
SMALL = ("survey.latitude_cut=15", "survey.profile=profile.txt", "survey.max_redshift=0.012", "model.shape=8")


def unclustered(count, seed=0, max_redshift=0.02):
    """Points at |b| > 10° whose density falls as exp(−z / 0.01), with their redshifts in the CMB's frame."""
    random = np.random.default_rng(seed)
    z = random.gamma(3, 0.01, 8 * count)
    latitude = np.degrees(np.arcsin(random.uniform(np.sin(np.radians(10)), 1, count))) * random.choice([-1, 1], count)
    return Table({"l": random.uniform(0, 360, count), "b": latitude, "z_cmb": z[z < max_redshift][:count]})


def in_equatorial(table):
    sky = SkyCoord(table["l"], table["b"], unit="deg", frame="galactic").icrs
    return Table({"RA": sky.ra.deg, "DEC": sky.dec.deg, "Z_CMB": table["z_cmb"]})


def write_like_2mrs(path, count=3000):
    """The layout of the 2MRS table, with made-up objects."""
    table = unclustered(count, max_redshift=0.05)
    cz = np.rint(LIGHT_SPEED * table["z_cmb"])
    names = "ID lat[deg] long[deg] czHelio[km/s] Ks group groupSize latGroup[deg] longGroup[deg] czGroupHelio[km/s]"
    rows = (
        f"0{row}+1\t{b}\t{x}\t{v}\t11\t0\t1\t{b}\t{x}\t{v}"
        for row, ((x, b, _), v) in enumerate(zip(table, cz, strict=True))
    )
    path.write_text("\n".join(["# " + names.replace(" ", "\t"), *rows]))


def write_profile(path, density, depth):
    """A density per (Mpc/h)³ that falls by e over each `depth` in redshift."""
    z = np.linspace(0, 0.1, 101)
    np.savetxt(path, np.column_stack([z, density * np.exp(-z / depth)]))
