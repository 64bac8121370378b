"""What a run folder has already done, and whether that can be built on."""

from typing import Any

from ..compilation.environment import source_digest
from ..errors import InputError
from ..files.run_folder import CHECKPOINT, FIT, MOCK, POSTERIOR, RunFolder
from ..settings import Settings
from . import fit
from .session import Session


def limits(settings: Settings) -> dict[str, list[Any]]:
    """For each task that this run includes, the limits on its length. None is no limit."""
    fitting = {"fit": [settings.optimizer.iterations]}
    sampling = {"sample": [settings.sampler.draws, settings.sampler.target_ess]}
    return {"simulate": {"simulate": []}, "fit": fitting, "sample": fitting | sampling}.get(settings.task, {})


def pending_tasks(settings: Settings, folder: RunFolder) -> list[str]:
    """The tasks that the folder has not yet done to these limits."""
    completed = folder.summary().get("completed", {})

    def is_done(task: str, wanted: list[Any]) -> bool:
        pairs = zip(completed.get(task, []), wanted, strict=False)
        return task in completed and all(old is None or (new is not None and old >= new) for old, new in pairs)

    pending = [task for task, wanted in limits(settings).items() if not is_done(task, wanted)]
    results = [name for name in (FIT, POSTERIOR) if (folder / name).exists()]
    if results and pending and settings.task != "simulate" and not (folder / CHECKPOINT).exists():
        raise InputError(
            f"run_dir: {folder.path} has {results[-1]} but no {CHECKPOINT} to continue from; choose another run_dir"
        )
    return pending


def refuse_changed_model(session: Session) -> None:
    """Results must not outlive an edit to a built-in model, though they may an upgrade that leaves it the same."""
    folder = session.folder
    stored = (folder.settings() or {}).get("models_digest")
    if stored == source_digest("models") or not any((folder / name).exists() for name in (MOCK, FIT, CHECKPOINT)):
        return
    if not (session.checkpoint.get("fit", {}).get("num_iterations") and fit.still_holds(session)):
        raise InputError(
            f"run_dir: retrodict's models have changed since {folder.path} was run; choose another run_dir, "
            "or see its results with task=report"
        )
