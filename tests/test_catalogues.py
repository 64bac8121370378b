"""Catalogues and meshes of a periodic box, as users save them."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from retrodict.infer import InputError, run
from retrodict.infer.files import hdf5
from retrodict.infer.files.text_tables import open_text_table
from retrodict.models import Particles, Simulation, density

from .conftest import data_of, posed, rows_of

BOX = ("model.box=100", "model.redshift=0.5", "model.rsd=true")
NAMES = ["id", "z", "x", "y", "vx", "vy", "vz", "weight"]
_random = np.random.default_rng(0)
POSITIONS, VELOCITIES, WEIGHTS = (
    _random.uniform(0, 100, (400, 3)),
    _random.normal(0, 300, (400, 3)),
    _random.random(400),
)
VALUES = np.column_stack([np.arange(400), POSITIONS[:, [2, 0, 1]], VELOCITIES, WEIGHTS])


def text(values=VALUES, names=NAMES, separator=" ", end="\n"):
    return "".join(
        separator.join(map(str, row)) + end for row in [*[names] * bool(names), *np.asarray(values).tolist()]
    )


def read(contents, *settings):
    if contents is not None:
        Path("catalogue").write_bytes(contents.encode())
    return data_of("data.path=catalogue", *BOX, *settings).tracers


def assert_is_clean(tracers, tolerance=0.0):
    for found, expected in zip(rows_of(tracers), (POSITIONS, VELOCITIES, WEIGHTS), strict=True):
        assert_allclose(found, expected, rtol=tolerance)


@given(
    separator=st.sampled_from([" ", "   ", "\t", "\t\t", ",", ", ", ";", "|", " | "]),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \n"]),
    title=st.sampled_from(
        ["", "My galaxies", "# 400 halos at z = 0.5", "Box 100 Mpc/h, snapshot 12", "Galaxies of Ωm = 0.3"]
    ),
    start=st.sampled_from(["", "\ufeff"]),
    comment=st.sampled_from(["", "# ", "#"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    blank_row=st.booleans(),
)
def test_text_reads_the_same_however_it_was_saved(
    tmp_path_factory, separator, end, title, start, comment, case, blank_row
):
    path = tmp_path_factory.mktemp("text") / "catalogue"
    blank = (separator * 7 + end) * blank_row
    body = text(VALUES[:9], NAMES, separator, end) + blank + text(VALUES[9:20], [], separator, end)
    path.write_bytes((start + case(title + end + blank + comment + body)).encode())
    table = open_text_table(path, NAMES)
    assert [name.lower() for name in table.names] == NAMES
    assert_array_equal(next(table.read(list(range(8)))).values, VALUES[:20])


SAVED_AS = {
    "quoted": '"' + text(separator='","', end='"\n"')[:-1],
    "with pandas's index": text(names=["", *NAMES[1:]], separator=","),
    "with a separator at each end": "|" + text(separator="|", end="|\n|"),
    "with names of objects": "name," + text(separator=",", end='\n"NGC 1, é",').rpartition("\n")[0],
    "with a spreadsheet's missing values": "host," + text(separator=",", end="\n#N/A,").rpartition("\n")[0],
    "with a sparse column": text(names=[*NAMES, "note"], separator="\t", end="\t\n").replace("note\t", "note"),
    "with a list of columns": "# columns: " + text().replace("\n", "\n# made by a script of ours, on a cluster\n", 1),
    "with units": text(
        VALUES * [1, 1e3, 1e3, 1e3, 1e3, 1e3, 1e3, 1],
        ["id", "z [kpc/h]", "x [kpc/h]", "y [kpc/h]", "vx (m/s)", "vy (m/s)", "vz (m/s)", "weight"],
    ),
    "with a row of units": text(VALUES * [1, 2, 2, 2, 1, 1, 1, 1], separator=",").replace(
        "\n", "\n,Mpc,Mpc,Mpc,km/s,km/s,km/s,\n", 1
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_catalogue_with_more_in_it_gives_the_clean_result(form):
    assert_is_clean(read(SAVED_AS[form], "model.parameters.h=0.5"), 1e-14)


@pytest.mark.parametrize("above", ["", "Three plain words\n", "0 1 2\n"])
def test_three_plain_columns_are_positions(above):
    assert_array_equal(rows_of(read(above + text(POSITIONS, [])))[0], POSITIONS)


def test_columns_are_chosen_by_number_or_name():
    clean = read(text())
    by_number = "data.columns={position:[3,4,2],velocity:[5,6,7],weight:8}"
    assert read(text(names=[]), by_number).checksum == clean.checksum
    by_name = "data.columns={position:[C,d,b],velocity:[e,f,g],weight:h}"
    assert read(text(names=list("abcdefgh")), by_name).checksum == clean.checksum
    assert clean.count == round(WEIGHTS.sum() ** 2 / (WEIGHTS @ WEIGHTS))
    assert read(text(), "data.columns.weight=false").count == 400


@pytest.mark.parametrize("form", ["fits", "ascii.ecsv", "hdf5", "vectors in fits", "datasets", "npy", "npy across"])
def test_other_formats_are_read_in_chunks_with_what_their_headers_state(form, monkeypatch):
    for module in ("tables", "text_tables"):
        monkeypatch.setattr(f"retrodict.infer.files.{module}.CHUNK", 150)
    stated, settings = {"BoxSize": 200.0, "redshift": 0.5, "h": 0.5}, []
    if form.startswith("npy"):
        with open("catalogue", "wb") as file:
            np.save(file, VALUES.T if "across" in form else np.rec.fromarrays(VALUES.T, names=NAMES))
        settings = [*BOX, *["data.columns={position:[3,4,2],velocity:[5,6,7],weight:8}"] * ("across" in form)]
    elif form == "datasets":
        with h5py.File("catalogue", "w") as file:
            hdf5.put(file, {"galaxies": {"Position": 2 * POSITIONS, "Velocity": VELOCITIES, "Weight": WEIGHTS}})
            file["galaxies/Position"].attrs["units"] = "cMpc"
            file.create_group("Header").attrs.update(stated)
    elif form == "vectors in fits":
        columns = {"NAME": ["a"] * 400, "POS": 2 * POSITIONS, "VEL": VELOCITIES, "WEIGHT": WEIGHTS}
        Table(columns, units={"POS": "Mpc"}, meta=stated).write("catalogue", format="fits")
    else:
        table = Table(VALUES * [1, 2, 2, 2, 1, 1, 1, 1], names=NAMES, units=dict.fromkeys("xyz", "Mpc"), meta=stated)
        table.write("catalogue", format=form, **({"path": "data", "serialize_meta": True} if form == "hdf5" else {}))
    tracers = data_of("data.path=catalogue", "model.rsd=true", *settings).tracers
    assert (tracers.box, tracers.redshift) == ((100,) * 3, None if "npy" in form else 0.5)
    assert [len(chunk.weights) for chunk in tracers.chunks(False)] == [150, 150, 100]
    assert_is_clean(tracers)


def test_the_velocity_along_z_is_enough():
    assert_array_equal(rows_of(read(text(VALUES[:, [1, 2, 3, 6]], ["z", "x", "y", "vz"])))[1], VELOCITIES * [0, 0, 1])


def test_a_column_that_starts_blank_keeps_its_place():
    contents = "".join(f"{'a' * (row > 350)},{x},{y},{z},7\n" for row, (x, y, z) in enumerate(POSITIONS))
    assert_array_equal(rows_of(read(contents, "data.columns={position:[2,3,4],velocity:false}"))[0], POSITIONS)


def test_what_a_whole_file_states_is_honoured():
    Path("catalogue").write_text("# BoxSize = 100\n# Redshift: 1.5\n" + text())
    with h5py.File("catalogue.h5", "w") as file:
        file["pos"] = 2 * POSITIONS
        file.attrs.update(units="Mpc", h=0.5, BoxSize=200, Redshift=1.5)
    for name in ("catalogue", "catalogue.h5"):
        tracers = data_of(f"data.path={name}").tracers
        assert (tracers.box, tracers.redshift) == ((100,) * 3, 1.5)


def test_a_box_may_be_centred_or_start_anywhere():
    assert_array_equal(rows_of(read(text(POSITIONS - 50, [])))[0], POSITIONS - 50)
    assert_allclose(rows_of(read(text(POSITIONS + np.array([500, 0, 0]), []), "data.origin=[500,0,0]"))[0], POSITIONS)


WRONG = {
    "decimal commas": text(separator=";").replace(".", ","),
    "line 2.*decimal commas": text().replace(".", ","),
    "8 columns without known names.*data.columns.position": text(names=[]),
    "line 7.*not a finite number": text(np.where(np.arange(400)[:, None] == 5, np.nan, VALUES)),
    "line 2.*not a finite number": text().replace(str(POSITIONS[0, 0]), "oops"),
    "line 401.*has 3 columns": text()[: text().rindex(str(POSITIONS[-1, 0])) + 4],
    "vpec_z, which may be velocities": text(VALUES[:, 1:5], ["z", "x", "y", "vpec_z"]),
    "negative weight": text(VALUES * [1, 1, 1, 1, 1, 1, 1, -1]),
    "far outside.*data.length_unit": text(POSITIONS / 0.68, []),
    "does not suit a periodic box of": text(POSITIONS * 1.2, []),
    "does not suit": text(POSITIONS * 1.04, []),
    "columns z_com, y_com, x_com": "# " + text(POSITIONS, ["z_com", "y_com", "x_com"]),
    "line 2: '1.5,,'": text(POSITIONS, list("xyz"), ",").replace("\n", "\n1.5,,\n", 1),
    "one unit": text(POSITIONS * 0.68, []),
    "span": text((POSITIONS - 50) / 0.68, []),
    "data.velocity_unit": text(VALUES * [1, 1, 1, 1, 1e3, 1e3, 1e3, 1]),
    "model.parameters.h": text(POSITIONS, ["x[Mpc]", "y[Mpc]", "z[Mpc]"]),
    "speaks of 'Mpc'.*data.length_unit": "# Positions in Mpc\n" + text(POSITIONS, []),
    "matches 4 columns": text(VALUES[:, :4], ["Z", "z", "x", "y"]),
    "survey.randoms": text(POSITIONS, ["ra", "dec", "z"]),
    "no rows": "x y z\n",
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_wrong_catalogue_is_refused_with_its_cause(cause):
    with pytest.raises(InputError, match=cause):
        read(WRONG[cause])


@pytest.mark.parametrize("form", ["fits", "hdf5", "npy"])
def test_a_truncated_catalogue_is_refused(form):
    if form == "npy":
        np.save("whole.npy", POSITIONS)
    else:
        Table(VALUES, names=NAMES).write(f"whole.{form}", **({"path": "data"} if form == "hdf5" else {}))
    Path("catalogue").write_bytes(Path(f"whole.{form}").read_bytes()[:9000])
    with pytest.raises(InputError, match="truncated"):
        read(None)


def test_a_catalogue_has_a_free_bias_that_a_fit_takes_from_its_power():
    # Counts in cells of a known bias, as a catalogue.
    linear = "model.evolution=linear", "model.likelihood=poisson", "model.redshift=2", "model.shape=16", "model.box=400"
    mock = hdf5.load(run(*linear, "task=simulate", "model.parameters.b1=2", "data.tracer_density=3e-4") / "mock.h5")[0]
    cells = np.repeat(np.indices((16,) * 3).reshape(3, -1).T, mock["data"].ravel(), axis=0)
    np.save("galaxies.npy", 25 * (cells + np.random.default_rng(0).uniform(-0.49, 0.49, cells.shape)))
    assert posed("data.path=galaxies.npy", *linear).settings.model.free == ["Omega_m", "sigma8", "b1", "bn2"]
    fit = hdf5.load(run("data.path=galaxies.npy", *linear, "task=fit", "optimizer.iterations=1") / "fit.h5")[0]
    assert_array_equal(fit["data"], mock["data"])
    assert fit["parameters"]["b1"] == pytest.approx(2, abs=0.25)
    with pytest.raises(InputError, match=r"model\.parameters\.b1 is needed"):
        posed("data.path=galaxies.npy", *linear, "model.free=[sigma8]")


MESH = ("model.box=100", "model.redshift=0", "data.tracer_density=1e-3")


def test_a_mesh_is_read_from_npy_or_hdf5_as_a_density_or_an_overdensity():
    mesh = np.random.default_rng(0).lognormal(size=(4, 5, 6))
    overdensity = mesh / mesh.mean() - 1
    np.save("density.npy", mesh)
    np.save("overdensity.npy", np.asfortranarray(overdensity))
    with h5py.File("mesh.h5", "w") as file:
        file["Delta"], file["parameters/code"] = mesh, "mine"
        file.attrs.update(BoxSize=1e5, units="kpc/h", assignment="cic")
    for name in ("density.npy", "overdensity.npy", "mesh.h5"):
        assert_allclose(data_of(f"data.path={name}", *MESH).observation.data, overdensity)
    assert data_of("data.path=mesh.h5").stated["box"] == 100
    for cause, values in (("neither", np.log(mesh) + 2), (r"index \[0, 0, 0\]", mesh * np.nan)):
        np.save("wrong.npy", values)
        with pytest.raises(InputError, match=cause):
            data_of("data.path=wrong.npy", *MESH)


def test_a_painted_mesh_is_given_white_shot_noise():
    positions = np.random.default_rng(0).uniform(0, 100, (50_000, 3)).astype(np.float32)
    np.save("cic.npy", density(Simulation(32, 100), Particles(positions, positions), "cic"))
    data = data_of("data.path=cic.npy", "data.painted_with=cic", *MESH)
    assert data.stated["assignment"] == "cic"
    assert data.observation.data.var() == pytest.approx(32**3 / 50_000, rel=0.03)
