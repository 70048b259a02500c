"""What is said to and by one attempt: its job, the control messages that it gets and the records that it writes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

Cause = Literal[
    "finished",  # the target ended well, or reached max_step
    "obeyed",  # it ended because it was told to pause or stop
    "error",
    "timeout",
    "memory",
    "killed",  # by a signal from outside besom
    "preempted",  # its allocation on a cluster ended, or ran out of time
    "lost",  # whatever watched it is gone, and left no word
    "unstarted",
]
Step = float | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
SOME_CHECKPOINT = "\x01checkpoint\x01"
WANDB_CONFIG = "wandb-config.yaml"
PAUSE_SECONDS = 1800.0  # for a trial that its schedule pauses to save; only a hung one takes so long
_LONGEST_NAME = 10_000
# The `error` of an attempt that counts as finished, although besom ended it.
CUT = "it reported a step past schedule.max_step"
HURRIED = "it was ended after schedule.max_step, before it had exited"
PRUNED = "it raised TrialPruned"  # begins that of an Optuna objective which ended itself, and so counts as stopped


def reached(step: float | None, mark: float | None) -> bool:
    """Whether a step is at or past a mark. Fractional steps carry rounding errors; whole ones compare exactly."""
    return step is not None and mark is not None and (step >= mark or step >= least_reaching(mark))


def least_reaching(mark: float) -> float:
    """Return the lowest step that has reached a mark."""
    return mark - (1e-3 if mark >= 1 else 1e-3 * min(abs(mark), 1))


def passed(step: float | None, mark: float | None) -> bool:
    """Whether a step is later than a mark."""
    return step is not None and mark is not None and not reached(mark, step)


def mark_after(step: float) -> float:
    """Return the nearest mark that the step has not reached, so that any later step does."""
    mark = max(step + 1e-3 if step >= 0.999 else step / 0.999, 1e-9)  # just beyond the tolerance of `reached`
    while reached(step, mark):
        mark = math.nextafter(mark, math.inf)
    return mark


class Objective(Struct, frozen=True, omit_defaults=True):
    """A metric to optimize, its direction, and how many reports in a row are averaged for its score."""

    name: str
    maximize: bool = False
    window: Annotated[int, Meta(ge=1)] = 1

    def loss(self, value: float) -> float:
        """Return the value, signed so that lower is better. Applied to a loss, it gives the value back."""
        return -value if self.maximize else value


class ProcessGroup(Struct, omit_defaults=True):
    """The ranks of an attempt, as one of them sees them."""

    size: int
    per_node: int
    rank: int = 0
    forks: int = 0  # how many of the next ranks this one's supervisor starts
    lead: str = ""  # rank 0's report file, for the others
    host: str = "127.0.0.1"  # of the rendezvous
    port: int = 0


class WandbRun(Struct, omit_defaults=True):
    """The W&B run that a trial of a W&B sweep logs to."""

    id: str
    labels: dict[str, str] = {}  # its project and entity, if the sweep names them
    counts_values: bool = False  # whether a step is a logged value of the objective, as it is for W&B's bands


class OptunaTrial(Struct):
    """What an Optuna objective needs beyond its parameters."""

    number: int  # the trial's, in the sweep
    seed: int  # for the suggestions that the sweep has no value for
    values: list[str]  # the objectives, in the order in which the function returns them


class Suggestions(Struct, omit_defaults=True):
    """What an Optuna objective has asked for so far."""

    values: dict[str, Any] = {}  # by name, as it got them
    warnings: dict[str, str] = {}  # by the name that each is about


class Job(Struct, omit_defaults=True):
    """All that an attempt needs. Paths are absolute, and nothing in it is secret."""

    trial: str
    name: str
    attempt: int
    rep: int
    seed: int
    params: dict[str, Any]
    sweep_dir: str
    dir: str
    file: str  # its report file
    objectives: list[Objective] = []
    command: list[str] | None = None
    resume_command: list[str] | None = None  # with SOME_CHECKPOINT, if the command names its checkpoint
    files: dict[str, str] = {}  # texts to write in `dir` first
    patterns: dict[str, str] = {}
    metrics_from: list[str] = []  # with their placeholders, since a node may move `dir`
    timeout: float | None = None
    memory: int | None = None
    checkpoint: str | None = None
    step: float | None = None  # of that checkpoint
    until: float | None = None  # where it has to ask whether to go on
    max_step: float | None = None
    save_before_asking: bool = False
    save_best: bool = False
    best_loss: float | None = None  # the best that earlier attempts scored
    recent_losses: list[float] = []  # their latest, with which the first windows of this one begin
    save_steps: float | None = None
    save_seconds: float | None = None
    process_group: ProcessGroup | None = field(default=None, name="gang")
    retries: int = 0  # that the trial has left
    preemptions: int = 0  # that it has had
    allocation: str = ""  # the life of a cluster's job that runs it, whose agent has the last word on it
    notice: str = ""  # a file that appears when that allocation is about to end
    edited: bool = False  # whether code that it runs has changed since it was submitted
    tethered: bool = False  # whether it must end with the process that started its supervisor
    wandb: WandbRun | None = None
    optuna: OptunaTrial | None = None
    tagged: dict[str, Any] | None = None  # `params` with the types that the user gave, if JSON does not hold them
    number: int = 0  # of the trial, in the sweep
    revision: str = ""  # of the code that it was launched with

    @property
    def rank(self) -> int:
        """The rank of the process that has this job; 0 if the trial is not distributed."""
        return self.process_group.rank if self.process_group else 0

    @property
    def name_as_variable(self) -> str:
        """The trial's name, fit for an environment variable: without NUL or lone surrogates, and not too long."""
        return self.name[:_LONGEST_NAME].replace("\0", "_").encode(errors="replace").decode()

    @property
    def lead(self) -> str:
        """The report file of rank 0."""
        return self.process_group.lead if self.process_group and self.process_group.rank else self.file

    @property
    def synced_list(self) -> str:
        """The file in which a W&B script names the event files that it syncs from TensorBoard."""
        return f"{self.dir}/.tensorboard-{self.attempt}"

    @property
    def log(self) -> str:
        """The file that gets this process's output."""
        return f"{self.dir}/{log_name(self.attempt, self.rank)}"


