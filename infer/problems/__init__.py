"""Turns settings and files into a `Problem`. Everything is checked here, before anything is compiled or written."""

from ..settings import FieldSettings, OdeSettings, Settings
from .custom import custom_problem
from .field import field_problem
from .ode import ode_problem
from .problem import Observation, Problem

__all__ = ["Observation", "Problem", "pose"]


def pose(settings: Settings) -> Problem:
    # Oscillating systems have many local maxima, and their starts are cheap.
    starts = settings.optimizer.starts or (10 if isinstance(settings.model, OdeSettings) else 1)
    settings = settings.updated(optimizer=settings.optimizer.updated(starts=starts))
    if isinstance(settings.model, FieldSettings):
        return field_problem(settings, settings.model)
    if isinstance(settings.model, OdeSettings):
        return ode_problem(settings, settings.model)
    return custom_problem(settings, settings.model)
