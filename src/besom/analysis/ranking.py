"""Which configurations are best."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from operator import ge
from typing import NamedTuple

from besom.analysis.uncertainty import Comparison, compare
from besom.common.garbage import uncollected
from besom.common.hashing import exact_text
from besom.common.trees import lookup
from besom.state.attempts import Objective
from besom.state.events import EDITED, Definition
from besom.state.scoring import Score, Standing, rank_key, score_of, value_of
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial

STANDING_NOTES = {each: "" if each is Standing.COMPLETE else each.name.lower() for each in Standing}


class Ranked(NamedTuple):
    configuration: Configuration
    score: Score


def ranking(state: SweepState) -> list[Ranked]:
    return with_confirmations(search_ranking(search_scores(state), state.definition), state)


def search_scores(state: SweepState) -> list[Ranked]:
    """The search's own configurations, in the order that they were planned."""
    definition = state.definition
    with uncollected():
        planned = [
            Ranked(each, score_of(each, definition))
            for each in state.configurations
            if not (each.aside or each.confirms) and each.reps
        ]
    return list(map(_marked_if_survivor, planned)) if state.counts["stopped"] else planned


def _marked_if_survivor(ranked: Ranked) -> Ranked:
    configuration, score = ranked
    if score.standing is Standing.UNFINISHED and score.n:
        return Ranked(configuration, score._replace(survivor=True))
    return ranked


def search_ranking(planned: list[Ranked], definition: Definition) -> list[Ranked]:
    """Best first; with several objectives, by the first. Ties keep their order."""
    if definition.search.get("method") == "ladder":  # whose ties go to the smaller value
        planned = sorted(planned, key=lambda each: lookup(each.configuration.params, definition.search["param"], 0))
    return _best_first(planned, definition)


def _best_first(ranked: list[Ranked], definition: Definition) -> list[Ranked]:
    """The order of `rank_key`, by a stable sort on each of its parts: numbers sort far faster than tuples."""
    order = list(range(len(ranked)))
    for index, objective in reversed(list(enumerate(definition.objectives))):
        sign, values = objective.loss(1), [each.score.values[index] for each in ranked]
        losses = [math.inf if math.isnan(value) else sign * value for value in values]
        order.sort(key=losses.__getitem__)
    standings = [each.score.tier for each in ranked]
    if len(set(standings)) > 1:
        order.sort(key=standings.__getitem__)
    return [ranked[place] for place in order]


def with_confirmations(searched: list[Ranked], state: SweepState) -> list[Ranked]:
    """The search's ranking, except that a cell's leaders stand by their confirmations."""
    definition = state.definition
    repeats = {each.confirms: each for each in state.configurations if each.confirms and not each.aside and each.reps}
    if not repeats:
        return searched
    confirmed: dict[Configuration, Ranked] = {}
    for members in by_cell(searched, definition).values():
        for original, _ in members:
            repeat = repeats.get(original)
            if repeat is None or not (score := score_of(repeat, definition)).settled:
                break  # those below it stand by the search too, as after an edit
            if score.standing is not Standing.FAILED:  # which says nothing about its score
                standing = Standing.CONFIRMED if score.standing <= Standing.PARTIAL else score.standing
                confirmed[original] = Ranked(repeat, score._replace(standing=standing))
    return _best_first([confirmed.get(each.configuration, each) for each in searched], definition)


def by_cell(ranked: list[Ranked], definition: Definition) -> dict[str, list[Ranked]]:
    """Keyed by the cell's exact text. Each cell's members keep their order."""
    if ranked and definition.cells == 1:
        return {exact_text(ranked[0].configuration.cell): ranked}
    cells: dict[str, list[Ranked]] = {}
    by_repr: dict[str, list[Ranked]] = {}  # which is cheaper to make
    for each in ranked:
        cell = each.configuration.cell
        if (text := repr(cell)) not in by_repr:
            by_repr[text] = cells.setdefault(exact_text(cell), [])
        by_repr[text].append(each)
    return cells


