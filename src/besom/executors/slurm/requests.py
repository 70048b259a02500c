"""From [resources] and [slurm] to what is asked of sbatch."""

from __future__ import annotations

import math
import re
import shlex
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from besom.binding.templates import Template
from besom.common.units import counted
from besom.executors.slurm.commands import Cluster
from besom.executors.slurm.gpus import merged_gres, requested_gpus
from besom.executors.slurm.sbatch import JobRequest
from besom.executors.workload import Workload

if TYPE_CHECKING:
    from besom.executors.slurm.options import SlurmOptions

_DEFAULT_SIGNAL_DELAY_SECONDS = 90
_START_UP_MINUTES = 5
_SHARED_WITH_CONTROLLER = ("partition", "account", "qos", "reservation", "wckey", "comment")
#: Options that besom sets, and the beginnings of those that sbatch will not take together with them.
_CONFLICTS = {"mem": "mem-per-", "cpus-per-task": "cpus-per-gpu"}


def time_limit(workload: Workload, options: SlurmOptions) -> int | None:
    """Return the minutes that a trial's job may take, unless that is left to the partition."""
    if options.time:
        return options.time
    timeout = workload.resources.timeout
    if not timeout or workload.reuse_workers:
        return None
    return math.ceil(timeout / 60) + _START_UP_MINUTES


def signal_delay(minutes: int | None, given: float | None = None) -> int:
    """Return how many seconds before its time limit a job is warned.

    Slurm may warn up to a minute early, so a short job gets a short warning unless a delay is `given`.
    """
    quarter_of_limit = (minutes or math.inf) * 60 / 4
    return math.ceil(given or min(_DEFAULT_SIGNAL_DELAY_SECONDS, quarter_of_limit))


def name_template(options: SlurmOptions) -> Template | None:
    """Return the template of the jobs' names, if `job_name` holds parameters."""
    template = Template(str(options.options.get("job-name", "")))
    return template if template.paths else None


def trial_request(workload: Workload, options: SlurmOptions, cluster: Cluster) -> JobRequest:
    """Return what a trial's job asks for."""
    resources = workload.resources
    minutes = time_limit(workload, options)
    defaults = {
        "nodes": resources.nodes,
        "ntasks-per-node": resources.ranks // resources.nodes,
        "cpus-per-task": resources.threads_per_rank,
        "mem": f"{math.ceil(resources.memory / resources.nodes / 2**20)}M" if resources.memory else None,
        "time": minutes,
        "signal": f"USR2@{signal_delay(minutes, options.signal_delay)}",
    }
    given = dict(options.options)
    if gres := merged_gres(resources, given):
        given["gres"] = gres
    template = name_template(options)
    if template:
        del given["job-name"]
    request = _request(workload, options, name_suffix="", defaults=defaults, given=given)
    return replace(request, cluster=cluster, name_template=None if workload.reuse_workers else template)


def controller_request(workload: Workload, options: SlurmOptions, cluster: Cluster) -> JobRequest:
    """Return what the controller's job asks for."""
    minutes = options.controller.time or options.time
    defaults = {
        "nodes": 1,
        "ntasks-per-node": 1,
        "cpus-per-task": 1,
        "mem": "2G",
        "time": minutes,
        "signal": f"USR2@{signal_delay(minutes)}",
    }
    shared = {name: value for name, value in options.options.items() if name in _SHARED_WITH_CONTROLLER}
    given = shared | options.controller.options
    request = _request(workload, options, name_suffix="-controller", defaults=defaults, given=given)
    return replace(request, cluster=cluster)


def _request(
    workload: Workload, options: SlurmOptions, name_suffix: str, defaults: dict[str, Any], given: dict[str, Any]
) -> JobRequest:
    displaced = {name for name, rival in _CONFLICTS.items() if any(option.startswith(rival) for option in given)}
    kept = {name: value for name, value in defaults.items() if value and name not in displaced}
    job_name = "besom-" + re.sub(r"[^\w.+-]", "_", workload.name) + name_suffix
    return JobRequest(
        options={"job-name": job_name, **kept, **given},
        python=options.python or shlex.quote(sys.executable),
        setup=options.setup,
        variables={**workload.env, **options.env, **dict.fromkeys(options.unset)},
    )


def worst_cost(workload: Workload, options: SlurmOptions, trials: int | None) -> tuple[float | None, str]:
    """Return the most GPU-hours that so many trials could take, and a sentence on it."""
    gpus = requested_gpus(workload.resources, options.options)
    minutes = time_limit(workload, options)
    if not gpus:
        table = "[slurm]" if workload.resources.gpus else "[resources]"
        return 0, f"0 GPU-hours, since {table} asks for no GPU"
    if minutes is None or trials is None:
        return None, f"no bound on GPU-hours without {'samples' if minutes else 'slurm.time'}"
    once = trials * gpus * minutes / 60
    most = once * (1 + options.max_requeues + workload.retries)
    factors = f"{counted(trials, 'trial')} × {counted(gpus, 'GPU')} × {minutes} min"
    sentence = f"up to {round(once, 2):,g} GPU-hours ({factors})"
    if most > once:
        sentence += f"; {round(most, 2):,g} if every trial used all its requeues and retries"
    return most, sentence
