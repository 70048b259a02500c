"""From [resources] and [slurm] to what is asked of sbatch."""

from __future__ import annotations

import math
import re
import shlex
import sys
from typing import Any

from besom.common.units import counted
from besom.executors.slurm.sbatch import Request
from besom.spec.clusters import SlurmOptions
from besom.spec.sweep import Spec

_USUAL_WARNING_SECONDS = 90
_START_UP_MINUTES = 5
_CONTROLLERS_SHARE = ("partition", "account", "qos", "reservation", "wckey", "comment")


def minutes(spec: Spec, options: SlurmOptions) -> int | None:
    """A job's time limit, unless it is left to the partition."""
    timeout = None if spec.settings.reuse_workers else spec.settings.resources.timeout
    return options.time or (math.ceil(timeout / 60) + _START_UP_MINUTES if timeout else None)


def signal_delay(options: SlurmOptions, limit: int | None) -> int:
    """Slurm may warn up to a minute early, so a short job gets a short warning."""
    return math.ceil(options.signal_delay or min(_USUAL_WARNING_SECONDS, (limit or math.inf) * 60 / 4))


def trial_request(spec: Spec, options: SlurmOptions) -> Request:
    resources, limit = spec.settings.resources, minutes(spec, options)
    ours = {
        "nodes": resources.nodes,
        "ntasks-per-node": resources.ranks // resources.nodes,
        "cpus-per-task": math.ceil((resources.cpus or 1) / resources.ranks),
        "gres": resources.gpus and f"gpu:{math.ceil(resources.gpus / resources.nodes)}",
        "mem": resources.memory and f"{math.ceil(resources.memory / resources.nodes / 2**20)}M",
        "time": limit,
        "signal": f"USR2@{signal_delay(options, limit)}",
    }
    return _request(spec, options, "", ours, options.options)


def controller_request(spec: Spec, options: SlurmOptions) -> Request:
    limit = options.controller.time or options.time
    ours = {"nodes": 1, "ntasks-per-node": 1, "cpus-per-task": 1, "mem": "2G", "time": limit}
    shared = {name: value for name, value in options.options.items() if name in _CONTROLLERS_SHARE}
    warning = {"signal": f"USR2@{signal_delay(SlurmOptions(), limit)}"}
    return _request(spec, options, "-controller", ours | warning, shared | options.controller.options)


def _request(spec: Spec, options: SlurmOptions, suffix: str, ours: dict[str, Any], theirs: dict[str, Any]) -> Request:
    rivals = {"gres": "gpus", "mem": "mem-per-", "cpus-per-task": "cpus-per-gpu"}  # which sbatch will not take together
    displaced = {name for name, rival in rivals.items() if any(given.startswith(rival) for given in theirs)}
    kept = {name: value for name, value in ours.items() if value and name not in displaced}
    name = "besom-" + re.sub(r"[^\w.+-]", "_", spec.name) + suffix
    variables = {**spec.settings.env, **options.env, **dict.fromkeys(options.unset)}
    return Request(
        {"job-name": name, **kept, **theirs}, options.python or shlex.quote(sys.executable), options.setup, variables
    )


def cost(spec: Spec, options: SlurmOptions, trials: int | None) -> tuple[float | None, str]:
    """The most GPU-hours that the trials could take, and a sentence on it."""
    gpus, limit = math.ceil(spec.settings.resources.gpus or 0), minutes(spec, options)
    if not gpus:
        return 0, "0 GPU-hours, since [resources] asks for no GPU"
    if limit is None or trials is None:
        return None, f"no bound on GPU-hours without {'samples' if limit else 'slurm.time'}"
    once = trials * gpus * limit / 60
    most = once * (1 + options.max_requeues + spec.settings.retries)
    factors = f"{counted(trials, 'trial')} × {counted(gpus, 'GPU')} × {limit} min"
    again = f"; {round(most, 2):,g} if every trial used all its requeues and retries" if most > once else ""
    return (most, f"up to {round(once, 2):,g} GPU-hours ({factors}){again}")
