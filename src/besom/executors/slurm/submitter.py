"""Getting attempts into Slurm's queue: as arrays within the site's limits, or as a pool that serves many."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from besom.executors.slurm import commands, job_files
from besom.executors.slurm.sbatch import JobRequest, TransientSubmitError
from besom.state.attempts import Job

AGENT_MODULE = "besom.executors.slurm.agent"
_LARGEST_ARRAY = 1000  # whatever the site allows, since the logs of an array's jobs share a folder


def lanes(total: int, workers: int | None, largest: int) -> list[tuple[list[int], int | None]]:
    """Chains of arrays, as their sizes and a throttle. The chains run side by side, and their throttles add up.

    One chain would idle at the end of each array, until its slowest trial is done.
    """
    if workers is None or total <= workers:
        return [([min(largest, total - start)], None) for start in range(0, total, largest)]
    width = min(workers, math.ceil(total / largest))
    chains: list[tuple[list[int], int | None]] = []
    for lane in range(width):
        low, high = workers * lane // width, workers * (lane + 1) // width
        share = total * high // workers - total * low // workers
        chains.append(([min(largest, share - start) for start in range(0, share, largest)], high - low))
    return chains


def array_option(size: int, throttle: int | None) -> dict[str, str]:
    return {"array": f"0-{size - 1}" + (f"%{throttle}" if throttle else "")}


def _behind(arrays: set[str]) -> dict[str, Any]:
    return {"dependency": ":".join(["afterany", *sorted(arrays)])} if arrays else {}


class Submitter:
    def __init__(self, request: JobRequest, run: Path, note: Callable[[str], None]) -> None:
        self.refused = False  # whether Slurm has said "not now", and should be left alone for a while
        self.after: set[str] = set()  # arrays that new ones are to wait for
        self._request, self._run, self._note = request, run, note
        self._numbers = count()
        self._accepted: int | None = None  # the size that last got past a submit limit
        self._told = False

    def arrays(self, jobs: list[Job], workers: int | None) -> Iterator[tuple[Job, commands.QueueEntry]]:
        """Submit as many of them as Slurm takes."""
        waiting = list(jobs)
        for sizes, throttle in lanes(len(jobs), workers, self._largest or 1):
            more = _behind(self.after)
            for size in sizes:
                entries = self._submit(waiting[:size], size, throttle, more)
                yield from zip(waiting, entries, strict=False)
                if self.refused:
                    return
                del waiting[:size]
                more = _behind({commands.array_of(entries[0].id)})

    def pool(self, size: int) -> Iterator[commands.QueueEntry]:
        for (part,), _ in lanes(size, None, self._largest or 1):
            yield from self._submit([], part, None, _behind(self.after))
            if self.refused:
                return

    @cached_property
    def _largest(self) -> int:
        return min(commands.largest_array(), _LARGEST_ARRAY)

    def _submit(
        self, jobs: list[Job], size: int, throttle: int | None, more: dict[str, Any]
    ) -> list[commands.QueueEntry]:
        """Halves the array until it fits under a submit limit."""
        wanted, size = size, min(size, 2 * (self._accepted or size))
        while size:
            folder = job_files.submission_folder(self._run, next(self._numbers))
            folder.mkdir(parents=True)
            if jobs:
                job_files.append_jobs(folder / job_files.ARRAY_JOBS, jobs[:size])
            array = array_option(size, throttle) if self._largest else {}
            try:
                job = self._request.submit(folder, AGENT_MODULE, more | array)
            except TransientSubmitError as refusal:
                if not self._told:
                    self._note(f"Slurm takes no more jobs for now ({refusal}); the rest follow when it does")
                self._told = True
                if not refusal.full:  # after a time-out the job may exist all the same, and needs its folder
                    break
                job_files.discard(folder)
                size //= 2
            else:
                self.refused = size < wanted
                self._accepted = size if self.refused else None
                ids = [f"{job}_{index}" for index in range(size)] if array else [job]
                return [commands.QueueEntry(id, "PENDING", "", folder) for id in ids]
        self.refused, self._accepted = True, 1
        return []
