"""Merging the GPUs of [resources] with the sbatch options that ask for GPUs, or for other generic resources."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from besom.executors.workload import TrialResources

_SHARES_OF_A_GPU = ("mps", "shard")  # which Slurm does not give together with whole ones


def merged_gres(resources: TrialResources, given: Mapping[str, Any]) -> str | None:
    """Return the value of --gres: the user's own, with the trial's GPUs unless an option asks for a number of them.

    Args:
        resources: What one trial needs.
        given: The user's sbatch options.
    """
    entries = _entries(given.get("gres"))
    has_own_request = any(name.startswith("gpus") for name in given) or any(
        _name(entry) in _SHARES_OF_A_GPU for entry in entries
    )
    if not resources.gpus or has_own_request:
        return given.get("gres")
    per_node = math.ceil(resources.gpus / resources.nodes)
    gpu_entries = [entry for entry in entries if _name(entry) == "gpu"]
    if not gpu_entries:
        entries.insert(0, f"gpu:{per_node}")
    elif len(gpu_entries) == 1 and not _has_count(gpu_entries[0]):  # it names only a model, as in gpu:a100
        entries[entries.index(gpu_entries[0])] += f":{per_node}"
    return ",".join(entries)


def requested_gpus(resources: TrialResources, given: Mapping[str, Any]) -> int:
    """Return how many GPUs a trial's job asks for, over all its nodes."""
    for option, factor in (("gpus", 1), ("gpus-per-node", resources.nodes), ("gpus-per-task", resources.ranks)):
        if option in given:
            return factor * sum(map(_count, _entries(given[option])))
    entries = _entries(merged_gres(resources, given))
    per_node = sum(_count(entry) for entry in entries if _name(entry) == "gpu")
    return per_node * resources.nodes or math.ceil(resources.gpus or 0)


def _entries(value: Any) -> list[str]:
    entries = [entry.strip() for entry in str(value or "").split(",")]
    return [entry for entry in entries if entry and entry.lower() != "none"]


def _name(entry: str) -> str:
    return entry.removeprefix("gres/").removeprefix("gres:").partition(":")[0]


def _has_count(entry: str) -> bool:
    return entry.rpartition(":")[2].isdecimal()


def _count(entry: str) -> int:
    return int(entry.rpartition(":")[2]) if _has_count(entry) else 1
