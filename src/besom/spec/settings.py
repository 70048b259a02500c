"""The keys of a sweep file, with their types and defaults."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator

from besom.binding.templates import as_text
from besom.common.errors import MOST_PROBLEMS_SHOWN, InputError, Problems, brief, suggest
from besom.common.options import Bytes, Count, Names, Natural, Positive, Seconds, Table
from besom.common.trees import Tree, flatten, is_number
from besom.common.units import parse_seconds
from besom.schedule.options import ScheduleOptions
from besom.search.options import SearchOptions
from besom.spec.hints import remedy_for_key

T = TypeVar("T", bound=Table)

MOST_REPS = 100_000
MOST_RANKS = 4096


def _number_as_text(value: Any) -> Any:
    return str(value) if is_number(value) else value


def _folder_name(name: str) -> str:
    if not name.strip(". ") or re.search(r"[/\0]", name) or len(name.encode(errors="replace")) > 200:
        raise InputError(f"{brief(name)} cannot name a folder; keep it short and without /, or use --dir")
    return name


def _gpus(count: float) -> float:
    if count > 1 and count != int(count):
        raise InputError(f"{count} is neither a whole number of GPUs nor a share of one; use 0.5, 1, 2, ...")
    return count


def _pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(
            f"{brief(pattern)} is not a regular expression ({error}); write one like 'loss=(\\S+)'"
        ) from None
    return pattern


def _variables(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    for name, value in table.items():
        if not name or re.search(r"[=\0]", name) or isinstance(value, dict | list | None) or "\0" in str(value):
            raise InputError(f"{name} = {brief(value)} cannot be an environment variable; give a name and text")
    return {name: as_text(value) for name, value in table.items()}


def _switch(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


def _flat(table: Any) -> Any:
    return flatten(table) if isinstance(table, dict) else table


def _columns(columns: Any) -> Any:
    if isinstance(columns, list) and all(isinstance(name, str) for name in columns):
        return {name: name for name in columns}
    return _flat(columns)


def _interval(value: Any) -> Any:
    if is_number(value) and not 0 < value < 1e300:
        raise InputError(f'{value} is no interval; give a number of steps above 0, or a time such as "10m"')
    if not is_number(value):
        parse_seconds(value)
    return value


Variables = Annotated[dict[str, str], BeforeValidator(_variables)]


class Resources(Table):
    cpus: Positive | None = None
    gpus: Annotated[float, Field(ge=0, allow_inf_nan=False), AfterValidator(_gpus)] | None = None
    nodes: Annotated[Count, Field(le=MOST_RANKS)] = 1
    tasks_per_node: Annotated[Count, Field(le=MOST_RANKS)] | None = None
    memory: Bytes | None = None
    timeout: Seconds | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.nodes > 1 and self.gpus and self.gpus % self.nodes:
            raise InputError(
                f"gpus = {self.gpus:g} counts the whole trial's, and does not divide among {self.nodes} nodes; "
                f"use a multiple of {self.nodes}"
            )
        return self

    @property
    def ranks(self) -> int:
        """On several nodes, one for each GPU unless the sweep says."""
        if self.tasks_per_node is None and self.nodes > 1 and self.gpus:
            return int(self.gpus)
        return self.nodes * (self.tasks_per_node or 1)


class Budget(Table):
    time: Seconds | None = None
    steps: Positive | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.time is None and self.steps is None:
            raise InputError('it sets no limit; write { time = "8h" } or { steps = 540 }')
        return self


class Confirm(Table):
    top: Count = 3
    reps: Annotated[Count, Field(le=MOST_REPS)] = 5


class Checkpoints(Table):
    keep: Count = 1
    every: Annotated[Any, AfterValidator(_interval)] = "10m"


class Settings(Table):
    function: str | None = None
    command: Any = None
    name: Annotated[str, BeforeValidator(_number_as_text), AfterValidator(_folder_name)] | None = None
    tags: Names = []
    minimize: Names = []
    maximize: Names = []
    score: Literal["last", "best"] = "last"
    aggregate: Literal["mean", "median"] = "mean"

    params: dict[str, Any] = {}
    axes: dict[str, list[dict[str, Any]]] = {}
    where: str | None = None
    base: Any = None
    samples: Count | None = None
    reps: Annotated[Count, Field(le=MOST_REPS)] = 1
    seed: Natural = 0
    seed_param: str | None = None
    paired_seeds: bool = True
    version: Annotated[str, BeforeValidator(_number_as_text)] = ""
    ignore: Names = []
    search: SearchOptions = Field(default_factory=SearchOptions)
    schedule: ScheduleOptions | None = None

    budget: Budget | None = None
    stop_at: Annotated[float, Field(allow_inf_nan=False)] | None = None
    confirm: Annotated[Confirm | None, BeforeValidator(_switch)] = None
    retries: Natural = 0
    fail_fast: bool = False
    reuse_workers: bool = False
    resources: Resources = Field(default_factory=Resources)
    checkpoints: Checkpoints = Field(default_factory=Checkpoints)
    env: Variables = {}
    metrics: Annotated[dict[str, Annotated[str, AfterValidator(_pattern)]], BeforeValidator(_flat)] = {}
    trial_name: str | None = None
    columns: Annotated[dict[str, str], BeforeValidator(_columns)] = {}
    track: dict[str, Any] = {}  # read by spec.tracking, so that only a sweep that has it pays for that
    # For clusters. A local run passes over them, so that one file serves everywhere.
    slurm: dict[str, Any] = {}
    ray: dict[str, Any] = {}

    @property
    def time_budget(self) -> float | None:
        return self.budget.time if self.budget else None

    @property
    def max_step(self) -> float | None:
        return self.schedule.max_step if self.schedule else None


def read_settings(table: Tree, problems: Problems) -> tuple[Settings, set[str]]:
    return read_keys(Settings, table, problems)


def read_keys(model: type[T], table: Tree, problems: Problems, prefix: str = "") -> tuple[T, set[str]]:
    """The table, and its keys that have problems. Those are dropped, so that the rest can be checked."""
    dropped: set[str] = set()
    while True:
        try:
            return model.model_validate(table), dropped
        except ValidationError as error:
            for index, found in enumerate(error.errors()):
                place = [str(part) for part in found["loc"]]
                message = _explain(model, found, place) if index < MOST_PROBLEMS_SHOWN else ""  # remedies are slow
                problems.add(".".join(filter(None, [prefix, *place])), message)
                dropped.add(place[0])
            table = {key: value for key, value in table.items() if str(key) not in dropped}


def _keys_of(table: Any, place: list[str]) -> list[str]:
    for name in place:
        annotation = table.model_fields[name].annotation
        table = next(iter(get_args(annotation)), annotation)
    return list(table.model_fields)


def _explain(model: type[Table], error: Any, place: list[str]) -> str:
    value = error["input"]
    match error["type"]:
        case "value_error":
            return str(error["ctx"]["error"])
        case "extra_forbidden" if (len(place) > 1 or model is not Settings) and place[-1] in Settings.model_fields:
            return f"unknown key here; {place[-1]} is a top-level key, so move it above the first [table]"
        case "extra_forbidden":
            known = _keys_of(model, place[:-1])
            tables = ("resources", "budget", "checkpoints", "schedule", "search") if len(place) == 1 else ()
            if owner := next((name for name in tables if place[0] in _keys_of(Settings, [name])), None):
                return f"unknown key here; it belongs in [{owner}]"
            foreign = remedy_for_key(place[-1]) if model is Settings and place[:-1] in ([], ["search"]) else None
            return f"unknown key; {foreign or suggest(place[-1], known)}"
        case "literal_error":
            allowed = re.findall("'(.+?)'", error["ctx"]["expected"])
            return f"unknown value {brief(value)}; {suggest(str(value), allowed)}"
        case "model_type" | "dict_type":
            return f"expected a table, got {brief(value)}"
        case "list_type" if place[0] == "axes":
            return f"an axis is a list of tables; write each member under [[axes.{place[1]}]]"
    quoted = "; remove the quotes" if isinstance(value, str) and re.fullmatch(r"[-+.\de]+|true|false", value) else ""
    return f"{error['msg'].replace('Input should be', 'it must be')}, not {brief(value)}{quoted}"
