"""Connecting to Ray, and what its nodes can hold."""

from __future__ import annotations

import logging
import math
import os
import re
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from besom.common.errors import InputError
from besom.common.units import counted, show_bytes
from besom.executors.environment import changed_environment
from besom.executors.limits import usable_cores

_CONNECTING_SECONDS = 10
_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@dataclass(frozen=True)
class ResourceRequest:
    """Of one trial: so many nodes, and Ray's resources on each."""

    nodes: int
    bundle: dict[str, float]

    def capacity(self) -> int:
        """How many such trials the living nodes hold."""
        fits = [
            min(math.floor(node.get(name, 0) / amount + 1e-9) for name, amount in self.bundle.items())
            for node in _living_nodes()
        ]
        most = sum(fits) // self.nodes
        # A trial's parts must be on different nodes.
        return next(
            count for count in range(most, -1, -1) if sum(min(fit, count) for fit in fits) >= count * self.nodes
        )

    def unmet(self) -> InputError:
        nodes = _living_nodes()
        largest = {name: max((node.get(name, 0) for node in nodes), default=0) for name in self.bundle}
        return InputError(
            f"a trial needs {counted(self.nodes, 'node')} with {_describe(self.bundle)}, but Ray has "
            f"{counted(len(nodes), 'node')}, with at most {_describe(largest)}; lower it, add nodes, "
            "or set ray.autoscaling = true to wait for them",
            "resources",
        )


def _living_nodes() -> list[dict[str, float]]:
    """The resources of each."""
    return [node["Resources"] for node in import_ray().nodes() if node["Alive"]]


def _describe(bundle: dict[str, float]) -> str:
    return ", ".join(
        f"{show_bytes(n)} of memory" if name == "memory" else f"{n:g} {name}" for name, n in bundle.items()
    )


def import_ray() -> Any:
    try:
        import ray
    except ImportError:
        raise InputError("Ray is not installed; run `pip install ray`, or install the extra `ray`", "--on") from None
    return ray


@contextmanager
def connected(address: str | None, least_cpus: float) -> Iterator[dict[str, str]]:
    """To the cluster, or else to an instance on this machine. Yields variables that trials need on top of its own."""
    ray, address = import_ray(), address or os.environ.get("RAY_ADDRESS")
    if ray.is_initialized():
        yield {}
        return
    with ExitStack() as stack:
        if address and address != "local":
            _join(address)
            restored = {}
        else:
            restored = {"HOME": str(Path.home())}
            _start_here(stack.enter_context(tempfile.TemporaryDirectory()), least_cpus)
        stack.callback(ray.shutdown)
        yield restored


def _join(address: str) -> None:
    try:
        if place := re.fullmatch(r"(?:ray://)?\[?(.+?)\]?:(\d+)", address):  # or Ray would try for minutes
            socket.create_connection((place[1], int(place[2])), _CONNECTING_SECONDS).close()
        import_ray().init(address=address, **_QUIET)
    except (OSError, OverflowError, ValueError, RuntimeError) as error:
        message = f"cannot connect to {address} ({error}); start the cluster, or correct the address"
        raise InputError(message, "ray.address") from None


def _start_here(home: str, least_cpus: float) -> None:
    # Without this file Ray asks cloud metadata services where it runs, even with usage reporting off.
    Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    private = {"HOME": home, "PYTHONUSERBASE": site.getuserbase(), "RAY_USAGE_STATS_ENABLED": "0"}
    with changed_environment(private):
        cpus = math.ceil(max(usable_cores(), least_cpus))
        import_ray().init(address="local", num_cpus=cpus, include_dashboard=False, **_QUIET)
