"""The state of a sweep folder, for its next controller or for a reader beside a running one."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from besom.common.errors import InputError
from besom.common.garbage import uncollected
from besom.common.units import counted
from besom.state.attempts import Claim, Outcome, Report, Saved
from besom.state.endings import ended_event
from besom.state.events import Began, Cancelled, Checkpoint, CheckpointSaved, Event, Launched, Reported
from besom.state.requests import AddRequest, CancelRequest
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED, Trial
from besom.store.attempt_files import AttemptReader, next_file, read_claim
from besom.store.checkpoints import FOLDER
from besom.store.folder import SweepFolder
from besom.store.inbox import Inbox
from besom.store.journal import JournalDamage, read_lines, segment_path
from besom.store.lease import live_holder

_EVENTS_BETWEEN_TRIMS = 1000


class Replayed(NamedTuple):
    """A journal's state, the number of its events, and how many of those a snapshot stood for."""

    state: SweepState
    events: int
    in_snapshot: int


def replay(folder: SweepFolder, copies: Mapping[Path, bytes] | None = None) -> tuple[SweepState, int]:
    """Return the state that the journal, or `copies` of its segments, gives, and the number of its events.

    Raises:
        InputError: The journal is damaged.
    """
    if copies is not None:
        return _replay_onto(SweepState(), folder, read_lines(folder.journal, copies), count=0)
    state, count, _ = replay_from_snapshot(folder)
    return state, count


def replay_from_snapshot(folder: SweepFolder, trim: Callable[[SweepState], None] | None = None) -> Replayed:
    """Replay the events after the folder's snapshot, or all if it has none that can be believed.

    Args:
        folder: The sweep's folder.
        trim: Is given the state now and then, to page out what it can.
    """

    def replay_first(count: int) -> SweepState:
        return _replay_onto(SweepState(), folder, islice(read_lines(folder.journal), count), count=0)[0]

    snapshot = None
    if os.path.lexists(folder.snapshot):
        from besom.store.snapshot.files import read_snapshot  # which most sweeps are too small to need

        snapshot = read_snapshot(folder, replay_first)
    if snapshot is None:
        state, count = _replay_onto(SweepState(), folder, read_lines(folder.journal), count=0, trim=trim)
        return Replayed(state, count, in_snapshot=0)
    start = snapshot.position
    state, count = _replay_onto(snapshot.state, folder, read_lines(folder.journal, start=start), start.number, trim)
    return Replayed(state, count, start.number)


def _replay_onto(
    state: SweepState,
    folder: SweepFolder,
    lines: Iterable[tuple[Path, int, Event]],
    count: int,
    trim: Callable[[SweepState], None] | None = None,
) -> tuple[SweepState, int]:
    try:
        with uncollected():
            for segment, line, event in lines:
                try:
                    state.apply(event)
                except (LookupError, ValueError, ArithmeticError):  # it cannot have followed the earlier events
                    raise JournalDamage(segment, line) from None
                count += 1
                if trim and not count % _EVENTS_BETWEEN_TRIMS:
                    trim(state)
    except JournalDamage as damage:
        if not _is_still_being_written(folder, damage):
            raise _damage_error(damage, state, count) from None
    return state, count


def _is_still_being_written(folder: SweepFolder, damage: JournalDamage) -> bool:
    """On NFS, a reader may see zero bytes in the place of what a controller on another host is appending."""
    holder = live_holder(folder.journal) if damage.has_zeros else None
    return holder is not None and damage.segment == segment_path(folder.journal, holder.epoch)


def _damage_error(damage: JournalDamage, state: SweepState, count: int) -> InputError:
    finished = sum(trial.status not in UNFINISHED for trial in state.trials.values())
    # A controller that was suspended writes once more before it learns that its lease has run out.
    doubt = ", unless another host's write is still on its way; first try again in a minute" if damage.has_zeros else ""
    return InputError(
        f"the journal is damaged here{doubt}. What can be saved is the {counted(count, 'event')} before it, with "
        f"{counted(finished, 'finished trial')}. Restore the journal from a backup; or, to go on from those, copy the "
        "folder, then delete this line, all that follow it and every later segment",
        f"line {damage.line}",
        str(damage.segment),
    )


