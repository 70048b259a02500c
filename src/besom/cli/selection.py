"""`besom results --where` and `--sort`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from besom.analysis.fields import GROUPS, known_names, own_fields
from besom.analysis.ranking import Ranked
from besom.analysis.rows import flat_params
from besom.common.errors import InputError, Problems, suggest
from besom.common.trees import is_number
from besom.space.expressions import Expression
from besom.state.events import Definition
from besom.state.scoring import aggregate, scored_metrics
from besom.state.sweep_state import SweepState
from besom.state.trials import Configuration, Trial
from besom.terminal.text import say

T = TypeVar("T")
Fields = dict[str, Any]


def _sort_key(value: Any) -> tuple[int, float, str]:
    """Put numbers first, and order everything else as text."""
    return (0, value, "") if is_number(value) else (1, 0, str(value))


def _quoting_hint(unknown: str, source: str, known: dict[str, dict[str, None]]) -> str:
    """Say how to write a name such as val/loss, if the expression has taken it apart and `unknown` is a part."""
    for group, names in known.items():
        for name in names:
            if name in source and unknown in re.split(r"[^\w.]+", name):
                return f"write {name} as {group}[{name!r}]"
    return ""


class Selection:
    """Filters and orders trials or configurations.

    Args:
        states: The sweep, or several.
        where: An expression that a row must satisfy.
        sort: The name to order by, after a minus sign for descending order.

    Raises:
        InputError: If the expression is malformed, or a name is unknown.
    """

    def __init__(self, states: Sequence[SweepState], where: str | None, sort: str | None) -> None:
        self._states = states
        self._definitions = {each: state.definition for state in states[1:] for each in state.configurations}
        self._sort = (sort or "").removeprefix("-")
        self._descending = (sort or "").startswith("-")
        self._where: Expression | None = None
        problems = Problems()
        if where is not None:
            with problems.at("--where"):
                self._where = Expression(where, GROUPS)
        asked = [("--where", name) for name in self._where.names] if self._where else []
        if sort:
            asked.append(("--sort", self._sort))
        self._resolved: dict[str, tuple[str, str]] = {}  # the group of each name, and its name in that group
        if asked and any(state.trials for state in states):
            known = known_names(states)
            for flag, name in asked:
                with problems.at(flag):
                    self._resolved[name] = self._resolve(name, known)
        problems.raise_any()

    def _resolve(self, name: str, known: dict[str, dict[str, None]]) -> tuple[str, str]:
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
        if self._where and (hint := _quoting_hint(name, self._where.source, known)):
            raise InputError(f"unknown name {name!r}; {hint}")
        every = {each: None for names in known.values() for each in names}
        raise InputError(f"unknown name {name!r} (text needs quotes); {suggest(name, every)}")

    def _is_the_objective(self, name: str) -> bool:
        return all([each.name for each in state.definition.objectives[:1]] == [name] for state in self._states)

    def _definition_of(self, configuration: Configuration) -> Definition:
        return self._definitions.get(configuration, self._states[0].definition)

    def trials(self, trials: Sequence[Trial]) -> list[Trial]:
        """Return the trials that pass, in the order asked for."""
        return self._select(trials, self._trial_fields)

    def configurations(self, ranked: Sequence[Ranked]) -> list[Ranked]:
        """Return the configurations that pass, in the order asked for."""
        return self._select(ranked, self._configuration_fields)

    def _trial_fields(self, trial: Trial, metrics: Fields | None = None) -> Fields:
        groups = {
            "params": flat_params(trial),
            "metrics": trial.metrics | (metrics or {}),
            "trial": own_fields(trial, self._definition_of(trial.configuration)),
        }
        return {name: groups[group].get(inner) for name, (group, inner) in self._resolved.items()}

    def _configuration_fields(self, ranked: Ranked) -> Fields:
        """Its reps' fields, with numbers aggregated. Metrics are from the step of the score, as in the table."""
        definition = self._definition_of(ranked.configuration)
        reps = [self._trial_fields(trial, scored_metrics(trial, definition)) for trial in ranked.configuration.reps]
        fields = {}
        for name in {name: None for rep in reps for name in rep}:
            values = [rep[name] for rep in reps if rep.get(name) is not None] or [None]
            differ = len(set(map(repr, values))) > 1
            if differ and all(is_number(value) and math.isfinite(value) for value in values):
                fields[name] = aggregate(values, definition.aggregate)
            else:
                fields[name] = values[0]
        return fields

    def _select(self, items: Sequence[T], fields_of: Callable[[T], Fields]) -> list[T]:
        if not (self._where or self._sort):
            return list(items)
        sortable = []
        unsortable = []  # these go last, in either direction
        for item in items:
            fields = fields_of(item)
            if not self._matches(fields):
                continue
            value = fields.get(self._sort) if self._sort else None
            if value is None or (isinstance(value, float) and math.isnan(value)):
                unsortable.append(item)
            else:
                sortable.append((item, value))
        sortable.sort(key=lambda pair: _sort_key(pair[1]), reverse=self._descending)
        return [item for item, _ in sortable] + unsortable

    def _matches(self, fields: Fields) -> bool:
        if self._where is None:
            return True
        try:
            return bool(self._where.evaluate(fields.get))
        except InputError as error:
            if any(fields.get(name) is None for name in self._where.names):  # such as the score of a failed trial
                return False
            raise InputError(error.problems[0][1], "--where") from None
