"""The parts of the page, as HTML."""

from __future__ import annotations

from besom.analysis.advice import Advice
from besom.analysis.findings import SweepAnalysis
from besom.common.units import counted, show_seconds
from besom.dashboard.markup import Html, joined, tag
from besom.dashboard.style import Figure
from besom.dashboard.tables import HtmlTable, ranking_table
from besom.state.scoring import objective_rule

WINNERS_SHOWN = 15
_FRONT_SHOWN = 8
_BEST_SHOWN = 5
_NO_OBJECTIVE = Html(
    "This sweep has no objective, so nothing is ranked. "
    "Set <code>minimize</code> or <code>maximize</code> and run it again; no trial repeats."
)
_TRIALS_TABLE = Html(
    '<div class="tools"><input type="search" aria-label="Filter" placeholder="Filter: words, or state=failed, or '
    'step>3"><span class="note" aria-live="polite"></span></div>'
    '<div class="scroll"><table><thead></thead><tbody></tbody></table></div>'
    '<button class="more" hidden>Show more</button>'
)


def note(*parts: str) -> Html:
    """Return a paragraph in small print."""
    return tag("p", *parts, class_="note")


def table(ranking: HtmlTable) -> Html:
    """Return a table, with a note of how many rows are left out."""
    head = tag("thead", tag("tr", *(tag("th", header) for header in ranking.header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in ranking.rows))
    return joined(tag("table", head, body), note(f"And {ranking.more:,} more.") if ranking.more else "")


def header(analysis: SweepAnalysis, running: bool) -> Html:
    """Return the top of the page: the sweep's name, its size, its objective and its trials by state."""
    state = analysis.state
    definition = analysis.definition
    facts = [
        f"{counted(state.counts.total(), 'trial')} in {counted(definition.cells, 'cell')}",
        f"{show_seconds(sum(trial.seconds for trial in state.trials.values()))} of compute",
    ]
    if definition.objectives:
        facts.append(objective_rule(definition))
    chips = [
        tag("span", f"{count:,} {name}", class_=f"chip {name}") for name, count in state.counts.items() if count > 0
    ]
    if aside := len(state.trials) - state.counts.total():
        chips.append(tag("span", f"{aside:,} set aside", class_="chip"))
    return tag(
        "header",
        tag("p", "besom sweep · still running" if running else "besom sweep", class_="eyebrow"),
        tag("h1", definition.name),
        tag("p", " · ".join(facts), class_="facts"),
        tag("p", *(joined(chip, " ") for chip in chips)),
    )


def winners(analysis: SweepAnalysis) -> Html:
    """Return the section with the best configurations and the summary of the findings."""
    leaders = _leaders(analysis) if analysis.best else tag("p", _why_no_winner(analysis), class_="card empty")
    sentences = [tag("li", sentence) for sentence in analysis.findings.summary]
    return tag("section", leaders, tag("ul", *sentences, class_="summary") if sentences else "", id="winners")


def _leaders(analysis: SweepAnalysis) -> Html:
    classes = "card scroll leaders ranked"
    if len(analysis.definition.objectives) > 1:
        title = "Pareto front"
        ranking = ranking_table(analysis, analysis.winners, _FRONT_SHOWN)
        classes = "card scroll leaders"
    elif analysis.definition.cells > 1:
        title = "Winner of each cell"
        ranking = ranking_table(analysis, analysis.winners, WINNERS_SHOWN)
    else:
        title = "Best configurations"
        ranking = ranking_table(analysis, analysis.ranked[:_BEST_SHOWN], _BEST_SHOWN)
    return joined(tag("h2", title), tag("div", table(ranking), class_=classes))


def _why_no_winner(analysis: SweepAnalysis) -> str:
    counts = analysis.state.counts
    if not counts.total():
        return "No trial has run yet."
    if not analysis.definition.objectives:
        return _NO_OBJECTIVE
    if counts["failed"] == counts.total():
        return "Every trial failed. Open one in the table below to see why."
    return "No configuration has a result yet."


def advice(given: list[Advice]) -> Html:
    """Return the section with a card for each piece of advice, or nothing if there is none."""
    cards = [
        tag(
            "div",
            tag("h3", each.text),
            tag("p", f"{each.evidence[:1].upper()}{each.evidence[1:]}."),
            tag("p", f"→ {each.edit}", class_="edit"),
            class_="card advice",
        )
        for each in given
    ]
    return tag("section", tag("h2", "Advice"), tag("div", *cards, class_="grid"), id="advice") if cards else Html()


def figures(heading: str, drawn: list[Figure], remark: str) -> Html:
    """Return a section with a card for each figure, in which the page's script draws it."""
    cards = [
        tag(
            "figure",
            tag("h3", each.title),
            tag("div", class_="plot", role="img", aria_label=each.title, style=f"height: {each.height}px"),
            tag("figcaption", each.note, class_="note") if each.note else "",
            class_="card wide" if each.wide else "card",
            data_name=each.name,
        )
        for each in drawn
    ]
    return tag("section", tag("h2", heading), tag("div", *cards, class_="grid"), note(remark) if remark else "")


def trials(shown: int, total: int) -> Html:
    """Return the section for `shown` of the `total` trials. The page's script fills its table."""
    if not shown:
        return Html()
    thinning = note(
        f"{shown:,} of {total:,} trials: the best, and a sample of the rest. ",
        tag("code", "besom results"),
        " has them all.",
    )
    card = tag("div", _TRIALS_TABLE, thinning if shown < total else "", class_="card")
    return tag("section", tag("h2", "Trials"), card, id="trials")
