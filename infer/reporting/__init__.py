"""Judges a run, and shows it in the terminal and as a page."""