def winners(ranked: list[Ranked], definition: Definition) -> list[Ranked]:
    """The best of each cell, or its Pareto front. Cells that have no result come last, with no score."""
    if not definition.objectives:
        return []
    best, blanks = [], []
    nothing = (math.nan,) * len(definition.objectives)
    for members in by_cell(ranked, definition).values():
        if front := _front(filter(has_result, members), definition):
            best += front
        else:
            configuration, score = members[0]
            blanks.append(Ranked(configuration, score._replace(values=nothing, spreads=nothing, n=0)))

    def order(each: Ranked) -> tuple[float, ...]:
        standing, *losses = rank_key(each.score, definition)
        # Being confirmed wins no cell a place.
        return max(standing, Standing.COMPLETE), *losses, each.configuration.number

    return sorted(best, key=order) + blanks


def has_result(ranked: Ranked) -> bool:
    return ranked.score.tier <= Standing.STOPPED and ranked.score.n > 0


def _front(members: Iterator[Ranked], definition: Definition) -> list[Ranked]:
    """They come best first, so only an earlier one can dominate."""
    if len(definition.objectives) == 1:
        return list(islice(members, 1))
    front: list[Ranked] = []
    rivals: list[list[float]] = []
    for each in members:
        if front and each.score.tier > front[0].score.tier:
            break
        losses = list(map(Objective.loss, definition.objectives, each.score.values))
        if not any(losses != rival and all(map(ge, losses, rival)) for rival in reversed(rivals)):
            front.append(each)
            if len(losses) == 2:  # whatever an earlier one dominates from here on, this one does too
                rivals.clear()
            rivals.append(losses)
    return front


def versus(ranked: Ranked, best: Ranked, definition: Definition) -> Comparison | None:
    """None unless both have several finished reps, and there is one objective."""
    if ranked.score.survivor or best.score.survivor:
        return None
    if ranked.score.n < 2 or best.score.n < 2 or len(definition.objectives) != 1 or not has_result(ranked):
        return None
    return compare(_by_seed(ranked.configuration, definition), _by_seed(best.configuration, definition))


def _by_seed(configuration: Configuration, definition: Definition) -> dict[int, float]:
    objective, rule = definition.objectives[0], definition.score
    return {each.seed: value_of(each, objective, rule) or 0.0 for each in configuration.reps if each.state == "done"}


def is_tied(ranked: Ranked, best: Ranked, definition: Definition) -> bool | None:
    """Whether it cannot be told from the best; None if the noise is unknown."""
    comparison = versus(ranked, best, definition)
    return comparison.tied if comparison else None


def best_rep(configuration: Configuration, definition: Definition) -> Trial:
    """The trial whose checkpoint stands for the configuration."""

    def order(trial: Trial) -> tuple[bool, float]:
        value = value_of(trial, definition.objectives[0], definition.score) if definition.objectives else None
        known = value is not None and math.isfinite(value)
        return trial.state != "done", definition.objectives[0].loss(value or 0) if known else math.inf

    return min(configuration.reps, key=order)


def mixed_revisions(state: SweepState) -> str:
    """A warning if the ranked trials ran different code."""
    ran = [trial.code for trial in state.trials.values() if trial.state != "failed" and not trial.aside]
    codes = [code for code in {id(code): code for code in ran}.values() if code]
    revisions = list(dict.fromkeys(code.revision for code in codes))
    if any(revision.endswith(EDITED) for revision in revisions):
        return f"some trials ran code that was edited while they were queued; their revision ends in {EDITED}"
    if len(revisions) > 1:
        shown = ", ".join(
            revision[:7] + revision[-9:] if len(revision) > 16 else revision for revision in revisions[:4]
        )
        return f"trials ran under {len(revisions)} code revisions ({shown}); change `version` if the edits matter"
    versions: dict[str, str] = {}
    for code in codes:
        for name, version in code.versions.items():
            if versions.setdefault(name, version) != version and name != "besom":
                return f"trials ran under different versions of {name} ({versions[name]} and {version})"
    return ""
