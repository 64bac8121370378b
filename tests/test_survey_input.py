"""From a survey's table and selection to counts in cells."""

from pathlib import Path

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy_healpix import HEALPix
from numpy.testing import assert_allclose, assert_array_equal
from retrodict.infer import InputError
from retrodict.infer.cli import settings_from
from retrodict.models import Cosmology, comoving_distance

from .conftest import data_of, posed
from .surveys import LIGHT_SPEED, in_equatorial, unclustered, write_like_2mrs, write_profile

RANGE = ("survey.min_redshift=0.002", "survey.max_redshift=0.02")
CUT = ("survey.latitude_cut=10", *RANGE)
GALAXIES = unclustered(20_000)


def survey_of(table, *settings):
    table.write("survey.csv", overwrite=True)
    return data_of("data.path=survey.csv", *settings)


def expected_counts(data):
    return (
        data.survey.arrays.selection
        * data.stated["tracer_density"]
        * np.prod(np.divide(data.stated["box"], data.stated["shape"]))
    )


def assert_is_shot_noise(data, excess=0.0):
    expected, counts = expected_counts(data), data.observation.data
    assert not counts[expected == 0].any()
    assert np.mean((counts - expected)[expected > 2] ** 2 / expected[expected > 2]) == pytest.approx(
        1.05 + excess, abs=0.2
    )


def write_mask(order, **header):
    """|b| > 10°, as a map in galactic coordinates."""
    pixels = HEALPix(64, order)
    values = np.where(np.abs(pixels.healpix_to_lonlat(np.arange(pixels.npix))[1].deg) > 10, 1, -1.6375e30)
    table = fits.BinTableHDU.from_columns([fits.Column("T", "1024E", array=values.reshape(-1, 1024))])
    table.header.update(NSIDE=64, ORDERING=order.upper(), **header)
    table.writeto("mask.fits", overwrite=True)


@pytest.mark.parametrize("source", ["cut", "profile", "ring", "nested", "randoms"])
def test_unclustered_points_differ_from_their_selection_by_shot_noise_alone(source):
    write_profile("profile.txt", 1.0, 0.01)
    if source in ("ring", "nested"):
        write_mask(source, COORDSYS="G")
    if source == "randoms":
        unclustered(200_000, seed=1).write("randoms.fits")
    settings = {"cut": CUT, "profile": [*CUT, "survey.profile=profile.txt"], "randoms": ["survey.randoms=randoms.fits"]}
    data = survey_of(in_equatorial(GALAXIES), *RANGE, *settings.get(source, ["survey.mask=mask.fits"]))
    assert_is_shot_noise(data, 0.1 * (source == "randoms"))
    assert data.observation.data.sum() + sum(data.survey.about["left_out"].values()) == len(GALAXIES)
    observed = np.argwhere(data.survey.arrays.selection)
    assert np.all((observed >= 1) & (observed < np.array(data.stated["shape"]) - 1))


def test_an_object_lands_at_its_comoving_position_in_the_cmbs_frame():
    sky, cz = SkyCoord(40 * units.deg, 50 * units.deg, frame="galactic"), 4000.0
    apex = SkyCoord(264.021 * units.deg, 48.253 * units.deg, frame="galactic")
    in_cmb = cz + 369.82 * np.cos(sky.separation(apex).rad)
    expected = float(comoving_distance(Cosmology(), 1 / (1 + in_cmb / LIGHT_SPEED))) * sky.icrs.cartesian.xyz.value
    table = Table({"ra": [sky.icrs.ra.deg] * 20, "dec": [sky.icrs.dec.deg] * 20, "cz": [cz] * 20})
    write_profile("profile.txt", 1.0, 1.0)
    settings = "survey.latitude_cut=0", "survey.frame=heliocentric", "survey.profile=profile.txt", "survey.cell=1"
    shell = "survey.min_redshift=0.0135", "survey.max_redshift=0.0142", "survey.padding=1"
    data = survey_of(table, *settings, *shell, "survey.landmarks={it:[40,50,4000]}")
    (cell,), arrays = np.argwhere(data.observation.data), data.survey.arrays
    assert_allclose(cell - arrays.observer.position, expected, atol=0.55)
    assert_allclose(arrays.landmarks[0] - arrays.observer.position, expected, atol=0.02)


