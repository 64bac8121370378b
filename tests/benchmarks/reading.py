"""The time and memory to check and paint a catalogue of 10⁶ and of 10⁷ objects on 64³ cells, in each format."""

import os
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from astropy.table import Table
from retrodict.infer.cli import settings_from
from retrodict.infer.compilation.cache import ExecutableCache
from retrodict.infer.compilation.stages import Stages
from retrodict.infer.problems import pose

from .timing import header, in_new_process, peak_growth, row

FORMATS = ("gadget", "hdf5", "fits", "npy", "csv")
BOX, BLOCK = 500.0, 10**5


def write(path, form, count):
    positions = np.random.default_rng(0).uniform(0, BOX, (count, 3)).astype(np.float32)
    if form == "csv":
        Table(positions[:BLOCK], names=list("xyz")).write(path, format="csv", overwrite=True)
        names, rows = path.read_text().split("\n", 1)
        path.write_text(f"{names}\n{rows * max(count // BLOCK, 1)}")
    elif form == "fits":
        Table({"pos": positions}).write(path, format="fits", overwrite=True)
    elif form == "npy":
        np.save(path, positions)
    else:
        with h5py.File(path, "w") as file:
            file["PartType1/Coordinates" if form == "gadget" else "pos"] = positions
            file.create_group("Header").attrs.update(BoxSize=BOX, Redshift=0.0, NumPart_Total=[0, count])


def measure(small, path, cache):
    """Seconds and MiB, once a small file has brought in the libraries and the stage."""
    stages = Stages(ExecutableCache(Path(cache), 2**30))

    def paint(path):
        stated = f"model.box={BOX}", "model.redshift=0", "model.shape=64", "data.length_unit=Mpc/h"
        pose(settings_from(f"data.path={path}", *stated)).observe(stages)

    paint(small)
    start = time.perf_counter()
    memory = peak_growth(lambda: paint(path))
    return time.perf_counter() - start, memory


def main(formats):
    header("format", "10⁶ (s)", "10⁷ (s)", "ratio", "10⁶ (MiB)", "10⁷ (MiB)")
    with tempfile.TemporaryDirectory() as folder:
        for form in formats:
            small, large = (Path(folder, f"{name}.{form}") for name in ("small", "large"))
            write(small, form, 2000)
            results = []
            for count in (10**6 + 1, 10**7 + 1):  # A cube would pass for a lattice.
                write(large, form, count)
                results.append(in_new_process(measure, *map(os.fspath, (small, large, Path(folder, "cache")))))
            (fast, little), (slow, much) = results
            row(form, fast, slow, slow / fast, round(little), round(much))


if __name__ == "__main__":
    main(sys.argv[1:] or FORMATS)
