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

NAME = "report.html"
_ASSETS = Path(__file__).parent / "assets"
_SECTIONS = {
    "Trade-offs": (parameters.pareto,),
    "Progress": (history.progress, history.curves),
    "Parameters": (parameters.parallel, parameters.slices),
    "What mattered": (parameters.importance,),
    "Population": (history.lineage,),
    "Compute": (history.timeline,),
}
_REMARKS = {
    "Parameters": "Lines run through each cell's best result in each part of the range. "
    "Hollow points were stopped early."
}


def figures(study: SweepAnalysis) -> dict[str, list[Figure]]:
    """By section; only those that apply."""
    drawn = {title: [figure for draw in makers for figure in draw(study)] for title, makers in _SECTIONS.items()}
    return {title: some for title, some in drawn.items() if some}


def _script_data(value: Any) -> Html:
    text = json.dumps(value, separators=(",", ":"), allow_nan=False, check_circular=False)
    return tag("script", Html(text.replace("<", "\\u003c")), type="application/json", id="data")


@uncollected()
def content(study: SweepAnalysis, root: Path | None, running: bool) -> bytes:
    """All of the page that changes as the sweep goes on."""
    drawn, trials = figures(study), tables.trial_data(study, root)
    drawings = [{"data": figure.data, "layout": figure.layout} for some in drawn.values() for figure in some]
    return joined(
        sections.header(study, running),
        sections.winners(study),
        sections.advice(study.findings.advice),
        *(sections.figures(heading, some, _REMARKS.get(heading, "")) for heading, some in drawn.items()),
        sections.trials(len(trials["rows"]), trials["total"]),
        _script_data({"figures": drawings, "trials": trials}),
    ).encode(errors="replace")


def page(name: str, content: bytes, version: str = "") -> bytes:
    """With the content's `version`, the page keeps asking its server for a newer one."""
    fields = {
        b"name": escape(name).encode(errors="replace"),
        b"version": version.encode(),
        b"connections": b"'self'" if version else b"'none'",
        b"content": content,
        b"css": (_ASSETS / "page.css").read_bytes(),
        b"js": (_ASSETS / "page.js").read_bytes(),
        b"plotly": _plotly() if version or b'class="plot"' in content else b"",
    }
    return re.sub(rb"\{\{(\w+)\}\}", lambda field: fields[field[1]], (_ASSETS / "page.html").read_bytes())


def _plotly() -> bytes:
    package = importlib.util.find_spec("plotly")
    assert package and package.origin
    return (Path(package.origin).with_name("package_data") / "plotly.min.js").read_bytes()


def write_report(study: SweepAnalysis, root: Path, running: bool = False) -> Path:
    publish(root / NAME, page(study.definition.name, content(study, root, running)), durable=False)
    return root / NAME


def notebook_table(study: SweepAnalysis) -> str:
    return sections.table(tables.ranking_table(study, study.ranked, sections.WINNERS_SHOWN))
