"""Dividing this machine's cores, memory and GPUs into slots."""

from __future__ import annotations

import math
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from besom.common.errors import InputError
from besom.common.paths import with_own_python
from besom.common.units import counted, show_bytes
from besom.executors.launchers import without_launchers
from besom.runner.descendants import SWEEP_VARIABLE

DEVICES_VARIABLE = "CUDA_VISIBLE_DEVICES"
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "LOKY_MAX_CPU_COUNT",
    "TF_NUM_INTRAOP_THREADS",
    "NPROC",  # XLA's
)
MOST_WORKERS = 4096


@dataclass(frozen=True)
class Slots:
    devices: list[str | None]  # for each slot; None leaves the GPUs as they are
    threads: int
    notes: list[str]


def trial_environment(
    sweep_dir: str, threads: int, variables: Mapping[str, str], keeps_task: bool = False
) -> dict[str, str]:
    """This process's, less an outer launcher's, with `variables`. A lower thread count that the user exported stays."""
    environment = without_launchers(os.environ, keeps_task)
    for name in THREAD_VARIABLES:
        if not (environment.get(name, "").isdecimal() and 0 < int(environment[name]) < threads):
            environment[name] = str(threads)
    environment |= {"PYTHONUNBUFFERED": "1", **variables, SWEEP_VARIABLE: sweep_dir}
    return environment | {"PATH": with_own_python(environment.get("PATH", os.defpath))}


@contextmanager
def changed_environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """For a library that starts processes with this one's variables. None unsets."""

    def put(variables: Mapping[str, str | None]) -> None:
        for name, value in variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in changes}
    put(changes)
    try:
        yield
    finally:
        put(before)


def _cgroup_limit(name: str) -> float:
    with suppress(OSError, ValueError):
        limit, *period = Path("/sys/fs/cgroup", name).read_text().split()
        return int(limit) / int(period[0] if period else 1)
    return math.inf


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, _cgroup_limit("cpu.max")))


def usable_memory() -> int:
    return int(min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), _cgroup_limit("memory.max")))


def visible_gpus(listed: str | None) -> list[str]:
    if listed is not None:
        names = [name.strip() for name in listed.split(",") if name.strip()]
        return names[: names.index("-1")] if "-1" in names else names  # CUDA stops reading there
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [str(index) for index in range(sum(line.startswith("GPU ") for line in listing.splitlines()))]


def _device_sets(gpus: float, listed: str | None) -> list[str]:
    names = visible_gpus(listed)
    if gpus < 1:  # every device gets one trial before any gets a second
        sets = names * min(int(1 / gpus + 1e-9), MOST_WORKERS)
    else:
        size = int(gpus)
        sets = [",".join(names[start : start + size]) for start in range(0, len(names) - size + 1, size)]
    if not sets:
        raise InputError(
            f"a trial needs {gpus:g}, but this machine shows {counted(len(names), 'GPU')}; "
            f"lower it, or list the devices in {DEVICES_VARIABLE}",
            "resources.gpus",
        )
    return sets


def divide_into_slots(
    workers: int | None,
    cpus: float | None,
    gpus: float | None,
    memory: int | None,
    listed_gpus: str | None,
    ranks: int = 1,
) -> Slots:
    """The slots for trials that each need so much; as many as fit, unless `workers` says."""
    cores, notes = usable_cores(), []
    sets = _device_sets(gpus, listed_gpus) if gpus else []
    fitting = [len(sets)] if sets else []
    if cpus or not sets:
        fitting.append(int(cores / (cpus or ranks)))
    if memory:
        fitting.append(usable_memory() // memory)
        if not fitting[-1]:
            notes.append(f"resources.memory is more than this machine's {show_bytes(usable_memory())}")
    if cpus and cpus > cores:
        notes.append(f"resources.cpus is more than this machine's {counted(cores, 'core')}")
    count = workers or min(max(min(fitting), 1), MOST_WORKERS)
    if sets and count > len(sets):
        notes.append(f"the GPUs allow {counted(len(sets), 'worker')}, not {count}")
        count = len(sets)
    devices: list[str | None] = [*sets[:count]] if sets else [None if gpus is None else ""] * count
    return Slots(devices, math.ceil(cpus / ranks) if cpus else max(cores // (count * ranks), 1), notes)
