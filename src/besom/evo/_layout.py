"""Between a nested tree of weights and one vector."""

import copy
import dataclasses
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from besom.evo._checks import Array, vector
from besom.evo._leaves import is_array, is_weight, leaf_factory, to_numpy

Children = dict[Any, Any]


class Layout:
    """A layout converts between a nested tree of weights and one vector.

    A tree is made of dicts, lists, tuples, dataclasses and JAX pytrees, with arrays of numpy, torch or JAX. Its
    floating-point leaves are the weights, in the sorted order of their keys. Other leaves are carried along.

    Args:
        tree: The tree whose structure is recorded. For a torch module, pass its `state_dict()`.

    Attributes:
        size: The number of weights.

    Raises:
        TypeError: If the tree holds complex numbers, or an object that cannot be taken apart.
        ValueError: If it has no floating-point weights.

    Example:
        ```python
        layout = evo.Layout({"matrix": np.zeros((3, 4)), "bias": np.zeros(4)})
        tree = layout.restore(np.ones(layout.size))
        vector = layout.flatten(tree)
        ```
    """

    def __init__(self, tree: Any) -> None:
        self._places: dict[str, tuple[slice, tuple[int, ...]]] = {}
        self._dtype: Any = np.float32
        self.size = 0
        for path, leaf in _weights(tree):
            shape = tuple(np.shape(leaf))
            self._places[path] = slice(self.size, self.size + math.prod(shape)), shape
            self.size += math.prod(shape)
            if not is_array(leaf) or leaf.dtype.itemsize > 4:
                self._dtype = np.float64
        if not self.size:
            raise ValueError("the tree has no floating-point weights")
        self._build = self._builder(tree, "tree")

    def flatten(self, tree: Any) -> Array:
        """Copy a tree's weights into one vector.

        Args:
            tree: A tree with the keys and shapes of the first.

        Returns:
            A new vector. It is float64 if the first tree had a float64 leaf or a Python float, and else float32.

        Raises:
            ValueError: If a key or a shape does not match.
        """
        leaves = dict(_weights(tree))
        if unmatched := leaves.keys() ^ self._places.keys():
            path = min(unmatched)
            raise ValueError(f"{path} is not in the layout" if path in leaves else f"the weights {path} are missing")
        flat = np.empty(self.size, self._dtype)
        for path, (place, shape) in self._places.items():
            values = to_numpy(leaves[path])
            if values.shape != shape:
                raise ValueError(f"{path} has shape {values.shape}, but the layout has {shape}")
            flat[place] = values.ravel()
        return flat

    def restore(self, weights: Any) -> Any:
        """Build a tree from a vector of weights.

        Args:
            weights: A vector of `size` numbers.

        Returns:
            A new tree with the first one's containers, libraries, shapes, dtypes and devices.

        Raises:
            ValueError: If the vector has another size.
        """
        return self._build(vector("weights", weights, self.size))

    def _builder(self, node: Any, path: str) -> Callable[[Array], Any]:
        if path in self._places:
            place, shape = self._places[path]
            make = leaf_factory(node)
            return lambda flat: make(flat[place].reshape(shape))
        unpacked = _unpack(node, path)
        if unpacked is None:
            kept = copy.deepcopy(node)  # a counter in a state_dict goes on changing in place
            return lambda flat: copy.deepcopy(kept)
        children, repack = unpacked
        builders = {key: self._builder(child, f"{path}[{key!r}]") for key, child in children.items()}
        return lambda flat: repack({key: build(flat) for key, build in builders.items()})


def _weights(node: Any, path: str = "tree") -> Iterator[tuple[str, Any]]:
    unpacked = _unpack(node, path)
    if unpacked is not None:
        children, _ = unpacked
        # Sorted, so that all sides agree however their dicts were filled; jax.jit reorders them too.
        for key in sorted(children, key=lambda key: (0, key) if isinstance(key, int) else (1, str(key))):
            yield from _weights(children[key], f"{path}[{key!r}]")
    elif is_weight(node):
        yield path, node


def _unpack(node: Any, path: str) -> tuple[Children, Callable[[Children], Any]] | None:
    """Return a container's children and a function that makes its like from new ones, or None for a leaf."""
    kind: Any = type(node)
    if isinstance(node, complex) or (is_array(node) and "complex" in str(node.dtype)):
        raise TypeError(f"{path} is complex, and weights must be real")
    if isinstance(node, np.ndarray) and node.dtype == object and any(map(is_weight, node.flat)):
        raise TypeError(f"{path} is an array of objects that holds weights; pass it as a list")
    if is_array(node) or node is None or isinstance(node, float | int | str | bytes):
        return None
    if isinstance(node, dict):
        empty = copy.copy(node)  # keeps a defaultdict's factory and a state_dict's metadata
        empty.clear()
        return dict(node), lambda children: _filled(empty, children, kind.__setitem__)
    if isinstance(node, list | tuple):
        make = getattr(kind, "_make", kind)
        return dict(enumerate(node)), lambda children: make(children.values())
    jax = sys.modules.get("jax")
    if jax and not jax.tree_util.all_leaves([node]):
        items, definition = jax.tree_util.tree_flatten_with_path(node)
        keyed = {jax.tree_util.keystr(keys): item for keys, item in items}
        return keyed, lambda children: definition.unflatten(children.values())
    if isinstance(node, Mapping):
        return dict(node), kind
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        fields = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
        return fields, lambda children: _filled(node, children, object.__setattr__)
    if hasattr(node, "state_dict"):
        raise TypeError(f"{path} is a {kind.__name__}; pass its state_dict()")
    if callable(node):
        return None
    raise TypeError(f"{path} is a {kind.__name__}, not an array or a dict, list, tuple or dataclass of arrays")


def _filled(model: Any, children: Children, put: Callable[[Any, Any, Any], None]) -> Any:
    node = copy.copy(model)
    for key, child in children.items():
        put(node, key, child)
    return node
