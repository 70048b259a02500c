"""What all figures share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any, TypeVar

from besom.analysis.axes import MAX_MAGNITUDE, Axis

T = TypeVar("T")
Trace = dict[str, Any]

# Okabe and Ito's colours, less those that vanish on white or on black. Symbols tell the series apart too.
COLOURS = ["#0f82c4", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#a6973a", "#8a8f98"]
SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "star", "cross", "hexagon"]
GREY = "#8a8f98"
# Viridis without its ends, best first.
SHADES = ["#e8c51c", "#7ad151", "#2fb47c", "#1f968b", "#3380a3", "#6a6fbd"]
STATE_COLOURS = {"done": COLOURS[0], "stopped": GREY, "failed": COLOURS[4], "diverged": COLOURS[3]}


@dataclass
class Figure:
    """One figure.

    Attributes:
        name: Its key in `Results.figures`.
        title: Its heading.
        data: Plotly's traces.
        layout: Plotly's layout.
        note: Its caption.
    """

    name: str
    title: str
    data: list[Trace]
    layout: dict[str, Any] = field(default_factory=dict)
    note: str = ""


def plain(text: str, width: int = 60) -> str:
    """Cut text to a width and escape it, since plotly reads labels as HTML and hover texts as templates."""
    short = text if len(text) <= width else text[: width - 1] + "…"
    return escape(short, quote=False).replace("%{", "%&#123;")


def tick_values(low: float, high: float, log: bool) -> list[float]:
    """Return a few round numbers between `low` and `high`, for ticks."""
    if log and high >= 8 * low:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        mantissas = (1, 2, 5) if high < 200 * low else (1,)
        values = [float(f"{mantissa}e{power}") for power in powers for mantissa in mantissas]
        inside = [value for value in values if low <= value <= high]
        return inside[:: math.ceil(len(inside) / 7)]
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(mantissa * power for mantissa in (1, 2, 5, 10) if (high - low) / (mantissa * power) <= 6)
    return [index * step for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def tick_label(value: float) -> str:
    """Return the label of a tick, with a short exponent."""
    return f"{value:.6g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def axis_layout(title: str, log_span: tuple[float, float] | None = None) -> dict[str, Any]:
    """Return the layout of a plot's axis, which is logarithmic if given its ends.

    It then gets ticks of its own, since plotly's run into one another.
    """
    axis = {"title": {"text": plain(title)}, "type": "log" if log_span else "linear"}
    if log_span and log_span[1] >= 8 * log_span[0]:
        ticks = tick_values(log_span[0] / 1.3, log_span[1] * 1.3, log=True)
        return axis | {"tickvals": ticks, "ticktext": list(map(tick_label, ticks))}
    return axis


def parameter_layout(axis: Axis) -> dict[str, Any]:
    """Return the layout of a plot's axis for a parameter."""
    if not axis.numeric:
        return axis_layout(axis.path) | {"type": "category"}
    return axis_layout(axis.path, (axis.low, axis.high) if axis.log else None)


def metric_layout(title: str, values: Iterable[float | None]) -> dict[str, Any]:
    """Return the layout of a plot's axis for a metric, which is logarithmic if the good values need that."""
    finite = [value for value in values if value is not None and abs(value) < MAX_MAGNITUDE]
    low = min(finite, default=0)
    high = max(finite, default=0)
    return axis_layout(title, (low, high) if low > 1 / MAX_MAGNITUDE and high > 20 * low else None)


def rounded(values: Iterable[float]) -> list[float | None]:
    """Round numbers to six digits, to keep the page small. NaN and infinity become gaps."""
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in values]


def thinned(items: Sequence[T], limit: int, head: int = 0) -> list[T]:
    """Return up to `limit` items: the first `head`, and an even spread of the rest that keeps its ends."""
    if len(items) <= limit:
        return list(items)
    span = len(items) - head - 1
    count = limit - head
    return [*items[:head], *(items[head + index * span // (count - 1)] for index in range(count))]


def thinning_note(count: int, total: int, noun: str) -> str:
    """Return a caption that says that only `count` of `total` are drawn, or "" if all are."""
    return f"Thinned to {count:,} of {total:,} {noun}, the best among them." if count < total else ""


def marker_style(index: int, size: int = 7) -> dict[str, Any]:
    """Return the marker of the series with this index."""
    return {"color": COLOURS[index % len(COLOURS)], "symbol": SYMBOLS[index % len(SYMBOLS)], "size": size}


def segments(lines: Iterable[tuple[Sequence[Any], Sequence[Any]]], **more: Any) -> Trace:
    """Return many lines, each as (xs, ys), in one trace, which draws far faster. `more` is added to the trace."""
    all_xs: list[Any] = []
    all_ys: list[Any] = []
    for xs, ys in lines:
        all_xs += [*xs, None]
        all_ys += [*ys, None]
    return {"x": all_xs, "y": all_ys, "mode": "lines", "hoverinfo": "skip", **more}
