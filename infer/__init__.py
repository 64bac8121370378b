"""Runs things: settings, files, compilation, algorithms and reports."""
