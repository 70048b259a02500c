"""Putting the page together."""

from __future__ import annotations

import importlib.util
import json
import re
from html import escape
from pathlib import Path
from typing import Any

from besom.analysis.findings import SweepAnalysis
from besom.common.garbage import uncollected
from besom.dashboard import history, parameters, sections, tables
from besom.dashboard.markup import Html, joined, tag
from besom.dashboard.style import Figure
from besom.store.files import publish

_FILE_NAME = "report.html"
_ASSETS = Path(__file__).parent / "assets"
_SECTIONS = {
    "Trade-offs": (parameters.pareto,),
    "Progress": (history.best_so_far, history.curves),
    "Parameters": (parameters.parallel_coordinates, parameters.slices),
    "What mattered": (parameters.importance,),
    "Population": (history.lineage,),
    "Compute": (history.timeline,),
}
_REMARKS = {
    "Parameters": "Lines run through each cell's best result in each part of the range. "
    "Hollow points were stopped early."
}


def figures(analysis: SweepAnalysis) -> dict[str, list[Figure]]:
    """Return the figures that apply to a sweep, by the title of their section."""
    drawn = {
        title: [figure for draw in draw_functions for figure in draw(analysis)]
        for title, draw_functions in _SECTIONS.items()
    }
    return {title: members for title, members in drawn.items() if members}


def _script_data(value: Any) -> Html:
    text = json.dumps(value, separators=(",", ":"), allow_nan=False, check_circular=False)
    return tag("script", Html(text.replace("<", "\\u003c")), type="application/json", id="data")


@uncollected()
def content(analysis: SweepAnalysis, root: Path | None, running: bool) -> bytes:
    """Return all of the page that changes as the sweep goes on.

    Args:
        analysis: The sweep.
        root: Its folder, from which the ends of the logs are read, if it has one.
        running: Whether a controller is at work on it.
    """
    drawn = figures(analysis)
    trials = tables.trial_data(analysis, root)
    drawings = [{"data": figure.data, "layout": figure.layout} for members in drawn.values() for figure in members]
    return joined(
        sections.header(analysis, running),
        sections.winners(analysis),
        sections.advice(analysis.findings.advice),
        *(sections.figures(heading, members, _REMARKS.get(heading, "")) for heading, members in drawn.items()),
        sections.trials(len(trials["rows"]), trials["total"]),
        _script_data({"figures": drawings, "trials": trials}),
    ).encode(errors="replace")


def page(name: str, content: bytes, version: str = "") -> bytes:
    """Return the whole page, with its styles and scripts inside it.

    Args:
        name: The sweep's name.
        content: What `content` returned.
        version: A hash of the content. With one, the page keeps asking its server for newer content.
    """
    fields = {
        b"name": escape(name).encode(errors="replace"),
        b"version": version.encode(),
        b"connections": b"'self'" if version else b"'none'",
        b"content": content,
        b"css": (_ASSETS / "page.css").read_bytes(),
        b"js": (_ASSETS / "page.js").read_bytes(),
        b"plotly": _plotly_script() if version or b'class="plot"' in content else b"",
    }
    return re.sub(rb"\{\{(\w+)\}\}", lambda field: fields[field[1]], (_ASSETS / "page.html").read_bytes())


def _plotly_script() -> bytes:
    package = importlib.util.find_spec("plotly")
    assert package and package.origin
    return (Path(package.origin).with_name("package_data") / "plotly.min.js").read_bytes()


def write_report(analysis: SweepAnalysis, root: Path, running: bool = False) -> Path:
    """Write report.html into the sweep's folder `root`, and return its path."""
    publish(root / _FILE_NAME, page(analysis.definition.name, content(analysis, root, running)), durable=False)
    return root / _FILE_NAME


def notebook_table(analysis: SweepAnalysis) -> str:
    """Return the top of the ranking as an HTML table."""
    return sections.table(tables.ranking_table(analysis, analysis.ranked, sections.WINNERS_SHOWN))
