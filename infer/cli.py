"""The `retrodict` command, and the same from Python. Only this module knows Hydra."""

import difflib
import os
import re
import signal
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from .. import __version__
from .cluster import slurm
from .errors import STOP_SIGNALS, InputError, Interrupted, RunError
from .settings import Settings, flatten, validate

_CONFIG_MODULE = "retrodict.conf"
_BAD_SETTINGS = (InputError, HydraException, OmegaConfBaseException, YAMLError)


def _settings(config: DictConfig) -> Settings:
    keys = [str(key) for key in config if key != "hydra"]
    return validate(Settings, OmegaConf.to_container(OmegaConf.masked_copy(config, keys), resolve=True))


def _uses_slurm(state: Any) -> bool:
    return state.launcher["_target_"].endswith("SlurmLauncher")


def _execute(config: DictConfig, state: Any) -> Path:
    """Run one job. `state` is Hydra's own part of its settings."""
    settings = _settings(config)
    if _uses_slurm(state) and state.mode != RunMode.MULTIRUN:
        raise InputError("hydra/launcher=slurm needs -m, even for one job: retrodict -m hydra/launcher=slurm …")
    if settings.parallel.require_gpu is None:
        settings = settings.updated(
            parallel=settings.parallel.updated(require_gpu=slurm.asked_for_gpus(state.launcher))
        )
    from .tasks import execute  # Late, so that a mistake in the settings is reported at once.

    # A user's model may lie beside their settings, or where they run the command.
    folders = [source.path for source in state.runtime.config_sources if source.schema == "file"]
    sys.path += [folder for folder in [*folders, os.getcwd()] if folder not in sys.path]
    experiment = Path(state.runtime.choices.get("experiment") or "default").name
    return execute(settings, experiment, in_sweep=state.mode == RunMode.MULTIRUN)


def _leave(status: int) -> NoReturn:
    """At once: Hydra would carry on with a sweep, and Python would wait for an abandoned step or for other tasks."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _job(config: DictConfig) -> None:
    from hydra.core.hydra_config import HydraConfig

    submitit_handler: Any = signal.getsignal(signal.SIGUSR2)

    def stop(number: int, _: Any = None) -> NoReturn:
        """Outside a fit or a chain, all that is finished is on the disk already."""
        for other in STOP_SIGNALS:
            signal.signal(other, signal.SIG_IGN)
        print(Interrupted(number), file=sys.stderr)
        if slurm.is_submitted():
            slurm.after_signal(number, submitit_handler)
        # If another task failed first, Slurm might end the one that is requeueing the job.
        _leave(0 if slurm.is_submitted() and int(os.environ.get("SLURM_PROCID", 0)) else 128 + number)

    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    try:
        _execute(config, HydraConfig.get())
    except Interrupted as interruption:
        stop(interruption.signal_number)
    except Exception as error:
        expected = isinstance(error, InputError | RunError | OmegaConfBaseException)
        if not expected:
            traceback.print_exc()
        status = _refuse(error) if expected else 1
        if slurm.is_submitted():
            slurm.report_failure(_one_line(error) if expected else f"{type(error).__name__}: {_one_line(error)}")
        _leave(status)


def _compose(overrides: tuple[str, ...]) -> DictConfig:
    with hydra.initialize_config_module(_CONFIG_MODULE, version_base="1.3"):
        try:
            return hydra.compose("config", list(overrides), return_hydra_config=True)
        except _BAD_SETTINGS as error:
            raise InputError(_one_line(error)) from None


def settings_from(*overrides: str) -> Settings:
    """The settings that `retrodict *overrides` would have."""
    return _settings(_compose(overrides))


def run(*overrides: str) -> Path:
    """Do what `retrodict *overrides` does, in this process, and return the run folder."""
    config = _compose(overrides)
    return _execute(config, config.hydra)


class CheckSweep(Callback):
    """Checks the settings of every job of a sweep before Hydra writes or starts anything."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        from hydra._internal.core_plugins.basic_sweeper import BasicSweeper

        try:
            overrides = OverridesParser.create().parse_overrides(list(config.hydra.overrides.task))
            jobs = BasicSweeper.split_arguments(overrides, None)[0]
            for job in jobs:
                _settings(hydra.compose(kwargs["config_name"], job)).refuse_missing_files()
            if _uses_slurm(config.hydra):
                slurm.announce(len(jobs), config.hydra.sweep.dir)
        except _BAD_SETTINGS as error:
            # Hydra turns a callback's exceptions into warnings.
            sys.exit(_refuse(error))


def _one_line(error: BaseException) -> str:
    message = str(error).strip() or str(error.__cause__)
    if unknown := re.match(r"Could not override '(.+?)'\.", message):
        defaults = Path(__file__).parents[1] / "conf"
        known = flatten(OmegaConf.to_container(OmegaConf.load(defaults / "config.yaml")))  # pyright: ignore
        known |= flatten(OmegaConf.to_container(OmegaConf.load(defaults / "model/field.yaml")), "model.")  # pyright: ignore
        known = sorted({*known, "experiment", "model", "model/system", "sampler"} - {unknown[1]})
        elsewhere = [key for key in known if key.endswith("." + unknown[1].rpartition(".")[2])]
        similar = difflib.get_close_matches(unknown[1], known, 1, 0.85) or elsewhere
        hint = f"did you mean {similar[0]}?" if similar else "--help lists them, and +key=value adds an entry"
        return f"{unknown[1]}: there is no such setting; {hint}"
    if "missing EQUAL" in message:
        return "each argument must be key=value, such as task=fit"
    message = re.split(r"\n\s*(?:Config search path|See https://|full_key)", message)[0]
    return " ".join(message.split())


def _refuse(error: BaseException) -> int:
    print(f"retrodict: {_one_line(error)}", file=sys.stderr)
    return 1 if isinstance(error, RunError) else 2


def main() -> int:
    """Exit with 0 when done, 2 for bad settings or input, and another status for a failed or interrupted run."""
    if sys.argv[1:] == ["--version"]:  # Hydra would give its own.
        print(f"retrodict {__version__}")
        return 0
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Otherwise Hydra prints its own trace and exits with 1.
    try:
        hydra.main(f"pkg://{_CONFIG_MODULE}", "config", "1.3")(_job)()
    except _BAD_SETTINGS as error:
        return _refuse(error)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if type(error).__module__.startswith("submitit"):
            return _refuse(RunError(slurm.explain(error)))
        traceback.print_exc()
        return 1
    return 0
