"""Infer the universe's initial conditions and parameters from observed structure."""

__version__ = "0.2.0"
