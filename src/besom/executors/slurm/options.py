"""The [slurm] table."""

from __future__ import annotations

import math
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, WithJsonSchema

from besom.common.errors import InputError, Problems, brief, suggest
from besom.common.options import DURATION_SCHEMA, KeyHint, Names, Natural, Seconds, Table, Variables
from besom.common.trees import Tree, is_number
from besom.common.units import parse_seconds
from besom.executors.options import BackendOptions
from besom.executors.slurm.commands import is_cluster_name

_SBATCH_OPTIONS = """
    account acctg-freq batch bb bbf begin cluster-constraint comment constraint container contiguous core-spec
    cores-per-socket cpu-freq cpus-per-gpu cpus-per-task deadline delay-boot dependency distribution exclude exclusive
    extra extra-node-info gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint
    job-name licenses mail-type mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus network nice no-kill
    nodefile nodelist ntasks-per-core ntasks-per-socket overcommit oversubscribe partition power prefer priority profile
    propagate qos reservation sockets-per-node spread-job switches thread-spec threads-per-core time-min tmp
    tres-per-task use-min-nodes wait-all-nodes wckey
""".split()  # noqa: SIM905 - a line each would fill a page
#: The options that besom sets itself, with what to do instead.
_RESERVED = {
    **dict.fromkeys(("nodes", "ntasks", "ntasks-per-node"), "set nodes and tasks_per_node in [resources]"),
    **dict.fromkeys(("output", "error", "open-mode"), "remove it: each trial's log is in its own folder"),
    **dict.fromkeys(("export", "export-file"), "use slurm.env and slurm.unset"),
    **dict.fromkeys(("requeue", "no-requeue"), "set max_requeues"),
    **dict.fromkeys(("wrap", "wait", "hold", "chdir", "test-only", "parsable"), "remove it"),
    "clusters": "set slurm.clusters",
    "array": "remove it; --workers limits how many jobs run at once",
    "signal": "set signal_delay",
}
#: The sbatch options that an editor offers.
_COMMON_OPTIONS = ("partition", "account", "qos", "constraint")
#: Slurm's ways to write a time limit, with the seconds in each part's unit.
_TIME_FORMATS = [
    (re.compile(r"(\d{1,9})"), (60,)),
    (re.compile(r"(\d{1,9}):(\d\d)"), (60, 1)),
    (re.compile(r"(\d{1,4})-(\d\d?)(?::(\d\d))?"), (86400, 3600, 60)),
]
_LONGEST_SIGNAL_DELAY = 65535


def _parse_minutes(value: Any) -> int:
    """A bare number is minutes, as it is to Slurm, whose other forms are taken too."""
    for pattern, units in _TIME_FORMATS:
        match = pattern.fullmatch(str(value).strip())
        if match is None:
            continue
        seconds = sum(int(part or 0) * unit for part, unit in zip(match.groups(), units, strict=True))
        if seconds:
            return math.ceil(seconds / 60)
    seconds_or_text = value * 60 if is_number(value) else value
    return math.ceil(parse_seconds(seconds_or_text) / 60)


def _sbatch_values(options: dict[str, Any]) -> dict[str, Any]:
    """Spell each option as sbatch does, and leave out those that are switched off."""
    values = {}
    for key, given in options.items():
        name = key.lstrip("-").replace("_", "-")
        value = ",".join(map(str, given)) if isinstance(given, list) else given
        if name in _RESERVED:
            raise InputError(f"besom sets {name} itself; {_RESERVED[name]}")
        # sbatch reads its lines by rules of its own, in which these characters cannot be quoted.
        cannot_be_quoted = re.search(r"[\n\r\0'\\]", str(value))
        if not re.fullmatch(r"[\w-]+", name) or isinstance(value, dict | None) or cannot_be_quoted:
            raise InputError(f"{key} = {brief(given)} cannot be an sbatch option; give one line, without ' or \\")
        if value is not False:
            values[name] = value
    return values


def _allow_sbatch_options(schema: dict[str, Any]) -> None:
    """Let a table's JSON schema take sbatch's long options beside its own keys, and still flag any other key."""
    own_keys = list(schema["properties"])
    names = "|".join(name.replace("-", "[-_]") for name in _SBATCH_OPTIONS)
    schema.pop("additionalProperties", None)
    schema["propertyNames"] = {"anyOf": [{"enum": own_keys}, {"pattern": f"^({names})$"}]}
    for name in _COMMON_OPTIONS:
        description = f"It is passed to sbatch as --{name}."
        schema["properties"][name] = {"description": description, "type": ["string", "number", "array"]}


