"""What the owner of a live page may ask of a sweep. The command line carries it out, through the inbox."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct

from besom.state.requests import Reply
from besom.store.folder import SweepFolder


class _Action(Struct, tag_field="action"):
    sweep: Annotated[int, Meta(ge=0)]  # its place among the page's sweeps


class StopTrial(_Action, tag="stop"):
    """End a trial for good, as `besom cancel DIR TRIAL` does."""

    trial: str


class QueueVariant(_Action, tag="variant"):
    """Run a trial's configuration with other values, which are given as text, as to `besom add`."""

    trial: str
    values: Annotated[dict[str, str], Meta(min_length=1)]


class SetWorkers(_Action, tag="workers"):
    """Change how many trials may run at once."""

    workers: Annotated[int, Meta(ge=1)]


Action = StopTrial | QueueVariant | SetWorkers
#: Carries out an action, or refuses it with a BesomError.
Actor = Callable[[SweepFolder, Action], Reply]
