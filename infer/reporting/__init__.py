"""Judges a run, and shows it in the terminal and as a page. It works from the run folder's files alone."""

import json
from typing import Any

from ..files import atomic
from ..files.run_folder import REPORT, REPORT_SO_FAR, SUMMARY, RunFolder
from .results import load_results
from .summary import summarise


def publish(folder: RunFolder, about_run: dict[str, Any], live: bool = False) -> dict[str, Any]:
    """Write the report and then the summary, whose "completed" marks tasks as done. Returns the summary.

    Beside a `live` run, write only a report under another name.
    """
    summary, results = about_run, load_results(folder)
    if results:
        from .page import render  # Matplotlib is slow to import.

        summary = summarise(results) | about_run
        atomic.write_text(folder / (REPORT_SO_FAR if live else REPORT), render(results, summary, folder.settings_text))
    if not live:
        atomic.write_text(folder / SUMMARY, json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
    return summary
