"""`besom add` and `besom cancel DIR TRIAL`: sending a request to a sweep, from any host that sees its folder."""

from __future__ import annotations

import time
from collections.abc import Sequence

from besom.analysis.ranking import ranking, winners
from besom.common.errors import BesomError, InputError, suggest
from besom.common.trees import Tree, flatten, overlaps
from besom.driver.cancel import end_attempt, wait_for_attempts
from besom.engine.interruption import CANCELLATION
from besom.executors.registry import queue_backends
from besom.state.requests import AddRequest, CancelRequest, Reply, Request, UpdateRequest
from besom.state.sweep_state import SweepState
from besom.state.trial_names import find_trial
from besom.state.trials import UNFINISHED, Trial
from besom.store.attempt_files import AttemptReader
from besom.store.folder import SweepFolder
from besom.store.inbox import Inbox
from besom.store.lease import STALE_SECONDS, live_holder
from besom.store.reading import read_state, replay

# Longer than it takes to notice that a controller on another host has died.
_PATIENCE_SECONDS = 2 * STALE_SECONDS
_POLL_SECONDS = 0.05


def add(folder: SweepFolder, values: Tree, like: str | None = None) -> Reply:
    """Have a configuration run next. With no controller, the request waits for one, and the reply names no trial.

    Args:
        folder: The sweep's folder.
        values: As in an `AddRequest`.
        like: The id of the trial whose values stand for those that are left out. By default it is the leader.

    Raises:
        InputError: The configuration is refused.
    """
    state = read_state(folder)
    if live_holder(folder.journal) is None:
        _check_names(state, values)
    _, reply = send(folder, AddRequest(values, like=like or leading_trial(state)))
    return reply or Reply(lines=["No controller is running, so the configuration waits for the next `besom run`"])


def cancel_trials(folder: SweepFolder, names: Sequence[str]) -> Reply:
    """End trials for good, and wait until their processes are gone.

    Args:
        folder: The sweep's folder.
        names: For each trial its id, the start of that, or its name.

    Raises:
        InputError: A name fits no trial or several, or a trial has ended by itself. None is cancelled then.
    """
    state = read_state(folder)
    # No similar name is suggested: it is another trial's, and cancelling cannot be undone.
    remedy = (
        "only those that `besom results` lists can be cancelled. "
        "To skip one that has not started, take its value out of the sweep, and use `besom run --update`"
    )
    trials = list(dict.fromkeys(find_trial(state, name, remedy) for name in names))
    for trial in trials:
        if trial.state not in UNFINISHED and not trial.cancelled:
            raise InputError(f"{trial.id} has already ended as {trial.state}; name only unfinished trials")
    ids = [trial.id for trial in trials]
    _, reply = send(folder, CancelRequest(ids))
    if reply:
        running = _running_trials(folder, reply.trials)
        have_ended = wait_for_attempts([AttemptReader(folder.attempt_file(trial)) for trial in running])
    else:
        have_ended = _end_without_controller(folder, ids)
        reply = _what_was_cancelled(read_state(folder), ids)
    if not have_ended:
        reply.lines.append("warning: not all of their processes have ended yet")
    return reply


def leading_trial(state: SweepState) -> str | None:
    """Return the id of a trial of the configuration that `besom best` would name first, or else of the first."""
    ranked = [each for each in ranking(state) if not each.configuration.is_cancelled]
    scored = [each for each in winners(ranked, state.definition) if each.score.n]
    return (scored or ranked)[0].configuration.reps[0].id if ranked else None


def send(folder: SweepFolder, request: Request) -> tuple[str, Reply | None]:
    """Put a request in the inbox, and wait for the reply for as long as a controller holds the folder.

    Returns:
        The request's id, and the reply. With None, the request is still in the inbox.

    Raises:
        InputError: The request is refused.
        BesomError: The controller does not take it. It has been withdrawn.
    """
    inbox = Inbox(folder.root)
    id = inbox.send(request)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        holder = live_holder(folder.journal)  # asked first, since a controller may reply and then end
        reply = inbox.collect_reply(id)
        if reply and reply.refusal:
            raise InputError(reply.refusal)
        if reply:
            return id, reply
        if holder is None:
            if not isinstance(request, UpdateRequest):
                folder.raise_format(2)  # an earlier release would pass over the request
            return id, None
        if time.monotonic() > deadline and inbox.withdraw(id):
            raise BesomError(
                f"the run ({holder.describe()}) takes no requests, so nothing has changed; "
                "if an earlier release of besom started it, stop it with `besom cancel`, and repeat `besom run`"
            )
        time.sleep(_POLL_SECONDS)


def _check_names(state: SweepState, values: Tree) -> None:
    """Refuse a misspelt name now. The values can be checked only by a run, which has the sweep and its target."""
    if not state.configurations:
        return
    known = dict.fromkeys(state.definition.varying)
    for configuration in state.configurations:
        known |= dict.fromkeys(flatten(configuration.params))
    for path in values:
        if not any(overlaps(path, own) for own in known):
            raise InputError(f"the sweep has no such parameter; {suggest(path, known)}", path)


def _what_was_cancelled(state: SweepState, ids: list[str]) -> Reply:
    """Return the reply that no controller gave. A trial may have ended by itself while the request was on its way."""
    trials = [state.trials[id] for id in ids]
    cancelled = [trial for trial in trials if trial.cancelled or trial.state in UNFINISHED]
    too_late = [f"{trial.id} has already ended as {trial.state}" for trial in trials if trial not in cancelled]
    if too_late and not cancelled:
        raise InputError(f"{too_late[0]}, so there is nothing to cancel")
    return Reply(lines=[*(f"Cancelled {trial.id} {trial.name}" for trial in cancelled), *too_late], trials=ids)


def _running_trials(folder: SweepFolder, ids: list[str]) -> list[Trial]:
    """Return those of the trials whose latest attempt has not ended, as far as the journal knows."""
    state, _ = replay(folder)
    return [state.trials[id] for id in ids if id in state.trials and state.trials[id].status == "running"]


def _end_without_controller(folder: SweepFolder, ids: list[str]) -> bool:
    """End the trials' attempts and queued jobs, and write the results. Return whether all are gone in time."""
    from besom.driver.write_results import write_results

    running = _running_trials(folder, ids)
    readers = [end_attempt(folder, trial, lambda _: CANCELLATION) for trial in running]
    if running:
        for backend in queue_backends(folder.root).values():
            backend.cancel_waiting_trials(folder.root, {trial.id for trial in running})
    have_ended = wait_for_attempts([reader for reader in readers if reader])
    if live_holder(folder.journal) is None:
        write_results(folder)  # the job that would have done so may be one of these
    return have_ended
