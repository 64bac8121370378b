"""`task=sample`: chains in parallel, until they have converged or reached their limit."""

import logging
import math

import numpy as np

from ..algorithms import chain, tally
from ..algorithms.chain import Chain
from ..algorithms.loop import Loop, State
from ..algorithms.target import Conditions
from ..cluster.devices import chains_at_once, placements
from ..files.posterior import SPECTRA, Draws, save_draws
from ..files.run_folder import FIELDS
from ..reporting import verdict
from ..reporting.console import Progress
from .session import Session

log = logging.getLogger(__name__)
_FIRST_CHECK, _CHECK_GROWTH = 50, 1.15


def _groups(session: Session) -> np.ndarray:
    """The group of each field value. Where a problem names none, each value is its own."""
    groups = [np.zeros(0, int)]
    for name, shape in session.target.fields:
        labels = session.problem.groups.get(name, np.arange(math.prod(shape)))
        groups.append(np.ravel(labels) + groups[-1].max(initial=-1) + 1)
    return np.concatenate(groups).astype(np.int32)


def _data(session: Session) -> np.ndarray:
    observation = session.observation
    return observation.data if observation.with_noise is None else observation.with_noise


def _chains(session: Session) -> list[Chain]:
    settings, groups = session.problem.settings, _groups(session)
    available = placements(settings.parallel.shards, session.stages.placement.field_shape)
    devices = [session.stages.on(placement) for placement in available[: settings.sampler.chains]]
    conditions = [session.conditions(stages, _data(session)) for stages in devices]
    thinning = session.problem.thinning
    first_share = thinning.first_share(_data(session)) if thinning else 1.0

    def thinned(conditions: Conditions, share: float, random: np.random.Generator) -> Conditions:
        assert thinning
        return Conditions(*thinning(conditions.inputs, _data(session), share, random), conditions.baseline)

    chains = []
    for index in range(settings.sampler.chains):
        state = session.checkpoint.get("chains", {}).get(str(index))
        if state is None:
            start = session.start(index, hold=False)
            state = chain.initial_state(start, session.outputs(session.record(conditions[0], start))[0])
        stages, on_device = devices[index % len(devices)], conditions[index % len(devices)]
        chains.append(
            Chain(
                stages,
                session.target,
                on_device,
                settings.sampler,
                settings.seed,
                index,
                session.fit_target,
                groups,
                session.problem.fields,
                first_share,
                thinned,
                state,
            )
        )
    return chains


def _draws(session: Session, states: list[State]) -> Draws:
    tallies, settings = [state["tally"] for state in states], session.problem.settings
    values = tally.stacked(tallies, "values")
    spectra = {name: values.pop(name) for name in SPECTRA if name in values}
    starts = {name: np.array([[state["start"][name]] for state in states]) for name in values}
    about = session.problem.about | {
        "sampler": settings.sampler.name,
        "size": session.target.size,
        "latents": [name for name, _ in session.target.scalars + session.target.fields],
        "warmup_gradients": int(sum(state["warmup_gradients"] for state in states)),
    }
    return Draws(values, spectra, tally.stacked(tallies, "statistics"), starts, about)


def _save(session: Session, chains: list[Chain]) -> None:
    states = [job.state for job in chains]
    session.save_checkpoint(chains={str(index): state for index, state in enumerate(states)})
    if session.folder.writes and all(state["tally"]["count"] for state in states):
        precision = session.problem.settings.precision
        save_draws(session.folder, _draws(session, states))
        fields = tally.pooled_fields([state["tally"] for state in states], precision)
        session.folder.save(FIELDS, fields | {"data": _data(session).astype(precision)})


def rehearse(session: Session) -> None:
    for job in {job.placement: job for job in _chains(session)}.values():
        job.rehearse()


def _run_until_mixed(session: Session, chains: list[Chain], loop: Loop) -> None:
    settings = session.problem.settings
    workers = chains_at_once(settings.parallel.shards, len({job.placement for job in chains}))
    reached = int(max(job.state["tally"]["count"] for job in chains))
    limit, target_ess = max(settings.sampler.draws, reached), settings.sampler.target_ess
    # The checks fall at fixed numbers of draws, so a run that was interrupted stops where an unbroken one does.
    until = _FIRST_CHECK if target_ess else limit
    while True:
        if until >= reached:
            for job in chains:
                job.until = min(until, limit)
            loop.run(chains, workers)
            if until >= limit:
                break
            ess, r_hat = verdict.worst_mixing(_draws(session, [job.state for job in chains]))
            log.info("%d draws a chain: lowest ESS %.0f of %g, highest R-hat %.3f", until, ess, target_ess, r_hat)
            if ess >= (target_ess or 0) and r_hat < verdict.MAX_R_HAT:
                break
        until = round(until * _CHECK_GROWTH)


def sample(session: Session, progress: Progress) -> None:
    chains = _chains(session)
    with Loop(lambda: _save(session, chains), progress.show, session.problem.settings.checkpoint_seconds) as loop:
        _run_until_mixed(session, chains, loop)
        _save(session, chains)
