"""`besom results --where` and `--sort`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from besom.analysis.ranking import Ranked
from besom.analysis.rows import flat_params
from besom.common.errors import InputError, Problems, suggest
from besom.common.trees import flatten, is_number
from besom.space.expressions import Expression
from besom.state.scoring import aggregate, scored_metrics, value_of
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.terminal.text import say

T = TypeVar("T")
Fields = dict[str, Any]

_OWN = ("id", "name", "state", "rep", "seed", "step", "seconds", "attempts")


def _known_names(state: SweepState) -> dict[str, dict[str, None]]:
    """By group. A bare name means the first that has it: the user's own names come before besom's."""
    params = {name: None for each in state.configurations for name in flatten(each.params)}
    if state.definition.seed_param not in (None, "seed"):
        params[str(state.definition.seed_param)] = None
    return {
        "params": params,
        "metrics": {name: None for trial in state.trials.values() for name in trial.metrics},
        "trial": dict.fromkeys([*_OWN, "confirmation", "score"]),
    }


class Selection:
    def __init__(self, state: SweepState, where: str | None, sort: str | None) -> None:
        self._definition, problems = state.definition, Problems()
        self._sort, self._descending = (sort or "").removeprefix("-"), (sort or "").startswith("-")
        self._where: Expression | None = None
        with problems.at("--where"):
            self._where = None if where is None else Expression(where)
        asked = [("--where", name) for name in self._where.names] if self._where else []
        asked += [("--sort", self._sort)] if sort else []
        self._meanings: dict[str, tuple[str, str]] = {}  # the group of each name, and its name in that group
        known = _known_names(state) if asked else {}
        for flag, name in asked if state.trials else ():
            with problems.at(flag):
                self._meanings[name] = self._meaning(name, known)
        problems.raise_any()

    def _meaning(self, name: str, known: dict[str, dict[str, None]]) -> tuple[str, str]:
        groups = [group for group, names in known.items() if name in names]
        if name == "score" and groups == ["metrics", "trial"] and self._is_the_objective(name):
            return "trial", name
        if len(groups) > 1:
            others = " or ".join(f"{group}.{name}" for group in groups[1:])
            say(f"warning: {name} is taken to mean {groups[0]}.{name}; write that, or {others}, to say which")
        if groups:
            return groups[0], name
        group, _, inner = name.partition(".")
        if inner in known.get(group, ()):
            return group, inner
        every = {each: None for names in known.values() for each in names}
        raise InputError(f"unknown name {name!r} (text needs quotes); {suggest(name, every)}")

    def _is_the_objective(self, name: str) -> bool:
        return [objective.name for objective in self._definition.objectives[:1]] == [name]

    def trials(self, trials: Sequence[Trial]) -> list[Trial]:
        return self._select(trials, self._of_trial)

    def configurations(self, ranked: Sequence[Ranked]) -> list[Ranked]:
        return self._select(ranked, self._of_configuration)

    def _of_trial(self, trial: Trial, metrics: Fields | None = None) -> Fields:
        objectives = self._definition.objectives
        score = value_of(trial, objectives[0], self._definition.score) if objectives else None
        own = {name: getattr(trial, name) for name in _OWN}
        groups = {
            "params": flat_params(trial),
            "metrics": trial.metrics | (metrics or {}),
            "trial": own | {"confirmation": bool(trial.configuration.confirms), "score": score},
        }
        return {name: groups[group].get(inner) for name, (group, inner) in self._meanings.items()}

    def _of_configuration(self, ranked: Ranked) -> Fields:
        """Its reps' fields, with numbers aggregated. Metrics are from the step of the score, as in the table."""
        reps = [self._of_trial(trial, scored_metrics(trial, self._definition)) for trial in ranked.configuration.reps]
        fields = {}
        for name in {name: None for rep in reps for name in rep}:
            values = [rep[name] for rep in reps if rep.get(name) is not None] or [None]
            differing = len(set(map(repr, values))) > 1 and all(is_number(v) and math.isfinite(v) for v in values)
            fields[name] = aggregate(values, self._definition.aggregate) if differing else values[0]
        return fields

    def _select(self, items: Sequence[T], fields_of: Callable[[T], Fields]) -> list[T]:
        if not (self._where or self._sort):
            return list(items)
        rows = [(item, fields) for item in items if self._admits(fields := fields_of(item))]
        if not self._sort:
            return [item for item, _ in rows]
        keyed = [(item, fields.get(self._sort)) for item, fields in rows]
        known = [(item, key) for item, key in keyed if key is not None and key == key]
        known.sort(
            key=lambda row: (0, row[1], "") if is_number(row[1]) else (1, 0, str(row[1])), reverse=self._descending
        )
        return [item for item, _ in known] + [item for item, key in keyed if key is None or key != key]

    def _admits(self, fields: Fields) -> bool:
        try:
            return self._where is None or bool(self._where.evaluate(fields.get))
        except InputError as error:
            assert self._where
            if any(fields.get(name) is None for name in self._where.names):  # such as the score of a failed trial
                return False
            raise InputError(error.problems[0][1], "--where") from None
