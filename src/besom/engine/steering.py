"""Turning a user's requests to add and to cancel into events. One event applies each, and holds its id."""

from __future__ import annotations

from besom.common.errors import InputError
from besom.common.trees import Tree, is_within, lookup
from besom.engine.additions import Addition, make_addition
from besom.engine.planner import Planner
from besom.state import events
from besom.state.endings import was_killed
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED, Configuration, Trial


def add_configuration(planner: Planner, values: Tree, like: str | None, request: str = "") -> Configuration:
    """Have a configuration run next, and to its end. If the sweep has it already, none of its work is repeated.

    Args:
        planner: The sweep's planner.
        values: As in an `AddRequest`.
        like: The id of the trial whose values stand for those that are left out.
        request: The id of the request, if it came through the inbox.

    Raises:
        InputError: It cannot be added. Nothing has been recorded.
    """
    state = planner.state
    model = _find_trial(state, like).configuration if like else None
    addition = make_addition(planner.spec, values, (model.confirms or model) if model else None)
    existing = _same_configuration(planner, addition)
    if existing is None:
        configuration = planner.recorder.add_given_configuration(addition, request)
    else:
        _refuse_ignored_values(planner, existing, addition, values)
        configuration = existing
        _resume(planner, existing, addition, request)
    planner.run_next(configuration)
    return configuration


def cancel_trials(planner: Planner, ids: list[str], request: str = "") -> list[Trial]:
    """End those of the trials that are unfinished, and return them all.

    One that was killed from outside counts as unfinished: the next run would try it again, and a sender that found no
    live controller has seen it as queued, and has said that it is cancelled.

    Raises:
        InputError: One does not exist, or all have ended by themselves. Nothing has been recorded.
    """
    trials = [_find_trial(planner.state, id) for id in dict.fromkeys(ids)]
    unfinished = [trial.id for trial in trials if trial.state in UNFINISHED or was_killed(trial)]
    if unfinished:
        planner.record(events.Cancelled(unfinished, request))
    elif trials and not any(trial.cancelled for trial in trials):
        raise InputError(f"{trials[0].id} has already ended as {trials[0].state}, so there is nothing to cancel")
    return trials


def _find_trial(state: SweepState, id: str) -> Trial:
    if id not in state.trials:
        raise InputError(f"the sweep has no trial {id!r}")
    return state.trials[id]


def _same_configuration(planner: Planner, addition: Addition) -> Configuration | None:
    """Return the configuration that is the same experiment, if there is one. One that is not set aside comes first."""
    spec = planner.spec
    present = (spec.settings.version, spec.settings.seed, spec.seed_path)
    # If the key is that of a configuration which counts, that one is meant, and otherwise one that is set aside.
    must_be_aside = addition.candidate.fingerprint not in planner.recorder.fingerprints
    same = (
        each
        for each in planner.state.configurations
        if bool(each.aside) == must_be_aside
        and not (each.confirms or each.parent)
        and (each.version, each.sweep_seed, each.seed_param) == present
        and spec.identity(each.params) == addition.candidate.key
    )
    return next(same, None)


def _refuse_ignored_values(planner: Planner, existing: Configuration, addition: Addition, values: Tree) -> None:
    """The configuration would go on with its own value of a parameter in `ignore`, and not with the one given."""
    if existing.aside or not existing.reps:
        return
    own = planner.params_for(existing.reps[0])
    for path in values:
        is_ignored = any(is_within(path, ignored) for ignored in planner.spec.settings.ignore)
        if is_ignored and lookup(own, path) != lookup(addition.candidate.params, path):
            known = f"it is in `ignore`, so this is the same configuration as that of trial {existing.reps[0].id}"
            raise InputError(f"{known}; change another value too", path)


def _resume(planner: Planner, configuration: Configuration, addition: Addition, request: str) -> None:
    """Bring back a configuration that is set aside, or free one from its schedule."""
    reps = configuration.reps
    known = f"the sweep has this configuration already, as trial {reps[0].id}" if reps else ""
    if configuration.is_cancelled:
        raise InputError(f"{known}, which was cancelled for good; change a value")
    if configuration.aside:
        planner.recorder.restore_given_configuration(configuration, addition, request)
        return
    if reps and all(trial.state == "failed" for trial in reps):
        raise InputError(f"{known}, which failed; `besom run --retry-failed` runs it again")
    if configuration.is_pruned:
        raise InputError(f"{known}, which its own code stopped; change a value")
    is_judged = configuration.until is not None or configuration.stop is not None
    if not is_judged or configuration.finish or all(trial.status == "done" for trial in reps):
        return
    schedule = planner.spec.settings.schedule
    if schedule and schedule.clones:
        raise InputError(f"{known}, which is a member of the population; change a value")
    planner.record(events.Allowed(configuration.number, None, request))
