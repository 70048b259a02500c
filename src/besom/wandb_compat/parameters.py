"""W&B's `parameters`, with its inference and its distributions."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from besom.common.errors import InputError, Problems, brief, suggest
from besom.common.hashing import canonical
from besom.common.trees import LiteralTable, is_number
from besom.space import distributions
from besom.space.distributions import Choice, Distribution, Fixed, Numeric
from besom.space.expansion import MOST_CELLS
from besom.space.parameters import Parameter, Setting
from besom.wandb_compat.arguments import whole_floats_as_ints
from besom.wandb_compat.keys import Warn, as_table, check_keys, number
from besom.wandb_compat.rounding import Rounded, multiple

_BOUNDS = ("min", "max")
_ROUNDABLE = {
    "uniform": _BOUNDS,
    "log_uniform": _BOUNDS,
    "log_uniform_values": _BOUNDS,
    "normal": ("mu", "sigma"),
    "log_normal": ("mu", "sigma"),
    "beta": ("a", "b"),
}
_KEYS = {
    "constant": ("value",),
    "categorical": ("values",),
    "categorical_w_probabilities": ("values", "probabilities"),
    "int_uniform": _BOUNDS,
    "inv_log_uniform": _BOUNDS,
    "inv_log_uniform_values": _BOUNDS,
    **_ROUNDABLE,
    **{f"q_{name}": (*keys, "q") for name, keys in _ROUNDABLE.items()},
}
_LARGEST_EXPONENT = 690


class ParameterReader:
    """Reads W&B's `parameters` into besom's.

    Args:
        grid: Whether the method is grid, in which values make cells and are not searched.
        warn: Takes each warning.
        problems: Collects what is wrong.
    """

    def __init__(self, grid: bool, warn: Warn, problems: Problems) -> None:
        self.parameters: dict[str, Parameter] = {}  # by dotted path
        self.names: dict[str, tuple[str, ...]] = {}  # the keys that lead to each path in wandb.config
        self._grid = grid
        self._warn = warn
        self._problems = problems
        self._cells = 1

    def read(self, table: Any, key: str = "parameters", outer: tuple[str, ...] = ()) -> None:
        """Read a table of parameters in the order of their names, which is that of a grid and of the arguments."""
        with self._problems.at(key):
            if not as_table(table, "lr: {values: [0.1, 0.01]}"):
                raise InputError("it is empty; add a parameter")
            for name, entry in sorted(table.items()):
                place = f"{key}.{name}"
                names = (*outer, name)
                with self._problems.at(place):
                    self._entry(as_table(entry, "value: 500"), place, names)

    def _entry(self, entry: dict[str, Any], key: str, names: tuple[str, ...]) -> None:
        path = ".".join(names)
        if not all(part.strip() for part in path.split(".")):
            raise InputError("a name, and each part of it between dots, must not be empty")
        if "parameters" in entry:
            check_keys(table=entry, known=("parameters",), place=key, warn=self._warn)
            self.read(entry["parameters"], f"{key}.parameters", names)
            return
        if path in self.names:  # to W&B, "opt.lr" and lr in the group opt are two keys
            path = ".".join(f'"{name}"' if "." in name else name for name in names)
        self.parameters[path] = self._parameter(entry, key)
        self.names[path] = names

    def _parameter(self, entry: dict[str, Any], key: str) -> Parameter:
        kind = _kind(entry, key)
        check_keys(table=entry, known=("distribution", *_KEYS[kind]), place=key, warn=self._warn)
        if missing := [name for name in _KEYS[kind] if name not in (*entry, "mu", "sigma", "a", "b", "q")]:
            raise InputError(f"{kind} needs {' and '.join(missing)}; add that, or change the distribution")
        if kind == "constant":
            return Parameter((Setting(key, _literal(entry["value"])),))
        if self._grid:
            values = {canonical(value): value for value in _grid_values(kind, entry, MOST_CELLS // self._cells)}
            self._cells = min(self._cells * len(values), MOST_CELLS)
            return Parameter(tuple(Setting(key, value) for value in values.values()), listed=len(values) > 1)
        if "values" not in _KEYS[kind]:
            return Parameter((Setting(key, distribution=self._numeric(kind, entry, key)),))
        distribution = _choice(kind, entry)
        return Parameter(
            (
                Setting(key, distribution.value(0.5))
                if distribution.size == 1
                else Setting(key, distribution=distribution),
            )
        )

    def _numeric(self, kind: str, entry: dict[str, Any], key: str) -> Distribution:
        plain = kind.removeprefix("q_")
        if plain == "int_uniform":
            return Numeric("int", distributions.LINEAR, *_whole_bounds(entry), 1)
        if plain in ("normal", "log_normal"):
            mu = number(entry, "mu", 0)
            sigma = number(entry, "sigma", 1, above=0)
            if plain == "normal":
                distribution = Numeric(
                    name="normal", transform=distributions.normal_law(mu, sigma), low=-math.inf, high=math.inf
                )
            else:
                distribution = Numeric(
                    name="lognormal", transform=distributions.lognormal_law(mu, sigma), low=0, high=math.inf
                )
        elif plain == "beta":
            shape = number(entry, "a", 1, above=0), number(entry, "b", 1, above=0)
            distribution = Numeric(name="beta", transform=distributions.beta_law(*shape, 0, 1), low=0, high=1)
        elif plain == "uniform":
            distribution = Numeric("uniform", distributions.LINEAR, *_bounds(entry))
        else:
            distribution = Numeric("loguniform", distributions.LOGARITHMIC, *self._log_bounds(kind, entry, key))
        if plain == kind:
            return distribution
        quantum = number(entry, "q", 1, above=0)
        if max(abs(distribution.value(0)), abs(distribution.value(1))) / quantum > 1e300:
            raise InputError(f"q ({quantum:g}) is too small for this range; raise it")
        rounded = Rounded(distribution, quantum, bounded="normal" not in plain)
        if rounded.size == 1:
            self._warn(f"{key} is always {rounded.value(0.5):g}, since it is rounded to multiples of q = {quantum:g}")
        return rounded

    def _log_bounds(self, kind: str, entry: dict[str, Any], key: str) -> tuple[float, float]:
        low, high = _bounds(entry)
        if kind.endswith("_values"):
            if low <= 0:
                raise InputError(f"{kind} cannot include zero or less, but min is {low:g}; raise min above 0")
            return low, high
        remedy = f"if min and max are the values themselves, write distribution: {kind}_values"
        if max(abs(low), abs(high)) > _LARGEST_EXPONENT:
            raise InputError(f"{kind} takes exponents, and e to the power of these is out of range; {remedy}")
        first, last = sorted(math.exp(-bound if kind.startswith("inv") else bound) for bound in (low, high))
        if first == last:
            raise InputError(f"{kind} takes exponents, so it gives only {first:g}; {remedy}")
        if low >= 0 and (high < 1 or (low > 0 and (high == 1 or low <= 0.1)) or high >= 25):
            self._warn(
                f"{key}: {kind} takes exponents, so it gives values from {first:.7g} to {last:.7g}, "
                f"not from {low:g} to {high:g}; {remedy}"
            )
        return first, last


def _kind(entry: Mapping[str, Any], key: str) -> str:
    kind = entry.get("distribution")
    if kind is not None and (not isinstance(kind, str) or kind not in _KEYS):
        meant = str(kind).removesuffix("_values")
        remedy = f"did you mean {meant!r}?" if meant in _KEYS else suggest(str(kind), _KEYS)
        raise InputError(f"unknown distribution {brief(kind)}; {remedy}")
    if kind in (None, "categorical") and "values" in entry:
        return "categorical_w_probabilities" if "probabilities" in entry else "categorical"
    if kind is not None:
        return str(kind)
    if "value" in entry:
        return "constant"
    if "min" in entry and "max" in entry:
        return "int_uniform" if type(entry["min"]) is type(entry["max"]) is int else "uniform"
    check_keys(
        table=entry, known=("value", "values", "distribution", "parameters", *_BOUNDS), place=key, warn=lambda _: None
    )
    raise InputError("it needs value, values, both min and max, or a distribution; a group needs parameters")


def _literal(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        raise InputError("NaN cannot be a parameter; use null for no value")
    return LiteralTable(whole_floats_as_ints(value)) if isinstance(value, dict) else whole_floats_as_ints(value)


def _values(entry: Mapping[str, Any]) -> list[Any]:
    values = entry["values"]
    if not isinstance(values, list):
        raise InputError(f"values must be a list, not {brief(values)}; write values: [...], or value: for one")
    if not values:
        raise InputError("values is empty, so nothing would run; add one")
    return [_literal(value) for value in values]


def _choice(kind: str, entry: Mapping[str, Any]) -> Choice:
    values = _values(entry)
    weights = [1] * len(values) if kind == "categorical" else entry["probabilities"]
    if not isinstance(weights, list) or len(weights) != len(values):
        raise InputError(f"probabilities must be a list of {len(values)} numbers, one for each value")
    if not all(is_number(weight) and 0 <= weight <= 1 for weight in weights):
        raise InputError("each of the probabilities must be a number from 0 to 1")
    if kind != "categorical" and not math.isclose(sum(weights), 1, abs_tol=1e-4):
        raise InputError(f"the probabilities add up to {sum(weights):g}; make that 1")
    options: dict[str, Distribution] = {}
    shares: dict[str, float] = {}
    for value, weight in zip(values, weights, strict=True):
        if weight:
            name = canonical(value)
            options[name] = Fixed(value)
            shares[name] = shares.get(name, 0) + weight
    return Choice(list(options.values()), list(shares.values()))


def _bounds(entry: Mapping[str, Any]) -> tuple[float, float]:
    low = number(entry, "min")
    high = number(entry, "max")
    if low >= high:
        raise InputError(f"min ({low:g}) must be below max ({high:g}); correct them, or write value: for one value")
    return low, high


def _whole_bounds(entry: Mapping[str, Any]) -> tuple[int, int]:
    low, high = _bounds(entry)
    if (low, high) != (int(low), int(high)):
        raise InputError("int_uniform takes whole numbers; round min and max, or use uniform")
    return int(low), int(high)


def _grid_values(kind: str, entry: Mapping[str, Any], most: int) -> list[Any]:
    if kind == "categorical":
        return _values(entry)
    if kind not in ("int_uniform", "q_uniform"):
        raise InputError(f"a grid cannot take {kind}; list plain values, or use method: random")
    low, high = _whole_bounds(entry) if kind == "int_uniform" else _bounds(entry)
    quantum = 1 if kind == "int_uniform" else number(entry, "q", 1, above=0)
    size = high - low + 1 if kind == "int_uniform" else (high - low) / quantum - 1e-9  # W&B leaves out q_uniform's max
    if size > most:
        raise InputError(f"with it the grid has over {MOST_CELLS:,} cells; narrow it, or use method: random")
    return [multiple(index, quantum, low) for index in range(max(math.ceil(size), 1))]
