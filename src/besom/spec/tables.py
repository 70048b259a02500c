"""The small tables of a sweep file: [resources], [budget], [confirm] and [checkpoints]."""

from __future__ import annotations

from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field, WithJsonSchema, model_validator

from besom.common.errors import InputError
from besom.common.options import Bytes, Count, Positive, Seconds, Table
from besom.common.trees import is_number
from besom.common.units import parse_seconds

MOST_REPS = 100_000
MOST_RANKS = 4096


def _check_gpus(count: float) -> float:
    if count > 1 and count != int(count):
        raise InputError(f"{count} is neither a whole number of GPUs nor a share of one; use 0.5, 1, 2, ...")
    return count


def _check_interval(value: Any) -> Any:
    if not is_number(value):
        parse_seconds(value)
    elif not 0 < value < 1e300:
        raise InputError(f'{value} is no interval; give a number of steps above 0, or a time such as "10m"')
    return value


_Gpus = Annotated[
    float,
    Field(ge=0, allow_inf_nan=False),
    AfterValidator(_check_gpus),
    WithJsonSchema({"type": "number", "minimum": 0, "anyOf": [{"maximum": 1}, {"type": "integer"}]}),
]
_Ranks = Annotated[Count, Field(le=MOST_RANKS)]
_Interval = Annotated[
    Any, AfterValidator(_check_interval), WithJsonSchema({"type": ["string", "number"], "exclusiveMinimum": 0})
]


class Resources(Table):
    """What one trial takes."""

    cpus: Positive | None = Field(
        default=None,
        description="The cores of one trial, which cap its thread pools. By default workers share the cores evenly.",
    )
    gpus: _Gpus | None = Field(
        default=None, description="The GPUs of one trial. With 0.5 two trials share a device, and 0 hides them all."
    )
    nodes: _Ranks = Field(
        default=1, description="The nodes of one trial, among which its cpus, gpus and memory are divided."
    )
    tasks_per_node: _Ranks | None = Field(
        default=None,
        description="The ranks on each node. By default there is one, and on several nodes one for each GPU.",
    )
    memory: Bytes | None = Field(
        default=None, description='A size such as "8GB". A trial whose processes use more is ended, and fails.'
    )
    timeout: Seconds | None = Field(default=None, description="An attempt that takes longer is ended, and fails.")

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
        """The processes of one trial. On several nodes there is one for each GPU, unless the sweep says otherwise."""
        if self.tasks_per_node is None and self.nodes > 1 and self.gpus:
            return int(self.gpus)
        return self.nodes * (self.tasks_per_node or 1)


class Budget(Table):
    """The limits that end a search."""

    model_config = ConfigDict(json_schema_extra={"minProperties": 1})

    time: Seconds | None = Field(default=None, description="The time that one run may take. Nothing starts after it.")
    steps: Positive | None = Field(default=None, description="The steps of training in each cell, over all runs.")
    cost: Positive | None = Field(
        default=None, description="The total of the metric that `cost` names, in each cell, over all runs."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.time is None and self.steps is None and self.cost is None:
            raise InputError('it sets no limit; write { time = "8h" }, { steps = 540 } or { cost = 3600 }')
        return self


class Confirm(Table):
    """How each cell's leaders are run again."""

    top: Count = Field(default=3, description="The number of leaders in each cell.")
    reps: Annotated[Count, Field(le=MOST_REPS)] = Field(default=5, description="The number of fresh seeds for each.")


class Checkpoints(Table):
    """When trials save, and what is kept."""

    keep: Count = Field(default=1, description="How many of a trial's latest checkpoints stay.")
    every: _Interval = Field(
        default="10m", description='How often a trial saves: a number of steps, or a time such as "10m".'
    )
