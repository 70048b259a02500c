"""The state of a sweep: a fold over its events."""

from __future__ import annotations

import math
from collections import Counter
from typing import assert_never

from besom.state import events as e
from besom.state.attempts import passed, reached
from besom.state.endings import is_failure
from besom.state.scoring import state_of
from besom.state.trials import Configuration, Curve, Trial

_NUMBERS = (float, int)


class SweepState:
    def __init__(self) -> None:
        self.definition = e.Definition("")
        self.targets: dict[str, str] = {}  # by version
        self.configurations: list[Configuration] = []
        self.trials: dict[str, Trial] = {}
        self.counts: Counter[str] = Counter()  # by state, of the trials that are not set aside
        self.code: e.CodeSeen | None = None
        self.halted: list[str] = []
        self.memos: dict[int, object] = {}  # by configuration, for the latest of each cell
        self.began = 0.0
        self._latest_memo: dict[str, int] = {}
        self._only_code: tuple[e.CodeSeen, ...] = ()  # shared by the trials that rest on no other

    def active_trials(self) -> list[Trial]:
        return [trial for trial in self.trials.values() if not trial.aside]

    def apply(self, event: e.Event) -> None:
        match event:
            case e.Reported():
                _take_report(self.trials[event.trial], event)
            case e.Configured():
                self._add_configuration(event)
            case e.TrialAdded():
                self._add_trial(event)
            case e.Launched():
                self._launch(self.trials[event.trial], event)
            case e.Ended():
                self._end(self.trials[event.trial], event)
            case e.Began():
                self._begin(self.trials[event.trial], event)
            case e.CheckpointSaved():
                trial = self.trials[event.trial]
                trial.checkpoints += (event.checkpoint,)
                trial.records += 1
                trial.losses = 0  # it is getting somewhere
            case e.CheckpointDropped():
                trial = self.trials[event.trial]
                trial.checkpoints = tuple(kept for kept in trial.checkpoints if kept.path != event.path)
            case e.Allowed() | e.Held() | e.Stopped():
                self._decide(self.configurations[event.configuration], event)
            case e.Requeued():
                self._requeue(self.trials[event.trial], event)
            case e.Defined():
                self._define(event)
            case e.CodeSeen():
                self._see_code(event)
            case e.Halted():
                self.halted = event.trials
            case _:
                assert_never(event)

    def _set_status(self, trial: Trial, status: e.Status) -> None:
        trial.status, before = status, trial.state
        trial.state = state_of(trial, self.definition)
        if not trial.aside:
            self.counts[before] -= 1
            self.counts[trial.state] += 1

    def _define(self, event: e.Defined) -> None:
        old, new = self.definition, event.definition
        if (old.search, old.space, old.objectives) != (new.search, new.space, new.objectives):
            self.memos.clear()
        self.definition, self.began, self.halted = new, event.time, []
        self.targets[new.version] = new.target
        for placement in event.placements:
            configuration = self.configurations[placement.configuration]
            configuration.cell, configuration.aside = placement.cell, placement.aside
            if placement.params is not None:
                configuration.params = placement.params
        for moved in event.trial_placements:
            trial = self.trials[moved.trial]
            trial.rep, trial.rep_aside = moved.rep, moved.aside
        for trial in self.trials.values():
            _name_result(trial, new)
            trial.state = state_of(trial, new)
        self.counts = Counter(trial.state for trial in self.active_trials())

    def _see_code(self, event: e.CodeSeen) -> None:
        if event.keeps is None:
            self.code = event
            self._only_code = (event,)
            return
        made_by = (event,)
        for trial in self.trials.values():
            if trial.made_by and trial.configuration.version == event.keeps:
                trial.made_by = made_by

    def _add_configuration(self, event: e.Configured) -> None:
        sweep, earlier = self.definition, self.configurations
        if event.configuration != len(earlier):
            raise ValueError("a configuration is out of order")
        configuration = Configuration(
            number=event.configuration,
            cell=event.cell,
            params=event.params,
            searched=event.searched,
            version=sweep.version,
            sweep_seed=sweep.seed,
            seed_param=sweep.seed_param,
            until=event.until,
            group=event.group,
            schedule_memo=event.schedule_memo,
            parent=None if event.parent is None else earlier[event.parent],
            confirms=None if event.confirms is None else earlier[event.confirms],
        )
        original = configuration.confirms
        if original and original.finish:  # no schedule judges a confirmation, so it trains as far as the original did
            configuration.until = original.until
            configuration.finish = e.Stopped(
                configuration=configuration.number,
                step=original.finish.step,
                value=None,
                reason="it repeats a configuration that was done at this step",
                done=True,
            )
        earlier.append(configuration)
        if event.memo is not None:
            cell = repr(event.cell)
            self.memos.pop(self._latest_memo.get(cell, -1), None)
            self.memos[event.configuration] = event.memo
            self._latest_memo[cell] = event.configuration

    def _add_trial(self, event: e.TrialAdded) -> None:
        if event.trial in self.trials or not event.trial.isalnum():  # it becomes part of paths
            raise ValueError("a trial's id is not valid, or not new")
        configuration = self.configurations[event.configuration]
        trial = Trial(len(self.trials), event.trial, event.name, configuration, event.rep, event.seed)
        trial.listed_seed, trial.parent, trial.origin = event.listed_seed, event.parent, event.origin
        trial.step = event.origin.step if event.origin else None
        self.trials[trial.id] = trial
        configuration.trials.append(trial)
        self.counts[trial.state] += 1

    def _launch(self, trial: Trial, event: e.Launched) -> None:
        trial.attempts += not event.waiting
        trial.launches += 1
        trial.waiting = event.waiting
        trial.records, trial.code, trial.launched, trial.end = 0, self.code, event.time, None
        trial.started = event.time if trial.started is None else trial.started
        if event.checkpoint is None:  # a clone that has none of its parent's state is no clone
            trial.parent = None
            trial.origin = None
            trial.made_by = self._only_code
        elif self.code not in trial.made_by:
            trial.made_by += self._only_code
        _rewind(trial, event.checkpoint.step if event.checkpoint else None)
        self._set_status(trial, "running")

    def _begin(self, trial: Trial, event: e.Began) -> None:
        trial.attempts += 1
        trial.waiting, trial.launched = False, event.time
        if event.edited and trial.code:
            trial.code = e.CodeSeen(trial.code.revision + e.EDITED, trial.code.versions)
        self._set_status(trial, "running")

    def _end(self, trial: Trial, event: e.Ended) -> None:
        if event.cause != "finished":
            trial.attempts -= event.cause == "unstarted" and not trial.waiting
            trial.preemptions += event.cause == "preempted"
            trial.errors += is_failure(event.cause)
            trial.kills += event.cause == "killed"
            trial.losses += event.cause == "lost"
        if event.cause not in ("unstarted", "lost") and not trial.waiting:
            began = min(trial.launched or 0.0, event.time)
            trial.seconds += event.time - began
            trial.spans += ((began, event.time),)
        trial.end, trial.waiting = event, False
        _name_result(trial, self.definition)
        if event.status == "done" and trial.origin and not trial.curves:
            _inherit(trial, self.trials[trial.parent or ""], trial.origin.step)
        if not trial.steps_spent and event.status in ("done", "failed"):
            trial.steps_spent = 1.0  # so that a budget of steps ends even if none are reported
        self._set_status(trial, event.status)
        if trial.configuration.finish:
            self._finish(trial)

    def _finish(self, trial: Trial) -> None:
        """Make a trial `done` if it has reached the step at which its schedule finished its configuration."""
        if trial.status not in ("queued", "paused", "done"):
            return
        objectives = self.definition.objectives
        curve = trial.curves.get(objectives[0].name) if objectives else None
        last_step = curve.first_reaching(trial.configuration.until) if curve else None
        if last_step is None:
            return
        is_saved = any(reached(checkpoint.step, last_step) for checkpoint in trial.checkpoints)
        had_its_chance = trial.end is not None and trial.end.cause in ("finished", "obeyed")
        if trial.saves and not (is_saved or had_its_chance):
            self._set_status(trial, "queued")  # it trains to that step again, for the checkpoint
            return
        # One that ran ahead counts as of that step, unless the checkpoint that it leaves is of a later one.
        if passed(trial.step, last_step) and not any(passed(saved.step, last_step) for saved in trial.checkpoints):
            _rewind(trial, last_step)
        self._set_status(trial, "done")

    def _decide(self, configuration: Configuration, event: e.Allowed | e.Held | e.Stopped) -> None:
        configuration.decisions += 1
        configuration.held = isinstance(event, e.Held)
        if isinstance(event, e.Allowed):
            configuration.until = event.until
            configuration.stop = None
            for trial in configuration.trials:
                waits = trial.status in ("paused", "stopped")
                if waits and not reached(trial.scored_step(self.definition.objectives), event.until):
                    self._set_status(trial, "queued")
        elif isinstance(event, e.Stopped) and event.done:
            configuration.finish = event
            for trial in configuration.trials:
                self._finish(trial)
        elif isinstance(event, e.Stopped):
            configuration.stop = event
            for trial in configuration.trials:
                if trial.status in ("queued", "paused"):
                    self._set_status(trial, "stopped")

    def _requeue(self, trial: Trial, event: e.Requeued) -> None:
        if event.afresh:
            trial.errors = trial.kills = trial.losses = trial.preemptions = 0
        if event.from_start:
            trial.checkpoints = ()
            _rewind(trial, trial.origin.step if trial.origin else None)
        self._set_status(trial, "queued")


