"""Putting questions to a schedule, and carrying out what it decides."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import chain

from msgspec.structs import replace

from besom.common.hashing import digest
from besom.common.units import tidy
from besom.engine.candidate_sampler import searched_values
from besom.engine.cell_search import CellSearch, Coroutine
from besom.engine.event_recorder import EventRecorder
from besom.engine.rung_control import is_due
from besom.engine.runs import history_at, run_of
from besom.schedule.options import ScheduleOptions
from besom.schedule.protocol import (
    Clone,
    Continue,
    Decision,
    Finish,
    Hold,
    Population,
    Run,
    ScheduleContext,
    Start,
    StopRun,
)
from besom.state.attempts import reached
from besom.state.events import Allowed, Held, Stopped
from besom.state.trials import UNFINISHED, Configuration

_SLOW_RUN = 1.25  # the best run may well be slower than the average


class ScheduleRunner:
    """For one field: the search of one cell, or every cell of a plain grid."""

    def __init__(self, recorder: EventRecorder, options: ScheduleOptions, searches: list[CellSearch]) -> None:
        self._recorder, self._max_step = recorder, options.max_step or math.inf
        self._as_logged = options.judges_as_logged
        self._first, self._waiting = searches[0], deque(searches)
        self._is_grid = not self._first.cell.dimensions
        objective = recorder.spec.objectives[0]
        cube = None if self._is_grid else self._first.cube
        search = recorder.spec.search
        may_stand_in = search.plugin.yields_to_schedule or search.method == options.default_search
        own_points = may_stand_in and not self._is_grid
        setting = ScheduleContext(cube, own_points, objective.name, objective.loss(1.0), self._first.cell.dimensions)
        self._schedule = options.build(setting)
        self._runs: list[Run] = []
        self._rows: dict[Configuration, int] = {}
        self._stale: dict[Configuration, None] = {}
        self._changed: dict[int, Run] = {}
        self._statuses: Counter[str] = Counter()
        self._steps: dict[Configuration, tuple[float, float]] = {}  # spent and promised, for one rep
        self._spent = self._promised = 0.0
        self._spent_before: float | None = None
        self._abreast = 1  # the most runs that have trained at once

    @property
    def slow(self) -> bool:
        return self._schedule.slow

    def touch(self, configuration: Configuration) -> None:
        self._stale[configuration] = None

    def judge(self, configuration: Configuration) -> Coroutine[None]:
        self._stop_the_diverged()
        run = self._runs[self._rows[configuration]]
        if run.status != "due":
            return
        before = configuration.decisions
        yield from self._ask(lambda field: self._schedule.judge(run, field))
        if configuration.decisions == before:
            yield from self._apply(Hold(run))

    def advance(self) -> Coroutine[bool]:
        """Find work for a free worker. False if there is none until something changes."""
        could_start = self._may_start()
        if (yield from self._ask(self._schedule.advance)) or could_start != self._may_start():
            return True
        self._refresh()
        if self._statuses["training"] or self._statuses["due"]:
            return False
        return bool(self._changed) or self._close()  # a run may have ended while the schedule thought

    def _stop_the_diverged(self) -> None:
        """Before any question, since a schedule may decide about other due runs than the one it is asked about."""
        self._refresh()
        for run in [run for run in self._changed.values() if run.status == "due"]:
            reps = self._recorder.state.configurations[run.number].reps
            if run.loss_at(run.until or 0.0) in (None, math.inf) or any(trial.state == "diverged" for trial in reps):
                self._stop(run, "it diverged")
        self._refresh()

    def _close(self) -> bool:
        """Nothing stays paused, and there is always a fully trained configuration to show."""
        held = [run for run in self._runs if run.status == "held"]
        if not self._statuses["done"] and (hopes := held or self._stopped_but_sound()):
            best = min(hopes, key=lambda run: (-(run.until or 0.0), run.losses[-1] if run.losses else math.inf))
            self._recorder.record(Allowed(best.number, None))
            return True
        for run in held:
            self._stop(run, self._schedule.why_left(run))
        return False

    def _stopped_but_sound(self) -> list[Run]:
        """The runs that lost to others, and can take their place if those have all failed."""
        sound = []
        for run in self._runs:
            if run.status == "stopped" and run.losses and not run.broken:
                states = {trial.state for trial in self._recorder.state.configurations[run.number].reps}
                if "diverged" not in states and not states.isdisjoint(("stopped", "running")):
                    sound.append(run)
        return sound

    def _is_last_hope(self) -> bool:
        """Whether one run is left, and no other has been or can be trained in full."""
        self._refresh()
        hopes = sum(self._statuses[status] for status in ("training", "due", "held", "done"))
        return hopes == 1 and not self._may_start()

    def _is_over_budget(self) -> bool:
        return (left := self._first.steps_left()) is not None and left <= 1e-9

    def _may_start(self) -> bool:
        while self._is_grid and self._waiting and not self._waiting[0].may_start():
            self._waiting.popleft()
        return bool(self._waiting) and self._waiting[0].may_start() and not self._recorder.search_ended

    def _steps_left(self) -> tuple[float | None, float]:
        """In all, and for one run."""
        if self._recorder.search_ended:
            return 0.0, 0.0
        left, ratio = self._first.steps_left(), self._recorder.time_left_ratio
        self._spent_before = self._spent if self._spent_before is None else self._spent_before
        self._abreast = max(self._abreast, self._statuses["training"] + self._statuses["due"])
        if ratio is None or self._spent <= self._spent_before + 1e-9:
            return left, math.inf
        # A time budget, in steps: what this run's pace so far would get through in the time that is left.
        forecast = (self._spent - self._spent_before) * ratio
        unpromised = forecast - self._promised
        return unpromised if left is None else min(left, unpromised), forecast / self._abreast / _SLOW_RUN

    def _refresh(self) -> None:
        for configuration in self._stale:
            search = self._recorder.search_of[configuration]
            row = self._rows.setdefault(configuration, len(self._runs))
            old = self._runs[row] if row < len(self._runs) else None
            point = old.point if old else search.point(configuration)
            sweep = self._recorder.state.definition
            sweep = replace(sweep, score="last") if self._as_logged else sweep
            run = run_of(configuration, point, search.members[configuration], sweep)
            if old:
                self._statuses[old.status] -= 1
            self._statuses[run.status] += 1
            self._runs[row : row + 1] = [run]
            self._changed[run.number] = run
            self._count_steps(configuration)
        self._stale.clear()

    def _count_steps(self, configuration: Configuration) -> None:
        reps = configuration.reps
        end = self._max_step if configuration.until is None else configuration.until
        spent = sum(trial.steps_spent for trial in reps) / max(len(reps), 1)
        ahead = (max(end - (trial.step or 0), 0) for trial in reps if trial.status in UNFINISHED)
        promised = 0.0 if configuration.stop or end == math.inf else sum(ahead) / max(len(reps), 1)
        old_spent, old_promised = self._steps.get(configuration, (0.0, 0.0))
        self._steps[configuration] = spent, promised
        self._spent += spent - old_spent
        self._promised += promised - old_promised

    def _ask(self, question: Callable[[Population], Sequence[Decision]]) -> Coroutine[bool]:
        self._stop_the_diverged()
        may_start = self._may_start()
        starts_left = len(self._waiting) if self._is_grid else self._first.starts_left()
        # Not the number of decisions, which counts holds and so varies with the order in which runs arrive.
        seed = digest("schedule", self._recorder.spec.settings.seed, self._first.cell.label, len(self._runs))
        changed, self._changed = list(self._changed.values()), {}
        steps_left, reach = self._steps_left()
        field = Population(self._runs, changed, may_start, starts_left, steps_left, seed, reach)
        decisions = (yield lambda: question(field)) if self.slow else question(field)
        if any(isinstance(decision, Clone) for decision in decisions):
            self._retire_the_failed()
        acted = False
        for decision in decisions:
            acted |= yield from self._apply(decision)
        return acted

    def _apply(self, decision: Decision) -> Coroutine[bool]:
        if isinstance(decision, Start):
            return (yield from self._start(decision))
        if isinstance(decision, Clone):
            self._clone(decision)
            return True
        recorder = self._recorder
        configuration = recorder.state.configurations[decision.run.number]
        due = is_due(configuration, recorder.spec.objectives)
        if not (due or (configuration.held and not isinstance(decision, Hold))):
            return False  # it ended while the schedule thought
        match decision:
            case Continue(run) if self._statuses["done"] and self._is_over_budget():
                self._stop(run, "the budget of steps was spent")
            case Continue(run, until):
                assert until is None or run.until is None or until > run.until, "a run must be continued further"
                recorder.record(Allowed(run.number, self._short_of_the_end(until)))
            case Hold(run):
                recorder.record(Held(run.number))
            case Finish(run, reason):
                self._stop(run, reason, done=True)
            case StopRun(run) if self._is_last_hope():
                recorder.record(Allowed(run.number, None))
            case StopRun(run, reason):
                self._stop(run, reason)
        return True

    def _start(self, start: Start) -> Coroutine[bool]:
        if not self._may_start():
            return False
        search, history = self._waiting[0], None
        if start.learn_at is not None:
            history = history_at(self._runs, start.learn_at, len(search.cell.dimensions))
        if proposed := (yield from search.propose(start.candidates, history, self._recorder.batch)):
            until = self._short_of_the_end(start.until)
            self._recorder.configure(search, *proposed, until=until, group=start.group, schedule_memo=start.memo)
        return proposed is not None or self._is_grid

    def _clone(self, clone: Clone) -> None:
        parent = self._recorder.state.configurations[clone.parent.number]
        search = self._recorder.search_of[parent]
        options = (searched_values(search.cell, values) for values in chain(clone.candidates, [clone.parent.values]))
        if candidate := next(filter(None, (search.sampler.admit(values, repeat=True) for values in options)), None):
            until = self._short_of_the_end(clone.until)
            self._recorder.configure(search, candidate, None, until=until, group=parent.group, parent=parent)

    def _retire_the_failed(self) -> None:
        """Clones are about to take their places. Tried again later, they would make the population too large."""
        self._refresh()
        for run in self._runs if self._statuses["failed"] else ():
            reps = self._recorder.state.configurations[run.number].reps
            if run.status == "failed" and any(trial.state == "failed" for trial in reps):
                self._recorder.record(
                    Stopped(run.number, tidy(run.step), None, "it failed, and a clone took its place")
                )

    def _stop(self, run: Run, reason: str, done: bool = False) -> None:
        step = run.judged_step
        loss = run.loss_at(step)
        value = None if loss is None or math.isinf(loss) else self._recorder.spec.objectives[0].loss(loss)
        self._recorder.record(Stopped(run.number, tidy(step), value, reason, done=done))

    def _short_of_the_end(self, until: float | None) -> float | None:
        return None if until is None or reached(until, self._max_step) else until
