"""Sweeps on a virtual clock: the real controller, with a journal in memory and attempts that only pretend to train."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from heapq import heappop, heappush
from pathlib import Path
from typing import Any

from besom.binding.shapes import Shape
from besom.common.errors import Problems
from besom.engine.controller import Controller, RunOutcome
from besom.engine.request_handler import Update
from besom.executors.protocol import PollResult
from besom.spec.program import Program
from besom.spec.resolve import resolve
from besom.spec.settings import read_settings
from besom.spec.source import Source
from besom.spec.sweep import Spec
from besom.state import events
from besom.state.attempts import Cause, ControlMessage, Job, Outcome, Report, Saved, reached
from besom.state.requests import EditedSweep, Reply, Request, UpdateRequest
from besom.state.sweep_state import SweepState
from besom.store import codec
from besom.store.folder import SweepFolder

_FOLDER = SweepFolder("/simulated")
_decode = codec.Decoder(events.Event).decode


def bowl(job: Job, step: float) -> float:
    """Curves that never cross, lowest at x = 0.3."""
    return (job.params["x"] - 0.3) ** 2 + 1 / (1 + step)


@dataclass(frozen=True)
class Training:
    """What the user's code does. `loss` may raise, and `saves` may depend on the job."""

    loss: Callable[[Job, float], float | None] = bowl
    saves: bool | Callable[[Job], bool] = True
    stride: float = 1  # between reports
    last: float = math.inf  # where it ends by itself
    seconds: Callable[[Job], float] = lambda job: 1.0  # for a step


@dataclass
class _Attempt:
    job: Job
    message: ControlMessage
    wakes: float  # infinite while it waits for a decision
    life: Iterator[float] = field(init=False)
    records: list[Report | Saved] = field(default_factory=list)
    outcome: Outcome | None = None
    seen: int = 0
    number: int = 0  # of those that wake together, the lowest goes first


