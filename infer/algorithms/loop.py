"""The one loop that runs fits and chains: it owns the threads, progress, checkpoints and signals."""

import signal
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from typing import Any, Protocol, Self

import jax
import numpy as np
from jax.experimental import multihost_utils

from ..errors import STOP_SIGNALS, Interrupted

type State = dict[str, Any]  # Nested dictionaries of arrays and numbers, as a checkpoint stores them.

_CHUNK_SECONDS = 0.5
_MAX_CHECKPOINT_SHARE = 0.02
# For a step that spans processes: after a signal to stop, and after Slurm's earlier warning of the time limit.
_PATIENCE_SECONDS, _WARNED_PATIENCE_SECONDS = 15, 60


class Job(Protocol):
    """A fit or a chain. Its results must not depend on where chunks and checkpoints fall."""

    name: str
    state: State

    @property
    def placement(self) -> Hashable:
        """The devices that it runs on."""
        ...

    def step(self) -> None:
        """Do a little work, then put a new `state` in place of the old one, which stays valid."""
        ...

    def finished(self) -> bool: ...

    def progress(self) -> tuple[str, int, int]:
        """What it is doing, and how far it has come of how far it must go."""
        ...


class Loop:
    """Calls `save` at most every `checkpoint_seconds`, and `show` with the jobs about twice a second.

    Within its `with` block, a signal is noted and acted on at the next safe point.
    """

    def __init__(
        self, save: Callable[[], None], show: Callable[[Sequence[Job]], None], checkpoint_seconds: float
    ) -> None:
        self._save, self._show, self._checkpoint_seconds = save, show, checkpoint_seconds
        self._next_checkpoint = time.monotonic() + checkpoint_seconds
        self._signal, self._handlers = 0, {}
        self._has_peers = jax.process_count() > 1

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._note) for number in STOP_SIGNALS}
        return self

    def __exit__(self, error_type: Any, *_: Any) -> None:
        try:
            if self._signal and error_type in (None, Interrupted):
                if not self._has_peers:
                    self._save()
                raise Interrupted(self._signal)
        finally:
            for number, handler in self._handlers.items():
                signal.signal(number, handler)

    def run(self, jobs: Sequence[Job], workers: int = 1) -> None:
        """Advance the jobs in turn, `workers` at a time on each placement, until all are finished."""
        if self._has_peers:
            self._run_in_step(jobs)
            return
        pools = {job.placement: ThreadPoolExecutor(workers) for job in jobs}
        try:
            running = {pools[job.placement].submit(self._chunk, job): job for job in jobs if not job.finished()}
            while running:
                done, _ = wait(running, timeout=_CHUNK_SECONDS, return_when=FIRST_COMPLETED)
                if self._signal:  # A step that is under way is abandoned, however long it would take.
                    raise Interrupted(self._signal)
                for future in done:
                    job = running.pop(future)
                    future.result()
                    if not job.finished():
                        running[pools[job.placement].submit(self._chunk, job)] = job
                self._show(jobs)
                if time.monotonic() > self._next_checkpoint:
                    self._checkpoint()
        finally:
            for pool in pools.values():
                pool.shutdown(wait=False, cancel_futures=True)

    def _run_in_step(self, jobs: Sequence[Job]) -> None:
        """Saving a field that spans processes takes them all, so they agree after each step on what to do next."""
        saving = threading.Event()

        def advance() -> None:
            while unfinished := [job for job in jobs if not job.finished()]:
                for job in unfinished:
                    job.step()
                    votes = np.array([self._signal, time.monotonic() > self._next_checkpoint], np.int32)
                    number, due = multihost_utils.process_allgather(votes).max(axis=0).tolist()
                    if number or due:
                        saving.set()
                    if number:
                        self._save()
                        multihost_utils.sync_global_devices("saved")
                        raise Interrupted(number)
                    if due:
                        self._checkpoint()
                        saving.clear()

        pool = ThreadPoolExecutor(1)
        future, waited = pool.submit(advance), 0.0
        pool.shutdown(wait=False)
        while not wait([future], timeout=_CHUNK_SECONDS).done:
            self._show(jobs)
            waited += _CHUNK_SECONDS * bool(self._signal)
            patience = _WARNED_PATIENCE_SECONDS if self._signal == signal.SIGUSR2 else _PATIENCE_SECONDS
            if waited > patience and not saving.is_set():
                raise Interrupted(self._signal)
        future.result()

    def _note(self, number: int, _: Any) -> None:
        self._signal = self._signal or number

    def _chunk(self, job: Job) -> None:
        deadline = time.monotonic() + _CHUNK_SECONDS
        while not (job.finished() or self._signal) and time.monotonic() < deadline:
            job.step()

    def _checkpoint(self) -> None:
        start = time.monotonic()
        self._save()
        now = time.monotonic()
        self._next_checkpoint = now + max(self._checkpoint_seconds, (now - start) / _MAX_CHECKPOINT_SHARE)
