"""What to run next. The planner does no I/O and reads no clock; all that it decides is an event."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from besom.common.errors import InputError
from besom.common.hashing import exact_text
from besom.common.trees import Tree
from besom.common.units import counted
from besom.engine.candidate_sampler import CandidateSampler, make_candidate, searched_values
from besom.engine.cell_guide import describe_spending
from besom.engine.cell_search import CellSearch
from besom.engine.confirmation import confirm_leaders
from besom.engine.coroutines import Coroutine, run_coroutine
from besom.engine.event_recorder import EventRecorder
from besom.engine.extension import Extender, describe_extension
from besom.engine.reconciliation import reconcile, target_changed
from besom.engine.respelling import respelling_warnings
from besom.engine.rung_control import is_due, schedule_notes
from besom.engine.unreported import UnreportedMetrics
from besom.schedule.options import ScheduleOptions
from besom.spec.sweep import Spec
from besom.state import events
from besom.state.endings import was_killed
from besom.state.lengths import mixed_lengths
from besom.state.scoring import Standing, score_of
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED, Configuration, Trial

if TYPE_CHECKING:
    from besom.engine.schedule_runner import ScheduleRunner

_NEIGHBOURS = 8
_DISTANT_POSITIONS = (1.0, 0.5, 0.75, 0.25, 0.875, 0.625, 0.375)  # places in the work that is left, as shares of it


def _assign_neighbours(searches: list[CellSearch]) -> None:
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
    """Decides which configurations and trials exist, and which trial runs next.

    Call `begin` once. Then `record` what happens to the trials, `plan` while `has_decisions`, and take the trials to
    run from `pop_ready`.

    Args:
        spec: The sweep.
        state: The state so far, which the planner's events change.
        sink: Called with every event, to store it.
    """

    def __init__(self, spec: Spec, state: SweepState, sink: Callable[[events.Event], object]) -> None:
        self.spec = spec
        self.state = state
        self._sink = sink
        self.recorder = EventRecorder(spec, state, self._observe)
        self.record = self.recorder.record
        points = spec.search.points(spec.searched_paths, spec.settings.seed)
        taken = self.recorder.fingerprints
        self._searches = [
            CellSearch(spec, state, cell, CandidateSampler(spec, cell, points, taken), self.recorder.clock)
            for cell in spec.cells
        ]
        self.recorder.searches = self._searches
        if spec.search.learns:
            _assign_neighbours(self._searches)
        self._schedule_runners = self._make_schedule_runners()
        schedule = spec.settings.schedule
        self._extender = Extender(state, schedule, self.max_step_of, self._rivals_of) if schedule else None
        self.unreported = UnreportedMetrics(spec, state)
        self._ready: OrderedDict[Trial, None] = OrderedDict()
        self._next_up: deque[Trial] = deque()  # those that the user has added, which go ahead of the other ready ones
        self.extension_notes: list[str] = []  # on what `begin` made of a change of max_step
        self._deferred: list[Trial] = []
        self._confirmation_due = spec.settings.confirm is not None
        self._due: OrderedDict[Configuration, None] = OrderedDict()
        # Those that may have work, in the order of their turns. One that has none returns when its trials change.
        self._round_robin: OrderedDict[CellSearch | ScheduleRunner, None] = OrderedDict.fromkeys(
            self._schedule_runners.get(search, search) for search in self._searches
        )

    def begin(self, now: float, retry_failed: bool = False, request: str = "") -> list[str]:
        """Fit the work of earlier runs to the sweep as it is now written, and queue what is unfinished.

        Args:
            now: The time at which this run begins.
            retry_failed: Whether to queue the failed trials again.
            request: The id of the request that has updated a running sweep, if one has.

        Returns:
            Notes for the user on what the sweep's edits did.
        """
        state = self.state
        reconciled = reconcile(self.spec, self.state)
        notes = [
            f"{counted(count, 'trial')} set aside: {reason}. `besom results --all` shows them"
            for reason, count in reconciled.aside.items()
        ]
        notes += [f"warning: {warning}" for warning in respelling_warnings(self.spec, reconciled)]
        halted = set(state.halted)
        retry_failed = retry_failed or self._only_failures_of_another_target()
        self.record(
            events.Defined(
                time=now,
                definition=self.spec.definition(),
                placements=reconciled.placements,
                trial_placements=reconciled.trial_placements,
                request=request,
            )
        )
        for imported in self.spec.earlier:
            if state.imported.get(imported.source) != imported:
                self.record(imported)
        for configuration, index, candidate in reconciled.members:
            self.recorder.register(configuration, self._searches[index], candidate)
        for configuration, addition in reconciled.additions.items():
            self.recorder.register_addition(configuration, addition)
        notes += self._extend(configuration for configuration, _ in reconciled.candidates())
        for configuration, candidate in reconciled.candidates():
            if configuration.stop is None and not configuration.is_cancelled:
                self.recorder.add_missing_reps(configuration, candidate)
                self._resume(configuration, halted, retry_failed)
            self._mark_changed(configuration)
        for configuration in reconciled.additions:
            self._next_up.extend(trial for trial in configuration.reps if trial in self._ready)
        for confirmation in state.configurations:
            if confirmation.confirms and not confirmation.aside:
                self._resume(confirmation, halted, retry_failed)
        if self.spec.search.learns and not self._schedule_runners:
            # Cells learn from one another, so a round of turns has to go on where it broke off.
            self._round_robin = OrderedDict.fromkeys(sorted(self._searches, key=lambda search: search.sampled))
        return notes

    def pop_ready(self) -> Trial | None:
        """Take the next trial to launch from the queue, or return None if none is ready."""
        if not self._has_ready():
            return None
        while self._next_up:
            trial = self._next_up.popleft()
            if trial in self._ready and trial.status == "queued":
                del self._ready[trial]
                return trial
        trial, _ = self._ready.popitem(last=False)
        return trial

    def run_next(self, configuration: Configuration) -> None:
        """Put a configuration's queued trials ahead of those that the sweep has chosen."""
        queued = [trial for trial in configuration.reps if trial.status == "queued"]
        self._ready.update(dict.fromkeys(queued))
        self._next_up.extend(queued)
        self._confirmation_due = self.spec.settings.confirm is not None  # it may become a leader

    def plan(self, work_wanted: bool, enough: int = 1) -> Coroutine[None]:
        """Have the schedule judge the configurations that are due, and make trials ready to run.

        Args:
            work_wanted: Whether to start or continue configurations, beside judging.
            enough: How many ready trials to stop at.
        """
        yield from self._judge_due()
        while work_wanted and self._round_robin and not (self._has_ready() and len(self._ready) >= enough):
            source, _ = self._round_robin.popitem(last=False)
            if isinstance(source, CellSearch):
                found_work = yield from self._start_configuration(source)
            else:
                found_work = yield from source.advance()
            if found_work:
                self._round_robin[source] = None
            if self._due:
                yield from self._judge_due()
        if work_wanted and not self._has_ready():
            self.release_deferred()
        if work_wanted and self._confirmation_due and not self._round_robin and self._is_idle():
            self._confirmation_due = False
            confirm_leaders(self.recorder)

    def end_search(self) -> None:
        """Start no more configurations, so that the leaders can be confirmed."""
        self.recorder.search_ended = True
        self._round_robin.update(dict.fromkeys(self._schedule_runners.values()))

    def judge_without_model(self) -> None:
        """Judge the due configurations, if that needs no model. It is safe while `plan` waits for slow work."""
        if self._due and not next(iter(self._schedule_runners.values())).slow:
            run_coroutine(self._judge_due())

    def has_decisions(self, work_wanted: bool) -> bool:
        """Return whether `plan`, with the same argument, has anything to do."""
        if self._due:
            return True
        if not work_wanted:
            return False
        return bool(self._round_robin or self._deferred or (self._confirmation_due and self._is_idle()))

    def release_deferred(self) -> None:
        """Queue the trials that halted the last run. They wait behind new work, so as not to halt this run too."""
        self._ready.update(dict.fromkeys(self._deferred))
        self._deferred = []

    def try_distant_work(self, tries: int) -> None:
        """Bring forward work from a distant part of a grid. If that succeeds, it is only some cells that fail."""
        if tries >= len(_DISTANT_POSITIONS) or self.spec.adapts:
            return
        share = _DISTANT_POSITIONS[tries]
        if searches := [
            source for source in self._round_robin if isinstance(source, CellSearch) and source.may_start()
        ]:
            self._round_robin.move_to_end(searches[round(share * (len(searches) - 1))], last=False)
        elif trials := list(self._ready):
            self._ready.move_to_end(trials[round(share * (len(trials) - 1))], last=False)

    def params_for(self, trial: Trial) -> Tree:
        """Return a trial's parameters, with its seed and the present values of those that `ignore` lists."""
        return self.spec_for(trial).seeded(self._present_params(trial), trial.seed)

    def changed_params(self, trial: Trial) -> Tree | None:
        """Return what a trial's next attempt gets, without the seed, if that is not what is recorded for it."""
        if not self.spec.settings.ignore and trial.earlier_params is None:
            return None
        params = self._present_params(trial)
        return None if exact_text(params) == exact_text(trial.params) else params

    def _present_params(self, trial: Trial) -> Tree:
        configuration = trial.configuration.confirms or trial.configuration
        search = self.recorder.search_of.get(configuration)
        addition = self.recorder.additions.get(configuration)
        params = configuration.params
        if addition:
            return addition.candidate.params if self.spec.settings.ignore else params
        if self.spec.settings.ignore and search:
            try:
                searched = searched_values(search.cell, search.searched(configuration))
                current = make_candidate(self.spec, search.cell, searched)
            except InputError:
                current = None
            if current:
                params = current.params
        return params

    def spec_for(self, trial: Trial) -> Spec:
        """Return the sweep that a trial's job is made from. That of an added trial knows the types of its values."""
        addition = self.recorder.additions.get(trial.configuration.confirms or trial.configuration)
        return addition.spec if addition else self.spec

    def max_step_of(self, configuration: Configuration) -> float | None:
        """Return the step at which a configuration's training ends now, if the schedule names one."""
        schedule = self.schedule_of(configuration)
        return schedule.max_step if schedule else None

    def schedule_of(self, configuration: Configuration) -> ScheduleOptions | None:
        """Return the sweep's schedule, with the `max_step` of a configuration that is not set aside."""
        schedule = self.spec.settings.schedule
        if schedule is None or schedule.max_step_expression is None:
            return schedule
        original = configuration.confirms or configuration
        if addition := self.recorder.additions.get(original):  # it is never judged, so no rung has to fit its length
            return schedule.model_copy(update={"max_step": self.spec.max_step_for(addition.candidate.params)})
        return self.spec.schedule_in(self.recorder.cell_of(original))

    def notes(self) -> list[str]:
        """Return why the sweep has fewer trials than it planned, or its schedule could not do its work."""
        notes = self.unreported.notes()
        if self.recorder.target_reached:
            notes.append(f"stop_at = {self.spec.settings.stop_at:g} was reached")
        exhausted = [search for search in self._searches if search.exhausted and search.cell.dimensions]
        if exhausted:
            where = f" in {counted(len(exhausted), 'cell')}" if len(self._searches) > 1 else ""
            tried = counted(sum(search.sampled for search in exhausted), "configuration")
            certain = all(search.sampler.enumerated for search in exhausted)
            notes.append(f"search space {'exhausted' if certain else 'seems to be exhausted'}{where} after {tried}")
        notes += describe_spending(self.spec, [search.guide for search in self._searches if search.guide])
        if self.spec.settings.time_budget and any(search.is_priced_out for search in self._searches):
            notes.append("the search began no more trials, since none was likely to finish within the budget")
        if any(not search.may_start() and search.sampler.has_unused_start_point() for search in self._searches):
            notes.append("not every entry of search.start was used, since the search had ended; raise samples")
        by_length: dict[float | None, list[Trial]] = {}
        for trial in self.state.active_trials() if self.spec.settings.schedule else ():
            by_length.setdefault(self.max_step_of(trial.configuration), []).append(trial)
        for trials in by_length.values():
            schedule = self.schedule_of(trials[0].configuration)
            assert schedule
            notes += [note for note in schedule_notes(trials, schedule, self.spec.objectives) if note not in notes]
        if warning := mixed_lengths(self.state):
            notes.append(warning)
        return notes

    def _make_schedule_runners(self) -> dict[CellSearch, ScheduleRunner]:
        schedule = self.spec.settings.schedule
        if schedule is None:
            return {}
        from besom.engine.schedule_runner import ScheduleRunner

        populations = [[search] for search in self._searches if search.cell.dimensions]
        # Beside cells that search, a fixed cell has nothing to be compared with, and so is judged only on its own.
        if not populations or schedule.judges_every_report:
            fixed: dict[float | None, list[CellSearch]] = {}  # only cells that train equally long compete
            for search in self._searches:
                if not search.cell.dimensions:
                    fixed.setdefault(self.spec.max_step_in(search.cell), []).append(search)
            populations += fixed.values()
        runners = {}
        for searches in populations:
            options = self.spec.schedule_in(searches[0].cell)
            assert options
            runners.update(dict.fromkeys(searches, ScheduleRunner(self.recorder, options, searches)))
        return runners

    def _rivals_of(self, configuration: Configuration) -> list[Configuration]:
        search = self.recorder.search_of.get(configuration)
        schedule_runner = self._schedule_runners.get(search) if search else None
        return schedule_runner.members() if schedule_runner and configuration.added is None else []

    def _extend(self, configurations: Iterable[Configuration]) -> list[str]:
        """Act on a change of `max_step` since these configurations were trained, and return notes for the user."""
        if self._extender is None:
            return []
        if event := self._extender.at_start():
            for configuration in configurations:  # a schedule must meet its runs oldest first
                self._mark_changed(configuration, reopen=False)
            self.record(event)
            self.extension_notes = describe_extension(event, self.state)
        if warning := self._extender.overlong_warning():
            self.extension_notes.append(f"warning: {warning}")
        return self.extension_notes

    def _only_failures_of_another_target(self) -> bool:
        return target_changed(self.spec, self.state) and not self.state.counts["done"]

    def _resume(self, configuration: Configuration, halted: set[str], retry_failed: bool) -> None:
        """Queue a configuration's trials that earlier runs left unfinished, or that are to be tried again."""
        for trial in configuration.reps:
            if trial.state == "failed" and (retry_failed or trial.id in halted or was_killed(trial)):
                afresh = retry_failed or trial.id in halted
                self.record(events.Requeued(trial.id, afresh, from_start=trial.status == "done"))
                if not retry_failed and trial.id in halted:
                    del self._ready[trial]
                    self._deferred.append(trial)
            elif trial.status == "queued":
                self._ready[trial] = None
        if configuration.until is None or configuration.finish:
            return
        is_judged = self.recorder.search_of.get(configuration) in self._schedule_runners
        if not is_judged and any(trial.status in UNFINISHED for trial in configuration.reps):
            self.record(events.Allowed(configuration.number, None))  # its schedule has been removed

    def _is_idle(self) -> bool:
        return not any(self.state.counts[each] for each in UNFINISHED)

    def _has_ready(self) -> bool:
        while self._ready:
            first = next(iter(self._ready))
            if first.status == "queued" and not first.aside:
                return True
            del self._ready[first]
        return False

    def _start_configuration(self, search: CellSearch) -> Coroutine[bool]:
        """Add the cell's next configuration, and return whether there was one."""
        if self.recorder.search_ended or not search.may_start():
            return False
        proposed = yield from search.propose(batch=self.recorder.batch_size)
        if proposed is None:
            return False
        candidate, memo = proposed
        self.recorder.add_configuration(search, candidate, memo)
        return True

    def _judge_due(self) -> Coroutine[None]:
        while self._due:
            configuration, _ = self._due.popitem(last=False)
            if is_due(configuration, self.spec.objectives):
                search = self.recorder.search_of[configuration]
                yield from self._schedule_runners[search].judge(configuration)

    def _observe(self, event: events.Event) -> None:
        self._sink(event)
        match event:
            case events.Reported() | events.Launched() | events.CheckpointSaved():
                if self._schedule_runners:
                    self._mark_changed(self.state.trials[event.trial].configuration, reopen=False)
            case events.TrialAdded() | events.Ended() | events.Requeued():
                trial = self.state.trials[event.trial]
                if self._extender and trial.status == "done" and (extended := self._extender.after_end(trial)):
                    self.record(extended)
                if trial.status == "queued":
                    self._ready[trial] = None
                self._mark_changed(trial.configuration, reopen=not isinstance(event, events.TrialAdded))
            case events.Allowed() | events.Held() | events.Stopped():
                self._follow_decision(self.state.configurations[event.configuration])
            case events.Extended():
                for number in (*(extension.decision.configuration for extension in event.extensions), *event.undone):
                    self._follow_decision(self.state.configurations[number])
            case events.Cancelled():
                for id in event.trials:
                    self._mark_changed(self.state.trials[id].configuration)

    def _follow_decision(self, configuration: Configuration) -> None:
        self._ready.update({trial: None for trial in configuration.reps if trial.status == "queued"})
        self._mark_changed(configuration)

    def _mark_changed(self, configuration: Configuration, reopen: bool = True) -> None:
        """Tell the configuration's search and schedule that it changed. With `reopen`, they get another turn."""
        search = self.recorder.search_of.get(configuration)
        if reopen and (search or configuration in self.recorder.additions):
            self._check_stop_at(configuration)
        if search is None:
            return
        search.mark_changed(configuration)
        schedule_runner = self._schedule_runners.get(search)
        if schedule_runner and configuration.added is None:  # no schedule sees an added configuration
            schedule_runner.mark_changed(configuration)
            if is_due(configuration, self.spec.objectives):
                self._due[configuration] = None
        if reopen:
            self._round_robin[schedule_runner or search] = None

    def _check_stop_at(self, configuration: Configuration) -> None:
        target = self.spec.settings.stop_at
        if target is not None:
            score = score_of(configuration, self.state.definition)
            objective = self.spec.objectives[0]
            if score.tier == Standing.COMPLETE and objective.loss(score.values[0]) <= objective.loss(target):
                self.recorder.target_reached = True
                self.recorder.search_ended = True
