"""The cores, memory and processes that this process may use, which in an allocation are less than the machine's."""

from __future__ import annotations

import math
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Return the number of cores, by the process's affinity and the CPU quotas of its cgroups."""
    limits: list[float] = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroups("cpu"):
        quota_and_period = _numbers(folder / "cpu.max") or [
            *_numbers(folder / "cpu.cfs_quota_us"),
            *_numbers(folder / "cpu.cfs_period_us"),
        ]
        if len(quota_and_period) == 2:
            quota, period = quota_and_period
            limits.append(quota / period)
    return math.ceil(min(limits))


def usable_memory() -> int:
    """Return the bytes of memory, by the machine and the limits of the process's cgroups."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in _cgroups("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return min(limits)


def process_limit() -> float:
    """Return how many processes and threads there may be, by the limits of the user and of the process's cgroups."""
    of_user, _ = resource.getrlimit(resource.RLIMIT_NPROC)
    limits = [math.inf if of_user == resource.RLIM_INFINITY else of_user]
    for folder in _cgroups("pids"):
        limits += _numbers(folder / "pids.max")
    return min(limits)


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the process's cgroup and those above it, in versions 1 and 2. Slurm limits the job, and not each task."""
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            mount = CGROUP_ROOT / controller if controllers else CGROUP_ROOT
            own = PurePosixPath(path.lstrip("/"))
            yield from (mount / folder for folder in (own, *own.parents))


def _numbers(file: Path) -> list[int]:
    """Return the limits in a cgroup's file. No limit is written as "max" or -1."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdecimal()]
    except OSError:
        return []
