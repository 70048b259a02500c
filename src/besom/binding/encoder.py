"""Python values into tagged ones, whose recorded form identifies a trial. See `binding.tags` for the forms."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import functools
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from besom.binding.records import (
    declares_fields,
    field_values,
    identifying_values,
    is_dataclass_or_model,
    is_mapping_class,
    is_namespace,
)
from besom.binding.tags import KIND, TYPE_KEY, key_text, kind_of, parts_of, recorded, tag
from besom.common.errors import InputError, brief
from besom.common.trees import LiteralTable

MOST_DEPTH = 50
MOST_VALUES = 2_000_000
CHARACTERS_A_VALUE = 20  # a long text counts as several values
MOST_BITS = 1023  # of an integer, so that it can stand where a float does

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_HALF_CHARACTER = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # the other surrogates stand for bytes of a file name
_LONGEST_LABEL = 1000
_LONGEST_KEY = 1000
_KEY_MARK = "\x01"


def _has_literal_field(cls: Any) -> bool:
    if dataclasses.is_dataclass(cls):
        hints = [field.type for field in dataclasses.fields(cls) if field.init]
    else:
        hints = [field.annotation for field in cls.model_fields.values()]
    return any(get_origin(hint) is Literal and len(get_args(hint)) == 1 for hint in hints)


class ValueEncoder:
    """Encodes values. One that neither JSON nor a tag can hold is kept in `objects`, and recorded by a label.

    Args:
        lenient: Label an object by its class, if nothing else about it is stable.
        text_keys: Turn the keys of tables into text, as JSON does.
        objects: Those of the sweep so far, which it adds to.
    """

    def __init__(self, lenient: bool = False, text_keys: bool = False, objects: dict[str, Any] | None = None) -> None:
        self.objects = {} if objects is None else objects
        self._lenient = lenient
        self._text_keys = text_keys
        self._left = MOST_VALUES

    def __call__(self, value: Any, key: str = "") -> Any:
        """Return the value's recorded form."""
        return recorded(self.encode(value, key))

    @property
    def labelled(self) -> dict[str, Any]:
        """The objects that recorded values need, where tags need them all."""
        return {label: value for label, value in self.objects.items() if not label.startswith(_KEY_MARK)}

    def encode(self, value: Any, key: str = "", depth: int = 0) -> Any:
        """Return a value's tagged form.

        Args:
            value: Any Python value.
            key: Its dotted path, for errors.
            depth: How deep it lies in the value that is being encoded.

        Raises:
            InputError: It is too large or too deep, or has no lasting name.
        """
        self._check(value, key, depth)
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, enum.Enum):
            return self._object(value, value.value if isinstance(value.value, str | int | float) else value.name)
        if is_dataclass_or_model(type(value)):
            name = {} if _has_literal_field(type(value)) else {TYPE_KEY: type(value).__name__}
            fields = LiteralTable(name | parts_of(self.encode(identifying_values(value), key, depth)))
            return self._object(value, recorded(fields), parts=fields)
        if isinstance(value, Mapping):
            return self._table(value, key, depth)
        if isinstance(value, list | tuple | range | Iterator):
            return self._sequence(value, key, depth)
        if isinstance(value, set | frozenset):
            items = sorted((self.encode(item, key, depth + 1) for item in value), key=_set_order)
            return tag("set" if isinstance(value, set) else "frozenset", recorded(items), parts=items)
        if hasattr(value, "tolist") and not isinstance(value, type):  # numpy, torch, JAX
            items = self.encode(value.tolist(), key, depth + 1)
            return self._object(value, recorded(items)) if isinstance(items, list) else items
        return self._scalar(value, key, depth)

    def encode_table(self, value: Any, key: str) -> Any:
        """Encode a base or a table of parameters, whose own class does not reach the target."""
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if is_dataclass_or_model(type(value)) or isinstance(value, str | list | int | float):
            tagged = self.encode(value, key)
            if kind_of(tagged) == "object":
                del self.objects[tagged["key"]]
            return parts_of(tagged)
        if hasattr(value, "items"):
            return self.encode(dict(value.items()), key)
        if declares_fields(type(value)) or (hasattr(value, "__dict__") and not callable(value)):
            return LiteralTable(parts_of(self.encode(field_values(value), key)))
        return self.encode(value, key)

    def _check(self, value: Any, key: str, depth: int) -> None:
        self._left -= 1 + (len(value) // CHARACTERS_A_VALUE if isinstance(value, str | bytes) else 0)
        if self._left < 0:
            counting = "long texts count as several, and YAML aliases each time"
            raise InputError(f"it holds over {MOST_VALUES:,} values ({counting}); use fewer", key)
        if isinstance(value, int) and value.bit_length() > MOST_BITS:
            raise InputError("the number is too large; keep it under 1e307, or put it in quotes", key)
        if isinstance(value, str) and not value.isascii() and _HALF_CHARACTER.search(value):
            raise InputError(f"{brief(value)} holds half of a character; write the character itself, without \\u", key)
        if depth > MOST_DEPTH:
            message = f"it is nested over {MOST_DEPTH} levels deep, or holds itself; flatten it"
            raise InputError(message, ".".join(key.split(".")[:3]))

    def _sequence(self, value: Any, key: str, depth: int) -> Any:
        items = [self.encode(item, key, depth + 1) for item in islice(value, MOST_VALUES + 1)]
        if type(value) is list or isinstance(value, Iterator):
            return items
        if not isinstance(value, tuple):
            return self._object(value, recorded(items), parts=items)
        plain = LiteralList(recorded(items))
        if type(value) is tuple:
            return tag("tuple", plain, parts=items)
        names = getattr(value, "_fields", None)
        return self._object(value, plain, parts=dict(zip(names, items, strict=True)) if names else items)

    def _table(self, table: Mapping[Any, Any], key: str, depth: int) -> Any:
        items = {}
        for name, item in table.items():
            if len(text := str(name)) > _LONGEST_KEY:
                raise InputError(f"the key {brief(text)} is over {_LONGEST_KEY:,} characters long; shorten it", key)
            self._left -= len(text) // CHARACTERS_A_VALUE
            items[name] = self.encode(item, f"{key}.{text}".lstrip("."), depth + 1 + text.count("."))
        if self._text_keys:
            return {key_text(name): item for name, item in items.items()}
        if all(type(name) is str for name in items) and items.keys().isdisjoint((TYPE_KEY, KIND)):
            is_plain = type(table) is dict or type(table).__module__.startswith("ruamel.")  # YAML's !!omap
            return items if is_plain else self._object(table, recorded(items), parts=items)
        plain: Any = {name: recorded(item) for name, item in items.items()}
        if not all(isinstance(name, str) for name in items):  # such as class weights: JSON would make text of its keys
            plain = repr(plain)
            self.objects[plain] = dict(table)
        names = ValueEncoder(lenient=True, objects=self.objects)
        return tag("table", plain, pairs=[[names.encode(name, key), item] for name, item in items.items()])

    def _scalar(self, value: Any, key: str, depth: int) -> Any:
        if isinstance(value, os.PathLike):
            text = os.fspath(value)
            return tag("path", text) if type(value) is type(Path()) else self._object(value, text)
        if isinstance(value, datetime.date | datetime.time):
            zone = getattr(value, "tzinfo", None)
            fits_in_text = isinstance(zone, datetime.timezone | None) and not getattr(value, "fold", 0)
            if type(value).__module__ == "datetime" and fits_in_text:
                return tag(type(value).__name__, value.isoformat())
            return self._object(value, value.isoformat())
        for kind in (str, int, float):
            if isinstance(value, kind):
                return self._object(value, kind(value))
        label = self._lasting_label(value, key)
        self.objects[label] = value
        if type(value) is bytes:
            return tag("bytes", label, text=value.hex())
        return self._object(value, label, **self._parts(value, key, depth))

    def _lasting_label(self, value: Any, key: str) -> str:
        label = _label(value)
        if _ADDRESS.search(label) or "<lambda>" in label or len(label) > _LONGEST_LABEL:
            if not self._lenient:
                remedy = "sweep over a name and look the object up in your function, or give its class a __repr__"
                raise InputError(f"{brief(label)} has no lasting name to identify a trial by; {remedy}", key)
            label = type(value).__name__
        return f"<{label}>"

    def _parts(self, value: Any, key: str, depth: int) -> dict[str, Any]:
        """Encode the parts of an object that is recorded by its label, in case the sweep sets something inside it."""
        cls = type(value)
        if declares_fields(cls) or is_namespace(cls):
            content: Any = field_values(value)
        elif is_mapping_class(cls):
            content = dict(value.items())
        elif cls.__name__ == "ListConfig":
            content = list(value)
        else:
            return {}
        with suppress(InputError):  # then it can only be passed whole
            return {"parts": parts_of(ValueEncoder(lenient=True, objects=self.objects).encode(content, key, depth))}
        return {}

    def _object(self, value: Any, plain: Any, **more: Any) -> Any:
        key = f"{_KEY_MARK}{len(self.objects)}"  # since two objects may have one label
        self.objects[key] = value
        return tag("object", plain, key=key, **more)


def size_of(value: Any) -> int:
    """Return how many values a plain value counts as."""
    if isinstance(value, dict):
        return sum(size_of(item) + len(name) // CHARACTERS_A_VALUE for name, item in value.items()) or 1
    if isinstance(value, list):
        return sum(map(size_of, value)) or 1
    return 1 + (len(value) // CHARACTERS_A_VALUE if isinstance(value, str) else 0)


class LiteralList(list[Any]):
    """A list that is one value and makes no cells, as a Python tuple is."""


def _set_order(item: Any) -> tuple[float, str]:
    plain = recorded(item)
    return (plain, "") if isinstance(plain, int | float) else (0, repr(plain))


def _label(value: Any) -> str:
    if isinstance(value, functools.partial):
        arguments = [*map(_label, value.args), *(f"{name}={_label(item)}" for name, item in value.keywords.items())]
        return f"{_label(value.func)}({', '.join(arguments)})"
    if callable(value) and hasattr(value, "__name__") and not getattr(value, "__closure__", None):
        module = getattr(value, "__module__", None)
        return str(value.__name__) if module in (None, "__main__", "builtins") else f"{module}.{value.__name__}"
    return repr(value)
