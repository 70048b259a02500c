"""Connecting to a Ray cluster, or starting Ray on this machine."""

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
from pathlib import Path
from typing import Any

from besom.common.errors import InputError
from besom.common.releases import require_release
from besom.executors.environment import changed_environment
from besom.executors.limits import usable_cores

_CONNECTING_SECONDS = 10
_UV_SWITCH = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"


def import_ray() -> Any:
    """Return the module `ray`, or raise an InputError that says how to install it."""
    try:
        import ray
    except ImportError:
        raise InputError("Ray is not installed; run `pip install ray`, or install the extra `ray`", "--on") from None
    return ray


@contextmanager
def connected(address: str | None, least_cpus: float) -> Iterator[dict[str, str]]:
    """Be connected to Ray within the block. A Ray that the user's script has started is used as it is.

    Args:
        address: The cluster's address. Without it or RAY_ADDRESS, Ray is started on this machine.
        least_cpus: The CPUs that such an instance offers at least.

    Yields:
        The variables that trials need on top of those of Ray's own processes.
    """
    require_release("ray", "--on")
    ray = import_ray()
    address = address or os.environ.get("RAY_ADDRESS")
    if ray.is_initialized():
        yield {}
        return
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        stack.callback(ray.shutdown)
        if address and address != "local":
            _join_cluster(address)
            yield {}
        else:
            _start_locally(home, least_cpus)
            yield {"HOME": str(Path.home())}


def _join_cluster(address: str) -> None:
    host_and_port = re.fullmatch(r"(?:ray://)?\[?(.+?)\]?:(\d+)", address)
    try:
        if host_and_port:  # or Ray would try for minutes
            host, port = host_and_port.groups()
            socket.create_connection((host, int(port)), _CONNECTING_SECONDS).close()
        _init(address=address)
    except InputError:
        raise
    except (OSError, OverflowError, ValueError, RuntimeError) as error:
        message = f"cannot connect to {address} ({error}); start the cluster, or correct the address"
        raise InputError(message, "ray.address") from None


def _start_locally(home: str, least_cpus: float) -> None:
    # Without this file Ray asks cloud metadata services where it runs, even with usage reporting off.
    Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    private = {"HOME": home, "PYTHONUSERBASE": site.getuserbase(), "RAY_USAGE_STATS_ENABLED": "0"}
    with changed_environment(private):
        cpus = math.ceil(max(usable_cores(), least_cpus))
        _init(address="local", num_cpus=cpus, include_dashboard=False)


def _init(**arguments: Any) -> None:
    ray = import_ray()
    if _UV_SWITCH not in os.environ:
        # Under `uv run`, Ray would upload the working folder, sweeps and data included. It read the variable as it
        # was imported, which the user's script may have done.
        setattr(ray._private.ray_constants, _UV_SWITCH, False)
    try:
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **arguments)
    except ray.exceptions.RuntimeEnvSetupError as error:
        cause = str(error).strip().splitlines()[-1]
        raise InputError(f"Ray cannot send its runtime environment ({cause}); unset {_UV_SWITCH}", "--on") from None
