"""How an attempt on Slurm ended, and which comes next. Jobs decide it themselves, so that they need no controller."""

from __future__ import annotations

import math
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from besom.executors.slurm.job_files import RunSettings
from besom.state.attempts import SOME_CHECKPOINT, Closed, CorrectedOutcome, Job, Outcome, Report, Saved, reached
from besom.store.attempt_files import AttemptReader, ControlReader, RecordWriter, next_file, read_notice
from besom.store.checkpoints import FOLDER, damage

Records = Sequence[Report | Saved]

WARNED = "its job was preempted, or reached its time limit"
STRUCK = "its job was killed, or its node failed"
_OPTION = re.compile(r"--?[A-Za-z][\w.\-]*")
_ASSIGNED_CHECKPOINT = re.compile(r"[\w.+~\-/@]+=" + SOME_CHECKPOINT)


def conclude(job: Job, setting: RunSettings, eviction: str = "", detail: str = "") -> bool:
    """Write the last word on an attempt of which no process is left. Returns whether the trial goes on unasked."""
    reader = AttemptReader(job.file)
    records = reader.read()
    outcome = reader.outcome or Outcome(time.time(), "lost", detail=detail)
    wanted = ControlReader(job).given().action == "run"
    if eviction and not _has_finished(job, outcome, records):
        if not wanted:
            outcome = Outcome(outcome.time, "obeyed")
        elif job.preemptions < setting.max_requeues:
            outcome = Outcome(outcome.time, "preempted", eviction)
        else:
            remedy = "raise slurm.time or slurm.max_requeues, and save checkpoints"
            outcome = Outcome(outcome.time, "timeout", f"{eviction}, after {job.preemptions} requeues; {remedy}")
    retry = not eviction and job.retries > 0 and outcome.cause in ("error", "timeout", "memory", "killed")
    again = outcome.cause == "preempted" or (retry and wanted)
    with closing(RecordWriter(job.file)) as writer:
        writer.write(*([CorrectedOutcome(outcome)] if outcome != reader.outcome else []), Closed(again))
    return again


def _has_finished(job: Job, outcome: Outcome, records: Records) -> bool:
    """A program that catches SIGTERM may exit with 0 in the middle of its work."""
    notice = read_notice(job.notice)
    doubtful = bool(job.command) and notice is not None and notice.terminated
    at_the_end = any(reached(record.step, job.max_step) for record in records)
    return outcome.cause == "finished" and (at_the_end or not doubtful)


def due_attempt(job: Job, setting: RunSettings, own_id: str) -> Job | None:
    """The ticket's attempt or, if that was cut short, the first after it that has not begun."""
    while os.path.exists(job.file):
        reader = AttemptReader(job.file)
        records = reader.read()
        if not reader.closed and reader.claim and job_id(reader.claim.job.allocation) == own_id:
            conclude(reader.claim.job, setting, STRUCK)  # it was this job's, in an earlier life
            reader.read()
        if not (reader.again and reader.outcome):
            return None
        job = _successor(job, reader.outcome, records)
    return _from_whole_checkpoint(job)


def job_id(allocation: str) -> str:
    return allocation.partition(".")[0]


def _successor(job: Job, outcome: Outcome, records: Records) -> Job:
    job = replace(job, attempt=job.attempt + 1, file=next_file(job.file), until=ControlReader(job).given().until)
    if outcome.cause == "preempted":
        job.preemptions += 1
    else:
        job.retries -= 1
    if saved := [record for record in records if isinstance(record, Saved)]:
        _resume(job, saved[-1])
        job.best_loss = _best(job, records[: records.index(saved[-1])])[0]
    return job


def _resume(job: Job, saved: Saved) -> None:
    job.checkpoint = f"{job.dir}/{FOLDER}/{saved.name}"
    job.step = saved.step
    if job.resume_command:
        job.command = [word.replace(SOME_CHECKPOINT, job.checkpoint) for word in job.resume_command]


def _from_whole_checkpoint(job: Job) -> Job:
    """The job as it is or, if the trial's checkpoint is broken, from the newest whole one or from the start."""
    if job.checkpoint is None:
        return job
    chosen = Path(job.checkpoint)
    history = _saved_before(job)  # searched on from the broken one
    record = next((saved for saved in history if Path(job.dir, FOLDER, saved.name) == chosen), None)
    if record is None or not (fault := damage(chosen, record)):  # a parent's is the controller's to check
        return job
    print(f"besom warning: the broken checkpoint {chosen} is passed over ({fault})", file=sys.stderr)
    job = replace(job, best_loss=None)
    for saved in history:
        if saved.step <= record.step and not damage(Path(job.dir, FOLDER, saved.name), saved):
            _resume(job, saved)
            return job
    command = _without_checkpoint(job.resume_command) if job.resume_command else job.command
    return replace(job, checkpoint=None, step=None, command=command)


def _saved_before(job: Job) -> Iterator[Saved]:
    """The checkpoints of the trial's earlier attempts, newest first."""
    trial, _, suffix = job.file.rsplit(".", 2)
    for attempt in range(job.attempt - 1, 0, -1):
        records = AttemptReader(f"{trial}.{attempt}.{suffix}").read()
        yield from (record for record in reversed(records) if isinstance(record, Saved))


def _without_checkpoint(command: list[str]) -> list[str]:
    """As a command is written when {trial.checkpoint} is absent: its option, or its `name=`, goes with it."""
    words: list[str] = []
    for word in command:
        if word == SOME_CHECKPOINT:
            if words and _OPTION.fullmatch(words[-1]):
                words.pop()
        elif not _ASSIGNED_CHECKPOINT.fullmatch(word):
            words.append(word.replace(SOME_CHECKPOINT, "null"))
    return words


def _best(job: Job, records: Records) -> tuple[float | None, float | None]:
    """The best loss so far, if that is what counts; and its step, if it is among these records."""
    best, step = job.best_loss, None
    for record in records if job.save_best else ():
        value = record.metrics.get(job.objectives[0].name) if isinstance(record, Report) else None
        if isinstance(value, int | float) and math.isfinite(value):
            loss = job.objectives[0].loss(value)
            if best is None or loss < best:
                best, step = loss, record.step
    return best, step


class CheckpointCleaner:
    """Bounds an attempt's checkpoints. It keeps all that a controller would, and leaves the rest of that to one."""

    def __init__(self, job: Job, keep: int) -> None:
        self._job, self._keep, self._reader = replace(job), keep, AttemptReader(job.file)
        self._best_step: float | None = None
        inherited = job.checkpoint and not job.save_best
        self._saved = [Saved(job.step or 0, os.path.basename(job.checkpoint or ""))] if inherited else []

    def prune(self) -> None:
        records = self._reader.read()
        self._job.best_loss, step = _best(self._job, records)
        self._best_step = self._best_step if step is None else step
        self._saved += [record for record in records if isinstance(record, Saved)]
        for saved in self._saved[: -self._keep]:
            if saved.step != self._best_step:
                self._saved.remove(saved)
                shutil.rmtree(Path(self._job.dir, FOLDER, saved.name), ignore_errors=True)
