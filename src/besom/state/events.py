"""The events of the journal. They are the stored format: add fields with defaults, and never change one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from besom.state.attempts import Cause, Objective, Step, Suggestions

Status = Literal["queued", "running", "paused", "done", "stopped", "failed"]
Index = Annotated[int, Meta(ge=0)]  # of a configuration
EDITED = "+edited"  # ends the revision of an attempt whose code changed while it was queued


class Range(Struct, omit_defaults=True):
    """The ends and the scale of a searched number."""

    low: float | int
    high: float | int
    log: bool = False
    stepped: bool = False


class Bound(Struct, frozen=True):
    """A limit that a metric has to keep for its configuration to be feasible."""

    metric: str
    operator: Literal["<", "<=", ">", ">="]
    limit: float

    def __str__(self) -> str:
        return f"{self.metric} {self.operator} {self.limit:.10g}"

    @property
    def sign(self) -> int:
        """What to multiply the metric and the limit by, for lower to be better."""
        return 1 if self.operator.startswith("<") else -1

    def holds(self, value: float) -> bool:
        """Return whether a value keeps the limit. NaN does not."""
        margin = self.sign * (self.limit - value)
        return margin >= 0 if self.operator.endswith("=") else margin > 0

    def excess(self, value: float) -> float:
        """Return how far a value is beyond the limit, as a share of it: 0 if it is not, and infinity for NaN."""
        beyond = self.sign * (value - self.limit) / (abs(self.limit) or 1.0)
        return math.inf if math.isnan(beyond) else max(beyond, 0.0)


class Definition(Struct, omit_defaults=True):
    """The resolved sweep, as far as readers of the folder need it."""

    name: str
    target: str = ""
    version: str = ""
    seed: int = 0
    tags: list[str] = []
    objectives: list[Objective] = []
    score: Literal["last", "best"] = "last"
    aggregate: Literal["mean", "median"] = "mean"
    cells: int = 1
    planned: int | None = None  # trials; None if open-ended
    varying: list[str] = []
    seed_param: str | None = None
    columns: dict[str, str] = {}
    search: dict[str, Any] = {}
    schedule: dict[str, Any] = {}
    space: dict[str, Any] = {}  # params, axes and where, as written
    ranges: dict[str, Range] = {}  # of the searched numbers that have both ends
    require: list[Bound] = []
    cost: str = ""  # the metric that says what a trial cost
    cost_budget: float | None = None  # for each cell


class Checkpoint(Struct, frozen=True, omit_defaults=True):
    """A folder that a trial saved at a step."""

    path: str  # relative to the sweep folder
    step: Step
    files: int = 0  # how many it was saved with, if that is known
    sizes: tuple[tuple[str, int], ...] = ()  # each file's path in it, and its bytes, if those are known

    def __post_init__(self) -> None:
        if self.path.startswith("/") or ".." in self.path.split("/"):
            raise ValueError("a checkpoint lies outside the sweep's folder")


class Placement(Struct, omit_defaults=True):
    """Where an edit of the sweep leaves a configuration: in a cell, or set aside for a reason."""

    configuration: Index
    cell: dict[str, Any]
    aside: str = ""
    params: dict[str, Any] | None = None  # if the target has gained defaults
    changed_param: str | None = None  # whose new value sets it aside, or ""; earlier releases did not record it

    def parameter_that_changed(self) -> str:
        """Return `changed_param`. Earlier releases kept it only within `aside`, in words that can no longer change."""
        if self.changed_param is not None:
            return self.changed_param
        path = self.aside.removesuffix(" has changed")
        return "" if path in (self.aside, "`version`", "`seed`", "the parameter that receives its seed") else path


class TrialPlacement(Struct, omit_defaults=True):
    """Where an edit of the sweep leaves a trial: as a rep of its configuration, or set aside for a reason."""

    trial: str
    rep: int
    aside: str = ""


class Defined(Struct, tag="defined", omit_defaults=True):
    """A run began. One event holds the sweep and its effect on earlier work, so neither is seen without the other."""

    time: float
    definition: Definition
    placements: list[Placement] = []
    trial_placements: list[TrialPlacement] = []
    request: str = ""  # the id of the request that updated a running sweep


class EarlierResult(Struct, omit_defaults=True):
    """A configuration's result in another sweep, study or table."""

    params: dict[str, Any]  # by this sweep's paths
    losses: list[float | None]  # one for each objective, signed so that lower is better; None if it diverged
    group: int = 0  # losses are comparable only within a group, such as a cell
    progress: float = 1.0  # the share of a full training at which they were measured
    metrics: dict[str, float] = {}  # those that this sweep's bounds name


class Imported(Struct, tag="imported", omit_defaults=True):
    """Results that the searcher learns from. They replace any that were imported from the same source."""

    source: str  # as `learn_from` names it
    objectives: list[Objective]  # this sweep's, for which the losses stand
    results: list[EarlierResult]


class CodeSeen(Struct, tag="code", omit_defaults=True):
    """The code that attempts launched from here on run."""

    revision: str
    versions: dict[str, str]
    #: A hash of each of the user's code and config files, by its path from the working directory. None if unknown.
    files: dict[str, str] | None = None
    named_by: dict[str, list[str]] = {}  # for a file that only some trials read: the words in their values that name it
    keeps: str | None = None  # the `version` whose results so far hold under this code

    def differences(self, other: CodeSeen) -> list[str]:
        """Return the files that both know, with other contents."""
        theirs = other.files or {}
        return [name for name, content in (self.files or {}).items() if theirs.get(name, content) != content]


