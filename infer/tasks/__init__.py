"""Runs the task that the settings name, in its run folder."""

import errno
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import platformdirs

from ..compilation.cache import ExecutableCache
from ..compilation.stages import Stages
from ..errors import InputError, Interrupted, RunError
from ..files.run_folder import CHECKPOINT, FIT, POSTERIOR, RunFolder, settings_hash
from ..problems import pose
from ..reporting import console, publish
from ..settings import Settings
from . import fit, sample, simulate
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


def _limits(settings: Settings) -> dict[str, Any]:
    """For each task that this run includes, the limits on its length. None is no limit."""
    limits: dict[str, Any] = (
        {"simulate": []} if settings.task == "simulate" else {"fit": [settings.optimizer.iterations]}
    )
    return limits | (
        {"sample": [settings.sampler.draws, settings.sampler.target_ess]} if settings.task == "sample" else {}
    )


def _pending(settings: Settings, folder: RunFolder) -> list[str]:
    """The tasks that the folder has not yet done to these limits."""
    completed = folder.summary().get("completed", {})

    def is_done(task: str, limits: list[Any]) -> bool:
        pairs = zip(completed.get(task, []), limits, strict=False)
        return task in completed and all(old is None or (new is not None and old >= new) for old, new in pairs)

    pending = [task for task, limits in _limits(settings).items() if not is_done(task, limits)]
    results = [name for name in (FIT, POSTERIOR) if (folder / name).exists()]
    if results and pending and settings.task != "simulate" and not (folder / CHECKPOINT).exists():
        raise InputError(
            f"run_dir: {folder.path} has {results[-1]} but no {CHECKPOINT} to continue from; choose another run_dir"
        )
    return pending


def _run(session: Session, resolved: dict[str, Any], started: float) -> None:
    settings, folder = session.problem.settings, session.folder
    summary = folder.summary()
    pending = [] if settings.task == "compile" else _pending(settings, folder)
    if not pending and settings.task != "compile":
        console.show_summary(summary, folder, "This run is finished, and was left as it is.")
        return
    if pending or not summary.get("completed"):
        folder.write_settings(resolved)
    for note in (f"Run folder: {folder.path}", *session.problem.notes):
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
    if settings.task == "compile":
        for module in (simulate, fit, sample):
            module.rehearse(session)
    stages = {name: asdict(record) for name, record in session.stages.records.items()}
    if settings.task == "compile":
        console.show_stages(stages)
        if summary.get("completed"):
            return
    completed = summary.get("completed", {}) | {task: _limits(settings)[task] for task in pending}
    seconds["total"] = time.perf_counter() - started
    summary = publish(folder, {"completed": completed, "stages": stages, "seconds": seconds})
    if pending:
        console.show_summary(summary, folder)


def _report(folder: RunFolder) -> None:
    if folder.settings() is None or not (folder / FIT).exists():
        raise InputError(f"task=report: {folder.path} holds no fit or draws; give the run's run_dir, or its settings")
    kept = {key: value for key, value in folder.summary().items() if key in ("completed", "stages", "seconds")}
    console.show_summary(publish(folder, kept), folder)


def execute(settings: Settings, experiment: str, in_sweep: bool) -> Path:
    """Returns the run folder."""
    started = time.perf_counter()
    given = settings.run_dir and Path(settings.run_dir).expanduser()
    if settings.task == "report" and given and not in_sweep:
        _report(RunFolder(given))
        return given
    if settings.task == "simulate" and settings.data.path is not None:
        raise InputError("task=simulate draws a mock, so it takes no data.path")
    # An executable that came from JAX's own cache can be saved and loaded, but then fails.
    with (
        _jax_options(jax_enable_x64=settings.precision == "float64", jax_enable_compilation_cache=False),
        console.logging_to_terminal(),
    ):
        problem = pose(settings)
        resolved = problem.settings.model_dump() | {"checksums": problem.checksums}
        name = f"{experiment}-{settings_hash(resolved)}"
        folder = RunFolder(given if given and not in_sweep else (given or Path("outputs")) / name)
        if settings.task == "report":
            _report(folder)
            return folder.path
        folder.refuse_other_runs(resolved)
        with folder.locked():
            folder.refuse_other_runs(resolved)  # One may have come and gone since.
            stages = Stages(_cache(settings), problem.user_code, rehearsal=settings.task == "compile")
            try:
                _run(Session(problem, stages, folder), resolved, started)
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
