"""Hydra's sweep grammar, and the Optuna sweeper's older tables, as the parameters of a sweep."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from besom.binding.formatting import hydra_text
from besom.binding.suggestions import choice_table, literal_options
from besom.common.errors import InputError, brief
from besom.common.trees import is_number

_MOST_LISTED = 100_000


class Space:
    """The parameters of a multirun.

    Args:
        config_loader: Lists the options of a config group, for `glob`.
        searches_all: Whether choices and ranges are searched, as by the Optuna sweeper. Otherwise they make a grid.

    Attributes:
        params: By the key of their override, which may begin with `+`.
        deletions: The overrides that begin with `~`, which go to every trial as they are.
    """

    def __init__(self, config_loader: Any, searches_all: bool) -> None:
        self._parser = OverridesParser.create(config_loader=config_loader)
        self._searches_all = searches_all
        self.params: dict[str, Any] = {}
        self.deletions: list[str] = []

    @property
    def is_searched(self) -> bool:
        """Whether any parameter is searched."""
        return any("value" not in each and "grid" not in each for each in self.params.values())

    def add_setting(self, key: str, value: Any) -> None:
        """Add an entry of the sweeper's `params` or `search_space`."""
        if isinstance(value, Mapping) and "type" in value:
            self._set(key, _from_table(value, key))
        else:
            self.add_override(f"{key}={value if isinstance(value, str) else hydra_text(value, {})}")

    def add_override(self, line: str) -> None:
        """Add an override, which replaces any earlier one of its key."""
        try:
            (override,) = self._parser.parse_overrides([line])
        except HydraException as error:
            raise InputError(f"Hydra cannot read {brief(line)}: {str(error).splitlines()[0]}") from None
        if override.is_delete() and not override.is_sweep_override():
            self.deletions.append(line)
        else:
            self._set(override.get_key_element(), self._parameter(override))

    def _set(self, key: str, parameter: dict[str, Any]) -> None:
        if key.lstrip("+~").startswith(("hydra.", "hydra/")):
            raise InputError("Hydra's own settings cannot be swept; set it outside the sweeper's params", key)
        self.params = {other: each for other, each in self.params.items() if other.lstrip("+") != key.lstrip("+")}
        self.params[key] = parameter

    def _parameter(self, override: Any) -> dict[str, Any]:
        sweep = override.value()
        if not override.is_sweep_override():
            return {"value": sweep}
        if override.is_interval_sweep():
            return _interval(sweep.start, sweep.end, is_log="log" in sweep.tags)
        if override.is_range_sweep() and self._searches_all and not sweep.shuffle:
            return _steps(sweep.start, sweep.stop, sweep.step, override.get_key_element())
        values = list(override.sweep_iterator(transformer=Override._convert_value))
        if getattr(sweep, "shuffle", False):  # or each run would search another space
            values.sort(key=lambda value: (not is_number(value), value if is_number(value) else repr(value)))
        return choice_table(values) if self._searches_all else {"grid": literal_options(values)}


def _is_finite(value: Any) -> bool:
    return is_number(value) and abs(value) < 1e300


def _interval(low: float, high: float, is_log: bool) -> dict[str, Any]:
    is_whole = isinstance(low, int) and isinstance(high, int)
    names = ("int", "logint") if is_whole else ("uniform", "loguniform")
    return {"min": low, "max": high, "dist": names[is_log]}


def _steps(start: float, stop: float, step: float, key: str) -> dict[str, Any]:
    """The Optuna sweeper's ranges hold their end, unlike those of Hydra's grids."""
    kind = int if all(isinstance(number, int) for number in (start, stop, step)) else float
    if not all(map(_is_finite, (start, stop, step))):
        raise InputError("the range's ends and its step must be finite numbers; correct the range", key)
    first, end, size = (Fraction(str(number)) for number in (start, stop, step))  # so that 3 × 0.1 is 0.3
    if size == 0 or (end - first) / size < 0:
        raise InputError(f"steps of {step} do not lead from {start} to {stop}; correct the range", key)
    count = int((end - first) / size) + 1
    if count > 1 and size > 0 and first % size == 0:
        return _interval(kind(first), kind(first + (count - 1) * size), is_log=False) | {"quantum": kind(size)}
    if count > _MOST_LISTED:
        raise InputError(f"the range has {count:,} values; start it at a multiple of its step, or use interval", key)
    return {"choice": [kind(first + index * size) for index in range(count)], "ordered": True}


def _from_table(table: Mapping[str, Any], key: str) -> dict[str, Any]:
    name = getattr(table["type"], "name", table["type"])
    if name == "categorical" and isinstance(table.get("choices"), list):
        return choice_table(table["choices"])
    is_known = table.keys() <= {"type", "low", "high", "log", "step", "choices"}
    numbers = (table.get("low"), table.get("high"), table.get("step") or 1)
    if name not in ("int", "float") or not is_known or not all(map(_is_finite, numbers)):
        raise InputError("expected type int or float with low, high, log and step, or categorical with choices", key)
    kind = int if name == "int" else float
    if table.get("step") and not table.get("log"):
        return _steps(kind(table["low"]), kind(table["high"]), kind(table["step"]), key)
    return _interval(kind(table["low"]), kind(table["high"]), is_log=bool(table.get("log")))