class Configured(Struct, tag="configured", omit_defaults=True):
    """A configuration was added to a cell. Its trials follow as `TrialAdded`."""

    configuration: Index
    cell: dict[str, Any]
    params: dict[str, Any]
    searched: dict[str, Any] = {}  # as drawn, before coercion
    memo: Any = None  # the searcher's
    until: float | None = None
    group: int = 0  # the schedule's, such as a bracket
    parent: Index | None = None
    schedule_memo: Any = None
    confirms: Index | None = None  # the configuration that it repeats on fresh seeds
    added: dict[str, Any] | None = None  # the values that the user gave, if it is not the search's
    request: str = ""  # the id of the request that added it


class Restored(Struct, tag="restored", omit_defaults=True):
    """The user added a configuration that an edit had set aside, so it counts again."""

    configuration: Index
    cell: dict[str, Any]
    searched: dict[str, Any]
    added: dict[str, Any]
    request: str = ""


class TrialAdded(Struct, tag="trial", omit_defaults=True):
    """A rep of a configuration was queued."""

    trial: str
    configuration: Index
    rep: int
    seed: int
    name: str
    listed_seed: bool = False
    parent: str | None = None
    origin: Checkpoint | None = None  # the parent's


class Launched(Struct, tag="launched", omit_defaults=True):
    """Written before the attempt starts. Reports past the checkpoint are superseded."""

    trial: str
    time: float
    checkpoint: Checkpoint | None = None
    waiting: bool = False  # in a cluster's queue
    max_step: float | None = None  # where its training ends, unless the definition's schedule says so
    params: dict[str, Any] | None = None  # without the seed, if a value in `ignore` has changed for this attempt


class Began(Struct, tag="began", omit_defaults=True):
    """An attempt has left a cluster's queue."""

    trial: str
    time: float
    edited: bool = False  # its code has changed since it was launched


class Reported(Struct, tag="reported", omit_defaults=True, gc=False):
    """A trial reported metrics."""

    trial: str
    time: float
    step: Step | None = None
    metrics: dict[str, Any] = {}
    saves: bool = False
    returned: bool = False
    suggestions: Suggestions | None = None
    own_steps: bool = False  # whether its step may be in another unit than the trial's, and so does not move the trial


class CheckpointSaved(Struct, tag="saved"):
    """A trial saved a checkpoint."""

    trial: str
    checkpoint: Checkpoint


class CheckpointDropped(Struct, tag="dropped"):
    """A checkpoint is no longer to be used, because it is not needed or is damaged."""

    trial: str
    path: str


class Ended(Struct, tag="ended", omit_defaults=True, gc=False):
    """An attempt is over, and `status` is what becomes of its trial."""

    trial: str
    time: float
    cause: Cause
    status: Status
    error: str = ""
    detail: str = ""


class Requeued(Struct, tag="requeued", omit_defaults=True):
    """A failed trial was queued again."""

    trial: str
    afresh: bool = False  # with all its retries again
    from_start: bool = False


class Halted(Struct, tag="halted"):
    """These trials failed alike, one after another; the next run tries them again."""

    trials: list[str]


class Cancelled(Struct, tag="cancelled", omit_defaults=True):
    """The user ended these trials for good. An attempt that still runs is yet to be stopped."""

    trials: list[str]
    request: str = ""


class Allowed(Struct, tag="allowed", omit_defaults=True):
    """A configuration may train up to a step, or with None to its end. This takes back a stop."""

    configuration: Index
    until: float | None
    request: str = ""  # the id of the request that added it again


class Held(Struct, tag="held"):
    """A configuration was judged where it stands, and waits there."""

    configuration: Index


class Stopped(Struct, tag="stopped", omit_defaults=True):
    """A schedule ended a configuration's training at a step, where its objective had this value."""

    configuration: Index
    step: Step | None
    value: float | None
    reason: str
    done: bool = False  # it has trained enough, so its trials end as `done` and not as `stopped`


class Extension(Struct):
    """Reps that were done at a step, which is now short of `max_step`, and what becomes of their configuration."""

    trials: list[str]
    step: Step
    decision: Allowed | Stopped


class Extended(Struct, tag="extended", omit_defaults=True):
    """`max_step` was raised. One event holds all its effects, so old results never pass for ones of the new length."""

    extensions: list[Extension]
    undone: list[Index] = []  # the configurations that are done again, since a raise was taken back


class Snapshotted(Struct, tag="snapshot"):
    """The state up to here was saved beside the journal. A snapshot is believed only if it has this hash."""

    sha256: str


Event = (
    Defined
    | CodeSeen
    | Configured
    | TrialAdded
    | Launched
    | Began
    | Reported
    | CheckpointSaved
    | CheckpointDropped
    | Ended
    | Requeued
    | Halted
    | Allowed
    | Held
    | Stopped
    | Restored
    | Cancelled
    | Extended
    | Imported
    | Snapshotted
)


def format_needed(event: Event) -> int:
    """Return the oldest format of the folder whose releases would neither refuse an event nor misread it."""
    return _FORMAT_RULES[type(event)](event) if type(event) in _FORMAT_RULES else 1


def _format_of_definition(event: Defined) -> int:
    definition = event.definition
    has_window = any(objective.window > 1 for objective in definition.objectives)
    return 3 if has_window or definition.require else 1


_FORMAT_RULES: dict[type, Callable[[Any], int]] = {
    Configured: lambda event: 1 if event.added is None else 2,
    Launched: lambda event: 1 if event.max_step is None else 2,
    Restored: lambda event: 2,
    Cancelled: lambda event: 2,
    Extended: lambda event: 2,
    Defined: _format_of_definition,
    Imported: lambda event: 3,
    Snapshotted: lambda event: 4,
}
