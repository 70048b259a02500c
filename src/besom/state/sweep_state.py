"""The state of a sweep: a fold over its events."""

from __future__ import annotations

import json
from collections import Counter
from typing import assert_never

from msgspec import convert, to_builtins
from msgspec.structs import replace

from besom.common.trees import Tree, is_within
from besom.state import events, reports
from besom.state.attempts import Cause, passed, reached
from besom.state.endings import is_failure, was_interrupted, was_killed
from besom.state.paging import is_paged_out, page_in
from besom.state.scoring import state_of
from besom.state.trials import UNFINISHED, Configuration, Trial


class SweepState:
    """All that is known of a sweep. It changes only through `apply`, so replaying the journal rebuilds it.

    Attributes:
        definition: The sweep as its latest run defined it.
        changes: How many events have changed anything that results show.
        configurations: Every configuration, by its number.
        trials: Every trial, by its id, in the order in which they were added.
        code: The code that attempts launched from now on run.
        halted: The ids of the trials whose failures halted the latest run.
        changed_at: When the latest attempt to be launched or to end did so.
        began: When the latest run began.
        additions: The configurations that the user has added.
        requests: The event that applied each request of the inbox, by the request's id, oldest first.
        imported: The latest results of each source that `learn_from` has named.
    """

    def __init__(self) -> None:
        self.definition = events.Definition("")
        self.changes = 0
        self.changed_at = 0.0
        self._definition_text = ""
        self.targets: dict[str, str] = {}  # by version
        self.configurations: list[Configuration] = []
        self.trials: dict[str, Trial] = {}
        self.counts: Counter[str] = Counter()  # by state, of the trials that are not set aside
        self.code: events.CodeSeen | None = None
        self.halted: list[str] = []
        self.memos: dict[int, object] = {}  # by configuration, for the latest of each cell
        self.began = 0.0
        self.additions: list[Configuration] = []
        self.requests: dict[str, events.Event] = {}
        self.imported: dict[str, events.Imported] = {}
        self._latest_memo: dict[str, int] = {}
        self._current_code_only: tuple[events.CodeSeen, ...] = ()  # shared by the trials that rest on no other

    def active_trials(self) -> list[Trial]:
        """Return the trials that are not set aside."""
        if self.counts.total() == len(self.trials):
            return list(self.trials.values())
        return [trial for trial in self.trials.values() if not trial.aside]

    def running_trials(self) -> list[Trial]:
        """Return the trials whose latest attempt has been launched and has not ended, set aside or not."""
        return [trial for trial in self.trials.values() if not is_paged_out(trial) and trial.status == "running"]

    def apply(self, event: events.Event) -> None:
        """Change the state as an event says.

        Raises:
            LookupError: The event names a trial or a configuration that does not exist.
            ValueError: The event cannot follow the earlier ones.
        """
        self.changes += 1
        match event:
            case events.Reported():
                reports.apply_report(page_in(self.trials[event.trial]), event)
            case events.Configured():
                self._add_configuration(event)
                self._note_request(event.request, event)
            case events.TrialAdded():
                self._add_trial(event)
            case events.Launched():
                self._launch(page_in(self.trials[event.trial]), event)
            case events.Ended():
                self._end_attempt(page_in(self.trials[event.trial]), event)
            case events.Began():
                self._begin_attempt(page_in(self.trials[event.trial]), event)
            case events.CheckpointSaved():
                trial = self.trials[event.trial]
                trial.checkpoints += (event.checkpoint,)
                trial.records += 1
                trial.losses = 0  # it is getting somewhere
            case events.CheckpointDropped():
                trial = self.trials[event.trial]
                trial.checkpoints = tuple(kept for kept in trial.checkpoints if kept.path != event.path)
            case events.Allowed():
                self._apply_decision(self.configurations[event.configuration], event)
                self._note_request(event.request, event)
            case events.Held() | events.Stopped():
                self._apply_decision(self.configurations[event.configuration], event)
            case events.Requeued():
                self._requeue(self.trials[event.trial], event)
            case events.Defined():
                self._define(event)
                self._note_request(event.request, event)
            case events.Restored():
                self._restore(self.configurations[event.configuration], event)
                self._note_request(event.request, event)
            case events.Extended():
                self._extend(event)
            case events.Cancelled():
                for id in event.trials:
                    self._cancel(self.trials[id])
                self._note_request(event.request, event)
            case events.CodeSeen():
                self._apply_code(event)
            case events.Imported():
                self.imported[event.source] = event
            case events.Snapshotted():
                self.changes -= 1
            case events.Halted():
                self.halted = event.trials
            case _:
                assert_never(event)

    def _note_request(self, id: str, event: events.Event) -> None:
        if id:
            self.requests[id] = event

    def _cancel(self, trial: Trial) -> None:
        if trial.status in UNFINISHED or was_killed(trial):
            trial.cancelled = True
            self._set_status(trial, "running" if trial.status == "running" else "stopped")

    def _extend(self, event: events.Extended) -> None:
        for extension in event.extensions:
            configuration = self.configurations[extension.decision.configuration]
            configuration.extended_from = extension.step
            for id in extension.trials:
                self._set_status(self.trials[id], "paused")
            self._apply_decision(configuration, extension.decision)
        for number in event.undone:
            configuration = self.configurations[number]
            configuration.extended_from = None
            for trial in configuration.wanted_reps:
                if trial.end and trial.end.status == "done" and trial.step is not None:
                    self._set_status(trial, "done")
            self._apply_decision(configuration, events.Allowed(number, None))

    def _restore(self, configuration: Configuration, event: events.Restored) -> None:
        if configuration.added is None:
            self.additions.append(configuration)
        configuration.added = event.added
        configuration.searched = event.searched
        for each in self.configurations:
            if configuration in (each, each.confirms):
                each.cell = event.cell
                each.aside = ""
                each.changed_param = ""
        self._count_trials()
        if not configuration.finish:
            self._apply_decision(configuration, events.Allowed(configuration.number, None))
        self._show_added_values(configuration)

    def _show_added_values(self, configuration: Configuration) -> None:
        """An added configuration may differ in a parameter that is otherwise fixed, which tables must then show."""
        varying = self.definition.varying
        if configuration.added and not configuration.aside:
            paths = [path for path in configuration.added if not any(is_within(own, path) for own in varying)]
            self.definition = replace(self.definition, varying=[*varying, *paths])

    def _set_status(self, trial: Trial, status: events.Status) -> None:
        before = trial.state
        trial.status = status
        trial.state = state_of(trial, self.definition)
        if not trial.aside:
            self.counts[before] -= 1
            self.counts[trial.state] += 1

    def _define(self, event: events.Defined) -> None:
        old = self.definition
        new = event.definition
        # As replay will have it: the journal turns 30 into 30.0, and a copy of a default into the default itself.
        text = json.dumps(to_builtins(convert(to_builtins(new), events.Definition)))
        if text == self._definition_text and not (event.placements or event.trial_placements or self.halted):
            self.changes -= 1
        self._definition_text = text
        if (old.search, old.space, old.objectives) != (new.search, new.space, new.objectives):
            self.memos.clear()
        self.definition = new
        self.began = event.time
        self.halted = []
        self.targets[new.version] = new.target
        for placement in event.placements:
            configuration = self.configurations[placement.configuration]
            configuration.cell = placement.cell
            configuration.aside = placement.aside
            configuration.changed_param = placement.parameter_that_changed()
            if placement.params is not None:
                configuration.params = placement.params
        for configuration in self.additions:
            self._show_added_values(configuration)
        for moved in event.trial_placements:
            trial = self.trials[moved.trial]
            trial.rep = moved.rep
            trial.rep_aside = moved.aside
        is_scored_anew = (old.objectives, old.score) != (new.objectives, new.score)
        if is_scored_anew:
            self._score_anew()
        if is_scored_anew or event.placements or event.trial_placements:
            self._count_trials()

    def _score_anew(self) -> None:
        for trial in self.trials.values():
            reports.rename_returned_metric(trial, self.definition)
            if (state := state_of(trial, self.definition)) != trial.state:  # or it would be paged in for nothing
                trial.state = state

    def _count_trials(self) -> None:
        self.counts = Counter(trial.state for trial in self.trials.values() if not trial.aside)

    def _apply_code(self, event: events.CodeSeen) -> None:
        if event.keeps is None:
            self.code = event
            self._current_code_only = (event,)
            return
        made_by = (event,)
        for trial in self.trials.values():
            if trial.made_by and trial.configuration.version == event.keeps:
                trial.made_by = made_by

    def _add_configuration(self, event: events.Configured) -> None:
        definition = self.definition
        earlier = self.configurations
        if event.configuration != len(earlier):
            raise ValueError("a configuration is out of order")
        configuration = Configuration(
            number=event.configuration,
            cell=event.cell,
            params=event.params,
            searched=event.searched,
            version=definition.version,
            sweep_seed=definition.seed,
            seed_param=definition.seed_param,
            until=event.until,
            group=event.group,
            schedule_memo=event.schedule_memo,
            parent=None if event.parent is None else earlier[event.parent],
            confirms=None if event.confirms is None else earlier[event.confirms],
            added=event.added,
        )
        if event.added is not None:
            self.additions.append(configuration)
            self._show_added_values(configuration)
        original = configuration.confirms
        if original and original.finish:  # no schedule judges a confirmation, so it trains as far as the original did
            configuration.until = original.until
            configuration.finish = events.Stopped(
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

    def _add_trial(self, event: events.TrialAdded) -> None:
        if event.trial in self.trials or not event.trial.isalnum():  # it becomes part of paths
            raise ValueError("a trial's id is not valid, or not new")
        configuration = self.configurations[event.configuration]
        trial = Trial(
            number=len(self.trials),
            id=event.trial,
            name=event.name,
            configuration=configuration,
            rep=event.rep,
            seed=event.seed,
            listed_seed=event.listed_seed,
            parent=event.parent,
            origin=event.origin,
            step=event.origin.step if event.origin else None,
        )
        self.trials[event.trial] = trial
        page_in(configuration).trials.append(trial)
        self.counts["queued"] += 1

    def _launch(self, trial: Trial, event: events.Launched) -> None:
        if not event.waiting:
            trial.attempts += 1
        if trial.launches:
            trial.earlier_ends += (trial.end,)
        trial.launches += 1
        trial.waiting = event.waiting
        trial.records = 0
        trial.code = self.code
        trial.max_step = event.max_step or self.definition.schedule.get("max_step")
        if event.params is not None:
            _change_params(trial, event.params)
        trial.launched = event.time
        self.changed_at = event.time
        trial.end = None
        if trial.started is None:
            trial.started = event.time
        if event.checkpoint is None:  # a clone that has none of its parent's state is no clone
            trial.parent = None
            trial.origin = None
            trial.made_by = self._current_code_only
        elif self.code not in trial.made_by:
            trial.made_by += self._current_code_only
        step = event.checkpoint.step if event.checkpoint else None
        if trial.earlier_ends and was_interrupted(trial.earlier_ends[-1]):
            reports.forget_reports(trial, step)  # at no cost, so that the search goes on as an unbroken one would
        else:
            reports.rewind(trial, step, self.definition.cost)
        self._set_status(trial, "running")

    def _begin_attempt(self, trial: Trial, event: events.Began) -> None:
        trial.attempts += 1
        trial.waiting = False
        trial.launched = event.time
        if event.edited and trial.code:
            trial.code = events.CodeSeen(trial.code.revision + events.EDITED, trial.code.versions)
        self._set_status(trial, "running")

    def _end_attempt(self, trial: Trial, event: events.Ended) -> None:
        if event.cause != "finished":
            _count_unfinished_attempt(trial, event.cause)
        if event.cause not in ("unstarted", "lost") and not trial.waiting:
            began = min(trial.launched or 0.0, event.time)
            trial.seconds += event.time - began
            trial.spans += ((began, event.time),)
        trial.end = event
        self.changed_at = event.time
        trial.waiting = False
        reports.rename_returned_metric(trial, self.definition)
        if event.status == "done" and trial.origin and not trial.curves:
            reports.inherit_metrics(trial, self.trials[trial.parent or ""], trial.origin.step)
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
            reports.rewind(trial, last_step, self.definition.cost)
        self._set_status(trial, "done")

    def _apply_decision(
        self, configuration: Configuration, event: events.Allowed | events.Held | events.Stopped
    ) -> None:
        configuration.decisions += 1
        configuration.held = isinstance(event, events.Held)
        if isinstance(event, events.Allowed):
            configuration.until = event.until
            configuration.stop = None
            for trial in configuration.trials:
                waits = trial.status in ("paused", "stopped") and not trial.cancelled
                if waits and not reached(trial.scored_step(self.definition.objectives), event.until):
                    self._set_status(trial, "queued")
        elif isinstance(event, events.Stopped) and event.done:
            configuration.finish = event
            for trial in configuration.trials:
                self._finish(trial)
        elif isinstance(event, events.Stopped):
            configuration.stop = event
            for trial in configuration.trials:
                if trial.status in ("queued", "paused"):
                    self._set_status(trial, "stopped")

    def _requeue(self, trial: Trial, event: events.Requeued) -> None:
        if event.afresh:
            trial.errors = 0
            trial.kills = 0
            trial.losses = 0
            trial.preemptions = 0
        if event.from_start:
            trial.checkpoints = ()
            reports.rewind(trial, trial.origin.step if trial.origin else None, self.definition.cost)
        self._set_status(trial, "queued")


def _change_params(trial: Trial, params: Tree) -> None:
    """Give a trial and its configuration new values. The other reps that have run keep those that they got."""
    for other in trial.configuration.trials:
        if other.launches:
            other.earlier_params = other.params
    trial.earlier_params = None
    trial.configuration.params = params


def _count_unfinished_attempt(trial: Trial, cause: Cause) -> None:
    if is_failure(cause):
        trial.errors += 1
    match cause:
        case "unstarted" if not trial.waiting:
            trial.attempts -= 1
        case "preempted":
            trial.preemptions += 1
        case "killed":
            trial.kills += 1
        case "lost":
            trial.losses += 1
