"""What the terminal shows."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import rich.progress
from rich.console import Console
from rich.table import Table

from ..algorithms.loop import Job
from ..files.run_folder import REPORT, RunFolder
from .summary import findings, headline, tables

log = logging.getLogger(__name__)
LOG_ONLY = {"log_only": True}
_LINE_SECONDS = 10
_MAX_ROWS = 40
# Names and paths come from users, so nothing in them is markup.
_messages, _results = (
    Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True) for stderr in (True, False)
)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "log_only", False):
            _messages.print(record.getMessage(), style="yellow" if record.levelno > logging.INFO else None)


@contextmanager
def logging_to_terminal() -> Iterator[None]:
    logger, handler = logging.getLogger("retrodict"), _Handler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate, propagated = False, logger.propagate
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagated


class Progress:
    """Bars on a terminal. The log, and output that is not a terminal, get a plain line now and then."""

    def __init__(self) -> None:
        columns = (
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
        )
        self._bars = rich.progress.Progress(
            *columns, console=_messages, transient=True, disable=not _messages.is_terminal
        )
        self._rows: dict[str, rich.progress.TaskID] = {}
        self._next_line = 0.0

    def __enter__(self) -> Self:
        if _messages.is_terminal:
            self._bars.start()
        return self

    def __exit__(self, *_: Any) -> None:
        if _messages.is_terminal:
            self._bars.stop()

    def show(self, jobs: Sequence[Job]) -> None:
        states = {job.name: job.progress() for job in jobs}
        if states.keys() != self._rows.keys():
            for row in self._rows.values():
                self._bars.remove_task(row)
            self._rows, self._next_line = {name: self._bars.add_task(name) for name in states}, 0.0
        for name, (activity, done, total) in states.items():
            self._bars.update(self._rows[name], description=f"{name}: {activity}", completed=done, total=total)
        if time.monotonic() > self._next_line:
            self._next_line = time.monotonic() + _LINE_SECONDS
            line = ", ".join(f"{name}: {activity} {done}/{total}" for name, (activity, done, total) in states.items())
            log.info("%s", line, extra={"log_only": _messages.is_terminal})


def _show_table(titles: list[str], rows: list[list[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(titles):
        table.add_column(title, justify="right" if index else "left")
    for row in rows[:_MAX_ROWS]:
        table.add_row(*row)
    _results.print(table)
    if len(rows) > _MAX_ROWS:
        _results.print(f"… and {len(rows) - _MAX_ROWS} more in summary.json")


def show_summary(summary: dict[str, Any], folder: RunFolder, remark: str = "", page: str = REPORT) -> None:
    if "converged" in summary:
        for titles, rows in tables(summary):
            _show_table(titles, rows)
        for line in findings(summary):
            _results.print(line)
        _results.print(headline(summary), style="bold green" if summary["converged"] else "bold red")
        for fault in summary["faults"]:
            _results.print(f"- {fault}")
        if not remark:
            log.info("%s", " ".join([headline(summary), *summary["faults"]]), extra=LOG_ONLY)
    _results.print(f"{remark} Results: {folder / page if 'converged' in summary else folder.path}".strip())


def show_notes(notes: Sequence[str]) -> None:
    for note in notes:
        _messages.print(note)


def show_stages(stages: dict[str, dict[str, Any]]) -> None:
    rows = [
        [
            name,
            stage["source"],
            *(f"{stage[key]:.2f}" for key in ("trace_s", "compile_s", "load_s")),
            f"{stage['memory_bytes'] / 2**20:.1f}",
        ]
        for name, stage in stages.items()
    ]
    _show_table(["stage", "source", "trace (s)", "compile (s)", "load (s)", "memory (MiB)"], rows)
