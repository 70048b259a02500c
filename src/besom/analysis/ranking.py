"""Which configurations are best."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from operator import ge
from typing import NamedTuple

from besom.common.garbage import uncollected
from besom.common.hashing import exact_text
from besom.common.trees import lookup
from besom.search.registry import searcher_plugin
from besom.state.attempts import Objective
from besom.state.events import EDITED, Definition
from besom.state.lengths import mixed_lengths
from besom.state.scoring import Score, Standing, rank_key, score_of, value_of
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial

#: What a table says of each standing.
STANDING_NOTES = {each: "" if each is Standing.COMPLETE else each.name.lower() for each in Standing}


class Ranked(NamedTuple):
    """A configuration with its score."""

    configuration: Configuration
    score: Score


def has_population(definition: Definition) -> bool:
    """Whether the sweep's schedule evolves a population, by cloning its better members."""
    return definition.schedule.get("method") == "pbt"


def ranking(state: SweepState) -> list[Ranked]:
    """Return a sweep's configurations, best first."""
    return with_confirmations(search_ranking(search_scores(state), state.definition), state)


def search_scores(state: SweepState) -> list[Ranked]:
    """Score the search's own configurations, in the order that they were planned."""
    definition = state.definition
    with uncollected():
        planned = [
            Ranked(each, score_of(each, definition))
            for each in state.configurations
            if not (each.aside or each.confirms) and each.reps
        ]
    return list(map(mark_survivor, planned)) if state.counts["stopped"] else planned


def mark_survivor(ranked: Ranked) -> Ranked:
    """Mark an unfinished configuration that has a value, so that it ranks among the stopped ones by that value."""
    configuration, score = ranked
    if score.standing is Standing.UNFINISHED and score.n:
        return Ranked(configuration, score._replace(survivor=True))
    return ranked


def search_ranking(planned: list[Ranked], definition: Definition) -> list[Ranked]:
    """Sort configurations best first; with several objectives, by the first. Ties keep their order."""
    option = searcher_plugin(definition.search.get("method")).tie_break_option
    if option:  # ties go to the smaller value of the parameter that it names
        path = definition.search[option]
        planned = sorted(planned, key=lambda each: lookup(each.configuration.params, path, 0))
    return _best_first(planned, definition)


def _best_first(ranked: list[Ranked], definition: Definition) -> list[Ranked]:
    """The order of `rank_key`, by a stable sort on each of its parts: numbers sort far faster than tuples."""
    order = list(range(len(ranked)))
    for index, objective in reversed(list(enumerate(definition.objectives))):
        sign = objective.loss(1)
        values = [each.score.values[index] for each in ranked]
        losses = [math.inf if math.isnan(value) else sign * value for value in values]
        order.sort(key=losses.__getitem__)
    if definition.require:
        order.sort(key=lambda place: ranked[place].score.excess)
    tiers = [each.score.tier for each in ranked]
    if len(set(tiers)) > 1:
        order.sort(key=tiers.__getitem__)
    return [ranked[place] for place in order]


def with_confirmations(searched: list[Ranked], state: SweepState) -> list[Ranked]:
    """Return the search's ranking, with each cell's leaders ranked by their confirmations."""
    definition = state.definition
    repeats = {each.confirms: each for each in state.configurations if each.confirms and not each.aside and each.reps}
    if not repeats:
        return searched
    confirmed: dict[Configuration, Ranked] = {}
    for members in by_cell(searched, definition).values():
        for original, _ in members:
            repeat = repeats.get(original)
            if repeat is None:
                break  # those below it stand by the search too, as after an edit
            score = score_of(repeat, definition)
            is_cut_short = score.standing is Standing.STOPPED and not repeat.is_pruned  # by the user, not by its code
            if not score.settled or is_cut_short:
                break
            if score.standing is not Standing.FAILED:  # which says nothing about its score
                standing = Standing.CONFIRMED if score.standing <= Standing.PARTIAL else score.standing
                confirmed[original] = Ranked(repeat, score._replace(standing=standing))
    return _best_first([confirmed.get(each.configuration, each) for each in searched], definition)


def by_cell(ranked: list[Ranked], definition: Definition) -> dict[str, list[Ranked]]:
    """Group configurations by the exact text of their cell. Each cell's members keep their order."""
    if ranked and definition.cells == 1:
        return {exact_text(ranked[0].configuration.cell): ranked}
    cells: dict[str, list[Ranked]] = {}
    by_repr: dict[str, list[Ranked]] = {}  # which is cheaper to make
    for each in ranked:
        cell = each.configuration.cell
        text = repr(cell)
        if text not in by_repr:
            by_repr[text] = cells.setdefault(exact_text(cell), [])
        by_repr[text].append(each)
    return cells


