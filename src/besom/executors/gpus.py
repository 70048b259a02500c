"""Finding this machine's GPUs, and showing a trial only its own."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

CUDA = "CUDA_VISIBLE_DEVICES"
HIP = "HIP_VISIBLE_DEVICES"
ROCR = "ROCR_VISIBLE_DEVICES"
AMD_TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")


@dataclass(frozen=True)
class VisibleGpus:
    """The GPUs that trials may use.

    Attributes:
        names: Their indices or UUIDs.
        variables: The environment variables that select among them by these names.
    """

    names: list[str]
    variables: tuple[str, ...] = (CUDA,)


def visible_gpus(environment: Mapping[str, str]) -> VisibleGpus:
    """Return the GPUs that an environment lists, or else those that the drivers know.

    On AMD, ROCR_VISIBLE_DEVICES selects first. HIP_VISIBLE_DEVICES, or else CUDA_VISIBLE_DEVICES, then counts from 0
    within what is left. So only the last selection is narrowed. Slurm sets ROCR_VISIBLE_DEVICES on NVIDIA nodes too.
    """
    if HIP in environment:
        return VisibleGpus(_listed(environment[HIP]), (HIP, CUDA))
    if CUDA in environment:
        # With ROCR_VISIBLE_DEVICES set, torch counts its devices without a look at CUDA_VISIBLE_DEVICES.
        return VisibleGpus(_listed(environment[CUDA]), (CUDA, HIP) if ROCR in environment else (CUDA,))
    if ROCR in environment:
        return VisibleGpus(_listed(environment[ROCR]), (ROCR,))
    names = _nvidia_gpus()
    return VisibleGpus(names) if names else VisibleGpus(_amd_gpus(), (HIP, CUDA))


def hiding_variables(environment: Mapping[str, str]) -> tuple[str, ...]:
    """Return the variables that hide every GPU when they are empty."""
    return (CUDA, *(name for name in (HIP, ROCR) if name in environment))


def _listed(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    return names[: names.index("-1")] if "-1" in names else names  # the drivers stop reading there


def _nvidia_gpus() -> list[str]:
    """A GPU that is divided by MIG counts as its instances. CUDA knows those only by UUID."""
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    gpus = [re.findall(r"\(UUID: (.+?)\)", entry) for entry in re.split(r"^GPU ", listing, flags=re.MULTILINE)[1:]]
    if all(len(uuids) <= 1 for uuids in gpus):
        return [str(index) for index in range(len(gpus))]
    return [name for whole, *instances in gpus for name in instances or [whole]]


def _amd_gpus() -> list[str]:
    """The kernel lists CPUs and GPUs alike, and refuses to describe a GPU that this process may not use."""
    count = 0
    for properties in AMD_TOPOLOGY.glob("*/properties"):
        with suppress(OSError):
            count += bool(re.search(r"^simd_count [1-9]", properties.read_text(), re.MULTILINE))
    return [str(index) for index in range(count)]
