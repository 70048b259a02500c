"""The manual's page of keys, from the JSON Schema and the registries."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from json_schema import SEARCH_METHODS, Schema

from besom.common.registry import Plugin
from besom.schedule.registry import SCHEDULES

_INTRODUCTION = """\
# Keys

<!-- `make generate` writes this page from the models of the keys. -->

This page lists every key of a sweep file, which are also the keywords of `besom.Sweep`.
[The sweep file](sweep-file.md) gives the syntax, and says how to write a duration and a size.
"""
_TYPE_NAMES = {"string": "text", "array": "list", "object": "table", "boolean": "true or false"}
_METHODS: dict[str, Mapping[str, Plugin]] = {"search": SEARCH_METHODS, "schedule": SCHEDULES}


def keys_page(schema: Schema) -> str:
    """Return the page: the top-level keys, those of a parameter, and then those of each table."""
    top_level = schema["definitions"]["sweep"]["properties"]
    parameter = schema["definitions"]["parameter"]["properties"]
    sections = [
        _INTRODUCTION,
        "## Top-level keys\n",
        _keys_table(top_level),
        "## A parameter\n",
        _keys_table(parameter),
    ]
    for name, table in top_level.items():
        if "properties" in table:
            sections += [f"## `[{name}]`\n", _keys_table(dict(_with_inner_keys(table, "")))]
        if name in _METHODS:
            sections.append(_methods_table(_METHODS[name]))
    return "\n".join(sections)


def _with_inner_keys(table: Schema, prefix: str) -> Iterator[tuple[str, Schema]]:
    for name, key in table.get("properties", {}).items():
        yield prefix + name, key
        yield from _with_inner_keys(key, f"{prefix}{name}.")


def _keys_table(keys: Schema) -> str:
    lines = ["| key | value | default | meaning |", "| --- | --- | --- | --- |"]
    for name, key in keys.items():
        default = f"`{json.dumps(key['default'])}`" if "default" in key else ""
        lines.append(f"| `{name}` | {_describe_type(key)} | {default} | {key['description']} |")
    return "\n".join(lines) + "\n"


def _methods_table(methods: Mapping[str, Plugin]) -> str:
    lines = ["| method | what it does |", "| --- | --- |"]
    lines += [f"| `{name}` | {plugin.summary} |" for name, plugin in methods.items()]
    return "\n".join(lines) + "\n"


def _describe_type(key: Schema) -> str:
    if "title" in key:
        return str(key["title"])
    if "enum" in key:
        return ", ".join(f"`{word}`" for word in key["enum"])
    if "type" in key:
        types = [key["type"]] if isinstance(key["type"], str) else key["type"]
        return ", ".join(_TYPE_NAMES.get(name, name) for name in types)
    if "anyOf" in key:
        return ", ".join(map(_describe_type, key["anyOf"]))
    return "table" if "allOf" in key else "any"