def _take_report(trial: Trial, report: e.Reported) -> None:
    trial.records += 1
    trial.saves |= report.saves
    step = report.step or 0
    if report.step is not None:
        trial.steps_spent += max(step - (trial.step or 0), 0)
        trial.step = step
    trial.metrics.update(report.metrics)
    if report.returned:
        trial.returned = next(iter(report.metrics))
    for name, value in report.metrics.items():
        curve = trial.curves.get(name)
        if not isinstance(value, _NUMBERS):
            if curve is None and value is not None:
                continue
            value = math.nan  # or an earlier number would pass for the last
        if curve is None:
            curve = trial.curves[name] = Curve()
        elif curve.attempt != trial.launches:  # a resumed program may repeat the step that it restored
            curve.cut(step, keep_equal=False)
        curve.attempt = trial.launches
        curve.steps.append(step)
        try:
            curve.values.append(value)
        except OverflowError:
            curve.values.append(math.inf if value > 0 else -math.inf)


def _inherit(clone: Trial, parent: Trial, step: float) -> None:
    """A clone that was made at the last step has nothing left to train, and is as good as its parent was."""
    for name, curve in parent.curves.items():
        if earlier := [value for at, value in zip(curve.steps, curve.values, strict=True) if at <= step]:
            own = clone.curves[name] = Curve()
            own.steps.append(step)
            own.values.append(earlier[-1])
            clone.metrics[name] = earlier[-1]


def _name_result(trial: Trial, definition: e.Definition) -> None:
    """A number that the function returned is the objective, whatever that is called now."""
    if len(definition.objectives) != 1 or (name := definition.objectives[0].name) in trial.metrics:
        return
    if (old := trial.returned) in trial.curves and len(trial.curves[old].values) == 1:
        trial.metrics[name], trial.curves[name] = trial.metrics.pop(old), trial.curves.pop(old)
        trial.returned = name


def _rewind(trial: Trial, step: float | None) -> None:
    """Forget what was reported past a step, or with None all of it."""
    trial.step = step
    if step is None:
        trial.metrics.clear()
        trial.curves.clear()
        return
    for name, curve in list(trial.curves.items()):
        if curve.steps[-1] > step:
            curve.cut(step, keep_equal=True)
            if curve.values:
                trial.metrics[name] = curve.values[-1]
            else:
                del trial.curves[name], trial.metrics[name]
