"""What the controller asks of a place where attempts run."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from besom.state.attempts import Claim, ControlMessage, Job, Outcome, Report, Saved
from besom.state.events import Checkpoint


class PollResult(NamedTuple):
    """What an attempt has written since the last poll. With an outcome, it is over and its slot is free."""

    trial: str
    records: list[Report | Saved]
    outcome: Outcome | None = None
    claim: Claim | None = None  # once it has begun
    again: bool = False  # the trial's next attempt will begin unasked, so it must be started or forgone at once


class Executor(Protocol):
    @property
    def free_slots(self) -> int: ...

    @property
    def queues(self) -> bool:
        """Whether an attempt that is started now may have to wait before it begins."""

    def now(self) -> float:
        """Seconds since the epoch, on the clock that this executor's attempts live by."""

    def start(self, job: Job) -> None:
        """Start an attempt in a free slot. The journal already says so."""

    def adopt(self, trial: str, file: str, records_seen: int) -> None:
        """Take over an attempt that an earlier run launched, whether it runs, has ended or never began."""

    def forgo(self, trial: str) -> None:
        """Keep a trial whose news said `again` from going on."""

    def order(self, trial: str, order: ControlMessage) -> None: ...

    def poll(self, seconds: float) -> list[PollResult]:
        """Wait up to so long for news, or for `wake`."""

    def catch_up(self) -> list[PollResult]:
        """The news of every attempt, now."""

    def wake(self) -> None:
        """End the current poll. Safe from a signal handler or another thread."""

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        """Do the controller's slow work beside it, and end the poll when that is done."""

    def has_checkpoint(self, path: Path, checkpoint: Checkpoint) -> bool:
        """Whether it is there, and whole."""

    def close(self) -> None:
        """Let go. Attempts that can outlive the controller go on, for a later run to adopt."""
