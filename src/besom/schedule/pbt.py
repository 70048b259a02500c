"""Population-based training (Jaderberg et al., 2017): the worst members give way to mutated clones of the best."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from besom.common.trees import is_within
from besom.schedule.builtin_options import PbtOptions
from besom.schedule.mutation import mutate
from besom.schedule.protocol import (
    NOT_CONTINUED,
    Clone,
    Continue,
    Decision,
    Population,
    Run,
    ScheduleContext,
    Start,
    StopRun,
)
from besom.state.attempts import reached

_TRIES = 100  # `where` may reject a mutation


class Pbt:
    """Schedule that, at each rung, replaces the worst quarter of the runs with mutated clones of the best quarter.

    Members wait for one another at each rung, so they are compared at equal steps however few workers there are. This
    is the truncation selection of Jaderberg et al. (2017), "Population Based Training of Neural Networks".

    Args:
        context: The objective and the searched parameters.
        options: The keys of [schedule].
    """

    slow = False

    def __init__(self, context: ScheduleContext, options: PbtOptions) -> None:
        self._context = context
        self._rungs = options.rungs
        self._mutable = {
            path: distribution
            for path, distribution in context.dimensions.items()
            if not any(is_within(path, name) for name in options.frozen)
        }
        self._initial_members: set[int] = set()
        self._members: dict[int, Run] = {}  # under way or done
        self._training: set[int] = set()

    def judge(self, run: Run, population: Population) -> Sequence[Decision]:
        """Make the next generation, if this run was the last to reach the rung."""
        self._update(population)
        if not run.resumable:  # it could be no parent, and a pause would lose its work
            return [Continue(run, None)]
        return self._next_generation(population)

    def advance(self, population: Population) -> Sequence[Decision]:
        """Start a member of the first generation, or else make the next generation if it is ready."""
        self._update(population)
        return [Start(self._rungs.after(0))] if population.may_start else self._next_generation(population)

    def why_left(self, run: Run) -> str:
        """Return the reason for stopping a run that is still held at the end."""
        return NOT_CONTINUED

    def _update(self, population: Population) -> None:
        for run in population.changed:
            if run.parent is None:
                self._initial_members.add(run.number)
            self._members[run.number] = run
            if run.status in ("stopped", "failed"):
                del self._members[run.number]
            self._training.discard(run.number)
            if run.status == "training" and run.until is not None:
                self._training.add(run.number)

    def _next_generation(self, population: Population) -> list[Decision]:
        if population.may_start or population.spent or self._training:
            return []
        waiting = [run for run in self._members.values() if run.status in ("due", "held")]
        if not waiting:
            return []
        rung = min(run.until or 0.0 for run in waiting)
        cohort = sorted((run for run in waiting if reached(rung, run.until)), key=lambda run: (_loss(run), run.number))
        quarter = max(len(cohort) // 4, 1)
        parents = [run for run in cohort if run.checkpoint_step is not None and _loss(run) < math.inf][:quarter]
        if not parents:
            return [Continue(run, self._next_rung(run)) for run in cohort]
        # Members that failed or diverged count among the worst quarter.
        vacancies = max(len(self._initial_members) - len(self._members), 0)
        size = len(cohort) + vacancies
        kept = min(size - max(size // 4, 1), len(cohort))
        losers = [run for run in cohort[kept:] if _loss(run) > _loss(parents[-1])]
        # Some are behind if `samples` was raised, or a crash came in the middle of a generation. They just catch up.
        competitors = (run for run in self._members.values() if run.resumable or run.parent is not None)
        if not all(reached(rung, run.until) for run in competitors):
            losers = []
        rule = f"for the best {kept} of {size}; a clone took its place"
        decisions: list[Decision] = [
            StopRun(run, self._context.shortfall(rung, _loss(run), _loss(cohort[kept - 1]), rule)) for run in losers
        ]
        for _ in range(vacancies + len(losers)):
            parent = parents[population.rng.integers(len(parents))]
            decisions.append(Clone(parent, self._mutations(parent, population.rng), self._next_rung(parent)))
        replaced = {run.number for run in losers}
        return decisions + [Continue(run, self._next_rung(run)) for run in cohort if run.number not in replaced]

    def _next_rung(self, run: Run) -> float | None:
        return self._rungs.after(max(run.step, run.until or 0.0))

    def _mutations(self, parent: Run, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
        """Yield values for a clone of the parent, of which the first that `where` allows is used."""
        for _ in range(_TRIES):
            values = dict(parent.values)
            for path, distribution in self._mutable.items():
                if path in parent.values:
                    values[path] = mutate(distribution, parent.values[path], rng)
                else:  # it gets a fresh value, in case a mutation switches it on
                    values[path] = distribution.value(rng.random())
            yield values
        # A tight `where` rejects nearly every change of all parameters at once.
        paths = [path for path in self._mutable if path in parent.values]
        for _ in range(_TRIES if paths else 0):
            path = paths[rng.integers(len(paths))]
            yield parent.values | {path: mutate(self._mutable[path], parent.values[path], rng)}


def _loss(run: Run) -> float:
    """At its rung, which a program that only prints may have run past. One that has diverged since is no parent."""
    at_rung = run.loss_at(run.until or 0.0)
    return math.inf if at_rung is None or run.losses[-1] == math.inf else at_rung