class SimulatedExecutor:
    """Its attempts obey control messages as the runner's do, and outlive a controller."""

    most_polls = 100_000
    queues = False

    def __init__(self, training: Training, workers: int, planning_seconds: float = 0.0) -> None:
        self.jobs: list[Job] = []
        self.checkpoints: set[Path] = set()
        self.steps_trained = 0.0
        self._training, self._workers, self._planning_seconds = training, workers, planning_seconds
        self._by_file: dict[str, _Attempt] = {}
        self._watched: dict[str, _Attempt] = {}
        self._agenda: list[tuple[float, int, str]] = []  # a heap of wakings, some of them outdated
        self._planning: tuple[float, Callable[[], Any], Future[Any]] | None = None
        self._now, self._polls = 0.0, 0

    @property
    def free_slots(self) -> int:
        return max(self._workers - len(self._watched), 0)

    def now(self) -> float:
        return self._now

    def start(self, job: Job) -> None:
        assert self.free_slots and job.file not in self._by_file
        assert job.checkpoint is None or Path(job.checkpoint) in self.checkpoints
        attempt = self._by_file[job.file] = self._watched[job.trial] = _Attempt(
            job, ControlMessage("run", job.until), self._now
        )
        attempt.life, attempt.number = self._live(attempt), len(self.jobs)
        self.jobs.append(job)
        self._wake_at(attempt, self.now())

    def adopt(self, trial: str, file: str, records_seen: int) -> None:
        if file not in self._by_file:
            self._by_file[file] = _Attempt(self.jobs[0] if self.jobs else None, ControlMessage("stop"), math.inf)
            self._end(self._by_file[file], "unstarted")
        self._watched[trial] = self._by_file[file]
        self._watched[trial].seen = records_seen

    def send_control(self, trial: str, message: ControlMessage) -> None:
        attempt = self._watched[trial]
        attempt.message = message
        if attempt.wakes == math.inf and not attempt.outcome:
            self._wake_at(attempt, self.now())

    def poll(self, seconds: float) -> list[PollResult]:
        self._polls += 1
        assert self._polls < self.most_polls, "the sweep does not end"
        agenda = self._agenda
        while agenda and self._by_file[agenda[0][2]].wakes != agenda[0][0]:
            heappop(agenda)
        soonest = min(agenda[0][0] if agenda else math.inf, self._planning[0] if self._planning else math.inf)
        assert soonest < math.inf, "every attempt waits for a decision that will not come"
        self._now = max(self._now, soonest)
        if self._planning and self._planning[0] <= self._now:
            (_, work, future), self._planning = self._planning, None
            future.set_result(work())
        woken = {}
        while agenda and agenda[0][0] <= self._now:
            time, _, file = heappop(agenda)
            if (attempt := self._by_file[file]).wakes == time:
                woken[attempt.job.trial] = None
                self._wake_at(attempt, time + next(attempt.life, math.inf))
        return [self._news(trial) for trial in woken if trial in self._watched]

    def catch_up(self) -> list[PollResult]:
        return [self._news(trial) for trial in list(self._watched)]

    def clear_queue(self) -> bool:
        return True

    def wake(self) -> None:
        pass

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        self._planning = (self._now + self._planning_seconds, work, Future())
        return self._planning[2]

    def has_checkpoint(self, path: Path, checkpoint: events.Checkpoint) -> bool:
        return path in self.checkpoints

    def close(self) -> None:
        self._watched, self._planning = {}, None

    def cut_power(self) -> None:
        for attempt in self._by_file.values():
            self._end(attempt, "lost")

    def _wake_at(self, attempt: _Attempt, time: float) -> None:
        attempt.wakes = time
        if time < math.inf:
            heappush(self._agenda, (time, attempt.number, attempt.job.file))

    def _news(self, trial: str) -> PollResult:
        attempt = self._watched.pop(trial) if self._watched[trial].outcome else self._watched[trial]
        fresh, attempt.seen = attempt.records[attempt.seen :], len(attempt.records)
        return PollResult(trial, fresh, attempt.outcome)

    def _end(self, attempt: _Attempt, cause: Cause, error: str = "") -> None:
        attempt.outcome, attempt.wakes = attempt.outcome or Outcome(self._now, cause, error), math.inf

    def _live(self, attempt: _Attempt) -> Iterator[float]:
        """Yields the seconds until it next acts."""
        job, training = attempt.job, self._training
        saves = training.saves(job) if callable(training.saves) else training.saves
        count = round((job.step or 0) / training.stride)
        while not attempt.outcome:
            yield training.seconds(job) * training.stride
            count += 1
            step = count * training.stride
            self.steps_trained += training.stride
            try:
                loss = training.loss(job, step)
            except Exception as error:
                return self._end(attempt, "error", repr(error))
            attempt.records.append(Report(self._now, step, {job.objectives[0].name: loss}, saves))
            last = reached(step, job.max_step) or reached(step, training.last)
            asking = reached(step, attempt.message.until) and not reached(step, job.max_step)
            saved = saves and ((last and not asking) or (asking and job.save_before_asking))
            if saved:
                self._save(attempt, step)
            while asking and attempt.message.action == "run" and reached(step, attempt.message.until):
                yield math.inf
            leaves = attempt.message.action == "pause" and (saves or asking)
            if saves and not saved and (leaves or last):
                self._save(attempt, step)
            if (leaves or attempt.message.action == "stop") and not reached(step, job.max_step):
                self._end(attempt, "obeyed")
            elif last:
                self._end(attempt, "finished")
        return None

    def _save(self, attempt: _Attempt, step: float) -> None:
        name = f"step-{step:.10g}-attempt-{attempt.job.attempt}"
        self.checkpoints.add(Path(attempt.job.dir, "checkpoints", name))
        attempt.records.append(Saved(step, name))


class Crash(Exception):
    pass


