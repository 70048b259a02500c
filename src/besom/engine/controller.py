"""The run's loop: collect the attempts' results, ask the planner, write the journal, and only then act."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from msgspec.structs import replace

from besom.common.errors import InputError
from besom.common.garbage import seldom_collected
from besom.common.units import show_seconds
from besom.engine.batch_sizer import BatchSizer
from besom.engine.coroutines import Coroutine
from besom.engine.failures import SUSPICIOUS, FailureStreak, FirstFailures
from besom.engine.interruption import CANCELLATION, interruption
from besom.engine.jobs import make_job
from besom.engine.planner import Planner
from besom.engine.request_handler import RequestHandler, Updater
from besom.engine.resume_points import ResumePoints
from besom.engine.retention import Retention
from besom.engine.rung_control import awaits_queued_rep, control_message_for
from besom.engine.time_budget import TimeBudget
from besom.executors.protocol import Executor, PollResult
from besom.spec.sweep import Spec
from besom.state import events
from besom.state.attempts import ControlMessage, Job, Outcome
from besom.state.endings import ended_event, pruned_event
from besom.state.requests import UpdateRequest
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial
from besom.store.checkpoints import remove_checkpoint
from besom.store.reading import began_event, event_of, first_claim, next_claim
from besom.store.writing import FolderWriter

OVERTIME_SECONDS = 10.0  # past a time budget, before running trials are interrupted
QUEUE_PATIENCE_SECONDS = 20.0  # at least, for a rep to leave the queue before the others give up their places
_TICK_SECONDS = 0.25


class Listener(Protocol):
    """Something that follows a run, such as the terminal's view or the results database."""

    def update(self, state: SweepState, events: Sequence[events.Event]) -> None:
        """Called with the events that were just written, and a few times a second without any."""

    def note(self, text: str) -> None:
        """Show a message to the user."""


@dataclass
class RunOutcome:
    """How a run ended.

    Attributes:
        kind: "left" means that the controller returned while the attempts go on.
        notes: What the user should be told.
        culprit: The failed trial that halted the run.
    """

    kind: Literal["finished", "interrupted", "halted", "out of time", "left"] = "finished"
    notes: list[str] = field(default_factory=list)
    culprit: Trial | None = None