def _one_cluster(name: str) -> str:
    if not is_cluster_name(name):
        raise InputError(f"{brief(name)} is not the name of one cluster; a sweep's jobs all run on one, so choose it")
    return name


_ClusterName = Annotated[str, AfterValidator(_one_cluster)]
_Minutes = Annotated[int, BeforeValidator(_parse_minutes), WithJsonSchema(DURATION_SCHEMA)]
_SignalDelay = Annotated[
    Seconds,
    Field(le=_LONGEST_SIGNAL_DELAY),
    WithJsonSchema({**DURATION_SCHEMA, "maximum": _LONGEST_SIGNAL_DELAY}),
]


class JobOptions(Table):
    """The time limit and the sbatch options of one kind of job."""

    model_config = ConfigDict(json_schema_extra=_allow_sbatch_options)

    time: _Minutes | None = Field(
        default=None, description="The time limit of one job. A bare number is minutes, as in Slurm."
    )
    options: Annotated[dict[str, Any], AfterValidator(_sbatch_values)] = Field(
        default={}, description="The sbatch options that only your site has. Their names are not checked."
    )


class SlurmOptions(JobOptions, BackendOptions):
    """The keys of a run on Slurm."""

    clusters: _ClusterName | None = Field(
        default=None,
        description="The one cluster to use, at a site that has several. By default it is the one that "
        "SLURM_CLUSTERS names, or else this host's.",
    )
    setup: Names = Field(default=[], description="Shell lines that run first in each job.")
    signal_delay: _SignalDelay | None = Field(
        default=None,
        description="How long before its limit a job is warned. "
        "By default it is 90 s, or a quarter of time if that is less.",
    )
    max_requeues: Natural = Field(default=10, description="How often one trial may be requeued before it fails.")
    poll: Seconds = Field(default=10.0, description="The time between queries of the queue.")
    snapshot: bool = Field(default=True, description="Whether jobs run a copy of the code.")
    python: str | None = Field(
        default=None,
        description='Shell words that start a Python with besom, such as "apptainer exec image.sif python".',
    )
    env: Variables = Field(default={}, description="Variables for jobs. They override [env] and the launcher's.")
    unset: Names = Field(default=[], description="Variables of the launcher that jobs do not get.")
    controller: JobOptions = Field(
        default_factory=JobOptions, description="The time limit and the sbatch options of the controller's job."
    )

    @classmethod
    def read(cls, table: Tree, name: str, problems: Problems, hint: KeyHint | None = None) -> Self:
        """Read the table, in which sbatch's own options may stand beside besom's keys."""
        table = _gather_sbatch_options(table, cls, name, problems)
        if "controller" in table:
            controller = _gather_sbatch_options(table["controller"], JobOptions, f"{name}.controller", problems)
            table = table | {"controller": controller}
        options = super().read(table, name, problems, hint)
        if options.time and options.signal_delay and options.signal_delay >= options.time * 60:
            message = "it is as long as slurm.time, so jobs would end as they start; shorten it"
            problems.add("slurm.signal_delay", message)
        return options


def _gather_sbatch_options(table: Any, model: type[Table], key: str, problems: Problems) -> Any:
    """Return the table with sbatch's own options moved under `options`."""
    if not isinstance(table, dict) or not isinstance(table.get("options", {}), dict):
        return table
    own = {name: value for name, value in table.items() if name in model.model_fields}
    options = dict(own.get("options", {}))
    for name in table:
        if name in own:
            continue
        if name.replace("_", "-") in (*_SBATCH_OPTIONS, *_RESERVED):
            with problems.at(f"{key}.{name}"):  # here, where the key is still the one that the user wrote
                _sbatch_values({name: table[name]})
                options[name] = table[name]
        else:
            remedy = suggest(name, [*model.model_fields, *_SBATCH_OPTIONS])
            problems.add(f"{key}.{name}", f"unknown key; {remedy} (a site's own options go in [{key}.options])")
    return own | {"options": options}
