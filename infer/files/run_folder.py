"""The folder that holds one run."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from ..errors import InputError
from ..settings import NOT_IN_IDENTITY, flatten
from . import atomic, hdf5

CONFIG, LOG, CHECKPOINT, SUMMARY, REPORT = "config.yaml", "run.log", "checkpoint.h5", "summary.json", "report.html"
REPORT_SO_FAR = "report_so_far.html"
MOCK, FIT, POSTERIOR, FIELDS = "mock.h5", "fit.h5", "posterior.nc", "fields.h5"
GETDIST, FIGURES = "getdist", "report_figures"
_SNAPSHOTS = "snapshot_[0-9][0-9][0-9].hdf5"
_OURS = (CONFIG, CHECKPOINT, SUMMARY, REPORT, MOCK, FIT, POSTERIOR, FIELDS, GETDIST, FIGURES, _SNAPSHOTS)
_UNSTATED = {"parallel.shards": 1}  # What a key means where it is missing, if that is not null.


def _identity(resolved: dict[str, Any]) -> dict[str, Any]:
    stated = {key: value for key, value in flatten(resolved).items() if value != _UNSTATED.get(key)}
    return {key: value for key, value in stated.items() if key not in NOT_IN_IDENTITY}


def difference(stored: dict[str, Any], resolved: dict[str, Any], ignored: tuple[str, ...] = ()) -> str | None:
    """What the `stored` run has that makes it another, in words. Keys that start with one `ignored` do not count."""
    old, new = (_UNSTATED | _identity(settings) for settings in (stored, resolved))
    key = next((key for key in new | old if old.get(key) != new.get(key) and not key.startswith(ignored)), None)
    if key and key.startswith("checksums."):
        return f"other contents of {key.removeprefix('checksums.')}"
    return key and f"{key}={old.get(key)}, not {new.get(key)}".replace("None", "null")


def settings_hash(resolved: dict[str, Any]) -> str:
    """The same for settings that describe the same run."""
    return hashlib.sha256(json.dumps(_identity(resolved), sort_keys=True).encode()).hexdigest()[:10]


class RunFolder:
    """Reading needs no lock, since every file is replaced whole. Of a run's processes, only the first `writes`."""

    def __init__(self, path: Path, writes: bool = True) -> None:
        self.path, self.writes = path, writes

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def settings_text(self) -> str:
        return (self / CONFIG).read_text(encoding="utf-8")

    def settings(self) -> dict[str, Any] | None:
        """The run's resolved settings, or None if this is no run folder."""
        try:
            stored = yaml.safe_load(self.settings_text)
        except (OSError, UnicodeError, yaml.YAMLError):
            return None
        return stored if isinstance(stored, dict) and "checksums" in stored else None

    def summary(self) -> dict[str, Any]:
        try:
            return json.loads((self / SUMMARY).read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError):
            return {}

    def load(self, name: str) -> tuple[hdf5.Tree, dict[str, Any]]:
        """An HDF5 file's datasets and attributes, which are empty if it is not there."""
        return hdf5.load(self / name) if (self / name).exists() else ({}, {})

    def save(self, name: str, tree: hdf5.Tree, **attributes: Any) -> None:
        if self.writes:
            hdf5.save(self / name, self.settings_text, tree, **attributes)

    def write_settings(self, resolved: dict[str, Any]) -> None:
        if self.writes:
            text = yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True, default_flow_style=None)
            atomic.write_text(self / CONFIG, text)

    def refuse_other_runs(self, resolved: dict[str, Any]) -> None:
        stored = self.settings()
        if stored is None:
            # Another of the run's processes might see the first one's new files, and not yet its settings.
            if self.writes and (taken := [path.name for pattern in _OURS for path in self.path.glob(pattern)]):
                raise InputError(f"run_dir: {self.path} is no run folder, and its {taken[0]} would be overwritten")
            return
        if found := difference(stored, resolved):
            raise InputError(f"run_dir: {self.path} holds a run with {found}; choose another run_dir")

    def is_locked(self) -> bool:
        """Whether a run is going on here."""
        try:
            with FileLock(self / ".lock", timeout=0):
                return False
        except Timeout:
            return True

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, keep other writers out, and log to it. The system frees the lock when a process dies."""
        if not self.writes:
            yield
            return
        lock = FileLock(self / ".lock", timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"run_dir: another process is writing to {self.path}") from None
        except OSError as error:
            raise InputError(f"run_dir: cannot write to {self.path}: {error.strerror}") from None
        handler = logging.FileHandler(self / LOG, encoding="utf-8", delay=True)
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        logging.getLogger("retrodict").addHandler(handler)
        try:
            for leftover in (
                path for inside in ("", GETDIST, FIGURES) for path in (self / inside).glob(f".*{atomic.PARTIAL}")
            ):
                leftover.unlink()
            yield
        finally:
            logging.getLogger("retrodict").removeHandler(handler)
            handler.close()
            lock.release()
