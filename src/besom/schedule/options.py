"""The [schedule] table, whichever method it names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from besom.common.errors import InputError, brief, suggest
from besom.common.options import Names, Positive, Table
from besom.common.trees import is_number
from besom.common.units import tidy
from besom.schedule.builtin_options import DEFAULT_ETA, Eta
from besom.schedule.method_options import MaxStep, MethodOptions
from besom.schedule.registry import SCHEDULES, schedule_traits
from besom.search.registry import searcher_plugin

if TYPE_CHECKING:
    from besom.schedule.protocol import Schedule, ScheduleContext

_EXPRESSION_KEY = "max_step_expr"  # under which `max_step = { expr = "..." }` is stored


class _StoredKeys(Table):
    """The keys that pickles and dumped options hold for every method. Add none, or every sweep's dump would change."""

    method: str = Field(default="auto", description="The rule that stops, pauses or clones trials.")
    max_step: MaxStep | None = None
    min_step: Positive | None = None
    eta: Eta = DEFAULT_ETA
    promote: bool | None = None
    interval: Positive | None = None
    frozen: Names = Field(default=[])


def _read_expression(table: dict[str, Any]) -> str:
    expression = table.get("expr")
    if table.keys() != {"expr"} or not isinstance(expression, str) or not expression.strip():
        raise InputError(f'max_step is a number, or a table such as {{ expr = "epochs" }}, not {brief(table)}')
    return expression


class ScheduleOptions(_StoredKeys):
    """The [schedule] table as it is stored. The options model of its method checks its keys, and says what they mean.

    Keys beyond the stored ones are kept as pydantic's extras, so they are dumped only for a method that takes them.
    """

    model_config = ConfigDict(extra="allow")

    @classmethod
    def known_keys(cls) -> list[str]:
        """Return the keys that any method takes."""
        keys = list(_StoredKeys.model_fields)
        for plugin in SCHEDULES.values():
            keys += plugin.options_model().model_fields
        return list(dict.fromkeys(keys))

    @model_validator(mode="before")
    @classmethod
    def _read_table(cls, value: Any) -> Any:
        table: Any = {"method": value} if isinstance(value, str) else value
        expression = None
        if isinstance(table, dict) and isinstance(table.get("max_step"), dict):
            table = dict(table)
            expression = _read_expression(table.pop("max_step"))
        if isinstance(table, dict) and not table.keys() <= _StoredKeys.model_fields.keys():
            extras = set(cls.known_keys()).difference(_StoredKeys.model_fields)
            _StoredKeys.model_validate({key: value for key, value in table.items() if key not in extras})
        return table if expression is None else table | {_EXPRESSION_KEY: expression}

    @model_validator(mode="after")
    def _check_against_method(self) -> Self:
        if self.method not in SCHEDULES:
            raise InputError(f"unknown method {brief(self.method)}; {suggest(self.method, SCHEDULES)}")
        fields = SCHEDULES[self.method].options_model().model_fields
        for key in sorted(self.model_fields_set - {"method", _EXPRESSION_KEY, *fields}):
            takers = [name for name, plugin in SCHEDULES.items() if key in plugin.options_model().model_fields]
            raise InputError(f"{key} is an option of {' or '.join(takers)}, not of {self.method}; remove it")
        if self.max_step_expression:  # the rest is checked by `with_max_step`, for each cell's
            return self
        if self.max_step is None and fields["max_step"].is_required():
            raise InputError("max_step is missing; give the step at which a full training ends")
        for key, field in fields.items():
            if field.is_required() and key not in self.model_fields_set:
                raise InputError(f"{key} is missing. {field.description}")
        self.method_options()
        return self

    @property
    def max_step_expression(self) -> str | None:
        """The expression that gives each cell its `max_step`, if there is one. `max_step` itself is None then."""
        return (self.model_extra or {}).get(_EXPRESSION_KEY)

    def with_max_step(self, max_step: Any) -> ScheduleOptions:
        """Return the options with a value in place of the expression. Raises InputError if they do not go with it."""
        table = {key: value for key, value in self if key in self.model_fields_set and key != _EXPRESSION_KEY}
        if not is_number(max_step) or not 0 < max_step <= 1e15:
            raise InputError(f"max_step comes to {brief(max_step)} in a cell; make it a number above 0 in each")
        try:
            return ScheduleOptions.model_validate(table | {"max_step": max_step})
        except ValidationError as error:
            found = error.errors()[0]
            raise InputError(str(found.get("ctx", {}).get("error", found["msg"]))) from None

    @property
    def default_search(self) -> str:
        """The searcher that `search = "auto"` means beside this schedule."""
        return schedule_traits(self.method).default_search

    @property
    def clones(self) -> bool:
        """Whether trials must save a checkpoint wherever they are judged, for others to start from."""
        return schedule_traits(self.method).clones

    @property
    def judges_as_logged(self) -> bool:
        """Whether the schedule sees each report as it is, whatever the sweep's `score` rule."""
        return schedule_traits(self.method).judges_as_logged

    @property
    def judges_every_report(self) -> bool:
        """Whether the schedule judges each run on its own at every report."""
        return schedule_traits(self.method).judges_every_report

    @property
    def multi_objective(self) -> bool:
        """Whether the schedule can judge by several objectives."""
        return schedule_traits(self.method).multi_objective

    def method_options(self) -> MethodOptions:
        """Return the given keys as an instance of the method's own model."""
        model: type[MethodOptions] = schedule_traits(self.method).options_model()
        given = {key: value for key, value in self if key in self.model_fields_set and key in model.model_fields}
        return model.model_validate(given)

    def check_fit(self, search: str, searched: Sequence[str], samples: int | None, reps: int) -> None:
        """Raise InputError if the schedule cannot work with the rest of the sweep.

        Args:
            search: The name of the sweep's searcher.
            searched: The paths of the searched parameters.
            samples: The number of configurations in each cell's search, or None if it is open-ended.
            reps: The most reps that any cell has.
        """
        if searcher_plugin(search).needs_final_losses:
            raise InputError(f"the {search} compares final losses, so no trial may stop early; remove [schedule]")
        self.method_options().check_fit(searched, samples, reps)

    def describe(self) -> list[str]:
        """Return lines for `besom plan` that say what the schedule does."""
        head, *rest = self.method_options().describe()
        return [f"{self.method}: {head}" if head else self.method, *rest]

    def build(self, context: ScheduleContext, /) -> Schedule:
        """Return a new schedule for one population."""
        schedule: Schedule = SCHEDULES[self.method].load()(context, self.method_options())
        return schedule

    def end_of_job(self, start: float, until: float | None) -> float | None:
        """Return the step to which an Optimizer asks its user to train, or None if that is to the end.

        Args:
            start: The step that the trial goes on from.
            until: How far the schedule lets it train.
        """
        end = self.max_step if until is None else until
        if until is not None and self.judges_every_report:
            # Any report ends such a job, so this is only the step of a report that names none.
            end = min(start + 1, self.max_step or start + 1)
        return None if end is None else tidy(end)
