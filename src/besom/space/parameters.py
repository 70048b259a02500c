"""Reading a table of parameters: constants, lists, distributions, expressions and groups."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from besom.common.errors import InputError, Problems, brief, nearest, suggest
from besom.common.hashing import exact_text
from besom.common.trees import MISSING, LiteralTable, is_number
from besom.space import distributions
from besom.space.distributions import Choice, Distribution, Fixed, Numeric
from besom.space.expressions import Expression

#: A table with any of these keys is a parameter; any other is a group. `space.parameter_keys` describes every key.
MARKERS = frozenset({"min", "max", "dist", "choice", "grid", "value", "expr", "when"})
_KEYS_OF_FORM = {"choice": ("weights", "ordered"), "grid": (), "value": (), "expr": ()}
_KEYS_OF_DIST = {
    "uniform": (),
    "loguniform": (),
    "int": (),
    "logint": (),
    "normal": ("mean", "std"),
    "lognormal": ("mean", "std"),
    "beta": ("a", "b"),
}
_DEFAULT_BOUNDS = {"normal": (-math.inf, math.inf), "lognormal": (0, math.inf), "beta": (0, 1)}
_KEYS_OF_OTHER_TOOLS = {
    "low": "min",
    "high": "max",
    "step": "quantum",
    "q": "quantum",
    "mu": "mean",
    "sigma": "std",
    "values": "choice",
    "distribution": "dist",
    "log": 'dist = "loguniform"',
}


@dataclass(frozen=True)
class Setting:
    """A setting says how one cell sets a parameter: to a value, by an expression or from a distribution."""

    key: str  # where it stands in the sweep file, for messages
    value: Any = MISSING
    expression: Expression | None = None
    distribution: Distribution | None = None
    when: Expression | None = None

    @property
    def reads(self) -> tuple[str, ...]:
        """These are the names that its expression and its condition read."""
        by_expression = self.expression.names if self.expression else ()
        by_condition = self.when.names if self.when else ()
        return by_expression + by_condition

    @property
    def blank(self) -> bool:
        """This is true if it stands in for one that could not be read, so that the others can still be checked."""
        return self.value is MISSING and not (self.expression or self.distribution)

    def describe(self) -> str:
        """Return its distribution, expression or value as short text."""
        if self.distribution:
            return self.distribution.describe()
        return f"= {self.expression.source}" if self.expression else brief(self.value)


@dataclass(frozen=True)
class Parameter:
    """The settings of one path. A list has one for each cell that it makes."""

    settings: tuple[Setting, ...]
    listed: bool = False


def read_parameters(
    table: Mapping[str, Any], key: str, wants_float: Callable[[str], bool], problems: Problems, prefix: str = ""
) -> dict[str, Parameter]:
    """Read a table of parameters. One that is wrong is left blank.

    Args:
        table: The table, as it was written.
        key: Where it stands in the sweep file.
        wants_float: Tells whether the target takes a float at a path, so that a range of integers is not rounded.
        problems: Collects what is wrong.
        prefix: The path of the enclosing group, with its dot.

    Returns:
        The parameters by dotted path.
    """
    found: dict[str, Parameter] = {}
    for name, entry in table.items():
        path = prefix + name
        place = ".".join(filter(None, (key, name)))
        read = {}
        if not all(part.strip() for part in name.split(".")):
            problems.add(place, "a name, and each part of it between dots, must not be empty")
        elif _is_group(entry):
            read = read_parameters(entry, place, wants_float, problems, path + ".")
        else:
            read = {path: Parameter((Setting(place),))}
            with problems.at(place):
                read = {path: _parameter(entry, place, wants_float(path))}
        for twice in read.keys() & found.keys():
            problems.add(place, f"{twice} is set twice; remove one")
        found |= read
    return found


def misspelt_marker(name: str) -> str | None:
    """Return the key of a parameter's table that this name in a group may have been meant as, if any."""
    if name in ("low", "high", "values"):
        return _KEYS_OF_OTHER_TOOLS[name]
    return None if name in MARKERS else nearest(name, ("choice", "value", "grid", "expr"), cutoff=0.8)


def _is_group(entry: Any) -> bool:
    return type(entry) is dict and bool(entry) and MARKERS.isdisjoint(entry)


def _is_parameter(entry: Any) -> bool:
    return type(entry) is dict and not MARKERS.isdisjoint(entry)


