"""What becomes of a trial when an attempt ends."""

from __future__ import annotations

from besom.state.attempts import Outcome, reached
from besom.state.events import Definition, Ended, Status
from besom.state.trials import Trial

# A trial that is always killed, as by the kernel for its memory, must not be tried for ever.
MOST_KILLS = 3
MOST_LOSSES = 5


def ended_event(trial: Trial, outcome: Outcome, definition: Definition, retries: int, watched: bool) -> Ended:
    """`watched` is false for an attempt that an earlier run launched."""
    error = outcome.error
    status: Status
    if outcome.cause == "finished":
        status = "done"
    elif trial.configuration.stop:
        status = "stopped"
    elif outcome.cause in ("obeyed", "unstarted", "preempted"):
        status = "paused" if reached(trial.scored_step(definition.objectives), trial.configuration.until) else "queued"
    elif outcome.cause == "lost":
        status = "queued" if trial.losses + 1 < MOST_LOSSES else "failed"
        error = error or "the process that watched it vanished"
    elif outcome.cause == "killed" and not watched and trial.kills + 1 < MOST_KILLS:
        status = "queued"
    else:
        status = "queued" if trial.errors < retries else "failed"
    if status == "queued" and reached(trial.scored_step(definition.objectives), trial.configuration.until):
        status = "paused" if outcome.cause in ("lost", "killed") else status  # it has nothing to do until it is judged
    return Ended(trial.id, outcome.time, outcome.cause, status, error, outcome.detail)


def was_killed(trial: Trial) -> bool:
    """Whether a failed trial was killed from outside, and deserves another attempt in the next run."""
    return (
        trial.status == "failed" and trial.end is not None and trial.end.cause == "killed" and trial.kills < MOST_KILLS
    )
