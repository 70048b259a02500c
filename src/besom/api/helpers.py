"""Parameters in Python. Each helper returns the plain table that a sweep file would hold."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypedDict, Unpack

Table = dict[str, Any]


class RangeKeys(TypedDict, total=False):
    """The further keys of `normal`, `lognormal` and `beta`."""

    min: float | None
    max: float | None
    quantum: float | None
    when: str | None


def _table(**keys: Any) -> Table:
    return {key: given for key, given in keys.items() if given is not None}


def uniform(min: float, max: float, *, quantum: float | None = None, when: str | None = None) -> Table:
    """Search the numbers of a range, which are all equally likely.

    Args:
        min: The lower end, included.
        max: The upper end, included.
        quantum: Round to multiples of this.
        when: An expression. Where it is false, the parameter is absent.

    Returns:
        The parameter's table, for `params`.

    Example:
        ```python
        params = {"momentum": besom.uniform(0.5, 0.99, when="optimizer == 'sgd'"), "optimizer": ["sgd", "adam"]}
        ```
    """
    return _table(dist="uniform", min=min, max=max, quantum=quantum, when=when)


def loguniform(min: float, max: float, *, quantum: float | None = None, when: str | None = None) -> Table:
    """Search the numbers of a range, with each order of magnitude equally likely.

    Args:
        min: The lower end, included. It must be above 0.
        max: The upper end, included.
        quantum: Round to multiples of this.
        when: An expression. Where it is false, the parameter is absent.

    Returns:
        The parameter's table, for `params`.

    Example:
        ```python
        params = {"lr": besom.loguniform(1e-5, 1e-1)}
        ```
    """
    return _table(dist="loguniform", min=min, max=max, quantum=quantum, when=when)


def integer(min: int, max: int, *, quantum: int | None = None, when: str | None = None) -> Table:
    """Search the whole numbers of a range, which are all equally likely.

    Args:
        min: The lower end, included.
        max: The upper end, included.
        quantum: Take only the multiples of this.
        when: An expression. Where it is false, the parameter is absent.

    Returns:
        The parameter's table, for `params`.
    """
    return _table(dist="int", min=min, max=max, quantum=quantum, when=when)


def logint(min: int, max: int, *, quantum: int | None = None, when: str | None = None) -> Table:
    """Search the whole numbers of a range, with each order of magnitude equally likely.

    Args:
        min: The lower end, included. It must be above 0.
        max: The upper end, included.
        quantum: Take only the multiples of this.
        when: An expression. Where it is false, the parameter is absent.

    Returns:
        The parameter's table, for `params`.
    """
    return _table(dist="logint", min=min, max=max, quantum=quantum, when=when)


def normal(mean: float = 0.0, std: float = 1.0, **keys: Unpack[RangeKeys]) -> Table:
    """Search a normal distribution.

    Args:
        mean: Its mean.
        std: Its standard deviation.
        **keys: `min` and `max` truncate it; `quantum` and `when` are as for `uniform`.

    Returns:
        The parameter's table, for `params`.
    """
    return _table(dist="normal", mean=mean, std=std, **keys)


def lognormal(mean: float = 0.0, std: float = 1.0, **keys: Unpack[RangeKeys]) -> Table:
    """Search a number whose natural logarithm is normally distributed.

    Args:
        mean: The mean of the logarithm. For values around 1e-3, give `math.log(1e-3)`.
        std: The standard deviation of the logarithm.
        **keys: `min` and `max` truncate the value itself; `quantum` and `when` are as for `uniform`.

    Returns:
        The parameter's table, for `params`.
    """
    return _table(dist="lognormal", mean=mean, std=std, **keys)


def beta(a: float, b: float, **keys: Unpack[RangeKeys]) -> Table:
    """Search a beta distribution.

    Args:
        a: Its first shape parameter.
        b: Its second shape parameter.
        **keys: It is stretched from `min` to `max`, which are 0 and 1 by default; `quantum` and `when` are as for
            `uniform`.

    Returns:
        The parameter's table, for `params`.
    """
    return _table(dist="beta", a=a, b=b, **keys)


def choice(
    options: Iterable[Any], *, weights: Iterable[float] | None = None, ordered: bool = False, when: str | None = None
) -> Table:
    """Search among some options. A plain list would compare them all instead, each in a cell of its own.

    Args:
        options: The values. An option may itself be a distribution.
        weights: One number for each option, which biases the draws.
        ordered: Whether neighbouring options are alike, as batch sizes are.
        when: An expression. Where it is false, the parameter is absent.

    Returns:
        The parameter's table, for `params`.

    Example:
        ```python
        params = {"weight_decay": besom.choice([0, besom.loguniform(1e-6, 1e-2)], weights=[1, 4])}
        ```
    """
    return _table(
        choice=list(options),
        weights=None if weights is None else list(weights),
        ordered=ordered or None,
        when=when,
    )


def grid(values: Iterable[Any], *, when: str | None = None) -> Table:
    """Make a cell of each value, as a plain list does, but under a condition.

    Args:
        values: The values to compare.
        when: An expression. Where it is false, the parameter is absent.

    Returns:
        The parameter's table, for `params`.
    """
    return _table(grid=list(values), when=when)


def value(value: Any, *, when: str | None = None) -> Table:
    """Pass a list or a dict as one value, where it would otherwise make cells or a group of parameters.

    Args:
        value: The value. It replaces that part of `base`, where a group would merge into it.
        when: An expression. Where it is false, the parameter is absent.

    Returns:
        The parameter's table, for `params`.
    """
    return {"value": value} | _table(when=when)


def expr(expression: str, *, when: str | None = None) -> Table:
    """Derive a value from other parameters.

    Args:
        expression: In Python's syntax, with parameters named by their dotted paths, as in "model.width // 64".
        when: An expression. Where it is false, the parameter is absent.

    Returns:
        The parameter's table, for `params`.
    """
    return _table(expr=expression, when=when)
