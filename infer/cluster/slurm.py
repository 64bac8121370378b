"""What a job that submitit started owes to Slurm and to the process that submitted it."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from ..errors import InputError
from ..files.atomic import replacing


def is_submitted() -> bool:
    return "SUBMITIT_FOLDER" in os.environ


def asked_for_gpus(launcher: Any) -> bool:
    """By the launcher's settings, or by a job script of the user's."""
    if is_submitted():
        keys = ("gpus_per_node", "gpus_per_task")
        return any(launcher.get(key) for key in keys) or "gpu" in (launcher.get("gres") or "")
    return "SLURM_JOB_GPUS" in os.environ or "SLURM_STEP_GPUS" in os.environ


def announce(jobs: int, folder: str) -> None:
    if not shutil.which("sbatch"):
        raise InputError("hydra/launcher=slurm needs Slurm's sbatch, which is not on the PATH")
    print(f"Submitting {jobs} job{'s' * (jobs > 1)}, with logs in {folder}.", file=sys.stderr)
    print("Waiting for the end. Ctrl-C stops only the waiting; scancel stops a job.", file=sys.stderr)


def explain(error: Exception) -> str:
    """One of submitit's errors, without the logs that it quotes."""
    if failed := re.match(r"(?s).*?-{20,}\n(.*?)\n-{20,}\n.* - (.*)", str(error)):
        return f"A job failed: {failed[1]} Its log is {failed[2]}. Any others go on."
    return str(error).split("Error stream produced")[0]


def report_failure(message: str) -> None:
    """Tell the submitter. Hydra would hand it the failure as a result, and Slurm would show the job as completed."""
    import submitit
    from submitit.core import utils

    job = submitit.JobEnvironment()
    # It waits to hear from every task, and JAX kills the others as soon as the first has left.
    for task in range(job.num_tasks):
        path = utils.JobPaths(job.paths.folder, job.job_id, task).result_pickle
        if not path.exists():
            with replacing(path) as draft:
                utils.cloudpickle_dump(("error", message), draft)


def _is_cancelled() -> bool:
    """Requeueing and preemption also send SIGTERM, and the submitter should wait those out."""
    shown = subprocess.run(["scontrol", "show", "job", os.environ["SLURM_JOB_ID"]], capture_output=True, text=True)
    restarts = os.environ.get("SLURM_RESTART_COUNT", "0")
    return {"JobState=COMPLETING", f"Restarts={restarts}"} <= set(shown.stdout.split())


def after_signal(number: int, submitit_handler: Callable[..., Any]) -> None:
    """Once the run's state is saved: requeue at the warning of the time limit, or report a cancellation."""
    from submitit.core.utils import UncompletedJobError

    if number == signal.SIGUSR2:
        try:
            submitit_handler(number, None)
        except SystemExit:
            pass  # It has requeued the job.
        except UncompletedJobError as error:
            report_failure(f"{error} The same command continues the run.")
    elif _is_cancelled():
        report_failure("The job was cancelled, or ran out of time. The same command continues the run.")
