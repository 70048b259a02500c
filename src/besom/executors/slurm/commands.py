"""Slurm's own commands. None needs accounting, unless another cluster is addressed."""

from __future__ import annotations

import math
import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from besom.common.errors import BesomError
from besom.common.units import parse_seconds

#: The variables by which a shell chooses a cluster. sbatch reads both, and the other commands only the first.
CLUSTER_VARIABLES = ("SLURM_CLUSTERS", "SBATCH_CLUSTERS")

_TIMEOUT_SECONDS = 60
_IDS_PER_CALL = 1000
_USUAL_ARRAY_SIZE = 1000
_FILTER_PREFIXES = ("SQUEUE_", "SCANCEL_", "SINFO_", "SCONTROL_")  # of a user's defaults, which would hide jobs
_WORKING_NODE_STATES = ("idle", "mixed", "allocated", "completing", "planned")


class SlurmError(BesomError):
    """A command of Slurm's has failed."""


class QueueEntry(NamedTuple):
    """A job, or an element of an array.

    Attributes:
        id: As in "12" or "12_3".
        state: As in "PENDING".
        reason: Why it waits, in Slurm's words.
        submission: The folder of its script.
        partitions: Those in which it may run.
    """

    id: str
    state: str
    reason: str
    submission: Path
    partitions: tuple[str, ...] = ()

    @property
    def element(self) -> int:
        """Its index in its array, or 0."""
        return int(self.id.partition("_")[2] or 0)

    @property
    def is_pending(self) -> bool:
        """Whether it has yet to start, or to start again."""
        return self.state == "PENDING"


class PartitionLimits(NamedTuple):
    """The size of a job that a partition could ever run, whatever the state of its nodes."""

    min_nodes: float
    max_nodes: float
    cpus: float
    seconds: float


def is_cluster_name(text: str) -> bool:
    """Return whether a value of --clusters names one cluster, and is no list of them."""
    return bool(re.fullmatch(r"[\w.-]+", text)) and text.lower() != "all"


def array_of(id: str) -> str:
    """Return the id of the array that an element belongs to, or else the job's own."""
    return id.partition("_")[0]


def duration(text: str) -> float:
    """Return the seconds in a time as Slurm prints it, which may be infinite."""
    if not text[:1].isdigit():
        return math.inf
    if not text.strip("0:-"):
        return 0.0
    return parse_seconds(f"0:{text}" if text.count(":") == 1 else text)  # under an hour, squeue gives no hours


def call(
    *command: str,
    stdin: str = "",
    environment: Mapping[str, str] = os.environ,
    timeout: float = _TIMEOUT_SECONDS,
    interruptible: bool = False,
) -> str:
    """Run a command, and return what it prints.

    Args:
        command: Its words.
        stdin: What it reads.
        environment: Its variables, of which those that would choose another cluster or hide jobs are dropped.
        timeout: The seconds that it may take.
        interruptible: Whether Ctrl-C reaches it.

    Raises:
        SlurmError: With what it printed, if it fails.
    """
    kept = {
        name: value
        for name, value in environment.items()
        if name not in CLUSTER_VARIABLES and not name.startswith(_FILTER_PREFIXES)
    }
    try:
        done = subprocess.run(
            command,
            input=os.fsencode(stdin),
            env=kept,
            capture_output=True,
            timeout=timeout,
            start_new_session=not interruptible,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} failed: it timed out") from None
    except OSError as error:
        raise SlurmError(f"{command[0]} failed: {error.strerror}") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        reasons = [line.removeprefix(f"{command[0]}: ").removeprefix("error: ") for line in lines]
        raise SlurmError("; ".join(reasons) or f"{command[0]} failed")
    return os.fsdecode(done.stdout)


@dataclass(frozen=True)
class Cluster:
    """The one cluster that all of a run's commands address.

    Attributes:
        name: Its name. It is empty for the cluster that this host belongs to.
    """

    name: str = ""

    @property
    def flags(self) -> list[str]:
        """The flags that send a command to it."""
        return [f"--clusters={self.name}"] if self.name else []

    def queue(self, inside: Path) -> dict[str, QueueEntry]:
        """Return the jobs whose scripts lie in a folder, by id. So no id has to be recorded, and none can be lost."""
        flags = [f"--user={os.getuid()}", "--all", "--array", "--noheader", "--format=%i|%T|%P|%r|%o"]
        entries = {}
        for line in call("squeue", *self.flags, *flags).split("\n"):
            fields, is_inside, rest = line.partition(f"|{inside}{os.sep}")
            if is_inside:
                id, state, partitions, reason = fields.split("|", 3)
                entries[id] = QueueEntry(id, state, reason, (inside / rest).parent, tuple(partitions.split(",")))
        return entries

    def cancel(self, ids: Iterable[str], only_pending: bool = False) -> None:
        """Cancel jobs. One that cannot be cancelled finds its attempt forbidden when it starts, so that is no error."""
        flags = ["--state=PENDING"] if only_pending else []
        for batch in _batches(ids):
            with suppress(SlurmError):
                call("scancel", *self.flags, *flags, *batch)

    def release(self, ids: Iterable[str]) -> None:
        """Release held jobs. Those that stay held are seen again at the next look at the queue."""
        for batch in _batches(ids):
            with suppress(SlurmError):
                call("scontrol", *self.flags, "release", ",".join(batch))

    def rename(self, names: Mapping[str, str]) -> None:
        """Give jobs, by their ids, names without spaces or quotes. A job that cannot be renamed keeps its name."""
        updates = "".join(f"update JobId={id} JobName={name}\n" for id, name in names.items())
        with suppress(SlurmError):
            call("scontrol", *self.flags, stdin=updates)

    def largest_array(self) -> int:
        """Return how many jobs an array may hold, which is 0 where arrays are turned off."""
        config = call("scontrol", *self.flags, "show", "config")
        sizes = re.findall(r"(?:^MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", config, re.MULTILINE)
        return min(map(int, sizes), default=_USUAL_ARRAY_SIZE)

    def partition_limits(self) -> dict[str, PartitionLimits]:
        """Return the limits of each partition, by its name."""
        limits = {}
        for line in call("scontrol", *self.flags, "--all", "--oneliner", "show", "partition").splitlines():
            fields = dict(re.findall(r"(\w+)=(\S*)", line))
            if "PartitionName" in fields:
                numbers = {name: int(value) for name, value in fields.items() if value.isdecimal()}
                limits[fields["PartitionName"]] = PartitionLimits(
                    min_nodes=numbers.get("MinNodes", 0),
                    max_nodes=min(numbers.get("MaxNodes", math.inf), numbers.get("TotalNodes", math.inf)),
                    cpus=numbers.get("TotalCPUs", math.inf),
                    seconds=duration(fields.get("MaxTime", "")),
                )
        return limits

    def has_only_working_nodes(self) -> bool:
        """Return whether no node is down, drained, reserved or otherwise out of service."""
        states = call("sinfo", *self.flags, "--all", "--noheader", "--format=|%T").splitlines()
        return all(state[1:] in _WORKING_NODE_STATES for state in states if state.startswith("|"))


def _batches(ids: Iterable[str]) -> list[list[str]]:
    listed = sorted(ids)
    return [listed[start : start + _IDS_PER_CALL] for start in range(0, len(listed), _IDS_PER_CALL)]
