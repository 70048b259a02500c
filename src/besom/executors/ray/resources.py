"""What a trial asks of Ray, and how many such trials its nodes hold."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

from besom.common.errors import InputError
from besom.common.units import counted, show_bytes
from besom.executors.ray.connection import import_ray
from besom.executors.workload import TrialResources


@dataclass(frozen=True)
class ResourceRequest:
    """What one trial takes.

    Attributes:
        nodes: The number of nodes.
        bundle: Ray's resources on each of them.
    """

    nodes: int
    bundle: dict[str, float]

    @classmethod
    def of(cls, resources: TrialResources) -> Self:
        """Translate a sweep's `[resources]`."""
        totals = {"CPU": resources.cpus or resources.ranks, "GPU": resources.gpus, "memory": resources.memory}
        shares = {name: total / resources.nodes for name, total in totals.items() if total}
        # Ray takes a fraction only below 1.
        bundle = {name: math.ceil(share) if share > 1 else share for name, share in shares.items()}
        return cls(resources.nodes, bundle)

    def capacity(self) -> int:
        """Return how many such trials the living nodes hold."""
        bundles_per_node = [
            min(math.floor(node.get(name, 0) / amount + 1e-9) for name, amount in self.bundle.items())
            for node in _living_nodes()
        ]
        trials = sum(bundles_per_node) // self.nodes
        # A trial's bundles must be on different nodes, so a node serves each trial at most once.
        while sum(min(bundles, trials) for bundles in bundles_per_node) < trials * self.nodes:
            trials -= 1
        return trials

    def unmet(self) -> InputError:
        """Return the error for a cluster that holds no such trial."""
        nodes = _living_nodes()
        largest = {name: max((node.get(name, 0) for node in nodes), default=0) for name in self.bundle}
        return InputError(
            f"a trial needs {counted(self.nodes, 'node')} with {_describe(self.bundle)}, but Ray has "
            f"{counted(len(nodes), 'node')}, with at most {_describe(largest)}; lower it, add nodes, "
            "or set ray.autoscaling = true to wait for them",
            "resources",
        )


def _living_nodes() -> list[dict[str, float]]:
    """Return the resources of each."""
    return [node["Resources"] for node in import_ray().nodes() if node["Alive"]]


def _describe(bundle: dict[str, float]) -> str:
    return ", ".join(
        f"{show_bytes(amount)} of memory" if name == "memory" else f"{amount:g} {name}"
        for name, amount in bundle.items()
    )
