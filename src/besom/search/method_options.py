"""The keys that each search method takes in the [search] table.

They stand apart from the searchers so that a sweep file can be checked without importing numpy.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from besom.common.options import Count, Positive, Table

if TYPE_CHECKING:
    from besom.common.errors import Problems
    from besom.space.expansion import Layout
    from besom.space.parameters import Setting


def _table_as_list(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


_Tables = Annotated[
    list[dict[str, Any]],
    BeforeValidator(_table_as_list),
    WithJsonSchema({"type": ["object", "array"], "items": {"type": "object"}}),
]


class SearcherOptions(Table):
    """Base class of a search method's keys. Its methods are hooks, which most searchers leave as they are."""

    def arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of the searcher's class. The planner itself tries the `start` points."""
        return {name: value for name, value in self if name != "start"}

    def max_samples(self) -> int | None:
        """Return the most configurations that it tries in a cell. Only a method that `ends_by_itself` is asked."""
        return None

    def check_layout(self, layout: Layout, problems: Problems) -> None:
        """Add to `problems` whatever the method cannot work with in the sweep's parameters."""

    def rewrite_settings(self, settings: dict[str, Setting]) -> dict[str, Setting]:
        """Return one cell's settings, by path, as the method wants to search them."""
        return dict(settings)


class StartOptions(SearcherOptions):
    """The keys of a method that can begin with the user's guesses."""

    start: _Tables = Field(default=[], description="These configurations are tried first.")


class QuasirandomOptions(StartOptions):
    """The keys of the quasirandom search."""

    sequence: Literal["roberts", "sobol"] = Field(
        default="roberts", description="The points come from this low-discrepancy sequence."
    )


class CmaEsOptions(StartOptions):
    """The keys of CMA-ES."""

    population: Annotated[Count, Field(ge=4), WithJsonSchema({"type": "integer", "minimum": 4})] | None = Field(
        default=None,
        description="A generation has this many results. By default it grows with the number of parameters.",
    )
    sigma: Annotated[Positive, Field(le=1)] | None = Field(
        default=None, description="This is the first step size, as a share of each range. By default it is 0.25."
    )


class CustomOptions(StartOptions):
    """The keys of a searcher of the user's."""

    options: dict[str, Any] = Field(default={}, description="Your searcher's class gets these keyword arguments.")
