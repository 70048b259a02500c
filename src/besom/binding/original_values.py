"""The values of a sweep as the user gave them, and the way back to them from a trial's recorded parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from besom.binding.tags import TYPE_KEY, key_text, kind_of, parts_of, plain_of, recorded, tag
from besom.common.hashing import exact_text
from besom.common.trees import MISSING, Tree, flatten, indexed, join


def untyped_text(plain: Any) -> str:
    """Return text that is equal for recorded values that a target with no types could not tell apart."""
    return exact_text(untyped(plain))


def untyped(plain: Any) -> Any:
    """Return a recorded value without the names of its classes."""
    if isinstance(plain, dict):
        return {name: untyped(item) for name, item in plain.items() if name != TYPE_KEY}
    return plain


def expand_objects(value: Any, wanted: Callable[[str, Any], bool], path: str = "") -> Any:
    """Return a tagged value's recorded form, with the parts of some objects in place of their labels.

    Args:
        value: The tagged value.
        wanted: Says from an object's path and recorded form whether its parts are needed.
        path: The value's own path.
    """
    parts = parts_of(value)
    is_table = isinstance(plain_of(value), dict)
    if kind_of(value) and not is_table and not wanted(path, value["plain"]):
        return value["plain"]
    if isinstance(parts, dict):
        return type(parts)({name: expand_objects(item, wanted, join(path, name)) for name, item in parts.items()})
    if isinstance(parts, list):
        return [expand_objects(item, wanted, join(path, index)) for index, item in indexed(parts).items()]
    return parts


@dataclass
class OriginalValues:
    """Tagged values, by where the sweep sets them. It is empty if JSON holds them all.

    Attributes:
        base: The tagged base, or MISSING.
        swept: The values of the parameters, by path and then by `untyped_text`.
    """

    base: Any = MISSING
    swept: dict[str, dict[str, Any]] = field(default_factory=dict)

    def tagged(self, params: Tree) -> Tree:
        """Return a trial's recorded parameters, tagged."""
        if self.base is MISSING and not self.swept:
            return params
        return self._tagged(params, self.base, "")  # type: ignore[no-any-return]

    def tags(self) -> Iterator[tuple[str, Any]]:
        """Yield every tag, with its path."""
        yield from _tags_in(self.base, "")
        for path, options in self.swept.items():
            for option in options.values():
                yield from _tags_in(option, path)

    def _tagged(self, value: Any, given: Any, path: str) -> Any:
        if path in self.swept:
            given = self._source(value, given, self.swept[path])
        if not isinstance(value, dict | list):
            return given if kind_of(given) and exact_text(given["plain"]) == exact_text(value) else value
        parts = parts_of(given)
        if isinstance(value, list):
            below = list(parts.values()) if isinstance(parts, dict) else parts
            below = indexed(below) if isinstance(below, list) else {}
        else:
            below = parts if isinstance(parts, dict) else {}
        items = indexed(value) if isinstance(value, list) else value
        inner = {name: self._tagged(item, below.get(name, MISSING), join(path, name)) for name, item in items.items()}
        return _in_tag(given, value, list(inner.values()) if isinstance(value, list) else inner)

    def _source(self, value: Any, below: Any, options: dict[str, Any]) -> Any:
        """Return the tagged value that a recorded one came from: one of a path's options, or the one below."""
        if (option := options.get(untyped_text(value), MISSING)) is not MISSING:
            return option
        if not isinstance(value, dict):
            return below
        # A table may have gained defaults, or values that the sweep sets inside it.
        leaves = flatten(value)

        def agreement(candidate: Any) -> int:
            own = flatten(plain_of(candidate))
            return sum(-1 if path not in leaves else leaves[path] == item for path, item in own.items())

        tables = [each for each in (*options.values(), below) if isinstance(plain_of(each), dict)]
        return max(tables, key=agreement, default=below)


def _in_tag(given: Any, value: Any, parts: Any) -> Any:
    """Return the parts, in the kind of container that was given."""
    kind = kind_of(given)
    if kind == "table" and isinstance(parts, dict):
        return tag(kind, value, pairs=_pairs(given, parts))
    if kind in ("tuple", "set", "frozenset") and isinstance(parts, list):
        return tag(kind, value, parts=parts)
    if kind == "object" and isinstance(parts_of(given), dict | list):
        changed = untyped_text(value) != untyped_text(given["plain"])
        return tag(kind, value, key=given["key"], changed=changed, **({} if parts == value else {"parts": parts}))
    return parts


def _pairs(table: Any, parts: Tree) -> list[list[Any]]:
    keys = {key_text(recorded(key)): key for key, _ in table["pairs"]}
    numbered = all(type(key) is int for key in keys.values())
    own_class = {name: item for name, item in parts_of(table).items() if name == TYPE_KEY}

    def new_key(name: str) -> Any:
        return int(name) if numbered and name.isascii() and name.isdigit() else name

    return [[keys.get(name, new_key(name)), item] for name, item in (own_class | parts).items()]


def _tags_in(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if kind_of(value):
        yield path, value
    parts = parts_of(value)
    items = indexed(parts) if isinstance(parts, list) else parts
    for name, item in items.items() if isinstance(items, dict) else ():
        yield from _tags_in(item, join(path, name))
