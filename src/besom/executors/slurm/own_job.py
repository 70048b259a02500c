"""What a process asks of Slurm about the job that it runs in."""

from __future__ import annotations

import math
import os
import re
import signal
import time
from enum import Enum, auto

from besom.common.errors import BesomError
from besom.executors.slurm.backoff import Backoff
from besom.executors.slurm.commands import SlurmError, call, duration

#: The signals that say that a job is about to end.
WARNING_SIGNALS = (signal.SIGUSR2, signal.SIGTERM)

_FIRST_RETRY_SECONDS = 0.5
_REQUEUED_ALREADY = re.compile(r"pending execution", re.IGNORECASE)
_CANNOT_REQUEUE = re.compile(r"presently disabled|invalid job id|permission denied|only batch jobs", re.IGNORECASE)


class Fate(Enum):
    """What Slurm is doing with a job."""

    RUNNING = auto()
    IN_GRACE = auto()  # it is preempted, and runs on for the partition's GraceTime
    PREEMPTED = auto()
    TIMED_OUT = auto()
    ENDING = auto()  # it is cancelled, or is being requeued


def own_id() -> str:
    """Return the job's id, as the queue shows it."""
    array = os.environ.get("SLURM_ARRAY_JOB_ID")
    return f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}" if array else os.environ["SLURM_JOB_ID"]


def restarts() -> int:
    """Return how often the job has been requeued."""
    return int(os.environ.get("SLURM_RESTART_COUNT", 0))


def seconds_left() -> float | None:
    """Return the time until the job's limit, if it has one and Slurm answers."""
    try:
        seconds = duration(call("squeue", "--noheader", "--format=%L", f"--jobs={own_id()}").strip())
    except BesomError:
        return None
    return seconds if seconds < math.inf else None


def fate() -> Fate:
    """Ask Slurm what it is doing with the job, or raise a SlurmError."""
    answer = call(
        "squeue", "--noheader", "--states=all", "--Format=State:|,PreemptTime:|,Reason:", f"--jobs={own_id()}"
    )
    state, _, rest = answer.strip().partition("|")
    preempt_time, _, reason = rest.partition("|")
    is_preempted = any(character.isdigit() for character in preempt_time)
    if state == "RUNNING":
        return Fate.IN_GRACE if is_preempted else Fate.RUNNING
    if is_preempted and state != "PENDING":
        return Fate.PREEMPTED
    return Fate.TIMED_OUT if reason == "TimeLimit" else Fate.ENDING


def requeue_if_preempted() -> None:
    """Try once to requeue the job if preemption is ending it, which under PreemptMode=CANCEL would be for good.

    Its processes keep the time that they have left, since Slurm is ending them already.
    """
    try:
        if fate() is Fate.PREEMPTED:
            call("scontrol", "requeue", own_id())
    except SlurmError:  # `requeue` follows, if there is time
        return


def requeue(after_time_limit: bool = True) -> None:
    """Requeue the job, unless it has been cancelled. Through an outage this goes on trying until the job is killed.

    Args:
        after_time_limit: Whether to do so even if the job has run into its time limit.
    """
    backoff = Backoff(_FIRST_RETRY_SECONDS, note=lambda message: print(f"besom: {message}", flush=True))
    while True:
        try:
            present = fate()
            if present is not Fate.ENDING and (after_time_limit or present is not Fate.TIMED_OUT):
                call("scontrol", "requeue", own_id())
            return
        except SlurmError as error:
            if _REQUEUED_ALREADY.search(str(error)):
                return
            backoff.fail(f"this job could not be requeued: {error}")
            if _CANNOT_REQUEUE.search(str(error)):
                return
        time.sleep(backoff.seconds_left)
