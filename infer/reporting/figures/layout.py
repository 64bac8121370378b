"""What the figures share."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

MAX_PANELS = 8
TRUTH: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1}


def panels_of(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def as_text(name: str) -> str:
    """Matplotlib would take what lies between two dollar signs for mathematics."""
    return name.replace("$", r"\$")


def wavenumber_axis(axes: Any) -> None:
    axes.set(xscale="log", xlabel="k [h/Mpc]")
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=ScalarFormatter(), minor_formatter=NullFormatter()
    )
