"""Getting attempts into Slurm's queue: as arrays within the site's limits, or as a pool that serves many."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from besom.executors.backend import Note
from besom.executors.slurm import job_files
from besom.executors.slurm.backoff import Backoff
from besom.executors.slurm.commands import QueueEntry, SlurmError, array_of
from besom.executors.slurm.job_names import job_name
from besom.executors.slurm.refusals import Cause, SubmitError
from besom.executors.slurm.sbatch import JobRequest
from besom.state.attempts import Job

AGENT_MODULE = "besom.executors.slurm.agent"
_LARGEST_ARRAY = 1000  # whatever the site allows, since the logs of an array's jobs share a folder


def array_chains(total: int, workers: int | None, largest: int) -> list[tuple[list[int], int | None]]:
    """Divide jobs into chains of arrays that run side by side, and whose throttles add up to the workers.

    One chain would idle at the end of each array, until its slowest trial is done.

    Args:
        total: The number of jobs.
        workers: How many may run at once, if that is limited.
        largest: How many an array may hold.

    Returns:
        For each chain, the sizes of its arrays and their throttle.
    """
    if workers is None or total <= workers:
        return [([min(largest, total - start)], None) for start in range(0, total, largest)]
    width = min(workers, math.ceil(total / largest))
    chains: list[tuple[list[int], int | None]] = []
    for chain in range(width):
        low = workers * chain // width
        high = workers * (chain + 1) // width
        share = total * high // workers - total * low // workers
        sizes = [min(largest, share - start) for start in range(0, share, largest)]
        chains.append((sizes, high - low))
    return chains


def array_option(size: int, throttle: int | None) -> dict[str, str]:
    """Return the sbatch option for an array of which at most `throttle` jobs run at once."""
    return {"array": f"0-{size - 1}" + (f"%{throttle}" if throttle else "")}


def _dependency_option(arrays: set[str]) -> dict[str, Any]:
    return {"dependency": ":".join(["afterany", *sorted(arrays)])} if arrays else {}


class Submitter:
    """Submits a run's jobs, and keeps track of when Slurm may be asked again.

    Args:
        request: What the jobs ask for.
        run: The run's folder.
        poll_seconds: The time to wait after a first refusal.
        note: Shows the user a line.

    Attributes:
        after: The arrays that new ones are to wait for.
        at_limit: Whether Slurm has last said that the queue holds all the jobs that it may.
        unanswered: The attempts of each submission that Slurm may have taken without saying so.
        awaits_queue: Whether nothing may be submitted before the queue has been searched for those.
    """

    def __init__(self, request: JobRequest, run: Path, poll_seconds: float, note: Note) -> None:
        self.after: set[str] = set()
        self.at_limit = False
        self.unanswered: dict[Path, list[Job]] = {}
        self.awaits_queue = False
        self._request = request
        self._run = run
        self._backoff = Backoff(poll_seconds, note, job_files.retry_file(run, "sbatch"))
        self._numbers = count()
        self._largest_array: int | None = None
        self._size_under_limit: int | None = None  # the size that last got past a submit limit
        self._limit_message = ""
        self._was_accepted = False

    @property
    def is_ready(self) -> bool:
        """Whether jobs may be submitted now."""
        return not (self._backoff.seconds_left or self.awaits_queue)

    def expect_room(self, seconds: float) -> None:
        """Try again in so many seconds if a limit is in the way, since a job is about to leave the queue."""
        if self.at_limit:
            self._backoff.shorten(seconds)

    def submit_arrays(self, jobs: list[Job], workers: int | None) -> Iterator[tuple[Job, QueueEntry]]:
        """Submit a job for each attempt, as far as Slurm takes them, and yield those that it has.

        Raises:
            InputError: Slurm refuses them through the user's mistake.
        """
        if not jobs:
            return
        largest = self._array_limit()
        left = list(jobs)
        for sizes, throttle in array_chains(len(jobs), workers, largest or 1):
            after = self.after
            for size in sizes:
                entries = self._submit(left[:size], size, throttle, after, as_array=bool(largest))
                yield from zip(left, entries, strict=False)
                if len(entries) < size:
                    return
                del left[:size]
                after = {array_of(entries[0].id)}

    def submit_pool(self, size: int) -> Iterator[QueueEntry]:
        """Submit so many jobs of the run's pool, as far as Slurm takes them, and yield those that it has."""
        largest = self._array_limit()
        for (part,), _ in array_chains(size, None, largest or 1):
            entries = self._submit([], part, None, self.after, as_array=bool(largest))
            yield from entries
            if len(entries) < part:
                return

    def name_jobs(self, jobs: dict[str, Job]) -> None:
        """Name the elements of an array, by their ids, after their trials. sbatch gives them all one name."""
        template = self._request.name_template
        if template and jobs:
            names = {id: job_name(template, job) for id, job in jobs.items()}
            self._request.cluster.rename({id: name for id, name in names.items() if name})

    def reset(self) -> None:
        """Forget the refusals, since nothing is left to submit."""
        self.at_limit = False
        self._backoff.reset()

    def _array_limit(self) -> int:
        if self._largest_array is None:
            try:
                self._largest_array = min(self._request.cluster.largest_array(), _LARGEST_ARRAY)
            except SlurmError:  # an array that is too large is halved, as at a submit limit
                return _LARGEST_ARRAY
        return self._largest_array

    def _submit(
        self, jobs: list[Job], wanted: int, throttle: int | None, after: set[str], as_array: bool
    ) -> list[QueueEntry]:
        """Submit one array, which is halved until it fits under a submit limit."""
        size = min(wanted, 2 * (self._size_under_limit or wanted))
        entries: list[QueueEntry] = []
        while size and not entries:
            options = _dependency_option(after) | (array_option(size, throttle) if as_array else {})
            try:
                entries = self._call_sbatch(jobs[:size], size, options)
            except SubmitError as error:
                if error.is_final(self._was_accepted or job_files.has_request_run(self._run)):
                    raise error.as_input_error() from None
                if error.cause is not Cause.TOO_MANY:
                    self.at_limit = False
                    self.awaits_queue = True
                    self._backoff.fail(f"Slurm takes no jobs for now ({error}); besom will try again")
                    return []
                self._limit_message = str(error)
                size //= 2
        if size == wanted:
            self._size_under_limit = None
            self.reset()
        else:
            self._size_under_limit = max(size, 1)
            self.at_limit = True
            message = f"Slurm takes no more jobs for now ({self._limit_message}); the rest follow when it does"
            self._backoff.fail(message, grows=False)
        return entries

    def _call_sbatch(self, jobs: list[Job], size: int, options: dict[str, Any]) -> list[QueueEntry]:
        # A long outage would otherwise leave a folder for each try.
        folder = next((folder for folder, earlier in self.unanswered.items() if earlier == jobs), None)
        if folder is None:
            folder = job_files.submission_folder(self._run, next(self._numbers))
            folder.mkdir(parents=True)
            if jobs:
                job_files.append_jobs(folder / job_files.ARRAY_JOBS, jobs)
        template = self._request.name_template
        if template and len(jobs) == 1 and (name := job_name(template, jobs[0])):
            options = options | {"job-name": name}
        try:
            job_id = self._request.submit(folder, AGENT_MODULE, options)
        except SubmitError as error:
            if error.cause is Cause.OTHER:
                self.unanswered[folder] = jobs
            elif folder not in self.unanswered:
                job_files.discard(folder)
            raise
        self._was_accepted = True
        ids = [f"{job_id}_{index}" for index in range(size)] if "array" in options else [job_id]
        if len(jobs) > 1:
            self.name_jobs(dict(zip(ids, jobs, strict=True)))
        return [QueueEntry(id, "PENDING", "", folder) for id in ids]
