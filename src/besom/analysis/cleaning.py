"""Which trials' checkpoints and files a sweep no longer needs."""

from __future__ import annotations

from besom.analysis.feasibility import nearest_misses
from besom.analysis.ranking import has_population, has_result, ranking, winners
from besom.common.hashing import exact_text
from besom.state.endings import was_killed
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED, Configuration, Trial


def dispensable_trials(state: SweepState, is_running: bool) -> list[Trial]:
    """Return the finished trials whose files no winner, unfinished trial or clone needs.

    Args:
        state: The sweep.
        is_running: Whether a controller is at work on it.
    """
    halted = set(state.halted)

    def will_run(trial: Trial) -> bool:
        is_retried = trial.state == "failed" and (is_running or trial.id in halted or was_killed(trial))
        return trial.status in UNFINISHED or is_retried

    unfinished = [trial for trial in state.trials.values() if will_run(trial)]
    goes_on = is_running or any(not trial.aside for trial in unfinished)
    # A finished rep may yet win, together with the others.
    needed = {trial.configuration for trial in unfinished} | _possible_winners(state, goes_on)
    # By path, since a parent that had saved nothing passes on the checkpoint of its own parent.
    origins = {trial.origin.path.rpartition("/checkpoints/")[0] for trial in unfinished if trial.origin}
    return [
        trial
        for trial in state.trials.values()
        if trial.launches and trial.configuration not in needed and trial.path not in origins
    ]


def _possible_winners(state: SweepState, goes_on: bool) -> set[Configuration]:
    """Return the winners and, if the sweep goes on, the finished configurations that it may still fall back on."""
    definition = state.definition
    active = [each for each in state.configurations if not each.aside]
    with_result = {each for each in active if any(trial.state == "done" for trial in each.reps)}
    if not definition.objectives:  # so nothing is known to have lost
        return with_result
    ranked = ranking(state)
    settled = [each for each in ranked if each.score.settled]  # since a leader that is unfinished may yet fail
    kept = {
        each.configuration for among in (ranked, settled) for each in winners(among, definition) if has_result(each)
    }
    kept |= {each.configuration for each in nearest_misses(ranked, definition)}  # which win under a looser bound
    kept |= {each.confirms for each in kept if each.confirms}
    if not goes_on:
        return kept
    kept |= {each for each in active if each.confirms}  # which rank only once those above them have ended
    if has_population(definition):  # a member that lags behind may yet be replaced by a clone of one
        kept |= with_result
    # If all that were continued fail, the schedule revives one that it had stopped.
    decided_cells = {exact_text(each.cell) for each in with_result}
    is_one_population = not any(each.searched for each in active)
    if not (is_one_population and decided_cells):
        kept |= {each for each in active if each.stop and exact_text(each.cell) not in decided_cells}
    return kept