class Controller:
    """Runs a sweep on an executor. It is the only writer of the journal.

    Args:
        spec: The sweep.
        writer: The sweep's folder, opened for writing.
        executor: Where the attempts run.
        code: Returns the code that an attempt would run if it were launched now.
        listeners: They are told of each event after it is written.
        since: The time from which a time budget counts. Defaults to now.
        searched: The seconds of searching in earlier runs that count against the search's share of a time budget.
        updater: Checks the requests to update the sweep. Without it they are refused.
    """

    def __init__(
        self,
        spec: Spec,
        writer: FolderWriter,
        executor: Executor,
        code: Callable[[], events.CodeSeen],
        listeners: Sequence[Listener] = (),
        since: float | None = None,
        searched: float = 0.0,
        updater: Updater | None = None,
    ) -> None:
        self._searched = searched
        self._updater = updater
        self._writer = writer
        self._executor = executor
        self._current_code = code
        self._listeners = listeners
        self._state = writer.state
        self._folder = writer.folder
        self._first_failures = FirstFailures(self._state)
        self._streak = FailureStreak(self._state, code)
        self._running: dict[Trial, ControlMessage | None] = {}  # with its latest control message
        self._wait_deadlines: dict[Trial, float] = {}  # of those that wait for a queued rep
        self._adopted: set[Trial] = set()
        self._warned_of: set[str] = set()  # the names in an Optuna objective that have had a warning
        self._unwanted: set[Trial] = set()  # running when an update set them aside
        self._new_events: list[events.Event] = []
        self._jobs_to_start: list[Job] = []
        self._changed: dict[Configuration, None] = {}
        self._last_inbox_check = -math.inf
        self._outcome = RunOutcome()
        self._interrupts = 0
        self._interrupts_seen = 0
        self._last_cancel_check = -math.inf  # for a request to cancel
        self._shutdown_message: Callable[[Trial], ControlMessage] | None = None  # set once running trials are to end
        self._start_time = executor.now() if since is None else since
        self._use_spec(spec)

    def _use_spec(self, spec: Spec) -> None:
        """Set all that depends on the sweep as it is written. A plan that was under way is dropped."""
        self._spec = spec
        self._planner = Planner(spec, self._state, self._on_event)
        self._resume_points = ResumePoints(self._folder, self._executor, self._planner.record, self._note)
        self._planning: tuple[Coroutine[None], Future[Any]] | None = None
        self._every_report = spec.settings.schedule is not None and spec.settings.schedule.judges_every_report
        self._batch_sizer = BatchSizer(len(spec.cells))
        self._retention = Retention(self._state, spec.settings.checkpoints.keep)
        self._budget = TimeBudget(spec, self._state, self._start_time, self._searched)
        self._is_searching = True

    def interrupt(self) -> None:
        """Stop resumably; on a second call, without waiting for checkpoints. Safe in a signal handler."""
        self._interrupts += 1
        self._executor.wake()

    def forget_plans(self) -> None:
        """Let go of the planner's tables, which are large in a huge sweep. Call it only after `run`."""
        del self._planner, self._planning, self._resume_points

    @seldom_collected()
    def run(self, retry_failed: bool = False, may_leave: Callable[[], bool] = bool) -> RunOutcome:
        """Run until the sweep is finished, halted, interrupted or out of time.

        Args:
            retry_failed: Whether to run the failed trials again.
            may_leave: Once this returns true, the run returns, and its attempts go on without it.
        """
        self._adopt_running_trials()
        for note in self._planner.begin(self._start_time, retry_failed):
            self._note(note)
        # Before the attempts are read: a trial that was cancelled with no controller has been shown as stopped since.
        self._answer_requests(self._writer.inbox.take())
        self._process_results(self._executor.catch_up())
        while True:
            self._check_limits()
            self._check_inbox()
            self._fill_slots()
            self._commit()
            if not self._running and (self._planning is None or self._outcome.kind != "finished"):
                break
            if self._outcome.kind == "finished" and may_leave():
                self._outcome = RunOutcome("left")
                break
            seconds_left = max(self._budget.end - self._executor.now(), 0.02)
            self._process_results(self._executor.poll(min(_TICK_SECONDS, seconds_left)))
        if self._outcome.kind == "finished":
            self._record_halt()
        self._commit(durable=True)
        self._outcome.notes += self._planner.notes()
        return self._outcome

    def _record_halt(self) -> None:
        """Halt if failures ended the run, and mark those that the next run is to try again."""
        if self._first_failures_halt():
            trials = self._first_failures.trials
            note = (
                f"the first {len(trials)} trials failed in the same way"
                if len(trials) > 1
                else "the first trial failed"
            )
            self._outcome = RunOutcome("halted", [note], trials[0])
        elif self._streak.alarming:
            trials = self._streak.trials
            note = f"{len(trials)} trials in a row failed at once, in the same way"
            self._outcome = RunOutcome("halted", [note], trials[0])
        elif trials := self._streak.doubtful():
            self._outcome.notes.append(
                f"the last {len(self._streak.trials)} trials failed at once, in the same way; "
                f"the next run tries {len(trials)} of them again"
            )
        if trials:
            self._planner.record(events.Halted([trial.id for trial in trials]))

    def _first_failures_halt(self) -> bool:
        return self._first_failures.alarming() and not self._streak.is_expected()

    def _on_event(self, event: events.Event) -> None:
        self._writer.append(event)
        self._new_events.append(event)
        if isinstance(event, (events.Allowed, events.Held, events.Stopped)):
            self._changed[self._state.configurations[event.configuration]] = None
        elif isinstance(event, events.Extended):
            for extension in event.extensions:
                self._changed[self._state.configurations[extension.decision.configuration]] = None
        elif isinstance(event, events.Cancelled):
            self._changed.update({self._state.trials[id].configuration: None for id in event.trials})
        elif isinstance(event, events.TrialAdded):
            self._retention.add(self._state.trials[event.trial])
        elif isinstance(event, events.Reported) and event.suggestions:
            for name, warning in event.suggestions.warnings.items():
                if name not in self._warned_of:
                    self._warned_of.add(name)
                    self._note(f"warning: {warning}")

    def _note(self, text: str) -> None:
        for listener in self._listeners:
            listener.note(text)

    def _adopt_running_trials(self) -> None:
        """Follow the attempts that an earlier controller left running."""
        for trial in self._state.running_trials():
            self._running[trial] = None
            self._adopted.add(trial)
            self._executor.adopt(trial.id, self._folder.attempt_file(trial), trial.records)

    def _process_results(self, results: list[PollResult]) -> None:
        """Turn what the attempts have written into events."""
        for item in results:
            trial = self._state.trials[item.trial]
            if trial.waiting and item.claim:
                self._planner.record(began_event(trial, item.claim))
                self._resume_points.newest_intact(trial, after=item.claim.job.step)
                self._changed[trial.configuration] = None
            for record in item.records:
                self._planner.record(event_of(trial, record))
            if item.outcome:
                self._end_attempt(trial, item.outcome)
            elif item.records:
                self._streak.see_report(trial)
            if item.again and trial.status == "queued" and not trial.aside and self._wants_work():
                self._launch(trial, is_same_job=True)
            elif item.again:
                self._executor.forgo(trial.id)
            if item.records or item.outcome or self._running[trial] is None:
                self._changed[trial.configuration] = None

    def _end_attempt(self, trial: Trial, outcome: Outcome) -> None:
        if outcome.is_pruned and not (trial.configuration.is_pruned or trial.cancelled):
            self._planner.record(pruned_event(trial, outcome, self._state.definition))
        watched = trial not in self._adopted
        retries = self._spec.settings.retries
        ended = ended_event(trial, outcome, self._state.definition, retries, watched)
        if trial.configuration.finish and ended.cause == "obeyed" and ended.status == "paused":
            ended.status = "done"  # it was told to pause only so that it would save
        self._planner.record(ended)
        self._batch_sizer.observe(trial)
        self._budget.see(trial)
        self._adopted.discard(trial)
        self._unwanted.discard(trial)
        self._wait_deadlines.pop(trial, None)
        del self._running[trial]
        if trial.cancelled:  # it shows neither that the sweep works nor that it is broken
            return
        self._planner.unreported.see(trial)
        if self._planner.unreported.is_alarming and self._outcome.kind == "finished":
            self._outcome = RunOutcome("halted")  # the planner's first note says why
        self._first_failures.see(trial)
        self._streak.see(trial)
        if trial.state == "failed" and (failures := len(self._streak.trials)) >= SUSPICIOUS:
            self._planner.try_distant_work(failures - SUSPICIOUS)
        if self._first_failures.cleared:
            self._planner.release_deferred()
        if trial.state == "failed" and self._spec.settings.fail_fast and self._outcome.kind == "finished":
            self._shut_down(RunOutcome("halted", ["a trial failed, and fail_fast is set"], trial))

    def _check_limits(self) -> None:
        """Act on interrupts, requests to cancel and the time budget."""
        now = self._executor.now()
        if not 0 <= now - self._last_cancel_check < _TICK_SECONDS / 2:
            self._last_cancel_check = now
            if not self._interrupts and self._writer.cancel_requested():
                self._interrupts = 1
        if self._interrupts > self._interrupts_seen:
            self._interrupts_seen = self._interrupts
            self._process_results(self._executor.catch_up())
            self._shut_down(RunOutcome("interrupted"), graceful=self._interrupts == 1)
        elif self._budget.end < math.inf:
            self._check_time_budget(now)
        if self._executor.queues and not self._wants_work():
            self._changed.update({trial.configuration: None for trial in self._running if trial.waiting})
        self._changed.update({trial.configuration: None for trial in self._wait_deadlines})

    def _check_time_budget(self, now: float) -> None:
        """End the search in time for any confirmation, and the run when its time is up."""
        budget = self._budget
        if now >= budget.end and self._outcome.kind == "finished":
            note = f"the time budget of {show_seconds(budget.seconds)} is used up"
            if self._spec.settings.confirm:
                note += ". If leaders are left unconfirmed, `besom run --confirm` goes on with them"
            self._outcome = RunOutcome("out of time", [note])
        elif now >= budget.end + OVERTIME_SECONDS and self._shutdown_message is None:
            self._shut_down(self._outcome)
        elif self._is_searching:
            search_end = budget.search_end(now, self._running, len(self._running) + self._executor.free_slots)
            clock = self._planner.recorder.clock
            clock.seconds_left = max(search_end - now, 0)
            clock.left_ratio = clock.seconds_left / max(now - self._start_time, 1e-3)
            if now >= search_end and self._spec.settings.confirm:
                self._is_searching = False
                self._planner.end_search()
                left = show_seconds(math.ceil(max(budget.end - now, 0)))
                self._note(f"The search ends here, which leaves {left} of the time budget to confirm its leaders")

    def _check_inbox(self) -> None:
        now = self._executor.now()
        if 0 <= now - self._last_inbox_check < _TICK_SECONDS / 2:
            return
        self._last_inbox_check = now
        if ids := self._writer.inbox.take():
            self._process_results(self._executor.catch_up())  # a trial that has just finished is not to be cancelled
            self._answer_requests(ids)

    def _answer_requests(self, ids: list[str]) -> None:
        handler = RequestHandler(
            writer=self._writer,
            executor=self._executor,
            planner=lambda: self._planner,
            wants_work=self._wants_work,
            update=self._update,
            commit=lambda: self._commit(durable=True),
            note=self._note,
        )
        handler.answer(ids)

    def _update(self, id: str, request: UpdateRequest) -> list[str]:
        """Go on as a new run would, but with the attempts that are running. Returns the notes for the sender."""
        if self._updater is None or self._outcome.kind != "finished":
            raise InputError("the run is ending, so it takes no update; `besom run` takes the edit once it has ended")
        self._commit()  # the jobs that are about to start were made for the executor as it is
        spec, notes = self._updater(id, request)
        wanted = [trial for trial in self._running if not trial.aside]
        self._use_spec(spec)
        notes = [*notes, *self._planner.begin(self._start_time, request.retry_failed, id)]
        self._unwanted.update(trial for trial in wanted if trial.aside)
        self._changed.update({trial.configuration: None for trial in self._running})
        return notes

    def _wants_work(self) -> bool:
        return self._outcome.kind == "finished" and not (self._streak.alarming or self._first_failures_halt())

    def _shut_down(self, reason: RunOutcome, graceful: bool = True) -> None:
        """Tell every running trial to pause; if `graceful`, after its next checkpoint."""
        self._outcome = reason
        self._shutdown_message = lambda trial: interruption(graceful and trial.saves)
        self._changed.update({trial.configuration: None for trial in self._running})
        if graceful and any(trial.saves for trial in self._running):
            self._note("stopping once the running trials have saved checkpoints; Ctrl-C stops at once")

    def _fill_slots(self) -> None:
        """Launch ready trials, and have the planner make more, until the slots are full or the planner is busy."""
        planner = self._planner
        slots = self._executor.free_slots
        while self._shutdown_message is None:
            planner.judge_without_model()
            free_slots = slots - len(self._jobs_to_start)
            wanted = free_slots > 0 and self._wants_work()
            if wanted and (trial := planner.pop_ready()):
                self._launch(trial)
            elif self._planning:
                coroutine, future = self._planning
                if not future.done():
                    return
                self._resume_planning(coroutine, future.result())
            elif planner.has_decisions(wanted):
                planner.recorder.batch_size = self._batch_sizer.batch_size(free_slots, len(self._running))
                # Drawing many and then launching many is faster than taking turns.
                self._resume_planning(planner.plan(wanted, free_slots if self._spec.is_fixed else 1), None)
            else:
                return

    def _resume_planning(self, coroutine: Coroutine[None], result: Any) -> None:
        """Go on to the next piece of slow work, and leave that to a thread so that trials are served meanwhile."""
        self._planning = None
        try:
            work = coroutine.send(result)
        except StopIteration:
            return
        self._planning = (coroutine, self._executor.submit(work))

    def _launch(self, trial: Trial, is_same_job: bool = False) -> None:
        """Record a trial's next attempt, and make its job. With `is_same_job`, a cluster's job begins it unasked."""
        code = self._code_of_next_attempt(trial)
        if code != self._state.code:
            self._planner.record(code)
        checkpoint = self._resume_points.choose(trial)
        max_step = self._planner.max_step_of(trial.configuration)
        changed_params = self._planner.changed_params(trial)
        is_edited = max_step != trial.max_step or changed_params is not None
        if is_edited and (is_same_job or next_claim(self._folder, trial)):  # that job knows of no later edit
            max_step = trial.max_step
            changed_params = None
        launched = events.Launched(
            trial=trial.id,
            time=self._executor.now(),
            checkpoint=checkpoint,
            waiting=self._executor.queues,
            max_step=None if max_step == self._state.definition.schedule.get("max_step") else max_step,
            params=changed_params,
        )
        self._planner.record(launched)
        self._running[trial] = ControlMessage("run", trial.configuration.until)
        self._changed[trial.configuration] = None
        try:
            params = self._planner.params_for(trial)
            spec = self._planner.spec_for(trial)
            job = make_job(spec=spec, folder=self._folder, trial=trial, params=params, checkpoint=checkpoint)
            job.revision = code.revision
            self._jobs_to_start.append(job)
        except InputError as error:
            self._end_attempt(trial, Outcome(self._executor.now(), "error", str(error)))

    def _code_of_next_attempt(self, trial: Trial) -> events.CodeSeen:
        """Return the present code, unless the attempt began under other code, without the journal's knowledge."""
        code = self._current_code()
        if self._writer.epoch == 1:  # no run came before this one
            return code
        claim = (next_claim if trial.launches else first_claim)(self._folder, trial)
        if claim is None or claim.job.revision in ("", code.revision):
            return code
        if trial.code and trial.code.revision == claim.job.revision:
            return trial.code
        return events.CodeSeen(claim.job.revision, versions={})

    def _commit(self, durable: bool = False) -> None:
        """Write the new events to the journal, and then carry out what they decide."""
        changed = self._changed
        self._changed = {}
        trials = [trial for configuration in changed for trial in configuration.trials]
        dropped = self._drop_checkpoints(trials)
        self._writer.flush(durable or self._must_survive_a_power_cut(dropped))
        jobs = self._jobs_to_start
        self._jobs_to_start = []
        for job in jobs:
            self._executor.start(job)
        for trial in trials:
            if trial in self._running:
                message = self._control_message_for(trial)
                if message != self._running[trial]:
                    self._running[trial] = message
                    self._executor.send_control(trial.id, replace(message, epoch=self._writer.epoch))
        for path in dropped:
            remove_checkpoint(self._folder.root, path)
        written = self._new_events
        self._new_events = []
        for listener in self._listeners:
            listener.update(self._state, written)

    def _must_survive_a_power_cut(self, dropped: list[str]) -> bool:
        """Return whether what is about to be done would do harm, should the journal lose its end."""
        if dropped:  # it would know only of a checkpoint that is gone
            return True
        if self._spec.adapts:  # a trial that was chosen from results might not be chosen again, and so would be lost
            return bool(self._jobs_to_start)
        return any(job.checkpoint for job in self._jobs_to_start)  # the reports up to there would be missing

    def _control_message_for(self, trial: Trial) -> ControlMessage:
        if trial.cancelled:
            return CANCELLATION
        if self._shutdown_message:
            return self._shutdown_message(trial)
        if trial.waiting and (trial.aside or not self._wants_work()):
            return interruption(may_save=False)
        if trial.aside and trial in self._unwanted:
            return interruption(trial.saves)
        objectives = self._spec.objectives
        impatient = False
        if self._executor.queues and awaits_queued_rep(trial, objectives):
            now = self._executor.now()
            timeout = max(now - (trial.launched or now), QUEUE_PATIENCE_SECONDS)  # what starting again would cost
            impatient = now > self._wait_deadlines.setdefault(trial, now + timeout)
        else:
            self._wait_deadlines.pop(trial, None)
        return control_message_for(trial, objectives, impatient=impatient, every_report=self._every_report)

    def _drop_checkpoints(self, trials: list[Trial]) -> list[str]:
        parents = [self._state.trials[trial.parent] for trial in trials if trial.parent]
        dropped = []
        for trial in dict.fromkeys([*trials, *parents]):
            for checkpoint in self._retention.surplus(trial):
                self._planner.record(events.CheckpointDropped(trial.id, checkpoint.path))
                dropped.append(checkpoint.path)
        return dropped
