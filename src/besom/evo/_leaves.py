"""Arrays of numpy, torch and JAX. A framework is never imported: whoever has its arrays has loaded it."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_array(value: object) -> bool:
    """Tell whether a value is an array or array scalar of numpy, torch or JAX."""
    return (
        isinstance(value, np.ndarray | np.generic)
        or _is_instance(value, "torch", "Tensor")
        or _is_instance(value, "jax", "Array")
    )


def is_weight(value: Any) -> bool:
    """Tell whether a value is a float or an array of floats."""
    if not is_array(value):
        return isinstance(value, float)
    # By name, because numpy does not count bfloat16 and float8 as floating.
    return "float" in getattr(value.dtype, "name", str(value.dtype))


def to_numpy(value: Any) -> NDArray[Any]:
    """Return a value as a numpy array, with floats narrower than float32 widened to that."""
    if _is_instance(value, "torch", "Tensor"):
        value = value.detach().cpu()
        value = (value.float() if is_weight(value) and value.element_size() < 4 else value).numpy()
    elif isinstance(value, list | tuple):  # such as a loss for each member, each with its graph
        value = [item if isinstance(item, float | int) else to_numpy(item) for item in value]
    array = np.asarray(value)
    return array.astype(np.float32) if array.itemsize < 4 and is_weight(array) else array


def leaf_factory(leaf: Any) -> Callable[[NDArray[Any]], Any]:
    """Return the function that copies numbers into a leaf of this one's library, dtype and device."""
    if not is_array(leaf):
        return float
    dtype = leaf.dtype
    if _is_instance(leaf, "torch", "Tensor"):
        torch = sys.modules["torch"]
        device = leaf.device
        needs_grad = leaf.requires_grad
        if isinstance(leaf, torch.nn.Parameter):
            return lambda values: torch.nn.Parameter(torch.tensor(values, dtype=dtype, device=device), needs_grad)
        return lambda values: torch.tensor(values, dtype=dtype, device=device, requires_grad=needs_grad)
    if _is_instance(leaf, "jax", "Array"):
        # An uncommitted array must stay so, or it could no longer meet data on other devices.
        sharding = leaf.sharding if leaf.committed else None
        jax = sys.modules["jax"]
        return lambda values: jax.device_put(values.astype(dtype), sharding)
    if isinstance(leaf, np.generic):
        return lambda values: values.astype(dtype)[()]
    return lambda values: values.astype(dtype)
