"""What a user may ask of a running sweep, and its answer. They are stored: only add fields, with defaults."""

from __future__ import annotations

from typing import Any

from msgspec import Struct


class AddRequest(Struct, tag="add", omit_defaults=True):
    """Run a configuration next.

    Attributes:
        values: By dotted path, in the form of overrides: text is yet to be parsed, and anything else is tagged.
        like: The id of a trial whose values stand for those that are left out.
    """

    values: dict[str, Any]
    like: str | None = None


class CancelRequest(Struct, tag="cancel"):
    """End these trials for good. They are named by their ids."""

    trials: list[str]


class EditedSweep(Struct, omit_defaults=True):
    """A sweep that its sender has checked.

    Attributes:
        saved_run: The sweep, as the text that a controller's job loads.
        fixed_keys: A hash of each key that cannot change during a run.
    """

    saved_run: str
    fixed_keys: dict[str, int]


class UpdateRequest(Struct, tag="update", omit_defaults=True):
    """Go on with an edited sweep.

    Attributes:
        run: The `run_id` of the lease's holder. Any other run refuses the request.
        sweep: The edited sweep. With None the sweep stays as it is.
        workers: How many trials may run at once. With None that stays as it is.
        retry_failed: Whether to run the failed trials again.
    """

    run: str
    sweep: EditedSweep | None
    workers: int | None = None
    retry_failed: bool = False


Request = AddRequest | CancelRequest | UpdateRequest


class Reply(Struct, omit_defaults=True):
    """What came of a request.

    Attributes:
        lines: What was done, for the user.
        trials: The ids of the trials that it concerns.
        refusal: Why nothing was done; empty if the request was applied.
    """

    lines: list[str] = []
    trials: list[str] = []
    refusal: str = ""
