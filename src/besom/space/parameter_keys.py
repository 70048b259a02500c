"""The keys of a parameter's table, described for the JSON schema and the manual.

`space.parameters` reads the tables themselves, with messages that depend on which keys stand together. It does not
import this module, which would cost start-up time; a test keeps the two in step.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field

from besom.common.options import Positive, Table

_Items = Annotated[list[Any], Field(min_length=1)]


class ParameterKeys(Table):
    """A parameter's table: a range or distribution, a choice, a grid, a value or an expression."""

    min: float | None = Field(default=None, description="The range begins here, with this value included.")
    max: float | None = Field(default=None, description="The range ends here, with this value included.")
    dist: Literal["uniform", "loguniform", "int", "logint", "normal", "lognormal", "beta"] | None = Field(
        default=None,
        description="Values are drawn from this distribution. By default it is int between two integers, unless the "
        "target takes a float, and otherwise uniform.",
    )
    quantum: Positive | None = Field(default=None, description="Values are rounded to multiples of this.")
    mean: float = Field(default=0, description="This is the mean of normal, or of the natural logarithm for lognormal.")
    std: Positive = Field(
        default=1, description="This is the standard deviation of normal, or of the natural logarithm for lognormal."
    )
    a: Positive = Field(default=1, description="This is the first shape parameter of beta.")
    b: Positive = Field(default=1, description="This is the second shape parameter of beta.")
    choice: _Items | None = Field(
        default=None, description="The search chooses among these options. An option may be a range."
    )
    weights: list[Annotated[float, Field(ge=0)]] | None = Field(
        default=None, description="These bias the draws of a choice. Give one for each option."
    )
    ordered: bool = Field(default=False, description="If true, neighbouring options of a choice count as alike.")
    grid: _Items | None = Field(
        default=None, description="Each item makes a cell, as in a plain list. Use this form to add `when`."
    )
    value: Any = Field(default=None, description="This value is taken literally, even if it is a list or a table.")
    expr: str | None = Field(
        default=None,
        description='The value is derived from other parameters, as in "width // 64". "None" gives null.',
    )
    when: str | None = Field(default=None, description="Where this expression is false, the parameter is absent.")
