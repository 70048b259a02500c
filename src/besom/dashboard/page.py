"""Putting the page together: the built front end, and the data that it starts from."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from html import escape
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from besom.analysis.findings import SweepAnalysis
from besom.common.garbage import uncollected
from besom.dashboard import summary
from besom.dashboard.curves import embedded_curves
from besom.dashboard.logs import embedded_tails
from besom.dashboard.markup import Html, joined, tag
from besom.dashboard.records import configuration_records, constant_params, trial_record, wire_values
from besom.dashboard.tables import html_table, ranking_table
from besom.state.trials import Trial
from besom.store.files import publish

_FILE_NAME = "report.html"
_COMPARISON_NAME = "comparison.html"
_ASSETS = Path(__file__).parent / "assets"
_ROWS_AS_TEXT = 15
_MOST_TRIALS = 20_000  # of a sweep, in a file. The live page has them all
_MOST_FAILURES = 2000  # among those


class ShownSweep(NamedTuple):
    """A sweep to put in a file.

    Attributes:
        label: What tells it from the others in the file.
        analysis: The sweep.
        root: Its folder, from which the ends of the logs are read, if it has one.
        running: Whether a controller is at work on it.
    """

    label: str
    analysis: SweepAnalysis
    root: Path | None = None
    running: bool = False


def to_json(value: Any) -> bytes:
    """Return JSON that is safe inside a script element too. NaN and infinity become null."""
    try:
        text = msgspec.json.encode(value, enc_hook=float)  # the hook is for numpy's numbers
    except UnicodeEncodeError:  # a lone surrogate, from an undecodable file name
        lenient = json.dumps(msgspec.to_builtins(value, enc_hook=float), ensure_ascii=False).encode(errors="replace")
        text = msgspec.json.encode(json.loads(lenient))
    return text.replace(b"<", b"\\u003c")


def page(title: str, data: dict[str, Any], details: Any = None, plain: str = "") -> bytes:
    """Return the whole page, with its styles and scripts inside it.

    Args:
        title: The sweep's name.
        data: What the page starts from.
        details: Each sweep's curves and logs. With None, the page asks its server for those, and for news.
        plain: What a reader that runs no scripts is shown.
    """
    fields = {
        b"title": escape(title).encode(errors="replace"),
        b"connections": b"'self'" if details is None else b"'none'",
        b"plain": joined(plain).encode(errors="replace"),
        b"data": to_json(data),
        b"details": to_json(details),
        b"css": (_ASSETS / "dashboard.css").read_bytes(),
        b"js": (_ASSETS / "dashboard.js").read_bytes(),
    }
    return re.sub(rb"\{\{(\w+)\}\}", lambda field: fields[field[1]], (_ASSETS / "page.html").read_bytes())


@uncollected()
def offline_page(sweeps: Sequence[ShownSweep]) -> bytes:
    """Return a page that needs no server."""
    updates = []
    details = []
    for label, analysis, root, running in sweeps:
        definition = analysis.definition
        trials = _embedded_trials(analysis)
        constants = constant_params(trials[0], definition) if trials else {}
        configurations = {trial.configuration for trial in trials}
        parts = {
            "constants": wire_values(constants),
            "running": running,
            "omitted": len(analysis.state.trials) - len(trials),
        }
        updates.append(
            {
                "label": label,
                "summary": summary.summary_of(analysis) | parts,
                "trials": [trial_record(trial, definition, constants, root) for trial in trials],
                "configurations": configuration_records(analysis, configurations),
            }
        )
        details.append(
            {
                "curves": embedded_curves(trials, analysis.curve_metrics),
                "logs": embedded_tails(root, trials) if root else {},
            }
        )
    title = ", ".join(each.label for each in sweeps)
    plain = joined(*(plain_summary(each.analysis) for each in sweeps))
    return page(title, {"live": False, "sweeps": updates}, details, plain)


def _embedded_trials(analysis: SweepAnalysis) -> list[Trial]:
    """Return the trials, best first. Of a huge sweep, only the best and some that failed or still run."""
    ranked = (trial for each in chain(analysis.winners, analysis.ranked) for trial in each.configuration.reps)
    state = analysis.state
    best: dict[Trial, None] = {}
    for trial in chain(ranked, state.trials.values()):
        if len(best) == _MOST_TRIALS:
            break
        best[trial] = None
    if len(best) == len(state.trials) or not (state.counts["failed"] or state.counts["running"]):
        return list(best)
    urgent = (trial for trial in state.trials.values() if trial not in best and trial.state in ("failed", "running"))
    return [*best, *islice(urgent, _MOST_FAILURES)]


def plain_summary(analysis: SweepAnalysis) -> Html:
    """Return the winners and the findings as HTML that needs no script, as in a preview of a mail."""
    findings = analysis.findings
    advice = [f"{each.text}: {each.evidence}. → {each.edit}" for each in findings.advice]
    ranked = analysis.winners if len(analysis.winners) > 1 else analysis.ranked
    return joined(
        tag("h1", analysis.definition.name),
        tag("p", " · ".join(summary.facts(analysis))),
        html_table(ranking_table(analysis, ranked, _ROWS_AS_TEXT)) if analysis.best else "",
        *(tag("p", sentence) for sentence in (*findings.summary, *advice)),
    )


def write_report(analysis: SweepAnalysis, root: Path, running: bool = False) -> Path:
    """Write report.html into the sweep's folder `root`, and return its path."""
    sweep = ShownSweep(analysis.definition.name, analysis, root, running)
    publish(root / _FILE_NAME, offline_page([sweep]), durable=False)
    return root / _FILE_NAME


def write_comparison(sweeps: Sequence[ShownSweep], root: Path) -> Path:
    """Write one page of several sweeps into the folder `root`, and return its path."""
    publish(root / _COMPARISON_NAME, offline_page(sweeps), durable=False)
    return root / _COMPARISON_NAME


def notebook_table(analysis: SweepAnalysis) -> str:
    """Return the top of the ranking as an HTML table."""
    return html_table(ranking_table(analysis, analysis.ranked, _ROWS_AS_TEXT))
