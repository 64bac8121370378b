"""Runs things: settings, files, compilation, algorithms and reports."""

from .cli import run
from .errors import InputError

__all__ = ["InputError", "run"]
