"""What the sender of a request is told."""

from __future__ import annotations

from besom.binding.templates import as_text
from besom.common.trees import MISSING, lookup
from besom.state import events
from besom.state.requests import Reply
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED, Configuration, Trial


def describe_added(
    state: SweepState, configuration: Configuration, is_new: bool, run_goes_on: bool = True, goes_first: bool = False
) -> Reply:
    """Say which trials stand for an added configuration, with all its values that vary, and when they run.

    Args:
        state: The sweep.
        configuration: The one that was added.
        is_new: Whether the sweep did not have it before.
        run_goes_on: Whether this run still starts trials.
        goes_first: Whether its trials start before those that have been waiting.
    """
    reps = configuration.reps
    ids = [trial.id for trial in reps]
    values = ((path, lookup(configuration.params, path)) for path in state.definition.varying)
    shown = " ".join(f"{path}={as_text(value)}" for path, value in values if value is not MISSING)
    opening = f"Added {shown}" if is_new else f"The sweep has {shown} already,"
    if not any(trial.state in UNFINISHED for trial in reps):
        prospect = "It has ended, and does not run again"
    elif not run_goes_on:
        prospect = "The run is ending, so it waits for the next `besom run`"
    elif any(trial.state == "queued" for trial in reps):
        prospect = "It runs next" if goes_first else "It waits for its turn in the queue"
    else:
        prospect = "It runs to its end"
    return Reply(lines=[f"{opening} as {', '.join(ids)}. {prospect}"], trials=ids)


def describe_cancelled(trials: list[Trial]) -> Reply:
    """Say which of the trials are cancelled, and which had ended before."""
    lines = []
    for trial in trials:
        if trial.cancelled:
            lines.append(f"Cancelled {trial.id} {trial.name}")
        else:
            lines.append(f"{trial.id} had already ended as {trial.state}")
    return Reply(lines=lines, trials=[trial.id for trial in trials if trial.cancelled])


def repeat_reply(state: SweepState, request: str) -> Reply:
    """Return the reply to a request that a controller applied, and did not live to answer."""
    event = state.requests[request]
    match event:
        case events.Configured() | events.Restored() | events.Allowed():
            is_new = isinstance(event, events.Configured)
            return describe_added(state, state.configurations[event.configuration], is_new)
        case events.Cancelled():
            return describe_cancelled([state.trials[id] for id in event.trials])
    return Reply(lines=["The sweep was updated, and that run has ended since"])
