import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import settings
from retrodict.infer import run
from retrodict.infer.cli import settings_from
from retrodict.infer.problems import pose
from retrodict.infer.problems.field_input import read_field_data

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

COMMAND = str(Path(sys.executable).with_name("retrodict"))


@pytest.fixture(scope="session", autouse=True)
def cache_dir(tmp_path_factory):
    """One cache for all tests and workers, and never the user's."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "executables"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RETRODICT_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(autouse=True)
def figures_on_request(request, monkeypatch):
    """They take longer than most of these runs."""
    if not request.node.get_closest_marker("figures"):
        monkeypatch.setattr("retrodict.infer.reporting.page._SECTIONS", [])


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


def command(*arguments, env=None):
    """Run the installed command in a new process."""
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, env=os.environ | (env or {}))


def posed(*overrides):
    return pose(settings_from(*overrides))


def data_of(*overrides):
    settings = settings_from(*overrides)
    return read_field_data(settings, settings.model)


def rows_of(tracers):
    """Positions, velocities and weights."""
    return [np.concatenate(column) for column in zip(*(chunk[:3] for chunk in tracers.chunks(True)), strict=True)]


def summary_of(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def run_summary(*overrides):
    return summary_of(run(*overrides))


@contextmanager
def counting_compiles():
    """Yields a list that gains an entry for everything that JAX compiles."""
    compiled = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            compiled.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield compiled
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
