"""`task=fit`: the posterior's maximum, and the curvature there."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..algorithms import curvature, lbfgs
from ..algorithms.loop import Loop
from ..algorithms.target import Stream, gradient, key_words
from ..cluster.placement import to_host
from ..errors import RunError
from ..files.run_folder import FIT
from ..reporting.console import Progress
from .session import Session

_MAX_LAPLACE_SIZE = 256
_CLOSE_ENOUGH = 0.05  # In posterior sd, per dimension.


def _job(session: Session) -> lbfgs.Fit:
    settings = session.problem.settings.optimizer
    state = session.checkpoint.get("fit")
    if state is None:
        starts = np.array([session.start(index, hold=True) for index in range(settings.starts or 1)])
        if session.problem.groups:
            # Fields all start at zero, so the later starts are scattered.
            random = np.random.default_rng(key_words(session.problem.settings.seed, Stream.START))
            target = session.target
            for start in starts[1:]:
                start += target.joined(np.zeros(target.scalar_count), random.standard_normal(target.field_size))
        state = lbfgs.initial_state(starts)
    conditions = session.conditions(session.stages, session.observation.data)
    # Only a field's gradient has a known scale. Other models go on until rounding stops them.
    tolerance = settings.tolerance or (0.01 if session.problem.groups else 1e-6)
    return lbfgs.Fit(session.stages, session.fit_target, conditions, tolerance, settings.iterations, state)


@dataclass
class _Gradient:
    """The gradient of a fit's energy, which counts its calls."""

    job: lbfgs.Fit
    calls: int = 0

    def __call__(self, position: np.ndarray) -> np.ndarray:
        return self.with_energy(position)[1]

    def with_energy(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.calls += 1
        whole = replace(self.job.target, holds_scalars=False)
        return to_host(self.job.stages.run(gradient, whole, self.job.conditions, position)[:2])


def _laplace(session: Session, job: lbfgs.Fit, slope_at: _Gradient) -> tuple[dict[str, Any], dict[str, Any]]:
    position, energy, _ = job.best()
    found = curvature.laplace(slope_at, position, energy)
    if found is None:
        return {}, {"converged": False, "definite": False}
    # Differences over one sd along each axis of the Gaussian carry it into the model's own units.
    ahead, behind = (
        [session.outputs(session.record(job.conditions, position + sign * axis))[0] for axis in found.root.T]
        for sign in (1, -1)
    )
    errors = {
        name: np.sqrt(sum((a[name] - b[name]) ** 2 / 4 for a, b in zip(ahead, behind, strict=True)))
        for name in ahead[0]
    }
    converged = found.distance < _CLOSE_ENOUGH * np.sqrt(len(position))
    return {"errors": errors}, {"converged": converged, "definite": True, "log_evidence": found.log_evidence}


def _diagonal(
    session: Session, job: lbfgs.Fit, slope_at: _Gradient, sites: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, Any]]:
    (position, _, slope), settings = job.best(), session.problem.settings
    # Undoing the model's preconditioner gives the Hessian in its white noise.
    field_weights = sites["_stiffness"].ravel() ** 2 if "_stiffness" in sites else np.ones(job.target.field_size)
    weights = job.target.joined(np.full(job.target.scalar_count, not job.target.holds_scalars), field_weights)
    weights = weights.astype(position.dtype)
    found = curvature.diagonal(
        slope_at, position, weights, settings.optimizer.probes, key_words(settings.seed, Stream.HOST)
    )
    diagonal = {name.lstrip("_"): part for name, part in job.target.split(found.diagonal).items() if part.any()}
    # Kinks in the assignment keep single components of a field's gradient from vanishing, so their rms decides.
    # Other models' gradients have no scale until their curvature gives one.
    scaled, limit = (
        (job.target.parts(slope)[1], job.tolerance)
        if session.problem.groups
        else (slope / np.sqrt(np.abs(found.diagonal)), _CLOSE_ENOUGH)
    )
    rms = float(np.sqrt(np.mean(scaled.astype(float) ** 2)))
    attributes = {
        "converged": rms <= limit,
        "gradient_rms": rms,
        "hessian_trace": found.trace,
        "hessian_trace_error": found.trace_error,
    }
    return {"hessian_diagonal": diagonal}, attributes


def rehearse(session: Session) -> None:
    job = _job(session)
    job.step()
    _Gradient(job)(job.best()[0])
    session.record(job.conditions, job.best()[0])


def fit(session: Session, progress: Progress) -> None:
    problem, job = session.problem, _job(session)
    interval = problem.settings.checkpoint_seconds
    with Loop(lambda: session.save_checkpoint(fit=job.state), progress.show, interval) as loop:
        loop.run([job])
    position, energy, _ = job.best()
    if not np.isfinite(energy):
        raise RunError(
            "The model's log density or its gradient is not finite at any start; check the priors and the data"
        )
    session.save_checkpoint(fit=job.state)

    sites = session.record(job.conditions, position)
    values, fields = session.outputs(sites)
    small = not problem.groups and job.target.size <= _MAX_LAPLACE_SIZE
    slope_at = _Gradient(job)
    datasets, attributes = _laplace(session, job, slope_at) if small else _diagonal(session, job, slope_at, sites)
    if bands := problem.about.get("residual_bands"):
        attributes["residual_power"] = np.average(sites["residual_power"], weights=[band["count"] for band in bands])
    stated = {name: np.asarray(value) for name, value in problem.values.items()}
    observation = session.observation
    session.folder.save(
        FIT,
        datasets
        | problem.stored
        | {
            "parameters": values | stated if problem.groups else stated | values,
            "fields": fields,
            "data": observation.data.astype(position.dtype),
            "truth": observation.truth,
            "start_energies": job.state["objective_value"],
        },
        **attributes,
        iterations=int(job.state["num_iterations"]),
        exhausted=int(job.state["num_iterations"]) >= job.iterations,
        gradient_evaluations=int(job.state["num_objective_evaluations"]) * len(job.state["position"]) + slope_at.calls,
        about=json.dumps(problem.about | {"fitted": [] if problem.groups else list(values), "notes": problem.notes}),
    )


def still_holds(session: Session) -> bool:
    """Whether the model gives the checkpoint's fit the energy that it had."""
    job = _job(session)
    position, stored, _ = job.best()
    energy = float(_Gradient(job).with_energy(position)[0])
    return abs(energy - stored) <= 0.01 + 1e-5 * abs(stored)
