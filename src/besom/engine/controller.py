"""The loop: hear from attempts, ask the planner, write the journal, and only then act."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from msgspec.structs import replace

from besom.common.errors import InputError
from besom.common.units import show_seconds
from besom.engine.batch_sizer import BatchSizer
from besom.engine.cell_search import Coroutine
from besom.engine.failures import SUSPICIOUS, FailureStreak, FirstFailures
from besom.engine.interruption import interruption
from besom.engine.jobs import make_job
from besom.engine.planner import Planner
from besom.engine.retention import Retention
from besom.engine.rung_control import awaits_queued_rep, control_message_for
from besom.executors.protocol import Executor, PollResult
from besom.spec.sweep import Spec
from besom.state import events as e
from besom.state.attempts import ControlMessage, Job, Outcome
from besom.state.endings import ended_event
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial
from besom.store.checkpoints import damage, remove_checkpoint
from besom.store.reading import began, event_of, next_claim, resumed_from
from besom.store.writing import FolderWriter

OVERTIME_SECONDS = 10.0  # past a time budget, before running trials are interrupted
QUEUE_PATIENCE_SECONDS = 20.0  # at least, for a rep to leave the queue before the others give up their places
_TICK_SECONDS = 0.25


class Listener(Protocol):
    def update(self, state: SweepState, events: Sequence[e.Event]) -> None:
        """Called with the events that were just written, and a few times a second without any."""

    def note(self, text: str) -> None: ...


@dataclass
class RunOutcome:
    kind: Literal["finished", "interrupted", "halted", "out of time", "left"] = "finished"
    notes: list[str] = field(default_factory=list)
    culprit: Trial | None = None


class Controller:
    def __init__(
        self,
        spec: Spec,
        writer: FolderWriter,
        executor: Executor,
        code: Callable[[], e.CodeSeen],
        listeners: Sequence[Listener] = (),
        since: float | None = None,
    ) -> None:
        """A time budget counts from `since`, or from now."""
        self._spec, self._writer, self._executor, self._code, self._listeners = spec, writer, executor, code, listeners
        self._state, self._folder = writer.state, writer.folder
        self._planner = Planner(spec, self._state, self._on_event)
        self._every_report = spec.settings.schedule is not None and spec.settings.schedule.judges_every_report
        self._failures = FirstFailures(self._state)
        self._streak = FailureStreak(self._state, code)
        self._batch_sizer = BatchSizer(len(spec.cells))
        self._retention = Retention(self._state, spec.settings.checkpoints.keep)
        self._running: dict[Trial, ControlMessage | None] = {}  # with the order that it last had
        self._patient_until: dict[Trial, float] = {}  # of those that wait for a queued rep
        self._adopted: set[Trial] = set()
        self._events: list[e.Event] = []
        self._unstarted: list[Job] = []
        self._touched: dict[Configuration, None] = {}
        self._thought: tuple[Coroutine[None], Future[Any]] | None = None
        self._ending = RunOutcome()
        self._interrupts = self._interrupts_seen = 0
        self._looked = -math.inf  # for a request to cancel
        self._recall: Callable[[Trial], ControlMessage] | None = None  # set once running trials are to end
        self._began = executor.now() if since is None else since
        self._deadline = self._began + (spec.settings.time_budget or math.inf)

    def interrupt(self) -> None:
        """Stop resumably; on a second call, without waiting for checkpoints. Safe in a signal handler."""
        self._interrupts += 1
        self._executor.wake()

    def run(self, retry_failed: bool = False, may_leave: Callable[[], bool] = bool) -> RunOutcome:
        """Once `may_leave` is true it returns, and the attempts go on without it."""
        self._adopt()
        for note in self._planner.begin(self._began, retry_failed):
            self._note(note)
        self._take(self._executor.catch_up())
        while True:
            self._look_at_limits()
            self._fill_slots()
            self._commit()
            if not self._running and (self._thought is None or self._ending.kind != "finished"):
                break
            if self._ending.kind == "finished" and may_leave():
                self._ending = RunOutcome("left")
                break
            self._take(self._executor.poll(min(_TICK_SECONDS, max(self._deadline - self._executor.now(), 0.02))))
        if self._ending.kind == "finished":
            self._conclude_failures()
        self._commit(durable=True)
        self._ending.notes += self._planner.notes()
        return self._ending

    def _conclude_failures(self) -> None:
        """Halt if failures ended the run, and mark those that the next run is to try again."""
        if self._first_are_alarming():
            trials = self._failures.trials
            note = f"the first {len(trials)} trials failed in the same way" if trials[1:] else "the first trial failed"
            self._ending = RunOutcome("halted", [note], trials[0])
        elif self._streak.alarming:
            trials = self._streak.trials
            self._ending = RunOutcome(
                "halted", [f"{len(trials)} trials in a row failed at once, in the same way"], trials[0]
            )
        elif trials := self._streak.doubtful():
            self._ending.notes.append(
                f"the last {len(self._streak.trials)} trials failed at once, in the same way; "
                f"the next run tries {len(trials)} of them again"
            )
        if trials:
            self._planner.record(e.Halted([trial.id for trial in trials]))

    def _first_are_alarming(self) -> bool:
        return self._failures.alarming() and not self._streak.is_expected()

    def _on_event(self, event: e.Event) -> None:
        self._writer.append(event)
        self._events.append(event)
        if isinstance(event, (e.Allowed, e.Held, e.Stopped)):
            self._touched[self._state.configurations[event.configuration]] = None
        elif isinstance(event, e.TrialAdded):
            self._retention.add(self._state.trials[event.trial])

    def _note(self, text: str) -> None:
        for listener in self._listeners:
            listener.note(text)

    def _adopt(self) -> None:
        for trial in [trial for trial in self._state.trials.values() if trial.status == "running"]:
            self._running[trial] = None
            self._adopted.add(trial)
            self._executor.adopt(trial.id, self._folder.attempt_file(trial), trial.records)

    def _take(self, news: list[PollResult]) -> None:
        for item in news:
            trial = self._state.trials[item.trial]
            if trial.waiting and item.claim:
                self._planner.record(began(trial, item.claim))
                self._newest_whole(trial, after=item.claim.job.step)
                self._touched[trial.configuration] = None
            for record in item.records:
                self._planner.record(event_of(trial, record))
            if item.outcome:
                self._end(trial, item.outcome)
            elif item.records:
                self._streak.see_report(trial)
            if item.again and trial.status == "queued" and not trial.aside and self._wants_work():
                self._launch(trial)
            elif item.again:
                self._executor.forgo(trial.id)
            if item.records or item.outcome or self._running[trial] is None:
                self._touched[trial.configuration] = None

    def _end(self, trial: Trial, outcome: Outcome) -> None:
        watched, retries = trial not in self._adopted, self._spec.settings.retries
        ended = ended_event(trial, outcome, self._state.definition, retries, watched)
        if trial.configuration.finish and ended.cause == "obeyed" and ended.status == "paused":
            ended.status = "done"  # it was told to pause only so that it would save
        self._planner.record(ended)
        self._batch_sizer.see(trial)
        self._adopted.discard(trial)
        self._patient_until.pop(trial, None)
        del self._running[trial]
        self._failures.see(trial)
        self._streak.see(trial)
        if trial.state == "failed" and (failures := len(self._streak.trials)) >= SUSPICIOUS:
            self._planner.look_elsewhere(failures - SUSPICIOUS)
        if self._failures.cleared:
            self._planner.trust()
        if trial.state == "failed" and self._spec.settings.fail_fast and self._ending.kind == "finished":
            self._wind_down(RunOutcome("halted", ["a trial failed, and fail_fast is set"], trial))

    def _look_at_limits(self) -> None:
        now = self._executor.now()
        if not 0 <= now - self._looked < _TICK_SECONDS / 2:
            self._looked = now
            if not self._interrupts and self._writer.cancel_requested():
                self._interrupts = 1
        if self._interrupts > self._interrupts_seen:
            self._interrupts_seen = self._interrupts
            self._take(self._executor.catch_up())
            self._wind_down(RunOutcome("interrupted"), patient=self._interrupts == 1)
        elif now >= self._deadline and self._spec.settings.confirm:
            self._ending.notes.append(
                f"the search ended at its time budget of {show_seconds(self._deadline - self._began)}"
            )
            self._deadline = math.inf
            self._planner.end_search()
        elif now >= self._deadline and self._ending.kind == "finished":
            self._ending = RunOutcome(
                "out of time", [f"the time budget of {show_seconds(self._deadline - self._began)} is used up"]
            )
        elif now >= self._deadline + OVERTIME_SECONDS and self._recall is None:
            self._wind_down(self._ending)
        if self._executor.queues and not self._wants_work():
            self._touched.update({trial.configuration: None for trial in self._running if trial.waiting})
        self._touched.update({trial.configuration: None for trial in self._patient_until})
        if self._deadline < math.inf:
            self._planner.recorder.time_left_ratio = max(self._deadline - now, 0) / max(now - self._began, 1e-3)

    def _wants_work(self) -> bool:
        return self._ending.kind == "finished" and not (self._streak.alarming or self._first_are_alarming())

    def _wind_down(self, reason: RunOutcome, patient: bool = True) -> None:
        self._ending = reason
        self._recall = lambda trial: interruption(patient and trial.saves)
        self._touched.update({trial.configuration: None for trial in self._running})
        if patient and any(trial.saves for trial in self._running):
            self._note("stopping once the running trials have saved checkpoints; Ctrl-C stops at once")

    def _fill_slots(self) -> None:
        planner, slots = self._planner, self._executor.free_slots
        while self._recall is None:
            planner.decide_without_model()
            room = slots - len(self._unstarted)
            wanted = room > 0 and self._wants_work()
            if wanted and (trial := planner.pop_ready()):
                self._launch(trial)
            elif self._thought:
                thinking, future = self._thought
                if not future.done():
                    return
                self._think(thinking, future.result())
            elif planner.has_decisions(wanted):
                planner.recorder.batch = self._batch_sizer.batch(room)
                # Drawing many and then launching many is faster than taking turns.
                self._think(planner.deliberate(wanted, room if self._spec.is_fixed else 1), None)
            else:
                return

    def _think(self, thinking: Coroutine[None], result: Any) -> None:
        """Go on to the next piece of slow work, and leave that to a thread so that trials are served meanwhile."""
        self._thought = None
        try:
            work = thinking.send(result)
        except StopIteration:
            return
        self._thought = (thinking, self._executor.submit(work))

    def _launch(self, trial: Trial) -> None:
        if (code := self._code()) != self._state.code:
            self._planner.record(code)
        checkpoint = self._resumes_from(trial)
        self._planner.record(e.Launched(trial.id, self._executor.now(), checkpoint, self._executor.queues))
        self._running[trial] = ControlMessage("run", trial.configuration.until)
        self._touched[trial.configuration] = None
        try:
            params = self._planner.params_for(trial)
            self._unstarted.append(make_job(self._spec, self._folder, trial, params, checkpoint))
        except InputError as error:
            self._end(trial, Outcome(self._executor.now(), "error", str(error)))

    def _resumes_from(self, trial: Trial) -> e.Checkpoint | None:
        if claim := next_claim(self._folder, trial):
            self._newest_whole(trial, after=claim.job.step)
            return resumed_from(claim)
        if checkpoint := self._newest_whole(trial):
            return checkpoint
        if trial.origin and (fault := self._damage(trial.origin)):
            self._note(
                f"warning: {trial.id} trains from scratch, and no longer counts as a clone: "
                f"the checkpoint of its parent {trial.parent} is broken ({fault})"
            )
            return None
        return trial.origin

    def _newest_whole(self, trial: Trial, after: float | None = None) -> e.Checkpoint | None:
        """Of its own checkpoints. Broken ones on the way are pointed out and forgotten, but their files stay.

        `after` is the step that a cluster's job has already chosen to resume from.
        """
        for checkpoint in reversed(trial.checkpoints):
            if after is not None and checkpoint.step <= after:
                break
            if not (fault := self._damage(checkpoint)):
                return checkpoint
            self._planner.record(e.CheckpointDropped(trial.id, checkpoint.path))
            then = "tries the one before" if trial.resume_from else "starts again"
            self._note(
                f"warning: {trial.id} passes over its broken checkpoint of step {checkpoint.step:.10g} ({fault}), "
                f"and {then}"
            )
        return None

    def _damage(self, checkpoint: e.Checkpoint) -> str:
        path = self._folder.root / checkpoint.path
        if self._executor.has_checkpoint(path, checkpoint):
            return ""
        return damage(path, checkpoint) or "it was not whole"

    def _commit(self, durable: bool = False) -> None:
        touched, self._touched = self._touched, {}
        trials = [trial for configuration in touched for trial in configuration.trials]
        dropped = self._drop_checkpoints(trials)
        # After a power cut, a trial that was chosen from results might not be chosen again, and so would be lost.
        self._writer.flush(durable or (bool(self._unstarted) and self._spec.adapts))
        jobs, self._unstarted = self._unstarted, []
        for job in jobs:
            self._executor.start(job)
        for trial in trials:
            if trial in self._running:
                order = self._order_for(trial)
                if order != self._running[trial]:
                    self._running[trial] = order
                    self._executor.send_control(trial.id, replace(order, epoch=self._writer.epoch))
        for path in dropped:
            remove_checkpoint(self._folder.root, path)
        events, self._events = self._events, []
        for listener in self._listeners:
            listener.update(self._state, events)

    def _order_for(self, trial: Trial) -> ControlMessage:
        if self._recall:
            return self._recall(trial)
        if trial.waiting and (trial.aside or not self._wants_work()):
            return interruption(may_save=False)
        objectives = self._spec.objectives
        impatient = False
        if self._executor.queues and awaits_queued_rep(trial, objectives):
            now = self._executor.now()
            timeout = max(now - (trial.launched or now), QUEUE_PATIENCE_SECONDS)  # what starting again would cost
            impatient = now > self._patient_until.setdefault(trial, now + timeout)
        else:
            self._patient_until.pop(trial, None)
        return control_message_for(trial, objectives, impatient=impatient, every_report=self._every_report)

    def _drop_checkpoints(self, trials: list[Trial]) -> list[str]:
        parents = [self._state.trials[trial.parent] for trial in trials if trial.parent]
        dropped = []
        for trial in dict.fromkeys([*trials, *parents]):
            for checkpoint in self._retention.surplus(trial):
                self._planner.record(e.CheckpointDropped(trial.id, checkpoint.path))
                dropped.append(checkpoint.path)
        return dropped
