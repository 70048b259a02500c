"""What becomes of a trial when an attempt ends. The controller and Slurm's jobs both decide by these rules."""

from __future__ import annotations

import math

from besom.state.attempts import Cause, Outcome, reached
from besom.state.events import Definition, Ended, Status, Stopped
from besom.state.scoring import value_of
from besom.state.trials import Trial

# A trial that is always killed, as by the kernel for its memory, must not be tried for ever.
MOST_KILLS = 3
MOST_LOSSES = 5


def is_failure(cause: Cause) -> bool:
    """Return whether an attempt that ended for this cause counts against the trial's `retries`."""
    return cause in ("error", "timeout", "memory", "killed")


def was_interrupted(end: Ended | None) -> bool:
    """Return whether an attempt was ended from outside, and neither by its own code, its limits nor its schedule."""
    if end is None or end.cause in ("killed", "lost", "preempted", "unstarted"):
        return True
    return end.cause == "obeyed" and end.status == "queued"


def goes_on(cause: Cause, retries_left: int) -> bool:
    """Return whether a trial that is still wanted gets another attempt after one that was preempted or failed."""
    return cause == "preempted" or (is_failure(cause) and retries_left > 0)


def evicted_outcome(time: float, reason: str, is_wanted: bool, requeues: int, max_requeues: int) -> Outcome:
    """Return how an attempt ended that was cut short by the end of its allocation.

    Args:
        time: When it ended.
        reason: Why the allocation ended.
        is_wanted: Whether the attempt was to run on, and had not been told to pause or stop.
        requeues: How often that has happened to the trial before.
        max_requeues: How often it may happen.
    """
    if not is_wanted:
        return Outcome(time, "obeyed")
    if requeues < max_requeues:
        return Outcome(time, "preempted", reason)
    remedy = "raise slurm.time or slurm.max_requeues, and save checkpoints"
    return Outcome(time, "timeout", f"{reason}, after {requeues} requeues; {remedy}")


def ended_event(trial: Trial, outcome: Outcome, definition: Definition, retries: int, watched: bool) -> Ended:
    """Return the event that ends a trial's attempt, with the status that the trial then has.

    Args:
        trial: The trial, as it was while the attempt ran.
        outcome: How the attempt ended.
        definition: The sweep.
        retries: How often a failed trial is tried again.
        watched: False for an attempt that an earlier run launched.
    """
    cause = outcome.cause
    error = outcome.error
    awaits_decision = reached(trial.scored_step(definition.objectives), trial.configuration.until)
    status: Status
    if trial.cancelled:
        status = "stopped"
    elif cause == "finished":
        status = "stopped" if outcome.is_pruned else "done"
    elif trial.configuration.stop:
        status = "stopped"
    elif cause in ("obeyed", "unstarted", "preempted"):
        status = "queued"
    elif cause == "lost":
        status = "queued" if trial.losses + 1 < MOST_LOSSES else "failed"
        error = error or "the process that watched it vanished"
    elif cause == "killed" and not watched and trial.kills + 1 < MOST_KILLS:
        status = "queued"
    else:
        status = "queued" if goes_on(cause, retries - trial.errors) else "failed"
    if status == "queued" and awaits_decision and cause not in ("error", "timeout", "memory"):
        status = "paused"  # it has nothing to do until it is judged
    return Ended(trial.id, outcome.time, cause, status, error, outcome.detail)


def pruned_event(trial: Trial, outcome: Outcome, definition: Definition) -> Stopped:
    """Return the event that stops the configuration of a trial which has pruned itself, with all its reps."""
    value = value_of(trial, definition.objectives[0], definition.score) if definition.objectives else None
    return Stopped(
        configuration=trial.configuration.number,
        step=trial.step,
        value=value if value is not None and math.isfinite(value) else None,
        reason=outcome.error,
    )


def was_killed(trial: Trial) -> bool:
    """Return whether a failed trial was killed from outside, and deserves another attempt in the next run."""
    if trial.status != "failed" or trial.end is None:
        return False
    return trial.end.cause == "killed" and trial.kills < MOST_KILLS
