import errno
import os
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from retrodict.infer.compilation.cache import ExecutableCache
from retrodict.infer.files import hdf5

from .conftest import COMMAND, command, summary_of

KEY = {"shapes": "(3,)", "XLA flags": ""}
MOCK = ("task=simulate", "model.shape=8", "model.steps=2", "cache_dir=cache")


@pytest.fixture
def cache(tmp_path):
    cache = ExecutableCache(tmp_path / "cache", limit=3500)
    cache.store("stage", KEY, b"payload")
    return cache


def entry_of(cache):
    (entry,) = cache.folder.iterdir()
    return entry


def test_a_miss_says_what_changed(cache):
    assert cache.load("stage", KEY) == b"payload"
    assert cache.load("stage", KEY | {"XLA flags": "-x"}) is None
    assert cache.explain_miss("stage", KEY | {"XLA flags": "-x"}) == "changed: XLA flags"


def test_no_flipped_bit_and_no_truncation_goes_unseen(cache):
    entry = entry_of(cache)
    content = entry.read_bytes()
    for place in range(len(content)):
        for damaged in (content[:place], content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]):
            entry.write_bytes(damaged)
            assert cache.load("stage", KEY) is None
    assert "damaged" in cache.explain_miss("stage", KEY)


@pytest.mark.parametrize("mode", [0o770, 0o707])
@pytest.mark.parametrize("part", ["folder", "entry"])
def test_nothing_is_loaded_that_others_can_write(cache, part, mode):
    (cache.folder if part == "folder" else entry_of(cache)).chmod(mode)
    assert cache.load("stage", KEY) is None


def test_nothing_is_loaded_that_another_user_owns(cache, monkeypatch):
    if os.geteuid() == 0:
        os.chown(entry_of(cache), 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: 12345)
    assert cache.load("stage", KEY) is None


def test_the_size_is_bounded_and_only_old_entries_of_ours_go(cache):
    (cache.folder / "notes.txt").write_bytes(bytes(9000))
    for index in range(8):
        cache.store("stage", {"n": str(index)}, bytes(1000))
        for path in cache.folder.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 10))
        assert cache.load("stage", KEY) == b"payload"
    assert [index for index in range(8) if cache.load("stage", {"n": str(index)})] == [5, 6, 7]
    assert (cache.folder / "notes.txt").exists()


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_folder_only_warns(cache, monkeypatch, caplog, code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(Path, "write_bytes", fail)
    cache.store("other", KEY, b"payload")
    assert os.strerror(code) in caplog.text
    assert entry_of(cache).name.startswith("stage")


def sources(folder):
    return {stage["source"] for stage in summary_of(folder)["stages"].values()}


def positions(folder):
    with h5py.File(Path(folder, "snapshot_000.hdf5")) as file:
        return file["PartType1/Coordinates"][()].tobytes()


def test_processes_at_once_and_damaged_entries_all_give_the_same_result():
    processes = [
        subprocess.Popen([COMMAND, *MOCK, f"run_dir=at_once_{index}"], stderr=subprocess.DEVNULL) for index in range(4)
    ]
    assert [process.wait() for process in processes] == [0] * 4
    assert command(*MOCK, "run_dir=warm").returncode == 0
    assert sources("warm") == {"cache"}

    first, *others = Path("cache").iterdir()
    first.write_bytes(first.read_bytes()[:-100])
    for entry in others:
        content = bytearray(entry.read_bytes())
        content[len(content) // 2] ^= 4
        entry.write_bytes(content)
    assert "damaged" in command(*MOCK, "run_dir=damaged").stderr
    assert command(*MOCK, "run_dir=repaired").returncode == 0
    assert (sources("damaged"), sources("repaired")) == ({"compiled"}, {"cache"})
    assert (
        len(
            {
                positions(folder)
                for folder in ["warm", "damaged", "repaired", *(f"at_once_{index}" for index in range(4))]
            }
        )
        == 1
    )


def test_after_task_compile_a_new_process_traces_and_compiles_nothing():
    settings = ["model.shape=8", "model.steps=2", "sampler.chains=2", "sampler.warmup=2"]
    compiled = command(*settings, "task=compile")
    assert compiled.returncode == 0
    assert "nuts" in compiled.stdout
    assert "memory" in compiled.stdout
    others = [
        "seed=3",
        "data.seed=4",
        "model.parameters.h=0.7",
        "model.priors.sigma8.sd=0.3",
        "sampler.draws=5",
        "run_dir=warm",
    ]
    script = f"""
import jax.monitoring
from retrodict.infer import run
events = []
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **details: events.append((event, details)))
run(*{settings + others})
assert not [event for event in events if "/compile/" in event[0]], events
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert sources("warm") == {"cache"}


def test_an_edit_to_what_a_users_model_imports_gives_a_new_result():
    Path("mine.py").write_text(
        "import numpyro, numpyro.distributions as dist\nfrom helper import CENTRE\n"
        "def model(data):\n    x = numpyro.sample('x', dist.Normal(CENTRE[::1000].sum(), 1))\n"
        "    numpyro.sample('data', dist.Normal(x, 1), obs=data)\n"
    )
    results = []
    for last in (0, 1000, 0):
        Path("helper.py").write_text(f"import jax.numpy as jnp\nCENTRE = jnp.zeros(5001).at[3000].set({last})\n")
        folder = f"run_{len(results)}"
        assert (
            command("model=custom", "model._target_=mine.model", "task=simulate", f"run_dir={folder}").returncode == 0
        )
        results.append((round(hdf5.load(Path(folder, "mock.h5"))[0]["data"] / 1000), sources(folder)))
    assert results == [(0, {"compiled"}), (1, {"compiled"}), (0, {"cache"})]
    assert (
        "other contents of model._target_"
        in command("model=custom", "model._target_=mine.model", "task=simulate", "run_dir=run_1").stderr
    )
