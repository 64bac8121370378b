import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from retrodict.infer import InputError
from retrodict.infer.files import gadget
from retrodict.infer.files.atomic import replacing
from retrodict.infer.files.power_table import read_power_table
from retrodict.models import Particles, Simulation

from .reference import CAMB, SNAPSHOT

K, POWER = np.loadtxt(CAMB).T


def read_text(tmp_path, text, sigma8=None):
    (tmp_path / "pk.dat").write_bytes(text.encode())
    return read_power_table(tmp_path / "pk.dat", (0.02, 1.5), sigma8)


def rows(*columns, separator=" ", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in zip(*columns, strict=True))


SAVED_AS = {
    "camb": CAMB.read_text(),
    "class": "# Matter power spectrum P(k) at redshift z=0\n# 1:k (h/Mpc)  2:P (Mpc/h)^3\n" + rows(K, POWER),
    "csv with a byte-order mark": "\ufeffK,P\r\n" + rows(K, POWER, separator=",", end="\r\n"),
    "semicolons and empty rows": "2018 Planck linear spectrum;\nk;P\n" + rows(K, POWER, separator=";", end="\n;\n"),
    "tabs, reversed": rows(K[::-1], POWER[::-1], separator="\t"),
    "quoted": '"' + rows(K, POWER, separator='","', end='"\n"')[:-1],
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    table, sigma8 = read_text(tmp_path, SAVED_AS[form])
    assert_array_equal(table, [K, POWER])
    assert_allclose(sigma8, 0.8102, rtol=2e-4)


WRONG = {
    "transfer functions": rows(K, *[POWER] * 12),
    "logarithms": rows(np.log10(K), np.log10(POWER)),
    "another redshift": rows(K, POWER * 0.37),
    "is at z = 0.1": "# at redshift z=0.1\n" + rows(K, POWER * 0.9),
    "spans": rows(K[K < 0.5], POWER[K < 0.5]),
    "peaks": rows(K, K**3 * POWER),
    "1/Mpc": "# k [1/Mpc] P\n" + rows(K, POWER),
    "decimal commas": rows(K, POWER, separator=";").replace(".", ","),
    "line 2.*finite": "0.001 4\n0.002 nan\n",
    "line 1.*finite": "0.001 oops\n" + rows(K, POWER),
    "expected 2 columns": rows(K, POWER) + "30",
    "more than one": rows(K, POWER) + rows(K, POWER / 2),
    "no rows": "",
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_wrong_table_is_refused_with_its_cause(tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path, WRONG[cause])


def test_a_table_from_another_redshift_gives_its_shape_once_sigma8_is_set(tmp_path):
    assert read_text(tmp_path, rows(K, POWER * 1e-4), sigma8=0.8)[1] == 0.8


POSITIONS, VELOCITIES = np.random.default_rng(0).uniform(0, 100, (2, 64, 3))
MASS = 0.3 * 27.7537 * 100**3 / 64


def snapshot_file(path, positions=POSITIONS, **header):
    with h5py.File(path, "w") as file:
        usual = {
            "BoxSize": [100.0],
            "Redshift": [3.0],
            "NumPart_Total": [0, 64],
            "MassTable": [0, MASS],
            "Omega0": [0.3],
        }
        file.create_group("Header").attrs.update(usual | header)
        file["PartType1/Coordinates"], file["PartType1/Velocities"] = positions, VELOCITIES[: len(positions)]
    return path


def particles_of(path, length_unit=None):
    snapshot = gadget.read_snapshot(path, length_unit, with_velocities=True)
    return snapshot, Particles(*map(np.concatenate, zip(*(part for part, _ in snapshot.chunks(True)), strict=True)))


def test_gadgets_own_header_is_understood():
    snapshot = gadget.read_snapshot(SNAPSHOT, None, with_velocities=False)
    assert (snapshot.box, snapshot.lattice, snapshot.count) == ((256.0,) * 3, (64,) * 3, 64**3)
    assert snapshot.redshift == pytest.approx(1.02208, abs=1e-5)
    assert snapshot.parameters == {"Omega_m": 0.3111, "Omega_b": 0.049, "h": 0.6766, "Omega_k": 0.0}


@pytest.mark.parametrize(
    ("header", "setting"), [({"UnitLength_in_cm": 3.085678e21}, None), ({}, None), ({"MassTable": [0, 0]}, "kpc/h")]
)
def test_kiloparsecs_are_told_by_the_header_the_mass_or_the_setting(tmp_path, header, setting):
    snapshot, particles = particles_of(
        snapshot_file(tmp_path / "s.hdf5", 1e3 * POSITIONS, BoxSize=1e5, **header), setting
    )
    assert snapshot.box == (100.0,) * 3
    assert_allclose(particles.positions, POSITIONS)
    assert_allclose(particles.velocities, VELOCITIES / 2)  # √a at z = 3.


def test_a_snapshot_in_several_files_is_read_whole(tmp_path):
    for index in range(2):
        path = snapshot_file(
            tmp_path / f"s.{index}.hdf5", POSITIONS[32 * index : 32 * index + 32], NumFilesPerSnapshot=2
        )
    assert_array_equal(particles_of(path)[1].positions, POSITIONS)


@pytest.mark.parametrize(
    ("cause", "positions", "header"),
    [
        ("data.length_unit", POSITIONS, {"MassTable": [0, 0]}),
        ("particle 5,", np.where(np.arange(64)[:, None] == 5, np.nan, POSITIONS), {}),
        ("far outside", 1e3 * POSITIONS, {}),
        ("one unit", POSITIONS / 1e3, {}),
        ("holds 60 particles", POSITIONS[:60], {}),
        ("not named like", POSITIONS, {"NumFilesPerSnapshot": 4}),
    ],
)
def test_a_wrong_snapshot_is_refused_with_its_cause(tmp_path, cause, positions, header):
    with pytest.raises(InputError, match=cause):
        particles_of(snapshot_file(tmp_path / "s.hdf5", positions, **header))


@pytest.mark.parametrize(("step", "whole"), [(1, True), (7, False)])
def test_missing_ids_tell_a_subsample_from_a_whole_simulation(tmp_path, step, whole):
    with h5py.File(snapshot_file(tmp_path / "s.hdf5"), "r+") as file:
        file["PartType1/ParticleIDs"] = 1 + step * np.arange(64)[::-1]
    assert particles_of(tmp_path / "s.hdf5")[0].whole == whole


def test_a_truncated_snapshot_is_refused(tmp_path):
    (tmp_path / "s.hdf5").write_bytes(SNAPSHOT.read_bytes()[:400_000])
    with pytest.raises(InputError, match="truncated"):
        particles_of(tmp_path / "s.hdf5")


def test_a_written_snapshot_reads_back(tmp_path):
    sim, parameters = (
        Simulation((2, 4, 8), (100, 110, 120)),
        {"Omega_m": 0.3, "Omega_b": 0.05, "h": 0.7, "Omega_k": 0.02, "w0": -0.9},
    )
    gadget.write_snapshot(tmp_path / "s.hdf5", "", sim, parameters, 3.0, Particles(POSITIONS, VELOCITIES))
    snapshot, particles = particles_of(tmp_path / "s.hdf5")
    assert (snapshot.lattice, snapshot.box, snapshot.redshift, snapshot.parameters) == (
        sim.shape,
        sim.box,
        3.0,
        parameters,
    )
    assert_allclose(particles, [POSITIONS, VELOCITIES])


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    (tmp_path / "result").write_text("old")
    with pytest.raises(OSError, match="full"), replacing(tmp_path / "result") as draft:
        draft.write_text("half")
        raise OSError("full")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("result", "old")]
