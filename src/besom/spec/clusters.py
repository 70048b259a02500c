"""The [slurm] and [ray] tables. Each is read only for a run on its cluster."""

from __future__ import annotations

import math
import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from besom.common.errors import InputError, Problems, brief, suggest
from besom.common.options import KeyHint, Names, Natural, Seconds, Table, Variables, read_keys
from besom.common.trees import Tree, is_number
from besom.common.units import parse_seconds

T = TypeVar("T", bound=Table)

_SBATCH_OPTIONS = """
    account acctg-freq batch bb bbf begin cluster-constraint comment constraint container contiguous core-spec
    cores-per-socket cpu-freq cpus-per-gpu cpus-per-task deadline delay-boot dependency distribution exclude exclusive
    extra extra-node-info gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint
    job-name licenses mail-type mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus network nice no-kill
    nodefile nodelist ntasks-per-core ntasks-per-socket overcommit oversubscribe partition power prefer priority profile
    propagate qos reservation sockets-per-node spread-job switches thread-spec threads-per-core time-min tmp
    tres-per-task use-min-nodes wait-all-nodes wckey
""".split()  # noqa: SIM905 - a line each would fill a page
_TAKEN = {
    **dict.fromkeys(("nodes", "ntasks", "ntasks-per-node"), "set nodes and tasks_per_node in [resources]"),
    **dict.fromkeys(("output", "error", "open-mode"), "remove it: each trial's log is in its own folder"),
    **dict.fromkeys(("export", "export-file"), "use slurm.env and slurm.unset"),
    **dict.fromkeys(("requeue", "no-requeue"), "set max_requeues"),
    **dict.fromkeys(("clusters", "wrap", "wait", "hold", "chdir", "test-only", "parsable"), "remove it"),
    "array": "remove it; --workers limits how many jobs run at once",
    "signal": "set signal_delay",
}
_CLOCKS = [
    (re.compile(r"(\d{1,9})"), (60,)),
    (re.compile(r"(\d{1,9}):(\d\d)"), (60, 1)),
    (re.compile(r"(\d{1,4})-(\d\d?)(?::(\d\d))?"), (86400, 3600, 60)),
]


def _minutes(value: Any) -> int:
    """A bare number is minutes, as it is to Slurm, whose other forms are taken too."""
    for pattern, units in _CLOCKS:
        if (match := pattern.fullmatch(str(value).strip())) and any(int(part or 0) for part in match.groups()):
            return math.ceil(sum(int(part or 0) * unit for part, unit in zip(match.groups(), units, strict=True)) / 60)
    return math.ceil(parse_seconds(value * 60 if is_number(value) else value) / 60)


def _sbatch_values(options: dict[str, Any]) -> dict[str, Any]:
    values = {}
    for key, given in options.items():
        name = key.lstrip("-").replace("_", "-")
        value = ",".join(map(str, given)) if isinstance(given, list) else given
        if name in _TAKEN:
            raise InputError(f"besom sets {name} itself; {_TAKEN[name]}")
        # sbatch reads its lines by rules of its own, in which these characters cannot be quoted.
        if not re.fullmatch(r"[\w-]+", name) or isinstance(value, dict | None) or re.search(r"[\n\r\0'\\]", str(value)):
            raise InputError(f"{key} = {brief(given)} cannot be an sbatch option; give one line, without ' or \\")
        if value is not False:
            values[name] = value
    return values


class JobOptions(Table):
    time: Annotated[int, BeforeValidator(_minutes)] | None = None
    options: Annotated[dict[str, Any], AfterValidator(_sbatch_values)] = {}


class SlurmOptions(JobOptions):
    setup: Names = []
    signal_delay: Annotated[Seconds, Field(le=65535)] | None = None
    max_requeues: Natural = 10
    poll: Seconds = 10.0
    snapshot: bool = True
    python: str | None = None
    env: Variables = {}
    unset: Names = []
    controller: JobOptions = Field(default_factory=JobOptions)


class RayOptions(Table):
    address: str | None = None
    shared_disk: bool | None = None
    autoscaling: bool = False


def _gathered(table: Any, model: type[Table], key: str, problems: Problems) -> Any:
    """With sbatch's own options, which may stand beside besom's keys, moved under `options`."""
    if not isinstance(table, dict) or not isinstance(table.get("options", {}), dict):
        return table
    own = {name: value for name, value in table.items() if name in model.model_fields}
    options = dict(own.get("options", {}))
    for name in table.keys() - own.keys():
        if name.replace("_", "-") in (*_SBATCH_OPTIONS, *_TAKEN):
            options[name] = table[name]
        else:
            remedy = suggest(name, [*model.model_fields, *_SBATCH_OPTIONS])
            problems.add(f"{key}.{name}", f"unknown key; {remedy} (a site's own options go in [{key}.options])")
    return own | {"options": options}


def read_slurm(table: Tree, problems: Problems, hint: KeyHint) -> SlurmOptions:
    table = _gathered(table, SlurmOptions, "slurm", problems)
    if "controller" in table:
        table["controller"] = _gathered(table["controller"], JobOptions, "slurm.controller", problems)
    options = read_keys(SlurmOptions, table, problems, "slurm", hint)[0]
    if options.time and options.signal_delay and options.signal_delay >= options.time * 60:
        problems.add("slurm.signal_delay", "it is as long as slurm.time, so jobs would end as they start; shorten it")
    return options


def read_ray(table: Tree, problems: Problems, hint: KeyHint) -> RayOptions:
    return read_keys(RayOptions, table, problems, "ray", hint)[0]
