"""Running each cell's leaders again on fresh seeds, once the search is over."""

from __future__ import annotations

from besom.engine.cell_search import CellSearch
from besom.engine.event_recorder import EventRecorder
from besom.state.events import Configured
from besom.state.scoring import Standing, rank_key, score_of


def confirm_leaders(recorder: EventRecorder, searches: list[CellSearch]) -> None:
    """Add the trials that `confirm` asks for, for the best configurations of each cell.

    Leaders are picked by the search's scores alone, so a second call picks the same, and adds nothing.
    """
    options = recorder.spec.settings.confirm
    assert options
    state = recorder.state
    confirmations = {each.confirms: each for each in state.configurations if each.confirms}
    for search in searches:
        scores = {member: score_of(member, state.definition) for member in search.members}
        eligible = [member for member, score in scores.items() if score.n and score.standing <= Standing.STOPPED]
        eligible.sort(key=lambda member: rank_key(scores[member], state.definition))
        for leader in eligible[: options.top]:
            if leader not in confirmations:
                number = len(state.configurations)
                event = Configured(
                    configuration=number,
                    cell=leader.cell,
                    params=leader.params,
                    searched=leader.searched,
                    confirms=leader.number,
                )
                recorder.record(event)
                confirmations[leader] = state.configurations[number]
            recorder.add_confirmation_reps(confirmations[leader], search.cell, options.reps)
