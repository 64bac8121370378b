"""Hydra's settings files."""