def event_of(trial: Trial, record: Report | Saved) -> Event:
    """Return the journal's event for a record of a trial's report file."""
    if isinstance(record, Report):
        return Reported(
            trial=trial.id,
            time=record.time,
            step=record.step,
            metrics=record.metrics,
            saves=record.saves,
            returned=record.returned,
            suggestions=record.suggestions,
            own_steps=record.own_steps,
        )
    path = f"{trial.path}/{FOLDER}/{record.name}"
    return CheckpointSaved(trial.id, Checkpoint(path=path, step=record.step, files=record.files, sizes=record.sizes))


def read_state(folder: SweepFolder) -> SweepState:
    """The journal's state, brought up to date from the files of attempts that no controller has collected."""
    state, _ = replay(folder)
    has_controller = live_holder(folder.journal) is not None
    if not has_controller:
        _apply_waiting_cancels(state, folder)
    for trial in state.running_trials():
        while _catch_up(state, folder, trial, has_controller):
            claim = next_claim(folder, trial)
            if claim is None:
                break
            state.apply(Launched(trial.id, claim.time, resumed_from(claim), max_step=claim.job.max_step))
    return state


def _apply_waiting_cancels(state: SweepState, folder: SweepFolder) -> None:
    """Their senders have ended these trials, and the next controller records that before anything else."""
    for id, request in Inbox(folder.root).unanswered().items():
        if isinstance(request, CancelRequest) and id not in state.requests and state.trials.keys() >= {*request.trials}:
            state.apply(Cancelled(request.trials, id))


def waiting_additions(folder: SweepFolder, state: SweepState) -> int:
    """Return how many configurations have been added that no controller has taken yet."""
    requests = Inbox(folder.root).unanswered()
    return sum(isinstance(request, AddRequest) and id not in state.requests for id, request in requests.items())


def _catch_up(state: SweepState, folder: SweepFolder, trial: Trial, has_controller: bool) -> bool:
    """Apply what a running trial's attempt has written, and return whether it may have gone on to another."""
    reader = AttemptReader(folder.attempt_file(trial), trial.records)
    records = reader.read()
    is_over = not has_controller and not reader.is_supervised()
    records += reader.read(settled=is_over)
    if trial.waiting and reader.claim:
        state.apply(began_event(trial, reader.claim))
    for record in records:
        state.apply(event_of(trial, record))
    on_cluster = reader.claim is not None and bool(reader.claim.job.allocation)
    # On a cluster, the outcome may yet be overruled.
    if is_over or (reader.outcome and reader.outcome.cause == "finished" and (reader.closed or not on_cluster)):
        outcome = reader.outcome or Outcome(time.time(), "lost" if reader.claim else "unstarted")
        state.apply(
            ended_event(
                trial=trial,
                outcome=outcome,
                definition=state.definition,
                retries=trial.errors + reader.again,
                watched=False,
            )
        )
    return trial.status == "queued"


def began_event(trial: Trial, claim: Claim) -> Began:
    """Return the event for an attempt that has left a cluster's queue."""
    return Began(trial.id, claim.time, claim.job.edited)


def next_claim(folder: SweepFolder, trial: Trial) -> Claim | None:
    """Return the claim of an attempt that the journal does not know yet, as when a requeued job began it."""
    return read_claim(next_file(folder.attempt_file(trial))) if trial.launches else None


def first_claim(folder: SweepFolder, trial: Trial) -> Claim | None:
    """Return the claim of a trial that the journal has never launched. A power cut may have taken that event."""
    file = next_file(folder.attempt_file(trial))
    return read_claim(file) if os.path.exists(file) else None  # nearly none does, and `read_claim` looks harder


def resumed_from(claim: Claim) -> Checkpoint | None:
    """Return the checkpoint that a claimed attempt resumed from, if any."""
    job = claim.job
    return Checkpoint(os.path.relpath(job.checkpoint, job.sweep_dir), job.step or 0) if job.checkpoint else None
