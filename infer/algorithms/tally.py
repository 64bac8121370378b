"""What a chain keeps of its draws. Small values are kept whole, and fields in memory that does not grow."""

from typing import Any

import numpy as np

from .loop import State


def empty() -> State:
    return {"count": 0, "values": {}, "statistics": {}, "mean": {}, "scatter": {}, "thinned": {}}


def _appended(columns: dict[str, np.ndarray], count: int, row: dict[str, Any]) -> dict[str, np.ndarray]:
    """Columns have spare rows. Writing to one leaves the older tallies, which end before it, as they were."""
    grown = {}
    for name, value in row.items():
        value = np.asarray(value)
        column = columns.get(name, np.zeros((0, *value.shape), value.dtype))
        if len(column) <= count:
            column = np.concatenate([column, np.zeros((max(count, 64), *value.shape), value.dtype)])
        column[count] = value
        grown[name] = column
    return grown


def added(tally: State, values: dict[str, Any], statistics: dict[str, Any], fields: dict[str, Any], keep: int) -> State:
    """The tally with one more draw. At most `keep` evenly spaced draws of the fields are kept."""
    count = int(tally["count"]) + 1
    fields = {name: np.asarray(field) for name, field in fields.items()}
    mean, scatter = {}, {}
    for name, field in fields.items():  # Welford's update.
        offset = field - tally["mean"].get(name, np.float64(0))
        mean[name] = tally["mean"].get(name, 0) + offset / count
        scatter[name] = tally["scatter"].get(name, 0) + offset**2 * (1 - 1 / count)
    stride = 1 << (count // (keep + 1)).bit_length()
    thinned = {
        draw: kept for draw, kept in (tally["thinned"] | {str(count): fields}).items() if int(draw) % stride == 0
    }
    return {
        "count": count,
        "values": _appended(tally["values"], count - 1, values),
        "statistics": _appended(tally["statistics"], count - 1, statistics),
        "mean": mean,
        "scatter": scatter,
        "thinned": thinned,
    }


def stacked(tallies: list[State], part: str) -> dict[str, np.ndarray]:
    """The "values" or "statistics" of all chains as (chain, draw, …), as far as the shortest has come."""
    count = min(int(tally["count"]) for tally in tallies)
    return {name: np.stack([tally[part][name][:count] for tally in tallies]) for name in tallies[0][part]}


def pooled_fields(tallies: list[State], dtype: Any) -> State:
    """The "mean" and "sd" of each field over all chains, and its thinned "draws" with their "draw_numbers"."""
    counts = [int(tally["count"]) for tally in tallies]
    numbers = sorted(set.intersection(*(set(tally["thinned"]) for tally in tallies)), key=int)
    pooled = {"mean": {}, "sd": {}, "draws": {}, "draw_numbers": np.array([int(number) - 1 for number in numbers], int)}
    for name in tallies[0]["mean"]:
        pairs = list(zip(counts, tallies, strict=True))
        mean = sum(count * tally["mean"][name] for count, tally in pairs) / sum(counts)
        scatter = sum(tally["scatter"][name] + count * (tally["mean"][name] - mean) ** 2 for count, tally in pairs)
        pooled["mean"][name] = np.asarray(mean, dtype)
        pooled["sd"][name] = np.sqrt(scatter / max(sum(counts) - 1, 1)).astype(dtype)
        if numbers:
            pooled["draws"][name] = np.array(
                [[tally["thinned"][number][name] for number in numbers] for tally in tallies]
            )
    return pooled
