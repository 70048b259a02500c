"""`--set KEY=VALUE`, which changes a sweep file's keys as if the file had been edited."""

from __future__ import annotations

import copy
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from besom.common.errors import InputError, Problems, brief, nearest
from besom.common.trees import Tree, is_number
from besom.executors.registry import BACKENDS
from besom.spec.overrides import parse_value
from besom.spec.settings import BACKEND_TABLES, TARGET_KEYS, Settings, misplaced_key

#: Giving one key of a group anew drops the others.
EXCLUSIVE_KEYS = (TARGET_KEYS, ("minimize", "maximize"))

_KEYS_WITH_VALUES = ("params", "axes", "base", "parameters")  # under which None is a value like any other
_METHOD_TABLES = ("search", "schedule")  # which may be written as just the method's name
_FLAGS = ("dir", "on", "workers")


def split_changes(arguments: Sequence[str]) -> dict[str, str]:
    """Return the text of each `KEY=VALUE` by its key, in the order in which they take effect."""
    changes: dict[str, str] = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        if not (equals and key.strip()):
            raise InputError(f"{brief(argument)} is not of the form KEY=VALUE, as in slurm.partition=gpu", "--set")
        changes.pop(key.strip(), None)
        changes[key.strip()] = text
    return changes


def change_keys(written: Tree, changes: Mapping[str, str], is_wandb: bool = False) -> Tree:
    """Return a copy of a sweep file's contents, with some keys replaced.

    Args:
        written: The file's contents.
        changes: Text by dotted key. It is parsed as an override is, and None removes the key.
        is_wandb: Whether it is a W&B sweep file, whose own keys may then be changed too.

    Raises:
        InputError: With every change that cannot be made.
    """
    table = dict(written)
    for group in EXCLUSIVE_KEYS:
        if not changes.keys().isdisjoint(group):
            table = {key: value for key, value in table.items() if key not in group}
    problems = Problems()
    for key, text in changes.items():
        with problems.at(f"--set {key}"):
            path = _split_key(key)
            if not is_wandb:
                _check_known(path[0])
            elif path[0] == "search" and table.get("method") in ("random", "bayes"):
                table.setdefault("search", table["method"])  # so that an option of the search keeps its method
            _assign(table, path, _read_value(path, text))
    problems.raise_any()
    return table


def _split_key(key: str) -> list[str]:
    """A part that holds a dot may be quoted, as in TOML."""
    path = key.split(".")
    if re.search("[\"']", key):
        path = []
        with suppress(tomllib.TOMLDecodeError):
            nested = tomllib.loads(f"{key} = 0")
            while isinstance(nested, dict):
                name, nested = nested.popitem()
                path.append(name)
    if not path or not all(path):
        raise InputError("that is no key; join names with single dots, as in schedule.max_step")
    return path


def _check_known(name: str) -> None:
    if name in Settings.model_fields:
        return
    if name in _FLAGS:
        raise InputError(f"that is no key of a sweep file; use the flag --{name}")
    if hint := misplaced_key([name]):
        raise InputError(hint)
    if meant := nearest(name, Settings.model_fields, cutoff=0.7):
        raise InputError(f"unknown key; did you mean {meant!r}?")
    raise InputError("that is no key of a sweep file; to override a parameter, leave out --set")


def _read_value(path: list[str], text: str) -> Any:
    """Where a key holds text, 1.10 stays "1.10", and "{lr}" is no table."""
    if path[0] in BACKEND_TABLES:
        types = _types_at(BACKENDS[path[0]].options_model(), path[1:])
    else:
        types = _types_at(Settings, path)
    is_passed_on = path[0] in BACKEND_TABLES and types <= {Any}  # as an option of sbatch is
    if is_passed_on and text.startswith("{") and "=" not in text.partition("}")[0]:
        return text
    if types - {NoneType} == {str}:
        if text.lstrip().startswith(("[", "{")):
            return text
        return parse_value(text, {"str", "none"} if NoneType in types else {"str"})
    value = parse_value(text, set())
    return text if is_passed_on and is_number(value) and str(value) != text else value


def _types_at(annotation: Any, path: list[str]) -> set[Any]:
    """The types that a model allows at a path. There are none where it has no field."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        return _types_at(arguments[0], path)
    if origin in (Union, UnionType):
        return {each for member in arguments for each in _types_at(member, path)}
    if not path:
        return {origin or annotation}
    if origin is dict:
        return _types_at(arguments[1], path[1:])
    if isinstance(annotation, type) and issubclass(annotation, BaseModel) and path[0] in annotation.model_fields:
        return _types_at(annotation.model_fields[path[0]].annotation, path[1:])
    return set()


def _assign(table: Tree, path: list[str], value: Any) -> None:
    removes = value is None and not (path[0] in _KEYS_WITH_VALUES and path[1:])
    start = 0
    while True:
        # A name in the file may hold dots itself, as a W&B parameter's often does.
        ends = range(len(path), start, -1)
        end = next((end for end in ends if ".".join(path[start:end]) in table), start + 1)
        name = ".".join(path[start:end])
        if end == len(path):
            break
        if removes and name not in table:
            return
        table[name] = _as_table(table.get(name), path[:end])
        table = table[name]
        start = end
    if removes:
        table.pop(name, None)
    else:
        table[name] = value


def _as_table(value: Any, path: list[str]) -> Tree:
    """A copy of the table that a value is, or is short for. In YAML, several keys may share one table."""
    if isinstance(value, dict):
        return copy.copy(value)
    if value is None or (isinstance(value, bool) and path[0] not in _KEYS_WITH_VALUES):
        return {}
    key = ".".join(path)
    if isinstance(value, str) and key in _METHOD_TABLES:
        return {"method": value}
    raise InputError(f"{key} is {brief(value)}, which is no table; set {key} as a whole")