class SimulatedInbox:
    """Its requests arrive at set times, and stay until they are answered."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.replies: dict[str, Reply] = {}
        self.dies_at_reply: int | None = None  # the controller does, once, when so many have been written
        self._clock = clock
        self._requests: dict[str, tuple[float, Request]] = {}

    def send(self, request: Request, at: float = 0.0) -> str:
        id = f"request-{len(self._requests)}"
        self._requests[id] = (at, request)
        return id

    def take(self) -> list[str]:
        return [id for id, (at, _) in self._requests.items() if at <= self._clock() and id not in self.replies]

    def read(self, id: str) -> Request:
        return self._requests[id][1]

    def answer(self, id: str, reply: Reply) -> None:
        if len(self.replies) == self.dies_at_reply:
            self.dies_at_reply = None
            raise Crash
        self.replies[id] = reply


class Simulation:
    """One sweep folder, which may be run several times. It stands in for the folder's writer."""

    folder, epoch = _FOLDER, 1

    def __init__(self, training: Training | None = None, workers: int = 1, planning_seconds: float = 0.0) -> None:
        self.executor = SimulatedExecutor(training or Training(), workers, planning_seconds)
        self.events: list[events.Event] = []
        self.state, self.ending = SweepState(), RunOutcome()
        self.inbox = SimulatedInbox(self.executor.now)
        self.notes: list[str] = []
        self._edits: dict[str, dict[str, Any]] = {}
        self._unwritten: list[events.Event] = []
        self._crash_at = (math.inf, object)

    def run(
        self, crash_at: float = math.inf, crash_in: type = object, searched: float = 0.0, **keys: Any
    ) -> Simulation:
        """With `crash_at`, the controller dies while it writes the first event of that kind from that number on."""
        self.state, self._unwritten, self._crash_at = SweepState(), [], (crash_at, crash_in)
        for event in self.events:
            self.state.apply(event)
        controller = Controller(
            spec_of(**keys),
            self,
            self.executor,
            lambda: events.CodeSeen("", {}),
            [self],
            searched=searched,
            updater=self._take_update,
        )
        try:
            self.ending = controller.run()
        except Crash:
            self.ending = RunOutcome("interrupted")
        self.executor.close()
        return self

    def send_update(self, at: float, **keys: Any) -> str:
        """Have the controller go on with these keys from a time on. Returns the request's id."""
        id = self.inbox.send(UpdateRequest(run="", sweep=EditedSweep("", {})), at)
        self._edits[id] = keys
        return id

    def _take_update(self, id: str, request: UpdateRequest) -> Update:
        return Update(spec_of(**self._edits[id]), [])

    def update(self, state: SweepState, events: Any) -> None:
        pass

    def note(self, text: str) -> None:
        self.notes.append(text)

    def of(self, kind: type) -> list[Any]:
        return [event for event in self.events if isinstance(event, kind)]

    def trials(self, *states: str) -> list[Any]:
        return [trial for trial in self.state.active_trials() if not states or trial.state in states]

    def append(self, event: events.Event) -> None:
        self._unwritten.append(event)

    def flush(self, durable: bool = False) -> None:
        unwritten, self._unwritten = self._unwritten, []
        for event in unwritten:
            if len(self.events) >= self._crash_at[0] and isinstance(event, self._crash_at[1]):
                raise Crash
            self.events.append(_decode(codec.encode(event)))
            if isinstance(event, events.CheckpointDropped):
                self.executor.checkpoints.remove(_FOLDER.root / event.path)

    def cancel_requested(self) -> bool:
        return False


def spec_of(**keys: Any) -> Spec:
    """By default it minimises `loss` over one number x."""
    defaults = {"params": {"x": {"min": 0.0, "max": 1.0}}} | ({} if "maximize" in keys else {"minimize": "loss"})
    source, problems = Source.from_python(None, defaults | keys, {}), Problems()
    settings, dropped = read_settings(source.table, problems)
    spec = resolve(source, settings, dropped, Program(), Shape(), problems)
    problems.raise_any()
    return spec


def simulate(training: Training | None = None, workers: int = 1, **keys: Any) -> Simulation:
    return Simulation(training, workers).run(**keys)
