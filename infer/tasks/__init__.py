"""Runs the task that the settings name, in its run folder."""

import errno
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import platformdirs

from ..cluster import devices
from ..compilation.cache import ExecutableCache
from ..compilation.environment import source_digest
from ..compilation.stages import Stages
from ..errors import InputError, Interrupted, RunError
from ..files.run_folder import FIT, REPORT, REPORT_SO_FAR, RunFolder, settings_hash
from ..problems import pose
from ..reporting import console, publish
from ..settings import Settings
from . import combine, completion, fit, sample, simulate
from .session import Session

log = logging.getLogger(__name__)


@contextmanager
def _jax_options(**options: Any) -> Iterator[None]:
    # JAX's own context managers hold for one thread only, and chains run on others.
    previous = {name: getattr(jax.config, name) for name in options}
    try:
        for name, value in options.items():
            jax.config.update(name, value)
        yield
    finally:
        for name, value in previous.items():
            jax.config.update(name, value)


def _cache(settings: Settings) -> ExecutableCache:
    folder = settings.cache_dir or os.environ.get("RETRODICT_CACHE_DIR") or platformdirs.user_cache_dir("retrodict")
    return ExecutableCache(Path(folder).expanduser(), settings.cache_gib * 2**30)


def _run(session: Session, resolved: dict[str, Any], started: float) -> None:
    settings, folder = session.posed.settings, session.folder
    summary = folder.summary()
    completion.refuse_changed_model(session)
    pending = completion.pending_tasks(settings, folder)
    if not pending:
        console.show_notes(session.posed.notes)
        console.show_summary(summary, folder, "This run is finished, and was left as it is.")
        return
    folder.write_settings(resolved)
    for note in (f"Run folder: {folder.path}", *session.posed.notes):
        log.info("%s", note)
    for note in session.problem.notes[len(session.posed.notes) :]:
        log.info("%s", note)

    seconds = {}
    with console.Progress() as progress:
        for task in pending:
            start = time.perf_counter()
            if task == "simulate":
                simulate.simulate(session)
            else:
                {"fit": fit.fit, "sample": sample.sample}[task](session, progress)
            seconds[task] = time.perf_counter() - start
    if not folder.writes:
        return
    completed = summary.get("completed", {}) | {task: completion.limits(settings)[task] for task in pending}
    seconds["total"] = time.perf_counter() - started
    about_run = {"completed": completed, "stages": session.stages.summary(), "seconds": seconds}
    console.show_summary(publish(folder, about_run), folder)


def _compile(session: Session, resolved: dict[str, Any]) -> None:
    for note in session.posed.notes:
        log.info("%s", note)
    for module in (simulate, fit, sample):
        module.rehearse(session)
    console.show_stages(session.stages.summary())
    if session.folder.writes and session.folder.settings() is None:
        session.folder.write_settings(resolved)
        publish(session.folder, {"stages": session.stages.summary()})


def _report(folder: RunFolder) -> Path:
    if folder.settings() is None and combine.runs_in(folder):
        folder = combine.combine(folder)
    if folder.settings() is None or not (folder / FIT).exists():
        raise InputError(f"task=report: {folder.path} holds no fit or draws; give the run's run_dir, or its settings")
    kept = {key: value for key, value in folder.summary().items() if key in ("completed", "stages", "seconds")}
    # A run that is going on will write its own report, which this one must not replace.
    live = folder.is_locked()
    console.show_summary(publish(folder, kept, live), folder, page=REPORT_SO_FAR if live else REPORT)
    return folder.path


def execute(settings: Settings, experiment: str, in_sweep: bool) -> Path:
    """Returns the run folder."""
    started = time.perf_counter()
    given = settings.run_dir and Path(settings.run_dir).expanduser()
    if settings.task == "report" and given and not in_sweep:
        return _report(RunFolder(given))
    # An executable that came from JAX's own cache can be saved and loaded, but then fails.
    with (
        _jax_options(jax_enable_x64=settings.precision == "float64", jax_enable_compilation_cache=False),
        console.logging_to_terminal(),
    ):
        if settings.task != "report":
            devices.start_devices(settings.parallel)
        problem = pose(settings)
        resolved = problem.settings.model_dump() | {
            "checksums": problem.checksums,
            "models_digest": source_digest("models"),
        }
        name = f"{experiment}-{settings_hash(resolved)}"
        path = given if given and not in_sweep else (given or Path("outputs")) / name
        folder = RunFolder(path, writes=jax.process_index() == 0)
        if settings.task == "report":
            return _report(folder)
        folder.refuse_other_runs(resolved)
        with folder.locked():
            folder.refuse_other_runs(resolved)  # One may have come and gone since.
            field_shape = next((labels.shape for labels in problem.groups.values()), ())
            placement = devices.placements(settings.parallel.shards, field_shape)[0]
            stages = Stages(_cache(settings), problem.user_code, settings.task == "compile", placement)
            session = Session(problem, stages, folder)
            try:
                if settings.task == "compile":
                    _compile(session, resolved)
                else:
                    _run(session, resolved, started)
            except InputError:
                raise
            except Exception as error:
                log.error("%s", error, exc_info=not isinstance(error, Interrupted), extra=console.LOG_ONLY)
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise RunError(
                        f"The disk of {folder.path} is full. The same command continues from the last checkpoint."
                    ) from None
                raise
    return folder.path
