"""What the controller asks of an executor."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from besom.executors.workload import Workload
from besom.state.attempts import Claim, ControlMessage, Job, Outcome, Report, Saved
from besom.state.events import Checkpoint


class PollResult(NamedTuple):
    """What an attempt has written since the last poll.

    Attributes:
        trial: The trial's id.
        records: Its new reports and checkpoints.
        outcome: How it ended. With one, the attempt is over and its slot is free.
        claim: Where it runs, once it has begun.
        again: Whether the trial's next attempt will begin unasked, so that it must be started or forgone at once.
    """

    trial: str
    records: list[Report | Saved]
    outcome: Outcome | None = None
    claim: Claim | None = None
    again: bool = False


class QueueStatus(NamedTuple):
    """What a batch queue holds of a sweep.

    Attributes:
        states: The number of its jobs in each state.
        lines: What else the user should know, such as why they wait.
    """

    states: Counter[str]
    lines: list[str]


class Executor(Protocol):
    """Starts attempts, and tells the controller what they report."""

    @property
    def free_slots(self) -> int:
        """The number of attempts that may be started now."""

    @property
    def queues(self) -> bool:
        """Whether an attempt that is started now may have to wait before it begins."""

    def now(self) -> float:
        """Return the seconds since the epoch, on the clock of this executor's attempts."""

    def start(self, job: Job) -> None:
        """Start an attempt in a free slot. The journal already says so."""

    def adopt(self, trial: str, file: str, records_seen: int) -> None:
        """Take over an attempt that an earlier run launched, whether it runs, has ended or never began."""

    def resize(self, workload: Workload) -> list[str]:
        """Go on with an updated sweep's `workers` and `is_fixed`, and return notes. Running attempts go on."""

    def clear_queue(self) -> bool:
        """Take back the attempts that wait only for one of the run's workers. Return whether the next goes first."""

    def forgo(self, trial: str) -> None:
        """Keep a trial whose last result said `again` from going on."""

    def send_control(self, trial: str, message: ControlMessage) -> None:
        """Tell an attempt to run on, pause or stop."""

    def poll(self, seconds: float) -> list[PollResult]:
        """Wait up to so long for new records, or for `wake`."""

    def catch_up(self) -> list[PollResult]:
        """Read every attempt now, without waiting."""

    def wake(self) -> None:
        """End the current poll. It is safe to call from a signal handler or another thread."""

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        """Do the controller's slow work beside it, and end the poll when that is done."""

    def has_checkpoint(self, path: Path, checkpoint: Checkpoint) -> bool:
        """Return whether a checkpoint is there, and whole."""

    def close(self) -> None:
        """Release what it holds. Attempts that can outlive the controller go on, for a later run to adopt."""


class DetachableExecutor(Executor, Protocol):
    """An executor that can leave its attempts in a batch queue, where they need no controller."""

    @property
    def at_limit(self) -> bool:
        """Whether the queue holds all the jobs that it may."""

    def submit_all(self) -> bool:
        """Submit all that is left, behind the jobs that there are. Return whether every attempt then has a job."""

    def check_queue(self) -> None:
        """Raise an InputError if the queue will never start the jobs, for a run that will not stay to see that."""

    def withdraw(self) -> None:
        """Take back every attempt that has not begun."""
