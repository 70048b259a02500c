"""The controller's view of Slurm's queue."""

from __future__ import annotations

import time
from pathlib import Path

from besom.executors.backend import Note
from besom.executors.slurm import job_files, status, waiting
from besom.executors.slurm.backoff import Backoff
from besom.executors.slurm.commands import QueueEntry, SlurmError
from besom.executors.slurm.sbatch import JobRequest

_POLLS_BEFORE_YIELDING = 3


class QueueWatcher:
    """Reads a sweep's jobs from the queue, through outages, and looks into why they wait.

    Args:
        request: What the run's jobs ask for.
        run: The run's folder.
        poll_seconds: The time between queries.
        note: Shows the user a line.

    Attributes:
        entries: The sweep's jobs by id, as they were last seen or submitted.
        is_known: Whether the queue has been read at all.
    """

    def __init__(self, request: JobRequest, run: Path, poll_seconds: float, note: Note) -> None:
        self.entries: dict[str, QueueEntry] = {}
        self.is_known = False
        self._request = request
        self._run = run
        self._poll_seconds = poll_seconds
        self._note = note
        self._backoff = Backoff(poll_seconds, note, job_files.retry_file(run, "squeue"))
        self._asked_at = 0.0
        self._reasons_noted: set[str] = set()
        self._reasons_cleared: set[str] = set()  # which looked final, and were not
        self._polls_with_none_running = 0

    @property
    def is_due(self) -> bool:
        """Whether it is time for the next query."""
        return time.monotonic() - self._asked_at >= self._poll_seconds and not self._backoff.seconds_left

    @property
    def trial_jobs(self) -> list[QueueEntry]:
        """The entries, without any controller's."""
        return [entry for entry in self.entries.values() if not job_files.is_controller(entry.submission)]

    def refresh(self) -> bool:
        """Read the queue. Return whether Slurm has answered."""
        self._asked_at = time.monotonic()
        try:
            self.entries = self._request.cluster.queue(self._run.parent)
        except SlurmError as error:
            meanwhile = "trials go on" if self.is_known else "nothing is submitted until it can"
            self._backoff.fail(f"Slurm's queue cannot be read ({error}); {meanwhile}, and besom will ask again")
            return False
        self._backoff.reset()
        self.is_known = True
        jobs = self.trial_jobs
        is_stalled = bool(jobs) and all(entry.is_pending for entry in jobs)
        self._polls_with_none_running = self._polls_with_none_running + 1 if is_stalled else 0
        return True

    def find_hopeless(self) -> QueueEntry | None:
        """Return one of this run's kind of jobs that will never start, if there is one.

        Once a job of that kind has run, the cluster has changed, and may well change back.
        """
        suspects = {entry.reason: entry for entry in self.trial_jobs if waiting.may_never_start(entry)}
        self._reasons_cleared.intersection_update(suspects)
        for reason, entry in suspects.items():
            if reason in self._reasons_cleared or not job_files.has_same_request(self._run, entry.submission):
                continue
            if not job_files.has_request_run(self._run) and waiting.never_starts(entry, self._request):
                return entry
            self._reasons_cleared.add(reason)
        return None

    def note_unusual_reasons(self) -> None:
        """Tell the user, once for each reason, why jobs wait for more than their turn."""
        unusual = [
            entry
            for entry in self.trial_jobs
            if entry.is_pending and not waiting.is_ordinary(entry.reason) and entry.reason not in self._reasons_noted
        ]
        for line in status.waiting_lines(unusual, has_controller=True):
            self._note(line)
        self._reasons_noted.update(entry.reason for entry in unusual)

    def is_blocked_by(self, node: str) -> bool:
        """Return whether no trial has run for some polls, and a controller's job on this node may be why."""
        if self._polls_with_none_running < _POLLS_BEFORE_YIELDING:
            return False
        self._polls_with_none_running = 0
        return waiting.waits_for_controller(self.trial_jobs, self._request, node)

    def close(self) -> None:
        """Take down what `besom status` shows of an outage."""
        self._backoff.reset()
