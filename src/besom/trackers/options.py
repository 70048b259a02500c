"""The [track] table, and the base class of each tracker's table in it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, create_model

from besom.common.errors import Problems
from besom.common.options import KeyHint, Seconds, Switch, Table, read_keys
from besom.trackers.registry import TRACKERS

Text = Annotated[str, Field(min_length=1)]


@dataclass(frozen=True, kw_only=True)
class TrackingContext:
    """What a tracker's defaults may depend on.

    Args:
        sweep_name: The sweep's name.
        source_dir: The folder of the sweep file, from which relative paths start.
        tracking_dir: The folder for trackers' files, inside the sweep's folder.
        labels: The project and the entity that a W&B sweep file names.
        env: The environment of the tracker's process.
    """

    sweep_name: str
    source_dir: Path
    tracking_dir: Path
    labels: Mapping[str, str]
    env: Mapping[str, str]


class TrackerOptions(Table):
    """The keys of one tracker. A key that is added later must default to None: see `given`."""

    def given(self) -> dict[str, Any]:
        """Return the keys that have a value.

        They are hashed into the name of the file that records what was sent, so any difference resends everything.
        """
        return self.model_dump(exclude_none=True)

    def arguments(self, context: TrackingContext) -> dict[str, Any]:
        """Return the keyword arguments of the tracker's class, with defaults filled in. They travel as JSON."""
        return self.given()

    def address_from(self, env: Mapping[str, str]) -> str:
        """Return the address that the environment sends the runs to, or "" if it has no say."""
        return ""


class Track(Table):
    """The [track] table, less the trackers' keys, which `track_model` adds."""

    patience: Seconds = Field(
        default=60.0, description="How long the end of a run waits for a tracker that makes no progress."
    )

    @property
    def chosen(self) -> dict[str, TrackerOptions]:
        """The options of the trackers that are switched on, by name."""
        tables = {name: getattr(self, name) for name in TRACKERS}
        return {name: table for name, table in tables.items() if table is not None}


def track_model() -> type[Track]:
    """Return the model of the whole [track] table, in which each tracker is true, false or a table of its keys."""
    fields: dict[str, Any] = {}
    for name, plugin in TRACKERS.items():
        annotation: Any = Switch[plugin.options_model()]  # type: ignore[misc]
        fields[name] = (annotation, Field(default=None, description=plugin.summary))
    return create_model("Track", __base__=Track, **fields)


def read_track(table: dict[str, Any], problems: Problems, hint: KeyHint | None = None) -> Track:
    """Read the [track] table, leaving out the keys that have problems.

    Args:
        table: Its keys, as they were written.
        problems: Collects what is wrong.
        hint: Explains an unknown key.
    """
    track, _ = read_keys(track_model(), table, problems, prefix="track", hint=hint)
    return track
