"""What to run next. The planner does no I/O and reads no clock; all that it decides is an event."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING

from besom.common.errors import InputError
from besom.common.trees import Tree
from besom.common.units import counted
from besom.engine.candidate_sampler import CandidateSampler, make_candidate, searched_values
from besom.engine.cell_search import CellSearch, Coroutine, run_coroutine
from besom.engine.confirmation import confirm_leaders
from besom.engine.event_recorder import EventRecorder
from besom.engine.reconciliation import reconcile, target_changed
from besom.engine.respelling import respelling_warnings
from besom.engine.rung_control import is_due, schedule_notes
from besom.spec.sweep import Spec
from besom.state import events as e
from besom.state.endings import was_killed
from besom.state.scoring import Standing, score_of
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED, Configuration, Trial

if TYPE_CHECKING:
    from besom.engine.schedule_runner import ScheduleRunner

_NEIGHBOURS = 8
_ELSEWHERE = (1.0, 0.5, 0.75, 0.25, 0.875, 0.625, 0.375)  # places in the work that is left, as shares of it


def _introduce(searches: list[CellSearch]) -> None:
    """Give each cell the nearest others that have the same distributions."""
    groups: dict[tuple[object, ...], list[CellSearch]] = {}
    for search in searches:
        if search.cell.dimensions:
            groups.setdefault(tuple(search.cell.dimensions.items()), []).append(search)
    for group in groups.values():
        for index, search in enumerate(group):
            first = max(min(index - _NEIGHBOURS // 2, len(group) - _NEIGHBOURS - 1), 0)
            search.neighbours = [other for other in group[first : first + _NEIGHBOURS + 1] if other is not search]


class Planner:
    def __init__(self, spec: Spec, state: SweepState, sink: Callable[[e.Event], object]) -> None:
        self.spec, self.state, self._sink = spec, state, sink
        self.recorder = EventRecorder(spec, state, self._observe)
        self.record = self.recorder.record
        points = spec.search.points(spec.searched_paths, spec.settings.seed)
        self._searches = [
            CellSearch(spec, state, c, CandidateSampler(spec, c, points, self.recorder.keys)) for c in spec.cells
        ]
        if spec.search.learns:
            _introduce(self._searches)
        self._schedule_runners = self._appoint_schedule_runners()
        self._ready: OrderedDict[Trial, None] = OrderedDict()
        self._last_resort: list[Trial] = []
        self._confirmation_due = spec.settings.confirm is not None
        self._due: OrderedDict[Configuration, None] = OrderedDict()
        # Those that may have work, in the order of their turns. One that has none returns when its trials change.
        self._open: OrderedDict[CellSearch | ScheduleRunner, None] = OrderedDict.fromkeys(
            self._schedule_runners.get(search, search) for search in self._searches
        )

    def begin(self, now: float, retry_failed: bool = False) -> list[str]:
        """Take up what earlier runs left. Returns what there is to say of the sweep's edits."""
        state, found = self.state, reconcile(self.spec, self.state)
        notes = [
            f"{counted(count, 'trial')} set aside: {reason}. `besom results --all` shows them"
            for reason, count in found.aside.items()
        ]
        notes += [f"warning: {warning}" for warning in respelling_warnings(self.spec, found)]
        halted, retry_failed = set(state.halted), retry_failed or self._only_failures_of_another_target()
        self.record(e.Defined(now, self.spec.definition(), found.placements, found.trial_placements))
        for configuration, index, candidate in found.members:
            self.recorder.enrol(configuration, self._searches[index], candidate)
        for configuration, _, candidate in found.members:
            if configuration.stop is None:
                self.recorder.add_missing_reps(configuration, candidate.key)
                self._resume(configuration, halted, retry_failed)
            self._touch(configuration)
        for repeat in state.configurations:
            if repeat.confirms and not repeat.aside:
                self._resume(repeat, halted, retry_failed)
        if self.spec.search.learns and not self._schedule_runners:
            # Cells learn from one another, so a round of turns has to go on where it broke off.
            self._open = OrderedDict.fromkeys(sorted(self._searches, key=lambda search: search.sampled))
        return notes

    def pop_ready(self) -> Trial | None:
        return self._ready.popitem(last=False)[0] if self._has_ready() else None

    def deliberate(self, work_wanted: bool, enough: int = 1) -> Coroutine[None]:
        """Give the verdicts that are due and, if work is wanted, go on until `enough` trials are ready, if they can."""
        yield from self._judge()
        while work_wanted and self._open and not (self._has_ready() and len(self._ready) >= enough):
            turn = self._open.popitem(last=False)[0]
            if (yield from self._start_in(turn) if isinstance(turn, CellSearch) else turn.advance()):
                self._open[turn] = None
            if self._due:
                yield from self._judge()
        if work_wanted and not self._has_ready():
            self.trust()
        if work_wanted and self._confirmation_due and not self._open and self._is_idle():
            self._confirmation_due = False
            confirm_leaders(self.recorder, self._searches)

    def end_search(self) -> None:
        """Start no more configurations, so that the leaders can be confirmed."""
        self.recorder.search_ended = True
        self._open.update(dict.fromkeys(self._schedule_runners.values()))

    def decide_without_model(self) -> None:
        """Give the verdicts that need no model. It is safe while `deliberate` waits for slow work."""
        if self._due and not next(iter(self._schedule_runners.values())).slow:
            run_coroutine(self._judge())

    def has_decisions(self, work_wanted: bool) -> bool:
        return bool(
            self._due
            or (work_wanted and (self._open or self._last_resort or (self._confirmation_due and self._is_idle())))
        )

    def trust(self) -> None:
        """Queue the trials that halted the last run. They wait behind new work, lest they halt this one too."""
        self._ready.update(dict.fromkeys(self._last_resort))
        self._last_resort = []

    def look_elsewhere(self, tries: int) -> None:
        """Bring forward work from a distant part of a grid. If that succeeds, it is only some cells that fail."""
        if tries >= len(_ELSEWHERE) or self.spec.adapts:
            return
        share = _ELSEWHERE[tries]
        if searches := [turn for turn in self._open if isinstance(turn, CellSearch) and turn.may_start()]:
            self._open.move_to_end(searches[round(share * (len(searches) - 1))], last=False)
        elif trials := list(self._ready):
            self._ready.move_to_end(trials[round(share * (len(trials) - 1))], last=False)

    def params_for(self, trial: Trial) -> Tree:
        """With its seed, and with the present values of the parameters that `ignore` lists."""
        configuration = trial.configuration.confirms or trial.configuration
        search = self.recorder.search_of.get(configuration)
        params = configuration.params
        if self.spec.settings.ignore and search:
            try:
                now = make_candidate(
                    self.spec, search.cell, searched_values(search.cell, search.members[configuration])
                )
            except InputError:
                now = None
            params = now.params if now else params
        return self.spec.seeded(params, trial.seed)

    def notes(self) -> list[str]:
        """Why the sweep has fewer trials than it planned, or its schedule could not do its work."""
        notes = [f"stop_at = {self.spec.settings.stop_at:g} was reached"] if self.recorder.target_reached else []
        if exhausted := [search for search in self._searches if search.exhausted and search.cell.dimensions]:
            where = f" in {counted(len(exhausted), 'cell')}" if len(self._searches) > 1 else ""
            tried = counted(sum(search.sampled for search in exhausted), "configuration")
            certain = all(search.sampler.listed for search in exhausted)
            notes.append(f"search space {'exhausted' if certain else 'seems to be exhausted'}{where} after {tried}")
        if any(not search.may_start() and search.sampler.has_unused_guess() for search in self._searches):
            notes.append("not every entry of search.start was used, since the search had ended; raise samples")
        if schedule := self.spec.settings.schedule:
            notes += schedule_notes(self.state.active_trials(), schedule)
        return notes

    def _appoint_schedule_runners(self) -> dict[CellSearch, ScheduleRunner]:
        if (schedule := self.spec.settings.schedule) is None:
            return {}
        from besom.engine.schedule_runner import ScheduleRunner

        runners = {
            search: ScheduleRunner(self.recorder, schedule, [search])
            for search in self._searches
            if search.cell.dimensions
        }
        # Beside cells that search, a fixed cell has nothing to be compared with, and so is judged only on its own.
        fixed = [search for search in self._searches if not search.cell.dimensions]
        if fixed and (not runners or schedule.judges_every_report):
            runners.update(dict.fromkeys(fixed, ScheduleRunner(self.recorder, schedule, fixed)))
        return runners

    def _only_failures_of_another_target(self) -> bool:
        return target_changed(self.spec, self.state) and not self.state.counts["done"]

    def _resume(self, configuration: Configuration, halted: set[str], retry_failed: bool) -> None:
        for trial in configuration.reps:
            if trial.state == "failed" and (retry_failed or trial.id in halted or was_killed(trial)):
                afresh = retry_failed or trial.id in halted
                self.record(e.Requeued(trial.id, afresh, from_start=trial.status == "done"))
                if not retry_failed and trial.id in halted:
                    del self._ready[trial]
                    self._last_resort.append(trial)
            elif trial.status == "queued":
                self._ready[trial] = None
        if configuration.until is None or configuration.finish:
            return
        is_judged = self.recorder.search_of.get(configuration) in self._schedule_runners
        if not is_judged and any(trial.status in UNFINISHED for trial in configuration.reps):
            self.record(e.Allowed(configuration.number, None))  # its schedule has been removed

    def _is_idle(self) -> bool:
        return not any(self.state.counts[each] for each in UNFINISHED)

    def _has_ready(self) -> bool:
        while self._ready and ((first := next(iter(self._ready))).status != "queued" or first.aside):
            del self._ready[first]
        return bool(self._ready)

    def _start_in(self, search: CellSearch) -> Coroutine[bool]:
        if (
            self.recorder.search_ended
            or not search.may_start()
            or not (proposed := (yield from search.propose(batch=self.recorder.batch)))
        ):
            return False
        self.recorder.configure(search, *proposed)
        return True

    def _judge(self) -> Coroutine[None]:
        while self._due:
            configuration = self._due.popitem(last=False)[0]
            if is_due(configuration, self.spec.objectives):
                yield from self._schedule_runners[self.recorder.search_of[configuration]].judge(configuration)

    def _observe(self, event: e.Event) -> None:
        self._sink(event)
        match event:
            case e.Reported() | e.Launched() | e.CheckpointSaved():
                if self._schedule_runners:
                    self._touch(self.state.trials[event.trial].configuration, reopen=False)
            case e.TrialAdded() | e.Ended() | e.Requeued():
                trial = self.state.trials[event.trial]
                if trial.status == "queued":
                    self._ready[trial] = None
                self._touch(trial.configuration, reopen=not isinstance(event, e.TrialAdded))
            case e.Allowed() | e.Held() | e.Stopped():
                configuration = self.state.configurations[event.configuration]
                self._ready.update({trial: None for trial in configuration.reps if trial.status == "queued"})
                self._touch(configuration)

    def _touch(self, configuration: Configuration, reopen: bool = True) -> None:
        if (search := self.recorder.search_of.get(configuration)) is None:
            return
        search.touch(configuration)
        if schedule_runner := self._schedule_runners.get(search):
            schedule_runner.touch(configuration)
            if is_due(configuration, self.spec.objectives):
                self._due[configuration] = None
        if reopen:
            self._open[schedule_runner or search] = None
            self._check_target(configuration)

    def _check_target(self, configuration: Configuration) -> None:
        if (target := self.spec.settings.stop_at) is not None:
            score, objective = score_of(configuration, self.state.definition), self.spec.objectives[0]
            if score.standing is Standing.COMPLETE and objective.loss(score.values[0]) <= objective.loss(target):
                self.recorder.target_reached = self.recorder.search_ended = True
