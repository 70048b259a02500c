"""Building the object that a function receives, from a bound configuration."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from besom.binding import records
from besom.binding.coercion import pick_member, rebind
from besom.binding.encoder import ValueEncoder
from besom.binding.original_values import untyped
from besom.binding.rebuilding import compounding_fields
from besom.binding.shapes import Shape, Signature
from besom.binding.tags import TYPE_KEY, decode, has_tags, kind_of, parts_of, plain_of, recorded
from besom.common.errors import InputError, brief
from besom.common.hashing import exact_text
from besom.common.trees import MISSING, Tree

_IN_FIELD = "in the config's field "


def build(signature: Signature, tree: Tree, objects: Mapping[str, Any]) -> Any:
    """Build a function's config. The classes' own checks run, and what they raise is passed on.

    Args:
        signature: What the function takes.
        tree: A trial's tagged parameters.
        objects: The objects that tags stand for.
    """
    shape = signature.shape
    if shape.kind == "any" and shape.cls is None and not shape.parts:  # a config without a type
        return decode(tree, objects)
    return _Builder(signature.classes, objects).build(shape, tree, MISSING)


def failing_fields(error: BaseException) -> list[str]:
    """Return the fields that lead to the record whose class raised this in `build`."""
    notes = reversed(getattr(error, "__notes__", []))
    return [note.removeprefix(_IN_FIELD) for note in notes if note.startswith(_IN_FIELD)]


class Group(dict[str, Any]):
    """A table inside a Namespace. Code that was written for one may read it by key or by attribute."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _as_group(value: Any) -> Any:
    if type(value) is dict and all(isinstance(name, str) for name in value):
        return Group({name: _as_group(item) for name, item in value.items()})
    return value


