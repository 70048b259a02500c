"""Dividing this machine's cores, memory and GPUs into slots."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from besom.common.errors import InputError
from besom.common.units import counted, show_bytes
from besom.executors.gpus import CUDA, hiding_variables, visible_gpus
from besom.executors.limits import usable_cores, usable_memory
from besom.executors.workload import MOST_WORKERS, TrialResources


@dataclass(frozen=True)
class Slots:
    """The places in which trials run at once.

    Attributes:
        devices: Each slot's GPUs, as a list with commas. None leaves the GPUs as they are.
        threads: The threads of each process.
        notes: Warnings for the user.
        device_variables: The environment variables that a slot's GPUs are put in.
    """

    devices: list[str | None]
    threads: int
    notes: list[str]
    device_variables: tuple[str, ...] = (CUDA,)


def divide_into_slots(workers: int | None, resources: TrialResources, environment: Mapping[str, str]) -> Slots:
    """Divide this machine.

    Args:
        workers: The number of slots that the user asks for. By default there are as many as fit.
        resources: What one trial needs.
        environment: The variables that may list the GPUs.

    Raises:
        InputError: The machine has too few GPUs for one trial.
    """
    cores = usable_cores()
    notes = []
    gpu_sets = []
    variables = hiding_variables(environment)
    capacities = []
    if resources.gpus:
        gpus = visible_gpus(environment)
        variables = gpus.variables
        gpu_sets = _gpu_sets(resources.gpus, gpus.names)
        capacities.append(len(gpu_sets))
        if any(names.count("MIG-") and "," in names for names in gpu_sets):
            notes.append("a trial gets several MIG instances, and CUDA may show a process only one; set gpus = 1")
    if resources.cpus or not gpu_sets:
        capacities.append(int(cores / (resources.cpus or resources.ranks)))
    if resources.memory:
        memory = usable_memory()
        capacities.append(memory // resources.memory)
        if resources.memory > memory:
            notes.append(f"resources.memory is more than this machine's {show_bytes(memory)}")
    if resources.cpus and resources.cpus > cores:
        notes.append(f"resources.cpus is more than this machine's {counted(cores, 'core')}")

    count = workers or min(max(min(capacities), 1), MOST_WORKERS)
    if gpu_sets and count > len(gpu_sets):
        notes.append(f"the GPUs allow {counted(len(gpu_sets), 'worker')}, not {count}")
        count = len(gpu_sets)
    devices: list[str | None] = [*gpu_sets[:count]]
    if not gpu_sets:
        devices = [None if resources.gpus is None else ""] * count
    if resources.cpus:
        threads = math.ceil(resources.cpus / resources.ranks)
    else:
        threads = max(cores // (count * resources.ranks), 1)
    return Slots(devices=devices, threads=threads, notes=notes, device_variables=variables)


def _gpu_sets(gpus_per_trial: float, names: list[str]) -> list[str]:
    if gpus_per_trial < 1:  # every device gets one trial before any gets a second
        sets = names * min(int(1 / gpus_per_trial + 1e-9), MOST_WORKERS)
    else:
        size = int(gpus_per_trial)
        sets = [",".join(names[start : start + size]) for start in range(0, len(names) - size + 1, size)]
    if not sets:
        raise InputError(
            f"a trial needs {gpus_per_trial:g}, but this machine shows {counted(len(names), 'GPU')}; "
            f"lower it, or list the devices in {CUDA} (on AMD, HIP_VISIBLE_DEVICES)",
            "resources.gpus",
        )
    return sets
