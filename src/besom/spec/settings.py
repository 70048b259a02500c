"""The keys of a sweep file, with their types and defaults."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from besom.common.errors import InputError, Problems, brief
from besom.common.options import Bytes, Count, Names, Natural, Positive, Seconds, Table, Variables, keys_of, read_keys
from besom.common.trees import Tree, flatten, is_number
from besom.common.units import parse_seconds
from besom.schedule.options import ScheduleOptions
from besom.search.options import SearchOptions
from besom.spec.foreign_keys import remedy_for_key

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
    def has_setup_lines(self) -> bool:
        """Whether jobs on a cluster first run lines that may put a program on the PATH."""
        return "setup" in self.slurm

    @property
    def time_budget(self) -> float | None:
        return self.budget.time if self.budget else None

    @property
    def max_step(self) -> float | None:
        return self.schedule.max_step if self.schedule else None


def read_settings(table: Tree, problems: Problems) -> tuple[Settings, set[str]]:
    """The settings, and the keys that have problems. Those are dropped, so that the rest can be checked."""
    return read_keys(Settings, table, problems, hint=misplaced_key)


def misplaced_key(path: list[str]) -> str | None:
    """What to say of an unknown key that belongs in another table, or to another tool."""
    *tables, key = path
    if tables and key in Settings.model_fields:
        return f"unknown key here; {key} is a top-level key, so move it above the first [table]"
    for name in () if tables else ("resources", "budget", "checkpoints", "schedule", "search"):
        if key in keys_of(Settings, [name]):
            return f"unknown key here; it belongs in [{name}]"
    if tables in ([], ["search"]) and (remedy := remedy_for_key(key)):
        return f"unknown key; {remedy}"
    return None
