"""The search of one cell: its configurations so far, its budget, and where the next comes from."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from besom.common.errors import BesomError, brief
from besom.common.hashing import digest
from besom.common.trees import Tree
from besom.engine.candidate_picker import CandidatePicker
from besom.engine.candidate_sampler import Candidate, CandidateSampler, region_of
from besom.engine.cell_guide import CellGuide
from besom.engine.coroutines import Coroutine, on_one_thread
from besom.engine.step_budget import StepAccount
from besom.engine.time_budget import Clock
from besom.space.cell import Cell
from besom.spec.sweep import Spec
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration

if TYPE_CHECKING:
    from besom.engine.history import HistoryTable
    from besom.search.guidance import Guidance
    from besom.search.measurements import Measurements
    from besom.search.protocol import History, Proposal, Searcher
    from besom.space.cube import Cube

_EARLIER_LEADERS = 4  # that a search begins with, unless its model chooses better after the first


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
        clock: What is left of the run's time budget.

    Attributes:
        exhausted: Whether no new configuration can be found.
        finished: Whether the searcher has said that it has no more to propose.
        steps: What it has spent of a budget of steps.
        guide: Its costs, bounds and earlier results, if the sweep has any of them.
        is_priced_out: Whether no new configuration could finish within the budget, as things stand.
    """

    def __init__(self, spec: Spec, state: SweepState, cell: Cell, sampler: CandidateSampler, clock: Clock) -> None:
        self.cell = cell
        self.sampler = sampler
        self.members: dict[Configuration, Tree | None] = {}  # with their searched values, if not the recorded ones
        self.sampled = 0  # members that are neither clones nor added by the user
        self.exhausted = False
        self.finished = False
        self.neighbours: Sequence[CellSearch] = ()  # other cells that search the same parameters
        self.steps = StepAccount(spec.max_step_in(cell) if cell.dimensions else None)
        self._spec = spec
        self._state = state
        self._changed: dict[Configuration, None] = {}  # whose rows of the history are out of date
        self._samples = spec.samples_in(cell)
        self._step_budget = spec.settings.budget.steps if spec.settings.budget and cell.dimensions else None
        self._batch: Iterator[Any] = iter(())  # what is left of the searcher's latest
        self._picker = CandidatePicker(cell, sampler)
        self.guide: CellGuide | None = None
        models_bounds = spec.bounds and (spec.search.plugin.guided or spec.settings.schedule)
        if cell.dimensions and (spec.settings.cost or spec.earlier or models_bounds):
            self.guide = CellGuide(spec, cell, lambda: self.cube, clock)
        self._needs_history = spec.search.learns or self.guide is not None
        self.is_priced_out = False
        self._expected_cost: float | None = None  # of the latest proposal

    def add(self, configuration: Configuration, searched: Tree) -> None:
        """Make a configuration, with these searched values, a member of the cell."""
        self.members[configuration] = None if searched == configuration.searched else searched
        if configuration.parent is None and configuration.added is None:
            self.sampled += 1
            if self._expected_cost is not None and self.guide and self.guide.account:
                self.guide.account.expect(configuration, self._expected_cost)
        self.mark_changed(configuration)

    def mark_changed(self, configuration: Configuration) -> None:
        """Note that a member's trials have changed, so that the history and the count of steps are updated."""
        if not self.cell.dimensions:
            return
        if self._needs_history:
            self._changed[configuration] = None
        if configuration.added is not None:  # it comes on top of the budgets
            return
        if self._step_budget:
            self.steps.mark_changed(configuration)
        if self.guide and self.guide.account:
            self.guide.account.mark_changed(configuration)
            self.is_priced_out = False

    def searched(self, configuration: Configuration) -> Tree:
        """Return a member's searched values. After an edit of the space they may differ from the recorded ones."""
        own = self.members[configuration]
        return configuration.searched if own is None else own

    def point(self, configuration: Configuration) -> tuple[float, ...]:
        """Return a member's position in the unit cube."""
        return self.cell.encode(self.searched(configuration))

    def starts_left(self) -> int | None:
        """Return how many more configurations `samples` allows, or None if there is no limit."""
        if self.exhausted or self.finished:
            return 0
        return None if self._samples is None else max(self._samples - self.sampled, 0)

    def may_start(self) -> bool:
        """Return whether `samples` and the budgets of steps and cost allow another configuration."""
        if self.guide and (self.is_priced_out or self.guide.cost_left() <= 0):
            return False
        steps = self.steps_left()
        return self.starts_left() != 0 and (steps is None or steps > 1e-9)

    def steps_left(self) -> float | None:
        """Return the budget's steps for one rep that neither are spent nor promised, or None without a budget."""
        if not self._step_budget:
            return None
        return (self._step_budget - sum(self.steps.spent_and_promised())) / self._spec.reps_in(self.cell)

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
        guidance = self.guidance()
        chosen = self.sampler.next_start_point()
        if chosen is None and guidance and self._begins_from_earlier_results():
            chosen = yield from self._picker.first_of((yield on_one_thread(guidance.starts)), guidance)
        chosen = chosen or (yield from self._picker.first_of(candidates, guidance))
        chosen = chosen or (yield from self._picker.first_of(self._batch, guidance))
        if chosen is None and self._spec.search.learns and self.cell.dimensions:
            proposal = yield from self._ask_searcher(history, batch, guidance)
            if proposal is None:
                return None
            memo = _as_replayed(proposal.memo)
            chosen = yield from self._picker.first_of(proposal.candidates, guidance)
            if chosen is None and proposal.exhaustive:
                self.finished = True
                return None
        chosen = chosen or (yield from self._picker.draw(guidance))
        if chosen is None:
            self.is_priced_out = self._picker.has_passed_over
            self.exhausted = not self.is_priced_out
            return None
        self._expected_cost = yield from self._picker.expected_cost(chosen, guidance)
        return chosen, memo

    def guidance(self) -> Guidance | None:
        """Return the cell's costs, bounds and earlier results as they are now, if the sweep has any."""
        return self.guide.guidance(self._measurements(), self.sampled) if self.guide else None

    def _begins_from_earlier_results(self) -> bool:
        spec = self._spec
        leaders = 1 if spec.search.plugin.guided and not spec.settings.schedule else _EARLIER_LEADERS
        return bool(spec.earlier) and self.sampled < leaders + len(spec.search.start)

    def _ask_searcher(
        self, history: History | None, count: int, guidance: Guidance | None
    ) -> Coroutine[Proposal | None]:
        import numpy as np

        from besom.search.protocol import BatchSearcher, NoProposal, Proposal

        # Under a schedule, cells take turns in an order that a restart does not restore, so each keeps to itself.
        neighbours = () if self._spec.settings.schedule else self.neighbours
        known = history or replace(self._history(), neighbours=[cell._history() for cell in neighbours])
        if self._spec.search.plugin.guided and history is None:
            known = replace(known, guidance=guidance)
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
        return HistoryTable(
            point_of=self.point,
            parameters=len(self.cell.dimensions),
            objectives=len(spec.objectives),
            max_step=spec.max_step_in(self.cell),
            metrics=spec.measured_metrics,
        )

    def _history(self) -> History:
        """The results as the searcher is to see them."""
        from besom.search.ranking import with_penalties

        results = self._measurements()
        if self._spec.search.plugin.guided or not self._spec.bounds:
            return results.history
        return replace(results.history, losses=with_penalties(results.history.losses, results.excess))

    def _measurements(self) -> Measurements:
        for configuration in self._changed:
            self._table.update(configuration, self._state.definition)
        self._changed.clear()
        memos = self._state.memos
        configurations = self._state.configurations
        latest = next((number for number in reversed(memos) if configurations[number] in self.members), None)
        return self._table.measurements(None if latest is None else memos[latest])