def winners(ranked: list[Ranked], definition: Definition) -> list[Ranked]:
    """Return the best of each cell, or its Pareto front. Cells that have no result come last, with no score.

    A cell whose results all break a bound is left out.
    """
    if not definition.objectives:
        return []
    best = []
    without_result = []
    no_values = (math.nan,) * len(definition.objectives)
    for members in by_cell(ranked, definition).values():
        if front := _pareto_front(filter(has_result, members), definition):
            best += front
        elif not is_ruled_out(members[0]):
            configuration, score = members[0]
            without_result.append(Ranked(configuration, score._replace(values=no_values, spreads=no_values, n=0)))

    def order(each: Ranked) -> tuple[float, ...]:
        standing, *losses = rank_key(each.score, definition)
        # Being confirmed wins no cell a place.
        return max(standing, Standing.COMPLETE), *losses, each.configuration.number

    return sorted(best, key=order) + without_result


def has_result(ranked: Ranked) -> bool:
    """Whether a configuration has a score by which it could win."""
    return ranked.score.tier <= Standing.STOPPED and ranked.score.n > 0


def is_ruled_out(ranked: Ranked) -> bool:
    """Whether a configuration has a score, but breaks a bound or has not been shown to keep them all."""
    score = ranked.score
    return not score.feasible and score.n > 0 and (score.survivor or score.standing <= Standing.STOPPED)


def standing_note(score: Score) -> str:
    """Return what a table says of a configuration's state."""
    note = STANDING_NOTES[score.standing]
    if score.feasible is False:
        return f"{note}, infeasible" if note else "infeasible"
    if score.feasible is None and score.standing <= Standing.PARTIAL:
        return "unmeasured"
    return note


def _pareto_front(members: Iterator[Ranked], definition: Definition) -> list[Ranked]:
    """Return the Pareto front of a cell. Its members come best first, so only an earlier one can dominate."""
    if len(definition.objectives) == 1:
        return list(islice(members, 1))
    front: list[Ranked] = []
    rivals: list[list[float]] = []
    for each in members:
        if front and each.score.tier > front[0].score.tier:
            break
        losses = list(map(Objective.loss, definition.objectives, each.score.values))
        is_dominated = any(losses != rival and all(map(ge, losses, rival)) for rival in reversed(rivals))
        if not is_dominated:
            front.append(each)
            if len(losses) == 2:  # whatever an earlier one dominates from here on, this one does too
                rivals.clear()
            rivals.append(losses)
    return front


def best_rep(configuration: Configuration, definition: Definition) -> Trial:
    """Return the best of a configuration's trials, whose checkpoint stands for it."""

    def order(trial: Trial) -> tuple[bool, float]:
        loss = math.inf
        if definition.objectives:
            value = value_of(trial, definition.objectives[0], definition.score)
            if value is not None and math.isfinite(value):
                loss = definition.objectives[0].loss(value)
        return trial.state != "done", loss

    return min(configuration.reps, key=order)


def ranking_warning(state: SweepState) -> str:
    """Return a warning if the ranking compares trials that are not alike, and otherwise ""."""
    return ". Also, ".join(filter(None, (mixed_lengths(state), mixed_revisions(state))))


def mixed_revisions(state: SweepState) -> str:
    """Return a warning if the ranked trials ran different code, and otherwise ""."""
    ran = [trial.code for trial in state.trials.values() if trial.state != "failed" and not trial.aside]
    distinct = {id(code): code for code in ran}.values()  # the trials of one run share the object
    codes = [code for code in distinct if code]
    revisions = list(dict.fromkeys(code.revision for code in codes))
    if any(revision.endswith(EDITED) for revision in revisions):
        return f"some trials ran code that was edited while they were queued; their revision ends in {EDITED}"
    if len(revisions) > 1:
        shown = ", ".join(map(_short_revision, revisions[:4]))
        return f"trials ran under {len(revisions)} code revisions ({shown}); change `version` if the edits matter"
    versions: dict[str, str] = {}
    for code in codes:
        for name, version in code.versions.items():
            if versions.setdefault(name, version) != version and name != "besom":
                return f"trials ran under different versions of {name} ({versions[name]} and {version})"
    return ""


def _short_revision(revision: str) -> str:
    """Keep the start of the commit, and the end, where the hash of uncommitted edits stands."""
    return revision[:7] + revision[-9:] if len(revision) > 16 else revision