def test_group_redshifts_collapse_a_finger_of_god():
    table = GALAXIES[:2000].copy()
    table["z_group"] = np.tile([np.nan, 0, -1, 99, -999], 400)
    assert_array_equal(survey_of(table, *CUT).observation.data, survey_of(GALAXIES[:2000], *CUT).observation.data)
    table["l"][:300], table["b"][:300], table["z_group"][:300] = 30, 60, 0.012
    assert survey_of(table, *CUT).observation.data.max() >= 300
    assert survey_of(table, *CUT, "data.columns.group_redshift=false").observation.data.max() < 200


def test_what_is_left_out_is_counted_by_its_reason():
    table = GALAXIES[(GALAXIES["z_cmb"] > 0.006) & (GALAXIES["z_cmb"] < 0.015)][:1000]
    table["weight"] = 1.0
    table["z_cmb"][:1], table["z_cmb"][1:3], table["z_cmb"][3:6], table["weight"][6:10] = np.nan, -1e-3, 0.5, 0
    table["b"][10:15], table["l"][15:21], table["b"][15:21] = 2, 350, -19
    found = survey_of(table, *CUT, "survey.bulge_cut=[15,20]").survey.about["left_out"]
    bulge = np.sum(
        (np.abs((table["l"] + 180) % 360 - 180) < 15)[10:] & (np.abs(table["b"]) < 20)[10:] | (table["b"][10:] == 2)
    )
    expected = {"without a redshift": 1, "below z = 0.002": 2, "above z = 0.02": 3, "with a weight of 0": 4}
    assert expected.items() < found.items()
    assert found["near the galactic plane"] == bulge


def test_weighted_counts_have_the_variance_of_their_mean():
    table = GALAXIES.copy()
    table["weight"] = np.random.default_rng(0).choice([10.0, 30.0], len(table))
    assert_is_shot_noise(survey_of(table, *CUT))


def test_the_2mrs_experiment_reads_that_tables_layout():
    write_like_2mrs(Path("2mrs.dat"))
    problem = posed("experiment=2mrs", "data.path=2mrs.dat")
    assert "czGroupHelio (heliocentric)" in problem.notes[0]
    assert {"Virgo", "Coma", "Local Void"} < set(problem.about["survey"]["landmarks"])


@pytest.mark.parametrize("sampler", ["nuts", "hmc", "mclmc"])
def test_the_2mrs_experiment_takes_any_sampler(sampler):
    assert settings_from("experiment=2mrs", f"sampler={sampler}").sampler.name == sampler


def renamed(**names):
    return Table({names.get(name, name): GALAXIES[name][:500] for name in GALAXIES.colnames})


WRONG = {
    "survey.frame": (renamed(z_cmb="z"), CUT),
    "survey.frame=heliocentric conflicts": (renamed(), [*CUT, "survey.frame=heliocentric"]),
    "survey.coordinates": (renamed(l="lon", b="lat"), CUT),
    "data.columns.redshift": (renamed(z_cmb="distance"), CUT),
    "line .*longitude first": (renamed(l="b", b="l"), CUT),
    "survey.angle_unit": (
        Table({"ra": np.radians(GALAXIES["l"]), "dec": np.radians(GALAXIES["b"]), "zcmb": GALAXIES["z_cmb"]}),
        CUT,
    ),
    "under 10 objects.*500 below": (renamed(), [*CUT, "survey.min_redshift=1", "survey.max_redshift=2"]),
    "almost no objects": (GALAXIES[GALAXIES["l"] < 200], CUT),
    "at least 5 times": (renamed(), ["survey.randoms=survey.csv"]),
    "raise survey.cell": (renamed(), [*CUT, "survey.cell=0.01"]),
    "leave model.box unset": (renamed(), [*CUT, "model.box=500"]),
    "data.origin does not apply": (renamed(), [*CUT, "data.origin=0"]),
    "not a FITS file": (renamed(), ["survey.mask=survey.csv"]),
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_wrong_survey_is_refused_with_its_cause(cause):
    with pytest.raises(InputError, match=cause):
        survey_of(WRONG[cause][0], *WRONG[cause][1])


def test_a_mask_that_names_no_coordinates_must_suit_the_objects():
    write_mask("ring")
    assert "outside the mask" in survey_of(GALAXIES[:3000], "survey.mask=mask.fits").survey.about["left_out"]
    with pytest.raises(InputError, match=r"survey\.mask_coordinates"):
        survey_of(in_equatorial(GALAXIES[:3000]), "survey.mask=mask.fits")