def _literal(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        raise InputError('NaN cannot be a parameter; use { expr = "None" } for no value')
    return LiteralTable(value) if isinstance(value, dict) else value


def _parameter(entry: Any, key: str, wants_float: bool) -> Parameter:
    if type(entry) is list:
        entry = {"grid": entry}
    if not (_is_parameter(entry) and "grid" in entry):
        only = Setting(key, {}) if entry == {} else _setting(entry, key, wants_float)
        return Parameter((only,))
    _check_keys(entry, ("grid",))
    when = Expression(entry["when"]) if "when" in entry else None
    items: dict[str, Any] = {}
    for item in _items(entry["grid"], "a list"):
        items.setdefault(exact_text(item), item)
    settings = [_setting(item, key, wants_float) for item in items.values()]
    if when and any(setting.when for setting in settings):
        raise InputError("`when` stands on both the list and an item of it; keep one")
    return Parameter(tuple(replace(setting, when=setting.when or when) for setting in settings), listed=True)


def _items(items: Any, what: str) -> list[Any]:
    if not isinstance(items, list):
        raise InputError(f"expected a list such as [1, 2], got {brief(items)}")
    if not items:
        raise InputError(f"{what} is empty, so nothing would run; add a value, or write {{ value = [] }} to pass []")
    return items


def _check_keys(table: Mapping[str, Any], allowed: tuple[str, ...]) -> None:
    known = (*allowed, "when")
    problems = Problems()
    for name in table:
        if name in known:
            continue
        if name in _KEYS_OF_OTHER_TOOLS:
            problems.add("", f"unknown key {name!r}; write {_KEYS_OF_OTHER_TOOLS[name]} instead")
        elif name in MARKERS:
            problems.add("", f"{name!r} does not go with {allowed[0]!r}; remove one")
        else:
            remedy = suggest(name, known)
            if not nearest(name, known):
                remedy += '. If this is a group of parameters, quote each whole path, as in "clip.min" = 0'
            problems.add("", f"unknown key {name!r}; {remedy}")
    problems.raise_any()


def _setting(entry: Any, key: str, wants_float: bool) -> Setting:
    if not _is_parameter(entry):
        return Setting(key, _literal(entry))
    when = Expression(entry["when"]) if "when" in entry else None
    form = next((name for name in _KEYS_OF_FORM if name in entry), None)
    if form is None:
        return Setting(key, distribution=_numeric(entry, wants_float), when=when)
    _check_keys(entry, (form, *_KEYS_OF_FORM[form]))
    if form == "value":
        return Setting(key, _literal(entry["value"]), when=when)
    if form == "choice":
        return Setting(key, distribution=_choice(entry, key, wants_float), when=when)
    if form == "grid":
        raise InputError("a grid cannot be an item of a list; put its values in the list itself")
    expression = Expression(entry["expr"])
    if expression.names:
        return Setting(key, expression=expression, when=when)
    return Setting(key, _literal(expression.evaluate(str)), when=when)


def _choice(table: Mapping[str, Any], key: str, wants_float: bool) -> Choice:
    items = _items(table["choice"], "the choice")
    weights = table.get("weights", [1] * len(items))
    if not isinstance(weights, list) or len(weights) != len(items):
        raise InputError(f"weights must be a list of {len(items)} numbers, one for each choice")
    if not all(is_number(weight) and 0 <= weight < 1e300 for weight in weights) or not any(weights):
        raise InputError("weights must be numbers, none negative and at least one above zero")
    if not isinstance(table.get("ordered", False), bool):
        raise InputError("ordered must be true or false")
    options: dict[str, Distribution] = {}
    shares: dict[str, float] = {}
    for item, weight in zip(items, weights, strict=True):
        setting = _setting(item, key, wants_float)
        if setting.reads:
            raise InputError("an option of a choice cannot depend on other parameters; derive a second parameter")
        if weight:
            name = exact_text(item)
            options[name] = setting.distribution or Fixed(setting.value)
            shares[name] = shares.get(name, 0) + weight if "weights" in table else 1
    return Choice(list(options.values()), list(shares.values()), table.get("ordered", False))


def _number(table: Mapping[str, Any], name: str, default: float | None = None, positive: bool = False) -> float:
    if name not in table:
        if default is None:
            raise InputError(f"{name} is missing; give both min and max, or one of choice, grid, value and expr")
        return default
    number = table[name]
    if not is_number(number) or not abs(number) < 1e300:
        raise InputError(f"{name} must be a number below 1e300, without quotes, not {brief(number)}")
    if positive and number <= 0:
        raise InputError(f"{name} must be above 0, not {number}")
    return number  # type: ignore[no-any-return]


def _numeric(table: Mapping[str, Any], wants_float: bool) -> Numeric:
    whole = all(type(table.get(bound)) is int for bound in ("min", "max")) and type(table.get("quantum", 1)) is int
    name = table.get("dist", "int" if whole and not wants_float else "uniform")
    if not isinstance(name, str) or name not in _KEYS_OF_DIST:
        raise InputError(f"unknown dist {brief(name)}; {suggest(str(name), _KEYS_OF_DIST)}")
    _check_keys(table, ("min", "max", "dist", "quantum", *_KEYS_OF_DIST[name]))
    default_low, default_high = _DEFAULT_BOUNDS.get(name, (None, None))
    low = _number(table, "min", default_low)
    high = _number(table, "max", default_high)
    if low > high or (low == high and name == "beta"):
        raise InputError(f"min ({low}) must be below max ({high}); swap or correct them")
    if name.startswith("log") and "min" in table and low <= 0:
        raise InputError(
            f"a {name} range cannot include zero or less, but min is {low}; raise min above 0, or add zero as an "
            f'option: {{ choice = [0, {{ min = ..., max = ..., dist = "{name}" }}] }}'
        )
    quantum = _number(table, "quantum", positive=True) if "quantum" in table else None
    if name in ("int", "logint"):
        if any(number != int(number) for number in (low, high, quantum or 1)):
            raise InputError(f"{name} takes whole numbers; round min, max and quantum, or use another dist")
        quantum = int(quantum or 1)
    transform = _transform(name, table, low, high)
    ends = [end if math.isfinite(end) else transform.inverse(float(end > 0)) for end in (low, high)]
    if quantum and max(map(abs, ends)) / quantum > 1e300:
        raise InputError(f"quantum ({quantum}) is too small for this range; raise or remove it")
    if name.startswith("log") and quantum and high >= quantum:
        low = max(low, quantum)
    return Numeric(name, transform, low, high, quantum)


def _transform(name: str, table: Mapping[str, Any], low: float, high: float) -> distributions.Transform:
    if name == "beta":
        a = _number(table, "a", default=1, positive=True)
        b = _number(table, "b", default=1, positive=True)
        return distributions.beta_law(a, b, low, high)
    if name in ("normal", "lognormal"):
        make = distributions.normal_law if name == "normal" else distributions.lognormal_law
        return make(_number(table, "mean", default=0), _number(table, "std", default=1, positive=True))
    return distributions.LOGARITHMIC if name.startswith("log") else distributions.LINEAR
