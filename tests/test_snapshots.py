"""Snapshots and halo tables, in the layouts of the codes that write them."""

import warnings

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from retrodict.infer import InputError
from retrodict.infer.files.atomic import replacing
from retrodict.infer.files.snapshot_writer import write_snapshot
from retrodict.models import Particles, Simulation

from .conftest import data_of, rows_of
from .reference import SNAPSHOT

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


def particles_of(path, *settings):
    snapshot = data_of(f"data.path={path}", "model.rsd=true", *settings).tracers
    return snapshot, Particles(*rows_of(snapshot)[:2])


def test_gadgets_own_header_is_understood():
    snapshot = data_of(f"data.path={SNAPSHOT}").tracers
    assert (snapshot.box, snapshot.lattice, snapshot.count) == ((256.0,) * 3, (64,) * 3, 64**3)
    assert snapshot.whole
    assert snapshot.redshift == pytest.approx(1.02208, abs=1e-5)
    assert snapshot.parameters == {"Omega_m": 0.3111, "Omega_b": 0.049, "h": 0.6766, "Omega_k": 0.0}


@pytest.mark.parametrize(
    ("header", "setting"), [({"UnitLength_in_cm": 3.085678e21}, "null"), ({}, "null"), ({"MassTable": [0, 0]}, "kpc/h")]
)
def test_kiloparsecs_are_told_by_the_header_the_mass_or_the_setting(tmp_path, header, setting):
    snapshot, particles = particles_of(
        snapshot_file(tmp_path / "s.hdf5", 1e3 * POSITIONS, BoxSize=1e5, **header), f"data.length_unit={setting}"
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
        ("PartType1, row 6 has", np.where(np.arange(64)[:, None] == 5, np.nan, POSITIONS), {}),
        ("far outside", 1e3 * POSITIONS, {}),
        ("one unit", POSITIONS / 1e3, {}),
        ("holds 60 of PartType1", POSITIONS[:60], {}),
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


@pytest.mark.parametrize(("mass", "whole"), [(MASS, True), (MASS / 8, False)])
def test_without_ids_the_mass_tells(tmp_path, mass, whole):
    path = snapshot_file(tmp_path / "s.hdf5", MassTable=[0, mass], UnitLength_in_cm=3.085678e24)
    assert particles_of(path)[0].whole == whole


def test_a_truncated_snapshot_is_refused(tmp_path):
    (tmp_path / "s.hdf5").write_bytes(SNAPSHOT.read_bytes()[:400_000])
    with pytest.raises(InputError, match="truncated"):
        particles_of(tmp_path / "s.hdf5")


def test_a_written_snapshot_reads_back(tmp_path):
    sim, parameters = (
        Simulation((2, 4, 8), (100, 105, 110)),
        {"Omega_m": 0.3, "Omega_b": 0.05, "h": 0.7, "Omega_k": 0.02, "w0": -0.9},
    )
    write_snapshot(tmp_path / "s.hdf5", "", sim, parameters, 3.0, Particles(POSITIONS, VELOCITIES))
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


@pytest.mark.parametrize("layout", ["swift", "gadget-4", "arepo"])
def test_lengths_free_of_h_are_converted(tmp_path, layout):
    h, mpc, a = 0.7, 3.08567758e24, 0.25
    with h5py.File(snapshot_file(tmp_path / "s.hdf5", POSITIONS / h, BoxSize=100 / h), "r+") as file:
        if layout == "swift":
            units = {"Unit length in cgs (U_L)": [mpc], "Unit time in cgs (U_t)": [mpc / 1e5]}
            file.create_group("Units").attrs.update(units)
            file.create_group("Cosmology").attrs.update(h=[h], Omega_cdm=[0.25], Omega_b=[0.05], w_0=[-0.9])
            file["Header"].attrs["NumPart_Total"] = [0, 64, 0, 0, 0, 0, 8]  # Neutrinos are left out.
        elif layout == "gadget-4":
            file.create_group("Parameters").attrs.update(UnitLength_in_cm=mpc, HubbleParam=1.0, Hubble=100 * h)
        else:
            file["Header"].attrs.update(UnitLength_in_cm=mpc, HubbleParam=h)
            file["PartType1/Coordinates"].attrs["h_scaling"] = 0.0
    snapshot, particles = particles_of(tmp_path / "s.hdf5")
    assert_allclose([*snapshot.box, snapshot.parameters["h"], snapshot.parameters["Omega_m"]], [100] * 3 + [h, 0.3])
    assert_allclose(particles, [POSITIONS, VELOCITIES * (1 if layout == "swift" else np.sqrt(a))])


def test_gas_is_weighted_by_its_mass(tmp_path):
    with h5py.File(
        snapshot_file(tmp_path / "s.hdf5", NumPart_Total=[64, 64], UnitLength_in_cm=3.085678e24), "r+"
    ) as file:
        file["PartType0/Coordinates"] = POSITIONS
    with pytest.raises(InputError, match="no mass for PartType0"):
        particles_of(tmp_path / "s.hdf5")
    with h5py.File(tmp_path / "s.hdf5", "r+") as file:
        file["PartType0/Masses"] = np.full(64, MASS / 5)
    assert_allclose(rows_of(particles_of(tmp_path / "s.hdf5")[0])[2], np.repeat([MASS / 5, MASS], 64))


@pytest.mark.parametrize(("table", "rows", "factor"), [("null", slice(40), 4), ("subhalo", slice(64), 1)])
def test_a_halo_table_in_several_files_has_peculiar_velocities(tmp_path, table, rows, factor):
    for index in range(2):
        with h5py.File(tmp_path / f"fof.{index}.hdf5", "w") as file:
            header = {"BoxSize": 1e5, "Redshift": 3.0, "NumFiles": 2, "Ngroups_Total": 40, "Nsubgroups_Total": 64}
            file.create_group("Header").attrs.update(header, UnitLength_in_cm=3.085678e21)
            half = slice(32 * index, 32 * index + 32)
            file["Subhalo/SubhaloPos"], file["Subhalo/SubhaloVel"] = 1e3 * POSITIONS[half], VELOCITIES[half]
            if index == 0:
                file["Group/GroupPos"], file["Group/GroupVel"] = 1e3 * POSITIONS[:40], VELOCITIES[:40]
    halos, found = particles_of(tmp_path / "fof.1.hdf5", f"data.table={table}")
    assert (halos.kind, halos.whole, halos.lattice) == ("halos", False, None)
    assert_allclose(found, [POSITIONS[rows], factor * VELOCITIES[rows]])


def test_pynbody_opens_a_written_snapshot_in_the_right_units(tmp_path):
    import pynbody

    parameters = {"Omega_m": 0.3, "Omega_b": 0.05, "h": 0.7, "Omega_k": 0.0}
    write_snapshot(tmp_path / "s.hdf5", "", Simulation(4, 100), parameters, 3.0, Particles(POSITIONS, VELOCITIES))
    with warnings.catch_warnings(action="error", category=RuntimeWarning):  # As when it assumes units.
        snapshot = pynbody.load(tmp_path / "s.hdf5")
        snapshot.physical_units("Mpc", "km s^-1", "Msol")
        assert_allclose(snapshot["pos"], POSITIONS / 0.7 / 4, rtol=1e-5)
        assert_allclose(snapshot["vel"], VELOCITIES, rtol=1e-5)
        assert_allclose(snapshot["mass"], 1e10 * MASS / 0.7, rtol=1e-3)
    assert float(snapshot.properties["boxsize"].in_units("Mpc")) == pytest.approx(100 / 0.7 / 4, rel=1e-5)