class _Builder:
    """Builds the values of one config."""

    def __init__(self, classes: list[Any], objects: Mapping[str, Any]) -> None:
        self._classes = classes
        self._objects = objects

    def build(self, shape: Shape, value: Any, default: Any) -> Any:
        """Build a tagged value as a shape says. `default` is the object that it replaces, or MISSING."""
        cls: Any = None if shape.cls is None else self._classes[shape.cls]
        plain = plain_of(value)
        parts = parts_of(value)
        items = list(parts.values()) if isinstance(parts, dict) else parts
        match shape.kind:
            case "record" if kind_of(value) == "object" and self._is_as_given(value, cls):
                # Building it again would repeat its __post_init__.
                return decode(value | {"changed": False}, self._objects)
            case "record" if isinstance(plain, dict):
                return self._record(shape, cls, parts, default)
            case "record" if isinstance(plain, list):
                return self._record(shape, cls, dict(zip(shape.fields, items, strict=False)), MISSING)
            case "union":
                return self.build(self._member(shape, value), value, default)
            case "list" if isinstance(plain, list):
                maker = cls or (tuple if kind_of(value) == "tuple" else list)
                return maker(self.build(shape.parts[0], item, MISSING) for item in items)
            case "tuple" if isinstance(plain, list):
                return tuple(self.build(part, item, MISSING) for part, item in zip(shape.parts, items, strict=True))
            case "dict" if isinstance(plain, dict) and kind_of(value) != "table":
                return {name: self.build(shape.parts[0], item, MISSING) for name, item in parts.items()}
            case "literal" | "enum" if plain in shape.options:
                texts = list(map(exact_text, shape.options))
                return cls[texts.index(exact_text(plain)) if exact_text(plain) in texts else shape.options.index(plain)]
            case "path" if isinstance(plain, str):
                return cls(plain)
            case "float" if type(plain) is int:
                return float(plain)
            case "bool" | "int" | "float" | "str" if kind_of(value):
                return plain
            case "any" if shape.parts and isinstance(parts, dict):
                return self._table(shape.parts[0], shape.parts[1], value)
            case "any" if cls and isinstance(plain, dict) and kind_of(value) != "object":
                return _from_table(cls, decode(value, self._objects))
        return decode(value, self._objects)

    def _is_as_given(self, value: Any, cls: Any) -> bool:
        original = self._objects[value["key"]]
        if not isinstance(original, cls):
            return False
        if not value.get("changed"):
            return True
        # Only a whole number may have become a float, which is not worth a __post_init__ that changes more.
        is_equal = untyped(ValueEncoder(lenient=True)(original)) == untyped(value["plain"])
        return is_equal and bool(compounding_fields(original))

    def _field(self, name: str, shape: Shape, value: Any, default: Any) -> Any:
        try:
            return self.build(shape, value, default)
        except Exception as error:
            error.add_note(_IN_FIELD + name)
            raise

    def _record(self, shape: Shape, cls: Any, value: Tree, default: Any) -> Any:
        arguments = {}
        for written, item in value.items():
            name = shape.field_named(written)
            if name is None:
                if written != TYPE_KEY:
                    arguments[written] = decode(item, self._objects)
                continue
            field = shape.fields[name]
            if type(default) is cls:
                # The enclosing record's default may hold objects that only it can supply.
                inherited = records.field_values(default)[name]
                unchanged = _same(ValueEncoder(lenient=True)(inherited), item)
                arguments[name] = inherited if unchanged else self._field(written, field.shape, item, inherited)
            elif not (field.default and _same(field.default[0], item)):
                has_parts = field.default and isinstance(item, dict)
                inner = records.record_fields(cls)[name].make_default() if has_parts else MISSING
                arguments[name] = self._field(written, field.shape, item, inner)
        return records.construct(cls, arguments)

    def _table(self, key_shape: Shape, value_shape: Shape, value: Any) -> dict[Any, Any]:
        """Build a dict whose keys are declared as something other than text, the only keys of TOML and JSON."""
        pairs = value["pairs"] if kind_of(value) == "table" else parts_of(value).items()
        return {self._key(key_shape, key): self.build(value_shape, item, MISSING) for key, item in pairs}

    def _key(self, shape: Shape, key: Any) -> Any:
        if not isinstance(key, str) or shape.kind == "any":
            return decode(key, self._objects)
        for reading in (key, _literal(key)):
            try:
                return self.build(shape, rebind(shape, reading), MISSING)
            except InputError:
                continue
        raise ValueError(f"the key {brief(key)} is not of the type that the field declares for its keys")

    def _member(self, union: Shape, value: Any) -> Shape:
        plain = recorded(value)
        members = [member for member in union.parts if member.kind == "record"]
        if isinstance(plain, dict) and members:
            return pick_member(members, plain)
        for member in union.parts:
            if member.kind in ("literal", "enum") and plain in member.options:
                return member
        kinds = {"str": ("str", "path"), "list": ("list", "tuple", "record"), "dict": ("dict",)}
        fitting = [
            member
            for kind in kinds.get("list" if isinstance(plain, list) else type(plain).__name__, ())
            for member in union.parts
            if member.kind == kind and _has_room(member, plain)
        ]
        as_given = [member for member in fitting if self._tag_kind(member) == kind_of(value)]
        unchecked = [member for member in union.parts if member.kind == "any"]
        if kind_of(value) and not as_given and unchecked:
            return unchecked[0]
        return next(iter([*as_given, *fitting, *unchecked]), Shape())

    def _tag_kind(self, member: Shape) -> str:
        """Return the tag that a value of this member's type has."""
        if member.kind == "list" and member.cls is not None and self._classes[member.cls] is not list:
            return str(self._classes[member.cls].__name__)
        return {"path": "path", "tuple": "tuple", "record": "object"}.get(member.kind, "")


def _has_room(member: Shape, plain: Any) -> bool:
    if member.kind == "record":
        return member.positional
    return member.kind != "tuple" or len(member.parts) == len(plain)


def _same(default: Any, value: Any) -> bool:
    """A tagged value is never taken for the default, which may be of another type."""
    return not has_tags(value) and exact_text(default) == exact_text(value)


def _literal(text: str) -> Any:
    try:
        value = ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
    except (ValueError, SyntaxError):
        return text
    return list(value) if isinstance(value, tuple) else value


def _from_table(cls: Any, table: Tree) -> Any:
    """Build an instance of a class that declares no fields."""
    if isinstance(table, cls):
        return table
    if records.is_namespace(cls):
        return cls(**_as_group(table))
    if cls.__name__ == "DictConfig":
        return cls(table, flags={"allow_objects": True})
    if records.is_mapping_class(cls):
        return cls(table)
    return records.construct(cls, table)
