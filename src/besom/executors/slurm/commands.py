"""Slurm's own commands. None needs accounting."""

from __future__ import annotations

import os
import re
import signal
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from besom.common.errors import BesomError, InputError
from besom.common.units import parse_seconds

WARNING_SIGNALS = (signal.SIGUSR2, signal.SIGTERM)  # that a job is about to end
_PATIENCE_SECONDS = 60
_IDS_A_CALL = 1000
_USUAL_ARRAY_SIZE = 1000
_NEVER = re.compile(
    r"Partition(Node|Time)Limit|PartitionConfig|BadConstraints|Invalid(Account|QOS)|\w*NotAllowed"
    r"|DependencyNeverSatisfied|(Assoc|QOS)(Max\w*Per(Job|Node)\w*|Min\w+)"
)


class SlurmError(BesomError):
    pass


class QueueEntry(NamedTuple):
    """A job, or an element of an array."""

    id: str
    state: str
    reason: str
    submission: Path  # the folder of its script

    @property
    def element(self) -> int:
        return int(self.id.partition("_")[2] or 0)

    @property
    def is_stuck(self) -> bool:
        return self.state == "PENDING" and bool(_NEVER.fullmatch(self.reason))

    def refusal(self) -> InputError:
        remedy = "Correct [slurm] or [resources], and repeat the command"
        return InputError(f"Slurm will never start the jobs ({self.reason}). {remedy}", "slurm")


def array_of(id: str) -> str:
    return id.partition("_")[0]


def call(*command: str, stdin: str = "", environment: Mapping[str, str] = os.environ) -> str:
    # A user's SQUEUE_ and SCANCEL_ defaults would hide jobs.
    environment = {name: value for name, value in environment.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        done = subprocess.run(
            command,
            input=os.fsencode(stdin),
            env=environment,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
            start_new_session=True,  # out of reach of Ctrl-C
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SlurmError(f"{command[0]} failed: {getattr(error, 'strerror', None) or 'it timed out'}") from None
    if done.returncode:
        raise SlurmError(done.stderr.decode(errors="replace").strip() or f"{command[0]} failed")
    return os.fsdecode(done.stdout)


def queue(inside: Path) -> dict[str, QueueEntry]:
    """The jobs whose scripts lie in a folder. So no job id has to be recorded, and none can be lost in a crash."""
    listing = call("squeue", f"--user={os.getuid()}", "--all", "--array", "--noheader", "--format=%i|%T|%r|%o")
    rows = (line.split("|", 3) for line in listing.split("\n") if f"|{inside}{os.sep}" in line)
    return {id: QueueEntry(id, state, reason, Path(script).parent) for id, state, reason, script in rows}


def cancel(ids: Iterable[str], only_pending: bool = False) -> None:
    """A job that cannot be cancelled finds its attempt forbidden when it starts, so a failure here does no harm."""
    flags = ["--state=PENDING"] if only_pending else []
    listed = sorted(ids)
    for start in range(0, len(listed), _IDS_A_CALL):
        try:
            call("scancel", *flags, *listed[start : start + _IDS_A_CALL])
        except SlurmError:
            continue


def largest_array() -> int:
    """0 where arrays are turned off."""
    try:
        config = call("scontrol", "show", "config")
    except SlurmError:
        return _USUAL_ARRAY_SIZE
    sizes = re.findall(r"(?:^MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", config, re.MULTILINE)
    return min(map(int, sizes), default=_USUAL_ARRAY_SIZE)


def own_id() -> str:
    """Inside a job: its id, as the queue shows it."""
    array = os.environ.get("SLURM_ARRAY_JOB_ID")
    return f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}" if array else os.environ["SLURM_JOB_ID"]


def seconds_left() -> float | None:
    """Inside a job: until its time limit, if it has one and Slurm answers."""
    try:
        left = call("squeue", "--noheader", "--format=%L", f"--jobs={own_id()}").strip()
        return parse_seconds(f"0:{left}" if left.count(":") == 1 else left)  # under an hour, Slurm gives no hours
    except BesomError:
        return None


def requeue_self() -> None:
    """Unless the job is ending already: then Slurm is requeueing it, or the user has cancelled it."""
    try:
        if call("squeue", "--noheader", "--format=%T", f"--jobs={own_id()}").strip() == "RUNNING":
            call("scontrol", "requeue", own_id())
    except SlurmError as error:
        print(f"besom: this job could not be requeued: {error}", flush=True)
