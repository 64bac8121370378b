"""Judges a run, and shows it in the terminal and as a page. It works from the run folder's files alone."""

import json
from typing import Any

from ..files import atomic, getdist
from ..files.run_folder import FIGURES, REPORT, REPORT_SO_FAR, SUMMARY, RunFolder
from .results import load_results
from .summary import summarise


def publish(folder: RunFolder, about_run: dict[str, Any], live: bool = False) -> dict[str, Any]:
    """Write the report, GetDist's files and then the summary, whose "completed" marks tasks as done. Returns that.

    Beside a `live` run, write only a report under another name.
    """
    summary, results = about_run, load_results(folder)
    if results:
        from .page import render  # Matplotlib is slow to import.

        summary = summarise(results) | about_run
        page = render(results, summary, folder.settings_text, None if live else folder / FIGURES)
        atomic.write_text(folder / (REPORT_SO_FAR if live else REPORT), page)
        if results.draws and not live:
            getdist.export(folder, results.draws, (folder.settings() or {})["model"].get("priors", {}))
    if not live:
        atomic.write_text(folder / SUMMARY, json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
    return summary
