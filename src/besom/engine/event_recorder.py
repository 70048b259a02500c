"""The one way in which the planner's parts change the state: by recording events."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from besom.common.errors import InputError
from besom.common.hashing import canonical_of_text, digest
from besom.engine.additions import Addition
from besom.engine.candidate_sampler import Candidate, Unchanged
from besom.engine.cell_search import CellSearch
from besom.engine.time_budget import Clock
from besom.space.cell import Cell
from besom.spec.sweep import Spec
from besom.state.events import Configured, Event, Restored, TrialAdded
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration

_BASE_32 = "abcdefghijklmnopqrstuvwxyz234567"
_PAIRS = [first + second for first in _BASE_32 for second in _BASE_32]


class EventRecorder:
    """Applies events to the state, and holds what the planner's parts share.

    Args:
        spec: The sweep.
        state: The state that the events change.
        observe: Called with each event, once it has been applied.
    """

    def __init__(self, spec: Spec, state: SweepState, observe: Callable[[Event], None]) -> None:
        self.spec = spec
        self.state = state
        self.fingerprints: set[int] = set()  # of the configurations' identities
        self.search_of: dict[Configuration, CellSearch] = {}  # of the configurations that are not set aside
        self.additions: dict[Configuration, Addition] = {}  # those of the user's that are not set aside
        self.searches: list[CellSearch] = []  # of each cell
        self.target_reached = False
        self.search_ended = False
        self.clock = Clock()
        self.batch_size = 1  # how many points a cell's searcher is asked for at once
        self._observe = observe

    def record(self, event: Event) -> None:
        """Apply an event to the state, and pass it on."""
        self.state.apply(event)
        self._observe(event)

    def register(self, configuration: Configuration, search: CellSearch, candidate: Candidate | Unchanged) -> None:
        """Make a configuration that the state already has a member of a cell's search."""
        self.fingerprints.add(candidate.fingerprint)
        self.search_of[configuration] = search
        search.add(configuration, candidate.searched)

    def register_addition(self, configuration: Configuration, addition: Addition) -> None:
        """Take note of an added configuration that the state already has. A search that could have drawn it learns."""
        self.fingerprints.add(addition.candidate.fingerprint)
        self.additions[configuration] = addition
        if addition.search is not None:
            self.register(configuration, self.searches[addition.search], addition.candidate)

    def add_given_configuration(self, addition: Addition, request: str) -> Configuration:
        """Record a configuration that the user has added, and a trial for each of its reps."""
        number = len(self.state.configurations)
        event = Configured(
            configuration=number,
            cell=addition.label,
            params=addition.candidate.params,
            searched=addition.candidate.searched,
            added=addition.values,
            request=request,
        )
        self.record(event)
        configuration = self.state.configurations[number]
        self.register_addition(configuration, addition)
        self.add_missing_reps(configuration, addition.candidate)
        return configuration

    def restore_given_configuration(self, configuration: Configuration, addition: Addition, request: str) -> None:
        """Record that the user has added a configuration which was set aside."""
        event = Restored(
            configuration=configuration.number,
            cell=addition.label,
            searched=addition.candidate.searched,
            added=addition.values,
            request=request,
        )
        self.record(event)
        self.register_addition(configuration, addition)
        self.add_missing_reps(configuration, addition.candidate)

    def cell_of(self, configuration: Configuration) -> Cell:
        """Return the cell that gives a configuration its reps and its name. It must not be set aside."""
        addition = self.additions.get(configuration)
        return addition.naming_cell if addition else self.search_of[configuration].cell

    def add_configuration(
        self,
        search: CellSearch,
        candidate: Candidate,
        memo: Any,
        until: float | None = None,
        group: int = 0,
        parent: Configuration | None = None,
        schedule_memo: Any = None,
    ) -> None:
        """Record a new configuration, and a trial for each of its reps.

        Args:
            search: The search of its cell.
            candidate: Its parameters.
            memo: The searcher's memo.
            until: The step at which its schedule first judges it; None if it trains to its end.
            group: Its group in the schedule, such as a bracket.
            parent: The configuration that it is a clone of.
            schedule_memo: The schedule's memo.
        """
        number = len(self.state.configurations)
        event = Configured(
            configuration=number,
            cell=search.cell.label,
            params=candidate.params,
            searched=candidate.searched,
            memo=memo,
            until=until,
            group=group,
            parent=parent.number if parent else None,
            schedule_memo=schedule_memo,
        )
        self.record(event)
        configuration = self.state.configurations[number]
        self.register(configuration, search, candidate)
        self.add_missing_reps(configuration, candidate)

    def add_missing_reps(self, configuration: Configuration, candidate: Candidate | Unchanged) -> None:
        """Record a trial for each rep that the configuration, which was made of the candidate, does not have yet."""
        spec = self.spec
        cell = self.cell_of(configuration)
        existing = {trial.rep for trial in configuration.reps}
        for rep in spec.rep_numbers(cell):
            if rep in existing:
                continue
            key = spec.identity(candidate.params) if isinstance(candidate, Unchanged) else candidate.key
            listed = spec.listed_seed(cell, rep)
            seed = spec.derived_seed(key, rep) if listed is None else listed
            event = self._trial_event(configuration, cell, key, rep, seed)
            event.listed_seed = listed is not None
            if configuration.parent and configuration.parent.reps:
                parent = configuration.parent.reps[rep % len(configuration.parent.reps)]
                event.parent = parent.id
                event.origin = parent.resume_from
            self.record(event)

    def add_confirmation_reps(self, configuration: Configuration, cell: Cell, count: int) -> None:
        """Record trials until there are `count`, on seeds that no search uses and that every confirmation shares."""
        spec = self.spec
        key = self.spec.identity(configuration.params)
        first = configuration.trials[0].rep if configuration.trials else spec.reps_in(cell)
        for index in range(len(configuration.trials), count):
            seed = spec.derived_seed(key, -1 - index)
            event = self._trial_event(configuration, cell, key, rep=first + index, seed=seed)
            event.name = f"{event.name.removesuffix(f'_r{event.rep}')}_confirm{index}"
            self.record(event)

    def _trial_event(self, configuration: Configuration, cell: Cell, key: str, rep: int, seed: int) -> TrialAdded:
        trial = self._new_id(key, seed)
        added = (configuration.confirms or configuration).added or ()
        try:
            name = self.spec.trial_name(cell, configuration.params, trial=trial, rep=rep, seed=seed, added=added)
        except InputError:  # a searched value that the template's format does not take
            name = trial
        return TrialAdded(trial, configuration.number, rep, seed, name)

    def _new_id(self, key: str, seed: int, retry: int = 0) -> str:
        """Eight characters from the trial's identity. A letter leads, so that no spreadsheet reads a number."""
        identity = canonical_of_text(key)  # so that a trial's id does not depend on whether 1 is written 1.0
        bits = digest("trial", identity, seed, self.spec.settings.seed, self.spec.settings.version, retry) >> 25
        trial = _PAIRS[bits >> 30] + _PAIRS[bits >> 20 & 1023] + _PAIRS[bits >> 10 & 1023] + _PAIRS[bits & 1023]
        return self._new_id(key, seed, retry + 1) if trial in self.state.trials else trial
