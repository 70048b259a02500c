"""Configurations, their trials, and the curves that trials report."""

from __future__ import annotations

import re
from typing import Any, Literal

from msgspec import Struct

from besom.common.hashing import digest
from besom.common.trees import MISSING, lookup
from besom.state.attempts import PRUNED, Objective, Step
from besom.state.curves import Curve
from besom.state.events import Checkpoint, CodeSeen, Ended, Status, Stopped
from besom.state.paging import pageable

State = Literal["queued", "running", "paused", "done", "stopped", "diverged", "failed"]
UNFINISHED = ("queued", "running", "paused")
CANCELLED = "it was cancelled"
TRIALS_A_FOLDER = 1000
_UNSAFE_IN_PATH = re.compile(r"[^\w.+-]")


def shard(number: int) -> str:
    """The folder for a thousand trials: 000 to 999, then 1m/000 for the second million, and so on."""
    millions, thousands = divmod(number // TRIALS_A_FOLDER, 1000)
    return f"{millions}m/{thousands:03d}" if millions else f"{thousands:03d}"


@pageable
class Configuration(Struct, eq=False):
    """One set of parameter values, which is run once for each rep.

    Attributes:
        cell: The values that tell its cell from the others.
        searched: The values that the searcher chose.
        until: The step at which its schedule next judges it; None if it trains to its end.
        group: Its group in the schedule, such as a bracket.
        parent: The configuration that it is a clone of.
        confirms: The configuration that it repeats on fresh seeds.
        asked: The values that its Optuna objective asked for, by name; None until that is known.
        added: The values that the user gave for it, in the form of overrides; None if it is the search's.
        held: Whether the schedule has judged it at `until`, and keeps it waiting there.
        extended_from: The step at which it was done before `max_step` was raised, if it was.
        aside: Why an edit of the sweep has set it aside; empty if it counts.
        changed_param: The parameter whose value that edit changed, if it changed one.
    """

    number: int
    cell: dict[str, Any]
    params: dict[str, Any]  # nested, with base and defaults, without the seed; as its latest attempt got them
    searched: dict[str, Any]
    version: str
    sweep_seed: int
    seed_param: str | None = None
    until: float | None = None
    group: int = 0
    schedule_memo: Any = None
    parent: Configuration | None = None
    confirms: Configuration | None = None
    added: dict[str, Any] | None = None
    held: bool = False
    decisions: int = 0  # how many a schedule has made about it
    stop: Stopped | None = None  # the decision that cut it short
    finish: Stopped | None = None  # the decision that it is done, once its trials have reached `until`
    extended_from: Step | None = None
    aside: str = ""
    changed_param: str = ""
    asked: dict[str, Any] | None = None
    trials: list[Trial] = []

    @property
    def used_params(self) -> dict[str, Any]:
        """Its parameters as results show them. Those of an Optuna objective are the ones that it asked for."""
        return self.params if self.asked is None else self.asked

    @property
    def params_to_repeat(self) -> dict[str, Any]:
        """Its parameters, with the values that were drawn for what its Optuna objective asked beyond them."""
        drawn = {name: value for name, value in (self.asked or {}).items() if lookup(self.params, name) is MISSING}
        return self.params | drawn

    @property
    def is_pruned(self) -> bool:
        """Whether its own code stopped it, and so would again."""
        return self.stop is not None and self.stop.reason.startswith(PRUNED)

    @property
    def reps(self) -> list[Trial]:
        """The trials that count."""
        return [trial for trial in self.trials if not trial.rep_aside]

    @property
    def wanted_reps(self) -> list[Trial]:
        """The trials that count, less those that the user has cancelled."""
        return [trial for trial in self.trials if not (trial.rep_aside or trial.cancelled)]

    @property
    def is_cancelled(self) -> bool:
        """Whether the user has cancelled all its reps."""
        return any(trial.cancelled for trial in self.trials) and not self.wanted_reps


@pageable
class Trial(Struct, eq=False):
    """One rep of a configuration, over all its attempts.

    Attributes:
        listed_seed: Whether the user listed its seed, which is otherwise derived.
        parent: The id of the trial that it is a clone of.
        origin: The parent's checkpoint, which it started from.
        rep_aside: Why its rep is no longer in the sweep; empty if it is.
        cancelled: Whether the user has ended it for good.
        max_step: The step at which its latest attempt was to end, if it had a schedule that named one.
        earlier_params: What its latest attempt got, if another rep has since got other values of those in `ignore`.
        saves: Whether it has offered to save a checkpoint.
        errors: How many attempts failed.
        kills: How many of those were killed from outside.
        losses: How many attempts vanished without an outcome, since its last checkpoint.
        discarded_costs: What the reports that a restart discarded had cost, by the metric that `cost` named then.
        end: How its latest attempt ended.
        earlier_ends: How each launch before that one ended.
    """

    number: int
    id: str
    name: str
    configuration: Configuration
    rep: int
    seed: int
    listed_seed: bool = False
    parent: str | None = None
    origin: Checkpoint | None = None
    rep_aside: str = ""
    cancelled: bool = False
    status: Status = "queued"
    state: State = "queued"  # the status, read against the current objective
    step: Step | None = None
    max_step: float | None = None
    earlier_params: dict[str, Any] | None = None
    metrics: dict[str, Any] = {}  # the latest value of each
    curves: dict[str, Curve] = {}
    checkpoints: tuple[Checkpoint, ...] = ()
    saves: bool = False
    returned: str = ""  # the metric that a bare number from its function stands under
    attempts: int = 0  # those that really started
    launches: int = 0  # numbers the files of the latest attempt
    records: int = 0  # reports and checkpoints taken from that attempt's file
    errors: int = 0
    kills: int = 0
    losses: int = 0
    preemptions: int = 0
    waiting: bool = False  # launched, and still in a cluster's queue
    steps_spent: float = 0.0
    discarded_costs: dict[str, float] | None = None
    code: CodeSeen | None = None
    made_by: tuple[CodeSeen, ...] = ()  # all the code that its results rest on, or that they were said to hold under
    started: float | None = None
    launched: float | None = None
    seconds: float = 0.0
    spans: tuple[tuple[float, float], ...] = ()  # when its attempts began and ended
    end: Ended | None = None
    earlier_ends: tuple[Ended | None, ...] = ()

    @property
    def aside(self) -> str:
        """Why an edit of the sweep has set it aside; empty if it counts."""
        return self.configuration.aside or self.rep_aside

    @property
    def params(self) -> dict[str, Any]:
        """The parameters that its latest attempt got, without the seed."""
        return self.configuration.params if self.earlier_params is None else self.earlier_params

    @property
    def used_params(self) -> dict[str, Any]:
        """Its parameters as results show them. Those of an Optuna objective are the ones that it asked for."""
        asked = self.configuration.asked
        return self.params if asked is None else asked

    @property
    def params_to_repeat(self) -> dict[str, Any]:
        """Its parameters, with the values that were drawn for what its Optuna objective asked beyond them."""
        return self.configuration.params_to_repeat | self.params

    @property
    def stop_event(self) -> Stopped | None:
        """The decision of its schedule or of the user that ended the trial, as `stopped` or as `done`, if one did."""
        if self.cancelled:
            return Stopped(configuration=self.configuration.number, step=self.step, value=None, reason=CANCELLED)
        if self.status == "stopped":
            return self.configuration.stop
        return self.configuration.finish if self.status == "done" else None

    @property
    def run_id(self) -> str:
        """For a tracker, once it has been launched. Its id alone recurs in any sweep with the same parameters."""
        return f"{self.id}-{digest(self.started) >> 40:06x}"

    @property
    def shard(self) -> str:
        """The folder that it shares with up to a thousand trials."""
        return shard(self.number)

    @property
    def path(self) -> str:
        """Its folder, relative to the sweep's."""
        return f"trials/{self.shard}/{self.folder_name}"

    @property
    def folder_name(self) -> str:
        """Its name, made safe for a path, and its id."""
        readable = _UNSAFE_IN_PATH.sub("_", self.name).lstrip(".-").encode()[:120].decode(errors="ignore")
        return f"{readable or 'trial'}-{self.id}"

    def has_steps(self, metric: str) -> bool:
        """Return whether a metric's reports gave steps. Those from a file may, although the trial itself has none."""
        return self.step is not None or (metric in self.curves and self.curves[metric].has_steps)

    def scored_step(self, objectives: list[Objective]) -> float | None:
        """The step up to which a schedule can judge it: that of its latest report of the objective."""
        curve = self.curves.get(objectives[0].name) if objectives else None
        return curve.last_step if curve else None

    @property
    def resume_from(self) -> Checkpoint | None:
        """Its newest checkpoint, or else its parent's."""
        return self.checkpoints[-1] if self.checkpoints else self.origin
