"""The [track] table."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from besom.common.errors import InputError, Problems
from besom.common.options import KeyHint, Seconds, Table, read_keys

TRACKERS = ("wandb", "tensorboard", "mlflow")

Text = Annotated[str, Field(min_length=1)]


def _without_password(uri: str) -> str:
    if re.search(r"//[^/@]*:[^/]*@", uri):
        raise InputError("it holds a password; remove the key, and put the address in MLFLOW_TRACKING_URI")
    return uri


class WandbTrack(Table):
    project: Text | None = None
    entity: Text | None = None
    group: Text | None = None
    mode: Literal["offline", "online"] = "offline"


class TensorboardTrack(Table):
    dir: Text | None = None


class MlflowTrack(Table):
    uri: Annotated[Text, AfterValidator(_without_password)] | None = None
    experiment: Text | None = None


class Track(Table):
    wandb: WandbTrack | None = None
    tensorboard: TensorboardTrack | None = None
    mlflow: MlflowTrack | None = None
    patience: Seconds = 60.0

    @field_validator(*TRACKERS, mode="before")
    @classmethod
    def _from_switch(cls, value: Any) -> Any:
        return {} if value is True else None if value is False else value

    @property
    def chosen(self) -> dict[str, dict[str, Any]]:
        tables = {name: getattr(self, name) for name in TRACKERS}
        return {name: table.model_dump(exclude_none=True) for name, table in tables.items() if table is not None}


def read_track(table: dict[str, Any], problems: Problems, hint: KeyHint | None = None) -> Track:
    return read_keys(Track, table, problems, "track", hint)[0]
