"""report.html: one page that needs no other file. Each of its figures is also saved as a PDF."""

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import jinja2

from ... import __version__
from ..files import atomic
from .figures import fields, scalars, sky
from .figures.layout import MAX_PANELS
from .results import Results
from .summary import findings, headline, tables

_SECTIONS = [
    (
        sky.supergalactic_slices,
        "Supergalactic slices",
        "The density of matter in real space. The thin line is the edge of the survey.",
    ),
    (sky.sky_maps, "Sky maps", "Means through shells of distance. Grey is where little or nothing was observed."),
    (
        sky.uncertainty_by_distance,
        "Uncertainty",
        "Of single cells of the initial field. Far from any data, the posterior returns to the prior.",
    ),
    (
        fields.slices,
        "Slices",
        "One cell thick, through the middle of the box. The linear field is extrapolated to z = 0.",
    ),
    (
        fields.spectra,
        "Spectra",
        "A fit or a mean loses power where the data are weak. Single draws should follow the truth.",
    ),
    (
        fields.predictive,
        "Posterior-predictive spectra",
        "The data beside new data from draws of the posterior. Both include the noise, and any survey's window.",
    ),
    (scalars.trajectory, "Trajectory", "Points are the data, lines the estimate, and bands ± 2 sd of the posterior."),
    (scalars.traces, "Traces", "One colour for each chain, after warm-up. A dashed line is the truth."),
    (scalars.corner, "Posterior", f"Contours hold 68% and 95% of the draws, for at most {MAX_PANELS} scalars."),
]


def _sections(results: Results, pdf_folder: Path | None) -> list[dict[str, str]]:
    sections = []
    for draw, title, caption in _SECTIONS:
        if not (figure := draw(results)):
            continue
        image, pdf = io.BytesIO(), pdf_folder and pdf_folder / f"{draw.__name__}.pdf"
        figure.savefig(image, format="png", dpi=100)
        if pdf:
            figure.set_layout_engine("none")  # It is laid out already, which takes most of the time.
            pdf.parent.mkdir(exist_ok=True)
            with atomic.replacing(pdf) as draft:
                figure.savefig(draft, format="pdf", dpi=200, metadata={"CreationDate": None})
        png = base64.b64encode(image.getvalue()).decode()
        sections.append(
            {"title": title, "caption": caption, "png": png, "pdf": pdf and f"{pdf.parent.name}/{pdf.name}"}
        )
    return sections


def render(results: Results, summary: dict[str, Any], settings: str, pdf_folder: Path | None) -> str:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A user's name may be in any script.
        sections = _sections(results, pdf_folder)
    template = jinja2.Template(
        Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8"), autoescape=True
    )
    return template.render(
        summary=summary,
        headline=headline(summary),
        findings=findings(summary),
        tables=tables(summary),
        notes=results.about.get("notes", []),
        sections=sections,
        settings=settings,
        version=__version__,
    )
