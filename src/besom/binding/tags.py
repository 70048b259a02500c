"""Tagged values: JSON that keeps the types which the user gave.

A value has three forms. The user gives a Python value. The journal holds its *recorded* form, which is plain JSON and
identifies the trial: there a tuple is a list, and a path is text. A job carries its *tagged* form, in which each part
that JSON would change stands in a tag. `binding.encoder` makes tagged values; `recorded` and `decode` give the others.
"""

from __future__ import annotations

import copy
import datetime
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from besom.binding.records import construct, declares_fields, is_mapping_class, is_namespace
from besom.common.trees import MISSING, LiteralTable, indexed

TYPE_KEY = "_type_"  # names the class of a table, where no Literal field does
KIND = "\x01kind"

_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "path": Path,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "time": datetime.time.fromisoformat,
    "bytes": bytes.fromhex,
}
_FROM_ITEMS: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "set": set, "frozenset": frozenset}


def tag(kind: str, plain: Any, **more: Any) -> dict[str, Any]:
    """Make a tagged value.

    Args:
        kind: A key of the tables above; "table" for a dict whose keys JSON cannot hold; "object"; or
            "labelled", for a `value` that is recorded by a label because another is recorded as it would be.
        plain: Its recorded form.
        **more: `parts`, its tagged items or fields; `pairs`, a table's tagged keys and values; `text`, where that is
            not the recorded form; `key`, an object's place in the sweep's objects; and `changed`, if the sweep has
            set some of that object's parts.
    """
    return {KIND: kind, "plain": plain, **more}


def kind_of(value: Any) -> str:
    """Return a tag's kind, or "" for a value that is not a tag."""
    return value.get(KIND, "") if isinstance(value, dict) else ""


def plain_of(value: Any) -> Any:
    """Return a tag's recorded form. Any other value is returned as it is, with the tags inside it."""
    return value["plain"] if kind_of(value) else value


def is_opaque(value: Any) -> bool:
    """Return whether a value stands for an object of which only a label is known."""
    is_label = kind_of(value) in ("object", "bytes") and str(value["plain"]).startswith("<")
    return is_label and "parts" not in value


def has_tags(value: Any) -> bool:
    """Return whether a value is a tag, or holds one."""
    if isinstance(value, dict):
        return KIND in value or any(map(has_tags, value.values()))
    return isinstance(value, list) and any(map(has_tags, value))


def recorded(value: Any) -> Any:
    """Return the form of a tagged value that the journal holds."""
    if kind_of(value):
        return value["plain"]
    if isinstance(value, dict):
        table = {name: recorded(item) for name, item in value.items()}
        return LiteralTable(table) if isinstance(value, LiteralTable) else table
    if isinstance(value, list):
        return [recorded(item) for item in value]
    return value


def key_text(key: Any) -> str:
    """Return a table's key as a dotted path names it."""
    return str(key).lower() if isinstance(key, bool) else str(key)


def parts_of(value: Any) -> Any:
    """Return a tag's items as a list, or its fields as a dict. Any other value is returned as it is."""
    if not kind_of(value):
        return value
    if "value" in value:
        return parts_of(value["value"])
    if "pairs" in value:
        return {key_text(recorded(key)): item for key, item in value["pairs"]}
    return value.get("parts", value["plain"])


def leaves(tree: Any, prefix: str = "") -> dict[str, Any]:
    """Return a tagged table's values by dotted path, as `flatten` gives those of its recorded form."""
    flat = {}
    for name, item in parts_of(tree).items():
        if isinstance(plain_of(item), dict) and plain_of(item):
            flat.update(leaves(item, f"{prefix}{name}."))
        else:
            flat[prefix + name] = item
    return flat


def tagged_at(tree: Any, path: str) -> Any:
    """Return the tagged value at a dotted path, or MISSING."""
    while isinstance(parts := parts_of(tree), dict | list):
        if isinstance(parts, list):
            parts = indexed(parts)
        elif isinstance(plain_of(tree), list):  # a named tuple
            parts = indexed(list(parts.values())) | parts
        if path in parts:
            return parts[path]
        head, dot, path = path.partition(".")
        if not dot:
            break
        tree = parts.get(head)
    return MISSING


def decode(value: Any, objects: Mapping[str, Any]) -> Any:
    """Return the value as the user gave it. Its containers are new, so that a trial may change them."""
    kind = kind_of(value)
    if kind in _FROM_TEXT:
        return _FROM_TEXT[kind](value.get("text", value["plain"]))
    if kind in _FROM_ITEMS:
        return _FROM_ITEMS[kind](decode(value["parts"], objects))
    if kind == "table":
        return {decode(key, objects): decode(item, objects) for key, item in value["pairs"]}
    if kind == "labelled":
        return decode(value["value"], objects)
    if kind == "object":
        return _decode_object(value, objects)
    if isinstance(value, dict):
        return {name: decode(item, objects) for name, item in value.items() if name != TYPE_KEY}
    if isinstance(value, list):
        return [decode(item, objects) for item in value]
    # An expression may have copied an object's label to a path that has no tag.
    return objects.get(value, value) if isinstance(value, str) else value


def _decode_object(value: dict[str, Any], objects: Mapping[str, Any]) -> Any:
    original = objects[value["key"]]
    if not value.get("changed"):
        is_container = isinstance(value["plain"], dict | list)
        return copy.deepcopy(original) if is_container else original
    cls = type(original)
    parts = decode(parts_of(value), objects)
    if declares_fields(cls):
        return construct(cls, parts) if isinstance(parts, dict) else cls(*parts)
    if is_namespace(cls):
        return cls(**parts)
    if is_mapping_class(cls):
        table = copy.deepcopy(original)
        table.update(parts)
        return table
    if hasattr(original, "__array__"):
        library = sys.modules[cls.__module__.partition(".")[0]]
        return library.asarray(parts) if hasattr(library, "asarray") else parts
    return parts
