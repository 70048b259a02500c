"""The ladder's keys, and its rules for turning a fixed parameter into rungs."""

from __future__ import annotations

from typing import Annotated, Any, Self

from pydantic import Field, WithJsonSchema, model_validator

from besom.common.errors import InputError, Problems, brief, nearest
from besom.common.options import Count, Positive
from besom.common.trees import is_number
from besom.search.method_options import SearcherOptions
from besom.space.distributions import Choice, Fixed
from besom.space.expansion import Layout
from besom.space.parameters import Setting

_Cap = Annotated[Count, Field(le=100), WithJsonSchema({"type": "integer", "minimum": 1, "maximum": 100})]


class LadderOptions(SearcherOptions):
    """The keys of the learning-rate ladder."""

    param: str | None = Field(default=None, description="The ladder climbs this parameter. It is required.")
    factor: Annotated[Positive, Field(gt=1, le=1000)] = Field(
        default=2.0, description="Each rung is this many times the one below it."
    )
    threshold: Annotated[float, Field(ge=0)] = Field(
        default=0.1, description="A rung may be this much worse than the best, in the objective's units."
    )
    cap: _Cap = Field(default=12, description="At most this many rungs are tried in a cell.")

    @model_validator(mode="after")
    def _require_param(self) -> Self:
        if not self.param:
            raise InputError('the ladder needs the parameter to climb; write { method = "ladder", param = "lr" }')
        return self

    def arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of `Ladder`. The other keys have already shaped its cube."""
        return {"threshold": self.threshold, "cap": self.cap}

    def max_samples(self) -> int:
        """Return the most rungs that are tried in a cell."""
        return self.cap

    def check_layout(self, layout: Layout, problems: Problems) -> None:
        """Refuse a list of values for the ladder's parameter."""
        message = "the ladder climbs from one value in each cell; keep one, or give each member of an axis its own"
        for path, parameter in layout.entries():
            if path == self.param and len(parameter.settings) > 1:
                problems.add(parameter.settings[0].key, message)

    def rewrite_settings(self, settings: dict[str, Setting]) -> dict[str, Setting]:
        """Turn a cell's value of the ladder's parameter into an ordered choice of the rungs around it.

        Raises:
            InputError: If the cell searches anything, or has no positive number to start from.
        """
        for setting in settings.values():
            if setting.distribution:
                message = "the ladder climbs from a fixed value and searches nothing else; give this a value or a list"
                raise InputError(message, setting.key)
        path = self.param or ""
        start = _start_value(path, settings)
        rungs = [Fixed(float(f"{start * self.factor**power:.12g}")) for power in range(1 - self.cap, self.cap)]
        choice = Choice(rungs, [1] * len(rungs), ordered=True)
        return settings | {path: Setting(settings[path].key, distribution=choice)}


def _start_value(path: str, settings: dict[str, Setting]) -> float:
    start: Any = settings[path].value if path in settings else None
    if is_number(start) and 0 < start < 1e100:
        return start  # type: ignore[no-any-return]
    found = brief(start) if is_number(start) else "no number"
    match = None if path in settings else nearest(path, settings)
    remedy = f"did you mean {match!r}?" if match else "set it above 0"
    raise InputError(f"the ladder starts from each cell's {path}, but a cell has {found}; {remedy}", "search.param")
