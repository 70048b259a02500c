"""Tagged values as a program can take them: in a file, or as the words of a command line."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from typing import Any

from besom.binding.script_options import ScriptOptions
from besom.binding.tags import TYPE_KEY, decode, is_opaque, key_text, kind_of, parts_of, plain_of, recorded
from besom.binding.templates import as_text

_HYDRA_WORD = re.compile(r"(?!(true|false|null|inf|nan)$)[A-Za-z_/][\w./\-]*", re.IGNORECASE | re.ASCII)


def portable(value: Any, objects: Mapping[str, Any], kinds: Collection[str] = ()) -> Any:
    """Return a tagged value in Python's own types.

    Args:
        value: The tagged value.
        objects: The objects that tags stand for.
        kinds: The kinds of tag to decode. The others become what JSON can hold.
    """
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
    """Return text as it is, and the rest as JSON. A table whose keys JSON would change is written as in Python."""
    if kind_of(value) == "table" and isinstance(value["plain"], str):
        return python_text(value, objects)
    return as_text(portable(value, objects))


def python_text(value: Any, objects: Mapping[str, Any]) -> str:
    """Return text as it is, and the rest as ast.literal_eval reads it."""
    plain = portable(value, objects, ("table", "tuple", "set", "bytes"))
    return plain if isinstance(plain, str) else repr(plain)


def hydra_text(value: Any, objects: Mapping[str, Any]) -> str:
    """Write a tagged value in the grammar of Hydra's overrides."""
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


@dataclass(frozen=True)
class Parameter:
    """One parameter of a trial, on its way to a command line.

    Attributes:
        path: Its dotted path.
        value: Its tagged value.
        objects: The objects that tags stand for.
        script: How the command's script declares its options.
    """

    path: str
    value: Any
    objects: Mapping[str, Any]
    script: ScriptOptions


#: Turns a parameter into its arguments.
Style = Callable[[Parameter], list[str]]


def _json_option(parameter: Parameter) -> list[str]:
    return [f"--{parameter.path}={json_text(parameter.value, parameter.objects)}"]


def _python_option(parameter: Parameter) -> list[str]:
    return [f"--{parameter.path}={python_text(parameter.value, parameter.objects)}"]


def _flag(parameter: Parameter) -> list[str]:
    if isinstance(parameter.value, bool):
        return [f"--{parameter.path}"] if parameter.value else []
    return _json_option(parameter)


def _click_flag(parameter: Parameter) -> list[str]:
    if isinstance(parameter.value, bool):
        return [f"--{parameter.path}" if parameter.value else f"--no-{parameter.path}"]
    if parameter.value is None and parameter.script.is_none_unless_given(parameter.path):
        return []
    return _json_option(parameter)


def _argparse_flag(parameter: Parameter) -> list[str]:
    """It follows the script's declaration of the option, where that can be read."""
    value = parameter.value
    script = parameter.script
    option = script.option(parameter.path)
    flag = option.flag if option else f"--{parameter.path}"
    if isinstance(value, bool):
        if (arguments := script.boolean_arguments(parameter.path, value)) is not None:
            return arguments
        if option is None or option.action != "store" or option.keywords.get("type") == "bool":
            return [flag if value else f"--no-{flag[2:]}"]
    if value is None and script.is_none_unless_given(parameter.path):
        return []
    items = portable(value, parameter.objects)
    if isinstance(items, list) and option and option.action == "append":
        return [f"{flag}={as_text(item)}" for item in items]
    if isinstance(items, list) and (option is None or "nargs" in option.keywords or "" in option.keywords):
        return [flag, *map(_list_item, items)]
    return [f"{flag}={json_text(value, parameter.objects)}"]


def _list_item(item: Any) -> str:
    """argparse takes -0.00001 for a number, but -1e-05 for an option."""
    if isinstance(item, float) and -math.inf < item < 0:
        digits = format(Decimal(repr(item)), "f")
        return digits if "." in digits else f"{digits}.0"
    return as_text(item)


def _tyro_flag(parameter: Parameter) -> list[str]:
    path = parameter.path
    value = parameter.value
    group, dot, name = path.rpartition(".")
    if isinstance(value, bool) and name not in parameter.script.optional_booleans:
        return [f"--{path}" if value else f"--{group}{dot}no-{name}"]
    if isinstance(portable(value, parameter.objects), list):
        return [f"--{path}", *_tyro_words(value, parameter.objects)]
    return [f"--{path}={_tyro_words(value, parameter.objects)[0]}"]


def _tyro_words(value: Any, objects: Mapping[str, Any]) -> list[str]:
    """tyro takes an enum by its name, and the items of nested tuples in one row."""
    if kind_of(value) in ("object", "labelled") and isinstance(member := decode(value, objects), Enum):
        return [member.name]
    plain = portable(value, objects)
    if isinstance(plain, list):
        parts = parts_of(value)
        items = parts.values() if isinstance(parts, dict) else parts
        return [word for item in items for word in _tyro_words(item, objects)]
    if plain is None or isinstance(plain, bool):
        return [str(plain)]
    return [_list_item(plain) if isinstance(plain, float) else json_text(value, objects)]


def _override(parameter: Parameter) -> list[str]:
    return [f"{parameter.path}={hydra_text(parameter.value, parameter.objects)}"]


#: For each field of a command that stands for all parameters, its styles.
EXPANSIONS: dict[str, dict[str, Style]] = {
    "args": {"": _json_option, "json": _json_option, "python": _python_option},
    "flags": {"": _flag, "argparse": _argparse_flag, "click": _click_flag, "tyro": _tyro_flag},
    "overrides": {"": _override},
}
