"""Running each cell's leaders again on fresh seeds, once the search is over."""

from __future__ import annotations

from besom.common.hashing import exact_text
from besom.engine.event_recorder import EventRecorder
from besom.state.events import Allowed, Configured
from besom.state.scoring import Standing, rank_key, score_of
from besom.state.trials import Configuration


def confirm_leaders(recorder: EventRecorder) -> None:
    """Add the trials that `confirm` asks for, for the best configurations of each cell.

    Leaders are picked by the search's scores alone, so a second call picks the same, and adds nothing.
    """
    options = recorder.spec.settings.confirm
    assert options
    state = recorder.state
    confirmations = {each.confirms: each for each in state.configurations if each.confirms}
    for members in _members_by_cell(recorder):
        scores = {member: score_of(member, state.definition) for member in members if not member.is_cancelled}
        eligible = [member for member, score in scores.items() if score.n and score.tier <= Standing.STOPPED]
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
            if confirmations[leader].stop and not confirmations[leader].is_pruned:  # by a raise of max_step
                recorder.record(Allowed(confirmations[leader].number, None))
            if not confirmations[leader].is_cancelled:
                recorder.add_confirmation_reps(confirmations[leader], recorder.cell_of(leader), options.reps)


def _members_by_cell(recorder: EventRecorder) -> list[dict[Configuration, None]]:
    cells = {exact_text(search.cell.label): dict.fromkeys(search.members) for search in recorder.searches}
    for configuration, addition in recorder.additions.items():
        cells.setdefault(exact_text(addition.label), {})[configuration] = None
    return list(cells.values())
