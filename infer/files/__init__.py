"""Reads users' files, and writes the run folder."""
