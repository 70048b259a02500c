"""Merging the GPUs of [resources] with the sbatch options that ask for GPUs, or for other generic resources."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from besom.common.units import counted
from besom.executors.workload import TrialResources

_SHARES_OF_A_GPU = ("mps", "shard")  # which Slurm does not give together with whole ones


def merged_gres(resources: TrialResources, given: Mapping[str, Any]) -> str | None:
    """Return the value of --gres: the user's own, with the trial's GPUs unless an option asks for a number of them.

    Args:
        resources: What one trial needs.
        given: The user's sbatch options.
    """
    entries = _entries(given.get("gres"))
    has_own_request = any(name.startswith("gpus") for name in given) or _gpus_per_task(given) or _shares(given)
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
    """Return how many GPUs a trial's job asks for, over all its nodes. A share of one counts as a whole one."""
    for option, factor in (("gpus", 1), ("gpus-per-node", resources.nodes), ("gpus-per-task", resources.ranks)):
        if option in given:
            return factor * sum(map(_count, _entries(given[option])))
    if per_task := _gpus_per_task(given):
        return resources.ranks * sum(map(_count, per_task))
    if "gpus-per-socket" in given:  # the number of sockets is not known here
        return math.ceil(resources.gpus or 0)
    entries = _entries(merged_gres(resources, given))
    per_node = sum(_count(entry) for entry in entries if _name(entry) == "gpu")
    return resources.nodes * (per_node or any(map(_count, _shares(given))))


def mismatch_warning(resources: TrialResources, given: Mapping[str, Any]) -> str | None:
    """Return a warning if the sbatch options give a trial other GPUs than [resources] says."""
    if resources.gpus is None:
        return None
    requested = requested_gpus(resources, given)
    is_share = bool(requested and _shares(given))
    agrees = 0 < resources.gpus < resources.nodes if is_share else requested == math.ceil(resources.gpus)
    if agrees:
        return None
    amount = "a share of a GPU" if is_share else counted(requested, "GPU")
    return (
        f"[slurm] asks for {amount}, which each trial gets, but resources.gpus is {resources.gpus:g}; "
        'give the number only there, and a model as in gres = "gpu:a100"'
    )


def _per_task(given: Mapping[str, Any]) -> list[str]:
    """Slurm takes both gres/gpu:1 and gres/gpu=1."""
    return [entry.replace("=", ":") for entry in _entries(given.get("tres-per-task"))]


def _gpus_per_task(given: Mapping[str, Any]) -> list[str]:
    return [entry for entry in _per_task(given) if _name(entry) == "gpu"]


def _shares(given: Mapping[str, Any]) -> list[str]:
    return [entry for entry in (*_entries(given.get("gres")), *_per_task(given)) if _name(entry) in _SHARES_OF_A_GPU]


def _entries(value: Any) -> list[str]:
    entries = [entry.strip() for entry in str(value or "").split(",")]
    return [entry for entry in entries if entry and entry.lower() != "none"]


def _name(entry: str) -> str:
    return entry.removeprefix("gres/").removeprefix("gres:").partition(":")[0]


def _has_count(entry: str) -> bool:
    return entry.rpartition(":")[2].isdecimal()


def _count(entry: str) -> int:
    return int(entry.rpartition(":")[2]) if _has_count(entry) else 1
