"""Turns settings and files into a `Problem`. Everything is checked here, before anything is compiled or written."""

from ..settings import FieldSettings, OdeSettings, Settings
from .problem import Observation, Problem

__all__ = ["Observation", "Problem", "pose"]


def pose(settings: Settings) -> Problem:
    if isinstance(settings.model, FieldSettings):
        from .field import field_problem

        return field_problem(settings, settings.model)
    from .small import custom_problem, ode_problem

    if isinstance(settings.model, OdeSettings):
        return ode_problem(settings, settings.model)
    return custom_problem(settings, settings.model)
