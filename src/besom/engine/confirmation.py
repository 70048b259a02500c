"""Running each cell's leaders again on fresh seeds, once the search is over."""

from __future__ import annotations

from besom.engine.cell_search import CellSearch
from besom.engine.event_recorder import EventRecorder
from besom.state.events import Configured
from besom.state.scoring import Standing, rank_key, score_of


def confirm_leaders(recorder: EventRecorder, searches: list[CellSearch]) -> None:
    """Leaders are picked by the search's scores alone, so a second call picks the same, and adds nothing."""
    wanted, state = recorder.spec.settings.confirm, recorder.state
    assert wanted
    repeats = {each.confirms: each for each in state.configurations if each.confirms}
    for search in searches:
        scores = {each: score for each in search.members if (score := score_of(each, state.definition)).n}
        hopeful = [each for each, score in scores.items() if score.standing <= Standing.STOPPED]
        for leader in sorted(hopeful, key=lambda each: rank_key(scores[each], state.definition))[: wanted.top]:
            if leader not in repeats:
                number = len(state.configurations)
                recorder.record(Configured(number, leader.cell, leader.params, leader.searched, confirms=leader.number))
                repeats[leader] = state.configurations[number]
            recorder.add_fresh_reps(repeats[leader], search.cell, wanted.reps)
