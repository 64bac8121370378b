"""A folder of compiled executables, shared by any number of processes.

An entry is its own SHA-256, its key as a line of JSON, and the payload. Nothing here may stop a run.
"""

import contextlib
import json
import logging
import os
import stat
import time
from pathlib import Path

from ..files.atomic import PARTIAL, replacing
from .environment import digest

type Key = dict[str, str]

log = logging.getLogger(__name__)
_SUFFIX = ".retrodict-stage"
_ABANDONED_AFTER = 3600  # Seconds.
_ENTRIES_TO_COMPARE = 50


def _private(status: os.stat_result) -> bool:
    # A payload is a pickle and machine code, so whoever can write one can run anything as this user.
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


class ExecutableCache:
    """Holds at most `limit` bytes, and drops the entries that were used longest ago."""

    def __init__(self, folder: Path, limit: float) -> None:
        self.folder, self.limit = folder, limit
        self._warned = False

    def load(self, stage: str, key: Key) -> bytes | None:
        """The payload, if there is an entry that is whole and that only this user could have written."""
        path = self._path(stage, key)
        try:
            with path.open("rb") as file:
                if not (self._safe() and _private(os.fstat(file.fileno()))):
                    return None
                checksum, content = file.readline().strip(), file.read()
        except OSError:
            return None
        header, _, payload = content.partition(b"\n")
        if checksum != digest(content).encode() or json.loads(header) != key:
            return None
        with contextlib.suppress(OSError):
            path.touch()
        return payload

    def store(self, stage: str, key: Key, payload: bytes) -> None:
        content = json.dumps(key).encode() + b"\n" + payload
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._safe():
                with replacing(self._path(stage, key)) as draft:
                    draft.touch(mode=0o600)
                    draft.write_bytes(digest(content).encode() + b"\n" + content)
                self._trim()
        except OSError as error:
            self._warn(f"Cannot write to the cache {self.folder} ({error.strerror}), so later runs will compile again.")

    def explain_miss(self, stage: str, key: Key) -> str:
        """Why `load` found nothing: what differs from the closest entry for the same stage."""
        if os.path.exists(self._path(stage, key)):
            return "its entry was damaged, or others could write to it"
        differences = []
        for path, _ in self._newest_first(f"{stage}-*{_SUFFIX}")[:_ENTRIES_TO_COMPARE]:
            with contextlib.suppress(OSError, ValueError, AttributeError), path.open("rb") as file:
                file.readline()
                other = json.loads(file.readline())
                differences.append([part for part in key if other.get(part) != key[part]])
        changed = min(differences, key=len, default=None)
        return "changed: " + ", ".join(changed) if changed else "not in the cache yet"

    def _path(self, stage: str, key: Key) -> Path:
        return self.folder / f"{stage}-{digest(json.dumps(key, sort_keys=True))[:32]}{_SUFFIX}"

    def _safe(self) -> bool:
        if _private(self.folder.stat()):
            return True
        self._warn(
            f"Not using the cache {self.folder}: other users can write to it. Run chmod go-w on one that you own."
        )
        return False

    def _newest_first(self, pattern: str) -> list[tuple[Path, os.stat_result]]:
        found = []
        for path in self.folder.glob(pattern):
            with contextlib.suppress(OSError):  # Another process may have just removed it.
                found.append((path, path.stat()))
        return sorted(found, key=lambda entry: -entry[1].st_mtime)

    def _trim(self) -> None:
        total = 0
        for path, status in self._newest_first(f"*{_SUFFIX}"):
            total += status.st_size
            if total > self.limit:
                path.unlink(missing_ok=True)
        for path, status in self._newest_first(f".*{_SUFFIX}.*{PARTIAL}"):
            if time.time() - status.st_mtime > _ABANDONED_AFTER:
                path.unlink(missing_ok=True)

    def _warn(self, message: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning(message)
