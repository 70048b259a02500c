"""The search of one cell: its configurations so far, its budget, and where the next comes from."""

from __future__ import annotations

import json
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from besom.common.errors import BesomError, brief
from besom.common.hashing import digest
from besom.common.trees import MISSING, Tree, flatten, is_within, lookup
from besom.engine.candidate_sampler import Candidate, CandidateSampler, region_of, searched_values
from besom.space.cell import Cell
from besom.spec.sweep import Spec
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration

if TYPE_CHECKING:
    from besom.engine.history import HistoryTable
    from besom.search.protocol import History, Proposal, Searcher
    from besom.space.cube import Cube

T = TypeVar("T")
#: A generator that yields slow work, such as fitting a model, and is sent its result. Its driver chooses the thread.
Coroutine = Generator[Callable[[], Any], Any, T]

_MAX_CANDIDATES = 1000


def run_coroutine(coroutine: Coroutine[T]) -> T:
    """Run a coroutine to its end, doing its slow work in this thread, and return its result."""
    result = None
    try:
        while True:
            work = coroutine.send(result)
            result = work()
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


def _as_replayed(memo: Any) -> Any:
    """The memo as the journal will give it back, so that a searcher sees the same with and without a restart."""
    try:
        return json.loads(json.dumps(memo, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise BesomError(f"the searcher's memo is not JSON: {error}; use lists, dicts and finite numbers") from None


class CellSearch:
    """The configurations of one cell, and the searcher that proposes more.

    Args:
        spec: The sweep.
        state: The sweep's state, which is only read.
        cell: The cell. One without searched parameters has a single configuration.
        sampler: Checks the searcher's candidates, and draws points where no searcher does.

    Attributes:
        exhausted: Whether no new configuration can be found.
        finished: Whether the searcher has said that it has no more to propose.
    """

    def __init__(self, spec: Spec, state: SweepState, cell: Cell, sampler: CandidateSampler) -> None:
        self.cell = cell
        self.sampler = sampler
        self.members: dict[Configuration, Tree] = {}  # with their searched values
        self.sampled = 0  # members that are neither clones nor added by the user
        self.exhausted = False
        self.finished = False
        self.neighbours: Sequence[CellSearch] = ()  # other cells that search the same parameters
        self._spec = spec
        self._state = state
        self._changed: dict[Configuration, None] = {}  # whose rows of the history are out of date
        self._active: dict[Configuration, None] = {}  # whose steps may still grow
        self._batch: Iterator[Any] = iter(())  # what is left of the searcher's latest
        self._spent: dict[Configuration, float] = {}
        self._spent_total = 0.0
        self._longest_trial = 0.0

    def add(self, configuration: Configuration, searched: Tree) -> None:
        """Make a configuration, with these searched values, a member of the cell."""
        self.members[configuration] = searched
        if configuration.parent is None and configuration.added is None:
            self.sampled += 1
        self.mark_changed(configuration)

    def mark_changed(self, configuration: Configuration) -> None:
        """Note that a member's trials have changed, so that the history and the count of steps are updated."""
        if self.cell.dimensions:
            self._changed[configuration] = None
            if configuration.added is None:  # an added one comes on top of the budget
                self._active[configuration] = None

    def point(self, configuration: Configuration) -> tuple[float, ...]:
        """Return a member's position in the unit cube."""
        return self.cell.encode(self.members[configuration])

    def starts_left(self) -> int | None:
        """Return how many more configurations `samples` allows, or None if there is no limit."""
        if self.exhausted or self.finished:
            return 0
        samples = self._spec.samples_in(self.cell)
        return None if samples is None else max(samples - self.sampled, 0)

    def may_start(self) -> bool:
        """Return whether `samples` and the budget of steps allow another configuration."""
        steps = self.steps_left()
        return self.starts_left() != 0 and (steps is None or steps > 1e-9)

    def steps_left(self) -> float | None:
        """Return the budget's steps for one rep that neither are spent nor promised, or None without a budget."""
        budget = self._spec.settings.budget
        if not (budget and budget.steps and self.cell.dimensions):
            return None
        return (budget.steps - sum(self.steps_spent_and_promised())) / self._spec.reps_in(self.cell)

    def steps_spent_and_promised(self) -> tuple[float, float]:
        """Return the steps that the cell has trained, and those that its trials under way may still train."""
        unfinished = []
        for configuration in list(self._active):
            spent = [trial.steps_spent for trial in configuration.trials]
            self._spent_total += sum(spent) - self._spent.get(configuration, 0.0)
            self._spent[configuration] = sum(spent)
            self._longest_trial = max([self._longest_trial, *spent])
            under_way = [trial for trial in configuration.reps if trial.status in ("queued", "running")]
            unfinished += under_way
            if not under_way:
                del self._active[configuration]
        end = self._spec.max_step_in(self.cell) or max(self._longest_trial, 1.0)
        limits = (end if trial.configuration.until is None else trial.configuration.until for trial in unfinished)
        promised = sum(max(limit - (trial.step or 0), 0) for trial, limit in zip(unfinished, limits, strict=True))
        return self._spent_total, promised

    def propose(
        self, candidates: Iterable[Any] = (), history: History | None = None, batch: int = 1
    ) -> Coroutine[tuple[Candidate, Any] | None]:
        """Choose the cell's next configuration.

        Args:
            candidates: A schedule's own candidates. They come after `search.start`, and before the searcher's.
            history: What the searcher is to learn from, in place of the cell's results.
            batch: How many points the searcher may be asked for at once. The rest serve the next calls.

        Returns:
            The configuration and the searcher's memo, or None if there is none for now.
        """
        memo = None
        chosen = (
            self.sampler.next_start_point() or self._first_admitted(candidates) or self._first_admitted(self._batch)
        )
        if chosen is None and self._spec.search.learns and self.cell.dimensions:
            proposal = yield from self._ask_searcher(history, batch)
            if proposal is None:
                return None
            memo = _as_replayed(proposal.memo)
            chosen = self._first_admitted(proposal.candidates)
            if chosen is None and proposal.exhaustive:
                self.finished = True
                return None
        if chosen is None:
            chosen = self.sampler.next()
        self.exhausted = chosen is None
        return None if chosen is None else (chosen, memo)

    def _ask_searcher(self, history: History | None, count: int) -> Coroutine[Proposal | None]:
        import numpy as np

        from besom.search.protocol import BatchSearcher, NoProposal, Proposal

        # Under a schedule, cells take turns in an order that a restart does not restore, so each keeps to itself.
        neighbours = () if self._spec.settings.schedule else self.neighbours
        known = history or replace(self._history(), neighbours=[cell._history() for cell in neighbours])
        rng = np.random.default_rng(digest("search", self._spec.settings.seed, self.cell.label, len(self.members)))
        if count > 1 and not self._spec.custom_searcher and isinstance(self._searcher, BatchSearcher):
            batch = yield partial(self._searcher.propose_batch, known, rng, count)
            self._batch = iter(batch.candidates)
            return Proposal(self._batch, batch.memo)
        proposal = yield lambda: self._searcher.propose(known, rng)
        if isinstance(proposal, NoProposal):
            self.finished = proposal is NoProposal.FINISHED or not known.pending.any()
            return None
        if not isinstance(proposal, Proposal):
            raise BesomError(f"the searcher returned {brief(proposal)}; return besom.Proposal([candidate, ...])")
        return proposal

    @cached_property
    def cube(self) -> Cube:
        """The searched parameters, scaled to [0, 1]."""
        from besom.space.cube import Cube

        return Cube(self.cell, region_of(self.cell, self._spec.settings.seed))

    @cached_property
    def _searcher(self) -> Searcher:
        if self._spec.custom_searcher:
            return self._spec.custom_searcher(self.cube, **self._spec.delivered(self._spec.search.options))  # type: ignore[no-any-return]
        return self._spec.search.searcher(self.cube)

    @cached_property
    def _table(self) -> HistoryTable:
        from besom.engine.history import HistoryTable

        spec = self._spec
        return HistoryTable(self.point, len(self.cell.dimensions), len(spec.objectives), spec.max_step_in(self.cell))

    def _history(self) -> History:
        for configuration in self._changed:
            self._table.update(configuration, self._state.definition)
        self._changed.clear()
        memos = self._state.memos
        configurations = self._state.configurations
        latest = next((number for number in reversed(memos) if configurations[number] in self.members), None)
        return self._table.history(None if latest is None else memos[latest])

    def _first_admitted(self, candidates: Iterable[Any]) -> Candidate | None:
        for candidate in islice(candidates, _MAX_CANDIDATES):
            if admitted := self.sampler.admit(self._searched_values_of(candidate)):
                return admitted
        return None

    def _searched_values_of(self, candidate: Any) -> Tree:
        """Return the values of a searcher's candidate, which is a mapping of values or a point of the cube."""
        dimensions = self.cell.dimensions
        if isinstance(candidate, Mapping):
            given = dict(candidate)
            known = all(any(is_within(path, own) for own in dimensions) for path in flatten(given))
            values = ((lookup(given, path), distribution) for path, distribution in dimensions.items())
            if known and all(
                value is MISSING or distribution.unit(value) is not None for value, distribution in values
            ):
                return searched_values(self.cell, given)
        else:
            with suppress(TypeError, ValueError):
                return self.cell.decode([float(unit) for unit in candidate])
        raise BesomError(
            f"the searcher proposed {brief(candidate)}; a candidate is a mapping of values within their ranges, "
            f"or a number from 0 to 1 for each of {', '.join(dimensions)}"
        )
