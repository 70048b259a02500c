"""Nested dicts of plain values, addressed by dotted paths."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from besom.common.errors import InputError, brief

Tree = dict[str, Any]


class _Missing:
    def __reduce__(self) -> str:
        return "MISSING"  # so that it is still the same one after pickling


MISSING: Final[Any] = _Missing()


class LiteralTable(dict[str, Any]):
    """A table that replaces what lies beneath it, where a plain dict would merge into it."""


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Tree:
    """Return a tree's leaves by dotted path. An empty table is a leaf."""
    flat: Tree = {}
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def lookup(tree: Any, path: str, default: Any = MISSING) -> Any:
    """Return the value at a dotted path. Keys that themselves hold dots are found too."""
    while isinstance(tree, (dict, list)):
        if isinstance(tree, list):
            tree = indexed(tree)
        if path in tree:
            return tree[path]
        head, dot, path = path.partition(".")
        if not dot:
            break
        tree = tree.get(head)
    return default


def indexed(items: list[Any]) -> Tree:
    """Return a list as a table, in which a path can name an item."""
    return {str(index): item for index, item in enumerate(items)}


def with_value(tree: Tree, path: str, value: Any) -> Tree:
    """Return a copy of the tree with `value` at `path`. MISSING removes the path. Untouched branches are shared."""
    copy = type(tree)(tree)
    head, dot, rest = path.partition(".")
    if dot and path not in tree:
        branch = tree.get(head)
        if isinstance(branch, dict) or value is not MISSING:
            copy[head] = with_value(branch if isinstance(branch, dict) else {}, rest, value)
    elif value is MISSING:
        copy.pop(path, None)
    else:
        copy[path] = value
    return copy


def nest(flat: Mapping[str, Any]) -> Tree:
    """Return the tree of some dotted keys. A longer path is set inside the value of a shorter one."""
    tree = {path: value for path, value in flat.items() if "." not in path}
    for path in sorted((path for path in flat if "." in path), key=lambda path: path.count(".")):
        outer = path
        while outer := outer.rpartition(".")[0]:
            if outer in flat and not isinstance(flat[outer], dict | None):
                raise InputError(f"it lies inside {outer}, which is set to {brief(flat[outer])}; remove one", path)
        tree = with_value(tree, path, flat[path])
    return tree


def join(path: str, name: str) -> str:
    """Return the dotted path of a name inside a path, which may be empty."""
    return f"{path}.{name}" if path else name


def is_within(path: str, ancestor: str) -> bool:
    """Whether a path is the ancestor, or lies inside it."""
    return path == ancestor or path.startswith(ancestor + ".")


def overlaps(one: str, other: str) -> bool:
    """Whether two paths are the same, or one lies inside the other."""
    return is_within(one, other) or is_within(other, one)


def is_number(value: object) -> bool:
    """Whether a value is an int or a float, and no bool."""
    return isinstance(value, (int, float)) and not isinstance(value, bool)
