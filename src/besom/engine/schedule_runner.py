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
from besom.engine.cell_search import CellSearch
from besom.engine.coroutines import Coroutine
from besom.engine.early_bounds import EarlyBounds, broke_a_bound_late, feasible_at_this_pace
from besom.engine.event_recorder import EventRecorder
from besom.engine.rung_control import is_due
from besom.engine.runs import LIVE, history_at, is_decided, run_of
from besom.engine.schedule_budget import ScheduleBudget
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
from besom.state.events import Allowed, Definition, Held, Stopped
from besom.state.trials import Configuration

_MOST_BLIND_FINISHES = 5  # full trainings, in search of one that keeps a bound which is only decided at the end


def _furthest_and_best(run: Run) -> tuple[float, float]:
    return -(run.until or 0.0), run.losses[-1] if run.losses else math.inf


class ScheduleRunner:
    """Applies a schedule to one population: the search of one cell, or every cell of a plain grid.

    Args:
        recorder: Records the schedule's decisions as events.
        options: The sweep's `schedule` table.
        searches: The cells whose configurations compete.
    """

    def __init__(self, recorder: EventRecorder, options: ScheduleOptions, searches: list[CellSearch]) -> None:
        self._recorder = recorder
        self._max_step = options.max_step or math.inf
        self._as_logged = options.judges_as_logged
        self._first_search = searches[0]
        self._all_searches = searches
        self._searches = deque(searches)
        self._is_grid = not self._first_search.cell.dimensions
        objective = recorder.spec.objectives[0]
        cube = None if self._is_grid else self._first_search.cube
        search = recorder.spec.search
        may_replace_searcher = search.plugin.yields_to_schedule or search.method == options.default_search
        own_points = may_replace_searcher and not self._is_grid
        context = ScheduleContext(
            cube=cube,
            may_choose_points=own_points,
            objective=objective.name,
            sign=objective.loss(1.0),
            dimensions=self._first_search.cell.dimensions,
            objectives=recorder.spec.objectives,
        )
        self._schedule = options.build(context)
        self._early_bounds = EarlyBounds()
        self._runs: list[Run] = []
        self._live: dict[int, Run] = {}  # those that may train on, by their number
        self._rows: dict[Configuration, int] = {}
        self._stale: dict[Configuration, None] = {}
        self._changed: dict[int, Run] = {}
        self._statuses: Counter[str] = Counter()
        self._latest_seed = -1, 0  # a number of runs, and its seed
        self._budget = ScheduleBudget(recorder, self._first_search, self._max_step)

    @property
    def slow(self) -> bool:
        """Whether the schedule fits a model, and so decides in a thread."""
        return self._schedule.slow

    def members(self) -> list[Configuration]:
        """Return the configurations that compete in its population."""
        return [member for search in self._all_searches for member in search.members if member.added is None]

    def mark_changed(self, configuration: Configuration) -> None:
        """Note that a configuration's run is out of date."""
        self._stale[configuration] = None

    def judge(self, configuration: Configuration) -> Coroutine[None]:
        """Ask the schedule about a configuration that is due. It is held if the schedule decides nothing about it."""
        self._stop_diverged()
        run = self._runs[self._rows[configuration]]
        if run.status != "due":
            return
        before = configuration.decisions
        yield from self._ask(lambda population: self._schedule.judge(run, population))
        if configuration.decisions == before:
            yield from self._apply(Hold(run))

    def advance(self) -> Coroutine[bool]:
        """Find work for a free worker. Returns false if there is none until something changes."""
        could_start = self._may_start()
        # The first question makes a run of every configuration, and so reads every curve of a long sweep.
        # Until then, all of them are stale.
        if not (could_start or self._runs) and is_decided(self._stale, self._definition()):
            return False
        acted = yield from self._ask(self._schedule.advance)
        if acted or could_start != self._may_start():
            return True
        self._refresh()
        if self._statuses["training"] or self._statuses["due"]:
            return False
        return bool(self._changed) or self._finish_schedule()  # a run may have ended while the schedule thought

    def _stop_diverged(self) -> None:
        """Stop the due runs that diverged or break a bound, before any question whose answer may concern them."""
        self._refresh()
        for run in [run for run in self._changed.values() if run.status == "due"]:
            reps = self._recorder.state.configurations[run.number].reps
            if run.loss_at(run.until or 0.0) in (None, math.inf) or any(trial.state == "diverged" for trial in reps):
                self._stop(run, "it diverged")
            elif reason := self._why_infeasible(run):
                self._stop(run, reason)
        self._refresh()

    def _why_infeasible(self, run: Run) -> str | None:
        state = self._recorder.state
        return self._early_bounds.reason_to_stop(state.configurations[run.number], state.definition)

    def _finish_schedule(self) -> bool:
        """Train the best run in full if none has been, and return true; or else stop the runs that are held."""
        held = [run for run in self._runs if run.status == "held"]
        finalists = self._finalists(held)
        if finalists:
            best = min(finalists, key=_furthest_and_best)
            self._recorder.record(Allowed(best.number, None))
            return True
        for run in held:
            self._stop(run, self._why_infeasible(run) or self._schedule.why_left(run))
        return False

    def _finalists(self, held: list[Run]) -> list[Run]:
        """The runs of which one has to be trained in full for the population to have a winner."""
        if not self._recorder.spec.bounds:
            return [] if self._statuses["done"] else held or self._revivable_runs()
        if any(run.status == "done" and not run.infeasible for run in self._runs):
            return []
        state = self._recorder.state
        complete = (state.configurations[run.number] for run in self._runs if run.status == "done")
        if sum(broke_a_bound_late(each, state.definition) for each in complete) >= _MOST_BLIND_FINISHES:
            return []  # or every run would be finished in turn, whatever the budget
        hopeful = [run for run in held or self._revivable_runs() if not self._why_infeasible(run)]
        outlook = {
            run.number: feasible_at_this_pace(state.configurations[run.number], state.definition, self._max_step)
            for run in hopeful
        }
        finalists = [run for run in hopeful if outlook[run.number]]
        if not finalists and self._statuses["done"] < _MOST_BLIND_FINISHES:
            finalists = [run for run in hopeful if outlook[run.number] is None]
        return finalists if finalists or self._statuses["done"] else hopeful

    def _revivable_runs(self) -> list[Run]:
        """The runs that lost to others, and can take their place if those have all failed."""
        revivable = []
        for run in self._runs:
            if run.status == "stopped" and run.losses and not run.broken:
                configuration = self._recorder.state.configurations[run.number]
                states = {trial.state for trial in configuration.wanted_reps}
                is_lost = "diverged" in states or configuration.is_pruned
                if not is_lost and not states.isdisjoint(("stopped", "running")):
                    revivable.append(run)
        return revivable

    def _is_last_viable_run(self) -> bool:
        """Whether one run is left, and no other has been or can be trained in full."""
        self._refresh()
        viable = sum(self._statuses[status] for status in ("training", "due", "held", "done"))
        return viable == 1 and not self._may_start()

    def _why_unaffordable(self, run: Run, until: float | None) -> str | None:
        return self._budget.why_unaffordable(self._recorder.state.configurations[run.number], until)

    def _leader(self) -> Configuration | None:
        best = min(self._live.values(), key=_furthest_and_best, default=None)
        return self._recorder.state.configurations[best.number] if best else None

    def _may_start(self) -> bool:
        while self._is_grid and self._searches and not self._searches[0].may_start():
            self._searches.popleft()
        return bool(self._searches) and self._searches[0].may_start() and not self._recorder.search_ended

    def _definition(self) -> Definition:
        """The sweep, with the rule of scoring that the schedule judges by."""
        definition = self._recorder.state.definition
        return replace(definition, score="last") if self._as_logged else definition

    def _refresh(self) -> None:
        """Rebuild the runs of the configurations that have changed."""
        for configuration in self._stale:
            search = self._recorder.search_of[configuration]
            row = self._rows.setdefault(configuration, len(self._runs))
            old = self._runs[row] if row < len(self._runs) else None
            point = old.point if old else search.point(configuration)
            definition = self._definition()
            run = run_of(configuration, point, search.searched(configuration), definition)
            if old:
                self._statuses[old.status] -= 1
                self._runs[row] = run
            else:
                self._runs.append(run)
            self._statuses[run.status] += 1
            self._changed[run.number] = run
            self._live.pop(run.number, None)
            if run.status in LIVE:
                self._live[run.number] = run
            self._budget.count_steps(configuration)
            self._early_bounds.observe(configuration, definition)
        self._stale.clear()

    def _ask(self, question: Callable[[Population], Sequence[Decision]]) -> Coroutine[bool]:
        """Put a question to the schedule, apply its decisions, and return whether any had an effect."""
        self._stop_diverged()
        may_start = self._may_start()
        starts_left = len(self._searches) if self._is_grid else self._first_search.starts_left()
        changed = list(self._changed.values())
        self._changed = {}
        training = self._statuses["training"] + self._statuses["due"]
        steps_left, reach = self._budget.steps_left(training, self._leader)
        population = Population(
            runs=self._runs,
            changed=changed,
            may_start=may_start,
            starts_left=starts_left,
            steps_left=steps_left,
            seed=self._seed(),
            reach=reach,
            guidance=self._first_search.guidance() if self.slow else None,
        )
        if self.slow:
            decisions = yield lambda: question(population)
        else:
            decisions = question(population)
        if any(isinstance(decision, Clone) for decision in decisions):
            self._retire_failed()
        acted = False
        for decision in decisions:
            acted |= yield from self._apply(decision)
        return acted

    def _seed(self) -> int:
        """It follows the number of runs. That of decisions counts holds, and so varies with the order of arrival."""
        count = len(self._runs)
        if self._latest_seed[0] != count:
            seed = digest("schedule", self._recorder.spec.settings.seed, self._first_search.cell.label, count)
            self._latest_seed = count, seed
        return self._latest_seed[1]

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
            case Continue(run) if reason := self._why_infeasible(run):
                self._stop(run, reason)
            case Continue(run, until) if self._statuses["done"] and (reason := self._why_unaffordable(run, until)):
                self._stop(run, reason)
            case Continue(run, until):
                assert until is None or run.until is None or until > run.until, "a run must be continued further"
                recorder.record(Allowed(run.number, self._unless_at_max_step(until)))
            case Hold(run):
                recorder.record(Held(run.number))
            case Finish(run, reason):
                self._stop(run, reason, done=True)
            case StopRun(run) if self._is_last_viable_run():
                recorder.record(Allowed(run.number, None))
            case StopRun(run, reason):
                self._stop(run, reason)
        return True

    def _start(self, start: Start) -> Coroutine[bool]:
        if not self._may_start():
            return False
        search = self._searches[0]
        history = None
        if start.learn_at is not None:
            history = history_at(self._runs, start.learn_at, len(search.cell.dimensions))
        proposed = yield from search.propose(start.candidates, history, self._recorder.batch_size)
        if proposed:
            candidate, memo = proposed
            until = self._unless_at_max_step(start.until)
            self._recorder.add_configuration(
                search, candidate, memo, until=until, group=start.group, schedule_memo=start.memo
            )
        return proposed is not None or self._is_grid

    def _clone(self, clone: Clone) -> None:
        parent = self._recorder.state.configurations[clone.parent.number]
        search = self._recorder.search_of[parent]
        for values in chain(clone.candidates, [clone.parent.values]):
            candidate = search.sampler.admit(searched_values(search.cell, values), allow_repeat=True)
            if candidate:
                until = self._unless_at_max_step(clone.until)
                self._recorder.add_configuration(
                    search, candidate, memo=None, until=until, group=parent.group, parent=parent
                )
                return

    def _retire_failed(self) -> None:
        """Stop the failed runs, whose places clones take. If tried again, they would make the population too large."""
        self._refresh()
        if not self._statuses["failed"]:
            return
        for run in self._runs:
            reps = self._recorder.state.configurations[run.number].reps
            if run.status == "failed" and any(trial.state == "failed" for trial in reps):
                self._recorder.record(
                    Stopped(
                        configuration=run.number,
                        step=tidy(run.step),
                        value=None,
                        reason="it failed, and a clone took its place",
                    )
                )

    def _stop(self, run: Run, reason: str, done: bool = False) -> None:
        step = run.judged_step
        loss = run.loss_at(step)
        value = None if loss is None or math.isinf(loss) else self._recorder.spec.objectives[0].loss(loss)
        self._recorder.record(Stopped(configuration=run.number, step=tidy(step), value=value, reason=reason, done=done))

    def _unless_at_max_step(self, until: float | None) -> float | None:
        """Return the step, or None, which means "to the end", if it is the last."""
        return None if until is None or reached(until, self._max_step) else until
