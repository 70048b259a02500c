"""Tagged values as a program can take them: in a file, or as the words of a command line."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from besom.binding.tags import TYPE_KEY, decode, is_opaque, key_text, kind_of, parts_of, plain_of, recorded
from besom.binding.templates import as_text

_HYDRA_WORD = re.compile(r"(?!(true|false|null|inf|nan)$)[A-Za-z_/][\w./\-]*", re.IGNORECASE | re.ASCII)


def portable(value: Any, objects: Mapping[str, Any], kinds: Collection[str] = ()) -> Any:
    """The value in Python's own types. Tags of these `kinds` are decoded, and the others become what JSON can hold."""
    kind = kind_of(value)
    if kind == "labelled":
        return portable(value["value"], objects, kinds)
    if kind == "table":
        table = {}
        for key, item in value["pairs"]:
            name = portable(key, objects, ("tuple",)) if kind in kinds else key_text(recorded(key))
            table[name] = portable(item, objects, kinds)
        return table
    if kind in kinds and kind != "tuple":
        return decode(value, objects)
    if is_opaque(value):
        return str(decode(value, objects))
    parts = parts_of(value)
    if isinstance(plain_of(value), list) or isinstance(parts, list):
        items = [portable(item, objects, kinds) for item in (parts.values() if isinstance(parts, dict) else parts)]
        return tuple(items) if kind == "tuple" and kind in kinds else items
    if isinstance(parts, dict):
        return {name: portable(item, objects, kinds) for name, item in parts.items() if name != TYPE_KEY}
    return parts


def json_text(value: Any, objects: Mapping[str, Any]) -> str:
    """Text as it is, and the rest as JSON. A table whose keys JSON would change is written as Python writes it."""
    if kind_of(value) == "table" and isinstance(value["plain"], str):
        return python_text(value, objects)
    return as_text(portable(value, objects))


def python_text(value: Any, objects: Mapping[str, Any]) -> str:
    """Text as it is, and the rest as ast.literal_eval reads it."""
    plain = portable(value, objects, ("table", "tuple", "set", "bytes"))
    return plain if isinstance(plain, str) else repr(plain)


def hydra_text(value: Any, objects: Mapping[str, Any]) -> str:
    """In the grammar of Hydra's overrides."""
    return _hydra_value(portable(value, objects, ("table",)))


def _hydra_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_hydra_quoted, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{_hydra_key(name)}:{_hydra_quoted(item)}' for name, item in value.items())}}}"
    if isinstance(value, str) and not _HYDRA_WORD.fullmatch(value):
        return _hydra_quoted(value)
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else as_text(value)


def _hydra_key(name: Any) -> str:
    """Hydra takes no quotes around a key."""
    return re.sub(r"([\\()\[\]{}:=, \t])", r"\\\1", name) if isinstance(name, str) else _hydra_value(name)


def _hydra_quoted(value: Any) -> str:
    if not isinstance(value, str):
        return _hydra_value(value)
    # In Hydra's grammar a backslash escapes only where it comes before a quote.
    doubled = re.sub(r'(\\+)(?="|\Z)', r"\1\1", value)
    return '"' + doubled.replace('"', '\\"') + '"'


Spelling = Callable[[str, Any, Mapping[str, Any]], list[str]]
"""From a parameter's path, its tagged value and the sweep's objects, to its arguments."""


def _json_option(path: str, value: Any, objects: Mapping[str, Any]) -> list[str]:
    return [f"--{path}={json_text(value, objects)}"]


def _python_option(path: str, value: Any, objects: Mapping[str, Any]) -> list[str]:
    return [f"--{path}={python_text(value, objects)}"]


def _flag(path: str, value: Any, objects: Mapping[str, Any]) -> list[str]:
    if isinstance(value, bool):
        return [f"--{path}"] if value else []
    return _json_option(path, value, objects)


def _click_flag(path: str, value: Any, objects: Mapping[str, Any]) -> list[str]:
    if isinstance(value, bool):
        return [f"--{path}" if value else f"--no-{path}"]
    return _json_option(path, value, objects)


def _argparse_flag(path: str, value: Any, objects: Mapping[str, Any]) -> list[str]:
    if isinstance(items := portable(value, objects), list):
        return [f"--{path}", *map(as_text, items)]
    return _click_flag(path, value, objects)


def _tyro_flag(path: str, value: Any, objects: Mapping[str, Any]) -> list[str]:
    if value is False:
        group, dot, name = path.rpartition(".")
        return [f"--{group}{dot}no-{name}"]
    if value is None:
        return [f"--{path}=None"]
    return _argparse_flag(path, value, objects)


def _override(path: str, value: Any, objects: Mapping[str, Any]) -> list[str]:
    return [f"{path}={hydra_text(value, objects)}"]


#: For each field of a command that stands for all parameters, its styles.
EXPANSIONS: dict[str, dict[str, Spelling]] = {
    "args": {"": _json_option, "json": _json_option, "python": _python_option},
    "flags": {"": _flag, "argparse": _argparse_flag, "click": _click_flag, "tyro": _tyro_flag},
    "overrides": {"": _override},
}
