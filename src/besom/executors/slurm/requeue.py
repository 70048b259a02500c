"""How an attempt on Slurm ended, and which comes next. Jobs decide it themselves, so that they need no controller."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from besom.executors.slurm.job_files import RunSettings
from besom.state.attempts import (
    SOME_CHECKPOINT,
    Closed,
    CorrectedOutcome,
    Job,
    Outcome,
    Report,
    Saved,
    any_reached,
)
from besom.state.endings import evicted_outcome, goes_on
from besom.state.windows import BestWindow
from besom.store.attempt_files import AttemptReader, ControlReader, RecordWriter, next_file, read_notice
from besom.store.checkpoints import FOLDER, damage
from besom.store.files import exists_now

Records = Sequence[Report | Saved]

# Why an allocation ended, with a warning and without one.
JOB_WARNED = "its job was preempted, or reached its time limit"
JOB_KILLED = "its job was killed, or its node failed"

_OPTION = re.compile(r"--?[A-Za-z][\w.\-]*")
_ASSIGNED_CHECKPOINT = re.compile(r"[\w.+~\-/@]+=" + SOME_CHECKPOINT)


def close_attempt(job: Job, settings: RunSettings, eviction: str = "", detail: str = "") -> bool:
    """Write the last records of an attempt of which no process is left.

    Args:
        job: The attempt.
        settings: Those of its run.
        eviction: Why its allocation is ending, if it is.
        detail: What to record if the attempt has no outcome.

    Returns:
        Whether the trial's next attempt is to begin without a controller.
    """
    reader = AttemptReader(job.file)
    records = reader.read(settled=True)
    outcome = reader.outcome or Outcome(time.time(), "lost", detail=detail)
    is_wanted = ControlReader(job).given().action == "run"
    if eviction and not _has_finished(job, outcome, records):
        outcome = evicted_outcome(
            time=outcome.time,
            reason=eviction,
            is_wanted=is_wanted,
            requeues=job.preemptions,
            max_requeues=settings.max_requeues,
        )
    again = is_wanted and goes_on(outcome.cause, retries_left=0 if eviction else job.retries)
    corrections = [CorrectedOutcome(outcome)] if outcome != reader.outcome else []
    with closing(RecordWriter(job.file)) as writer:
        writer.write(*corrections, Closed(again))
    return again


def _has_finished(job: Job, outcome: Outcome, records: Records) -> bool:
    """A program that catches SIGTERM may exit with 0 in the middle of its work."""
    notice = read_notice(job.notice)
    is_doubtful = bool(job.command) and notice is not None and notice.terminated
    is_at_the_end = any_reached(records, job.max_step)
    return outcome.cause == "finished" and (is_at_the_end or not is_doubtful)


def due_attempt(job: Job, settings: RunSettings, own_id: str) -> Job | None:
    """Return the attempt that a Slurm job is to run now, if any.

    Args:
        job: The attempt that was submitted. If it was cut short, the first after it that has not begun is due.
        settings: Those of its run.
        own_id: The id of the Slurm job that asks.
    """
    while exists_now(job.file):
        reader = AttemptReader(job.file)
        records = reader.read(settled=True)
        if not reader.closed and reader.claim and job_id(reader.claim.job.allocation) == own_id:
            close_attempt(reader.claim.job, settings, JOB_KILLED)  # it was this job's, before it was requeued
            reader.read(settled=True)
        if not (reader.again and reader.outcome):
            return None
        job = _next_attempt(job, reader.outcome, records)
    return _from_whole_checkpoint(job)


def job_id(allocation: str) -> str:
    """Return the id of the Slurm job in the name of an allocation, which also counts its restarts."""
    return allocation.partition(".")[0]


def _next_attempt(job: Job, outcome: Outcome, records: Records) -> Job:
    until = ControlReader(job).given().until
    job = replace(job, attempt=job.attempt + 1, file=next_file(job.file), until=until)
    if outcome.cause == "preempted":
        job.preemptions += 1
    else:
        job.retries -= 1
    saved = [record for record in records if isinstance(record, Saved)]
    if saved:
        _resume_from(job, saved[-1])
        best = BestWindow(job)
        for record in records[: records.index(saved[-1])]:
            if isinstance(record, Report):
                best.is_improved_by(record.metrics)
        job.best_loss = best.loss
        job.recent_losses = list(best.recent)
    return job


def _resume_from(job: Job, saved: Saved) -> None:
    job.checkpoint = f"{job.dir}/{FOLDER}/{saved.name}"
    job.step = saved.step
    if job.resume_command:
        job.command = [word.replace(SOME_CHECKPOINT, job.checkpoint) for word in job.resume_command]


def _from_whole_checkpoint(job: Job) -> Job:
    """The job as it is or, if the trial's checkpoint is broken, from the newest whole one or from the start."""
    if job.checkpoint is None:
        return job
    chosen = Path(job.checkpoint)
    history = _saved_before(job)  # the loop below goes on from the broken one
    record = next((saved for saved in history if Path(job.dir, FOLDER, saved.name) == chosen), None)
    fault = damage(chosen, record) if record else ""  # a parent's is the controller's to check
    if record is None or not fault:
        return job
    print(f"besom warning: the broken checkpoint {chosen} is passed over ({fault})", file=sys.stderr)
    job = replace(job, best_loss=None, recent_losses=[])
    for saved in history:
        if saved.step <= record.step and not damage(Path(job.dir, FOLDER, saved.name), saved):
            _resume_from(job, saved)
            return job
    command = _without_checkpoint(job.resume_command) if job.resume_command else job.command
    return replace(job, checkpoint=None, step=None, command=command)


def _saved_before(job: Job) -> Iterator[Saved]:
    """The checkpoints of the trial's earlier attempts, newest first."""
    trial, _, suffix = job.file.rsplit(".", 2)
    for attempt in range(job.attempt - 1, 0, -1):
        records = AttemptReader(f"{trial}.{attempt}.{suffix}").read(settled=True)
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