def log_name(attempt: int, rank: int = 0) -> str:
    """Return the name of the file, in the trial's folder, that gets the output of one rank of an attempt."""
    return f"attempt-{attempt}.rank-{rank}.log" if rank else f"attempt-{attempt}.log"


class ControlMessage(Struct, frozen=True, omit_defaults=True):
    """Tells an attempt to run until a step, to pause or to stop. The latest message holds.

    An attempt that has not obeyed `within` so many seconds is ended.
    """

    action: Literal["run", "pause", "stop"]
    until: float | None = None
    within: float | None = None
    epoch: int = 0  # of the controller that gave it, if one did
    cancels: bool = False  # the user has ended the trial, so it is stopped even in the code after its last step

    @property
    def interrupts(self) -> bool:
        """Whether the run or the allocation is ending, or the trial is cancelled. Any other message is a schedule's."""
        return self.cancels or (self.action == "pause" and self.within != PAUSE_SECONDS)


class EvictionNotice(Struct):
    """An allocation ends within so many seconds."""

    seconds: float
    terminated: bool  # by SIGTERM, which its trial got too


class Process(Struct, frozen=True):
    """The identity of a process, which outlasts it."""

    host: str
    pid: int
    birth: str  # tells it from a later process with the same pid


class Claim(Struct, tag="claim"):
    """The first record of a report file: a supervisor has taken the attempt."""

    supervisor: Process = field(name="keeper")
    inode: int  # of the report file, to tell it from a copy
    job: Job
    devices: str = ""  # its GPUs, which a run that adopts it must not hand out
    time: float = 0.0


class Started(Struct, tag="started"):
    """The process that runs the user's code has started."""

    pid: int


class Report(Struct, tag="report", omit_defaults=True, gc=False):
    """The metrics of one call of `besom.report`, or of one line of output."""

    time: float
    step: Step | None = None
    metrics: dict[str, Any] = {}
    saves: bool = False  # whether it could save a checkpoint here
    returned: bool = False  # whether its one metric is a bare number that the function returned
    suggestions: Suggestions | None = None
    own_steps: bool = False  # whether its step may be in another unit than the trial's, and so does not move the trial


class Saved(Struct, tag="saved", omit_defaults=True):
    """A checkpoint is complete, under this name in the trial's folder of checkpoints."""

    step: Step
    name: Annotated[str, Meta(pattern=r"^[^/.][^/]*$")]
    files: int = 0
    sizes: tuple[tuple[str, int], ...] = ()  # each file's path in the checkpoint, and its bytes


class Signalled(Struct, tag="signalled"):
    """The trial's own code caught a signal that asks a process to end."""

    name: str

    def outcome(self, time: float, error: str = "", detail: str = "") -> Outcome:
        """Return the outcome of an attempt that then ended short of its work, whatever its exit looked like."""
        how = f"failed ({error})" if error else "exited early"
        return Outcome(
            time=time,
            cause="killed",
            error=f"it caught {self.name} and {how}, so its work is not finished",
            detail=detail,
        )


class Outcome(Struct, tag="outcome", omit_defaults=True):
    """How the attempt ended. The first one in a file holds."""

    time: float
    cause: Cause
    error: str = ""  # one line
    detail: str = ""  # a traceback, or the end of the log

    @property
    def is_pruned(self) -> bool:
        """Whether the trial stopped itself, without an order from the schedule."""
        return self.cause == "finished" and self.error.startswith(PRUNED)


class CorrectedOutcome(Struct, tag="overruled"):
    """How the attempt really ended, from a watcher that knows more than the trial did."""

    outcome: Outcome


class RankDecision(Struct, tag="verdict", omit_defaults=True):
    """Rank 0 has reported this step, and whether the other ranks are to stop there."""

    step: float | int
    stop: bool = False
    number: int = 0  # of the report, so that two at one step do not pass for a line that NFS repeated


class Closed(Struct, tag="closed", omit_defaults=True):
    """No process of the attempt is left."""

    again: bool = False  # its allocation will start the trial's next attempt unasked


Record = Claim | Started | Report | Saved | Signalled | Outcome | CorrectedOutcome | RankDecision | Closed


def moves_trial(record: Report | Saved) -> bool:
    """Return whether a record's step is the trial's."""
    return not (isinstance(record, Report) and record.own_steps)


def any_reached(records: Iterable[Report | Saved], mark: float | None) -> bool:
    """Return whether the records show the trial at or past a mark."""
    return any(reached(record.step, mark) for record in records if moves_trial(record))
