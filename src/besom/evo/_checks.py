"""Checks of arguments, each with a message that names the argument."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from besom.evo._leaves import to_numpy

Array = NDArray[Any]


def whole(name: str, value: object, least: int) -> int:
    """Return the argument as an int, if it is an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def real(name: str, value: object, interval: str) -> float:
    """Return the argument as a float, if it lies in an interval that is written as in mathematics, such as "(0, 1]"."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    low, high = map(float, interval[1:-1].split(","))
    on_open_end = (number == low and interval[0] == "(") or (number == high and interval[-1] == ")")
    if math.isnan(number) or on_open_end or not low <= number <= high:
        raise ValueError(f"{name} must be in {interval}, not {value}")
    return number


def one_of(name: str, value: object, *options: object) -> None:
    """Refuse an argument that is not one of the options, in both type and value."""
    if not any(isinstance(value, type(option)) and value == option for option in options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")


def numbers(name: str, value: object) -> Array:
    """Return it as an array: float32 if it is that or narrower, else float64. It is copied only if needed."""
    try:
        array = to_numpy(value)
    except ValueError:
        raise ValueError(f"{name} must be an array of real numbers, but its rows differ in shape") from None
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must be an array of real numbers, not a {type(value).__name__} of {array.dtype}")
    narrow = array.dtype.kind == "f" and array.itemsize <= 4
    return array.astype(np.float32 if narrow else np.float64, copy=False)


def vector(name: str, value: object, size: int | None = None) -> Array:
    """Return the argument as `numbers` does, if it has one axis, of `size` numbers if that is given."""
    hint = "; Layout.flatten makes one from a tree"
    try:
        array = numbers(name, value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{error}{hint}") from None
    if array.ndim != 1:
        raise ValueError(f"{name} must be a vector, not of shape {array.shape}{hint}")
    if size is not None and array.size != size:
        raise ValueError(f"{name} must have {size} numbers, not {array.size}")
    return array


def finite(name: str, array: Array) -> Array:
    """Return the array, if it holds no NaN or infinity."""
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but has NaN or infinity")
    return array
