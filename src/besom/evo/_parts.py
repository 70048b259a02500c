"""Between D weights and K parts of equal length."""

from typing import Any

import numpy as np

from besom.evo._checks import Array, numbers, whole


def split(weights: Any, parts: int) -> Array:
    """Cut weights into parts of equal length, padding the end with zeros.

    Args:
        weights: An array whose last axis has D weights.
        parts: The number of parts, K. It is at most D.

    Returns:
        An array whose last two axes are (K, ⌈D/K⌉). It is a view if nothing had to be padded or converted.

    Raises:
        ValueError: If there are more parts than weights.
    """
    array = numbers("weights", weights)
    parts = whole("parts", parts, 1)
    if not array.ndim:
        raise ValueError("weights must have an axis to cut, not be one number")
    *others, size = array.shape
    if parts > size:
        raise ValueError(f"{size} weights cannot be cut into {parts} parts")
    if padding := -size % parts:
        array = np.concatenate([array, np.zeros((*others, padding), array.dtype)], axis=-1)
    return array.reshape(*others, parts, (size + padding) // parts)


def join(parts: Any, size: int) -> Array:
    """Undo `split`.

    Args:
        parts: An array whose last two axes are the parts and their length.
        size: The number of weights before the padding.

    Returns:
        An array whose last axis has `size` weights.

    Raises:
        ValueError: If the array is not a split of that many weights.
    """
    array = numbers("parts", parts)
    size = whole("size", size, 1)
    if array.ndim < 2 or not 0 <= array.shape[-2] * array.shape[-1] - size < array.shape[-2]:
        raise ValueError(f"an array of shape {array.shape} is not a split of {size} weights")
    return array.reshape(*array.shape[:-2], array.shape[-2] * array.shape[-1])[..., :size]
