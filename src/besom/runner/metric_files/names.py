"""Telling apart the metrics that have the same name in different files, as Keras's train and validation do."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import PurePath

from besom.common.errors import InputError


class MetricNames:
    """Gives each logged name its metric.

    A name belongs to the first source that has it. In another it is prefixed, as `validation/loss`. An objective may
    name its source in that way from the start.

    Args:
        objectives: The names of the sweep's objectives.
    """

    def __init__(self, objectives: Collection[str]) -> None:
        self._objectives = objectives
        self._metrics: dict[tuple[PurePath, str], str] = {}
        self._sources: dict[str, PurePath] = {}

    def metric_for(self, source: PurePath, name: str) -> str:
        """Return the metric for a name in a source, which is a folder of event files or another file.

        Raises:
            InputError: Two sources have an objective.
        """
        if (source, name) not in self._metrics:
            metric = self._choose(source, name)
            self._metrics[source, name] = metric
            self._sources[metric] = source
        return self._metrics[source, name]

    def _choose(self, source: PurePath, name: str) -> str:
        spellings = _spellings(source, name)
        objective = next((each for each in reversed(spellings) if each in self._objectives), None)
        if objective in self._sources:
            other = self._sources[objective]
            unique = next(each for each in spellings if each not in _spellings(other, name))
            raise InputError(
                f"the objective {objective!r} is logged both in {other} and in {source}; "
                f"narrow metrics_from to one of them, or name its place in the objective, as in {unique!r}"
            )
        return objective or next(each for each in spellings if each not in self._sources)


def _spellings(source: PurePath, name: str) -> list[str]:
    """Return the name alone, and then behind more and more of its source's path."""
    parts = source.parts
    return ["/".join([*parts[start:], name]) for start in range(len(parts), -1, -1)]
