"""report.html: one page that needs no other file."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2

from ... import __version__
from . import figures
from .results import Results
from .summary import findings, headline, parameter_table

_SECTIONS = [
    (
        figures.slices,
        "Slices",
        "One cell thick, through the middle of the box. The linear field is extrapolated to z = 0.",
    ),
    (
        figures.spectra,
        "Spectra",
        "A fit or a mean loses power where the data are weak. Single draws should follow the truth.",
    ),
    (figures.trajectory, "Trajectory", "Points are the data, lines the estimate, and bands ± 2 sd of the posterior."),
    (figures.traces, "Traces", "One colour for each chain, after warm-up. A dashed line is the truth."),
    (figures.corner, "Posterior", f"Contours hold 68% and 95% of the draws, for at most {figures.MAX_PANELS} scalars."),
]


def render(results: Results, summary: dict[str, Any], settings: str) -> str:
    sections = []
    for draw, title, caption in _SECTIONS:
        if figure := draw(results):
            image = io.BytesIO()
            figure.savefig(image, format="png", dpi=100)
            sections.append({"title": title, "caption": caption, "png": base64.b64encode(image.getvalue()).decode()})
    template = jinja2.Template(
        Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8"), autoescape=True
    )
    titles, rows = parameter_table(summary)
    return template.render(
        summary=summary,
        headline=headline(summary),
        findings=findings(summary),
        titles=titles,
        rows=rows,
        sections=sections,
        settings=settings,
        version=__version__,
    )
