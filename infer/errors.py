"""The ways in which a run ends early, short of a bug."""

import signal
from pathlib import Path

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)  # The last is Slurm's warning of the time limit.


class InputError(Exception):
    """Bad settings or a bad file. The command prints the message alone and exits with status 2."""


class RunError(Exception):
    """A run that cannot go on, for a reason that the message explains in full. The status is 1."""


class Interrupted(Exception):
    """A signal stopped the run, and its state is saved. The status is 128 plus the signal's number."""

    def __init__(self, signal_number: int) -> None:
        super().__init__("Interrupted. The same command continues the run.")
        self.signal_number = signal_number


def existing(path: str | Path, key: str) -> Path:
    """The file that the setting `key` names."""
    path = Path(path).expanduser()
    if (path / "fields.h5").is_file():
        raise InputError(f"{key}: {path} is a run's folder; name a file in it, such as {path / 'fields.h5'}")
    if not path.is_file():
        raise InputError(f"{key}: {path} {'is not a file' if path.exists() else 'does not exist'}")
    return path
