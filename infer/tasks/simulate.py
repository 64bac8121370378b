"""`task=simulate`: a mock or an inferred field and, for a field, its particles at each requested redshift."""

import logging
from collections.abc import Iterator

import numpy as np

from ...models import Particles, snapshots
from ...models.field import FieldModel, cosmology_of
from ..cluster.placement import to_host
from ..files.snapshot_writer import write_snapshot
from .session import Session

log = logging.getLogger(__name__)


def _snapshots(session: Session) -> Iterator[tuple[float, Particles]]:
    problem, linear = session.problem, session.observation.truth["fields"].get("linear")
    if not isinstance(problem.model, FieldModel) or problem.model.linear or linear is None:
        return
    sim, cosmo = problem.model.sim, cosmology_of(problem.values, problem.inputs.power_table)
    progress = session.stages.run(snapshots.begin, sim, cosmo, linear)
    for redshift in problem.settings.snapshots or ():
        progress, particles = session.stages.run(
            snapshots.segment, sim, cosmo, progress, np.float64(1 / (1 + redshift))
        )
        yield redshift, to_host(particles)


def rehearse(session: Session) -> None:
    next(_snapshots(session), None)


def simulate(session: Session) -> None:
    problem, folder = session.problem, session.folder
    for index, (redshift, particles) in enumerate(_snapshots(session)):
        assert isinstance(problem.model, FieldModel)
        path = folder / f"snapshot_{index:03d}.hdf5"
        if folder.writes:
            write_snapshot(path, folder.settings_text, problem.model.sim, problem.values, redshift, particles)
            log.info("Wrote %s, at z = %g", path, redshift)
