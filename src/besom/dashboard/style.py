"""What all figures share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any, TypeVar

from besom.analysis.axes import HUGE, Axis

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
    name: str
    title: str
    data: list[Trace]
    layout: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    wide: bool = False

    @property
    def height(self) -> int:
        return int(self.layout.get("height", 350))


def plain(text: str, width: int = 60) -> str:
    """Plotly reads labels as HTML, and hover texts as templates."""
    short = text if len(text) <= width else text[: width - 1] + "…"
    return escape(short, quote=False).replace("%{", "%&#123;")


def round_values(low: float, high: float, log: bool) -> list[float]:
    """A few between these, for ticks."""
    if log and high >= 8 * low:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        leads = (1, 2, 5) if high < 200 * low else (1,)
        values = [float(f"{lead}e{power}") for power in powers for lead in leads]
        inside = [value for value in values if low <= value <= high]
        return inside[:: math.ceil(len(inside) / 7)]
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(lead * power for lead in (1, 2, 5, 10) if (high - low) / (lead * power) <= 6)
    return [index * step for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def tick(value: float) -> str:
    return f"{value:.6g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def scale(title: str, log_span: tuple[float, float] | None = None) -> dict[str, Any]:
    """Logarithmic if given its ends. Plotly's own ticks for that run into one another."""
    axis = {"title": {"text": plain(title)}, "type": "log" if log_span else "linear"}
    if log_span and log_span[1] >= 8 * log_span[0]:
        ticks = round_values(log_span[0] / 1.3, log_span[1] * 1.3, log=True)
        return axis | {"tickvals": ticks, "ticktext": list(map(tick, ticks))}
    return axis


def axis_scale(axis: Axis) -> dict[str, Any]:
    if not axis.numeric:
        return scale(axis.path) | {"type": "category"}
    return scale(axis.path, (axis.low, axis.high) if axis.log else None)


def value_scale(title: str, values: Iterable[float | None]) -> dict[str, Any]:
    """Logarithmic if that is needed to tell the good values apart."""
    finite = [value for value in values if value is not None and abs(value) < HUGE]
    low, high = min(finite, default=0), max(finite, default=0)
    return scale(title, (low, high) if low > 1 / HUGE and high > 20 * low else None)


def rounded(values: Iterable[float]) -> list[float | None]:
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in values]


def thinned(items: Sequence[T], most: int, head: int = 0) -> list[T]:
    """The first `head`, and an even spread of the rest that keeps its ends."""
    if len(items) <= most:
        return list(items)
    span, count = len(items) - head - 1, most - head
    return [*items[:head], *(items[head + index * span // (count - 1)] for index in range(count))]


def shown(count: int, total: int, noun: str) -> str:
    return f"Thinned to {count:,} of {total:,} {noun}, the best among them." if count < total else ""


def marked(index: int, size: int = 7) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "symbol": SYMBOLS[index % len(SYMBOLS)], "size": size}


def segments(lines: Iterable[tuple[Sequence[Any], Sequence[Any]]], **more: Any) -> Trace:
    """Many lines as one trace, which draws far faster."""
    across: list[Any] = []
    up: list[Any] = []
    for xs, ys in lines:
        across += [*xs, None]
        up += [*ys, None]
    return {"x": across, "y": up, "mode": "lines", "hoverinfo": "skip", **more}
