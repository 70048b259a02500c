"""The JSON Schema of a sweep file, from the models of its tables and the registries."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from besom.common.registry import Plugin
from besom.executors.registry import BACKENDS
from besom.schedule.options import ScheduleOptions
from besom.schedule.registry import SCHEDULES
from besom.search.options import SearchOptions
from besom.search.registry import AUTO, CUSTOM, SEARCHERS
from besom.space.parameter_keys import ParameterKeys
from besom.space.parameters import MARKERS
from besom.spec.settings import BACKEND_TABLES, Settings
from besom.trackers.options import track_model

Schema = dict[str, Any]

SEARCH_METHODS = {"auto": AUTO, **SEARCHERS}
_CUSTOM_SEARCHER = "a searcher of your own"
_NO_DEFAULT: tuple[Any, ...] = (None, "", [], {})
#: Pydantic leaves its own name on a bound that follows a validator.
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


class _InlineSchema(GenerateJsonSchema):
    """Pydantic's schema without null, which TOML lacks, and without titles made from the keys."""

    def nullable_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def sweep_file_schema() -> Schema:
    """Return the schema of a whole file, which may also be a W&B file or hold only parameters."""
    is_whole_sweep = {"anyOf": [{"required": [key]} for key in ("function", "command", "optuna", "params")]}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A besom sweep file",
        "$comment": "if, then and else validate; an anyOf beside them is always true, "
        "and is for editors that complete no keys from a condition.",
        "type": "object",
        "anyOf": [_reference("sweep"), {}],
        "if": {"required": ["parameters", "method"]},
        "then": {"description": "A W&B sweep file, whose keys besom plan checks."},
        "else": {"if": is_whole_sweep, "then": _reference("sweep"), "else": _reference("group")},
        "definitions": {"sweep": _sweep(), **_parameter_definitions()},
    }


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _table(model: type[BaseModel]) -> Schema:
    """Return the schema of a model, with the tables inside it written out."""
    schema = model.model_json_schema(schema_generator=_InlineSchema)
    definitions = schema.pop("$defs", {})
    schema.pop("description", None)  # the docstring is for contributors; users get that of the table's key
    return _tidied(schema, definitions)


def _tidied(schema: Schema, definitions: Schema) -> Schema:
    schema = {_BOUNDS.get(name, name): value for name, value in schema.items()}
    if "$ref" in schema:
        name = schema.pop("$ref").rpartition("/")[2]
        schema = definitions[name] | schema
    if schema.get("anyOf", [None])[0] == {"type": "boolean"}:  # a table that may be switched on or off
        _, table = schema.pop("anyOf")
        return _tidied(schema | table, definitions) | {"type": ["boolean", "object"]}
    if "default" in schema and schema["default"] in _NO_DEFAULT:
        del schema["default"]
    if schema.get("title") == "duration" and "default" in schema:
        schema["default"] = f"{schema['default']:g}s"
    if isinstance(schema.get("default"), float) and schema["default"].is_integer():
        schema["default"] = int(schema["default"])
    if "properties" in schema:
        del schema["title"]
        schema["properties"] = {key: _tidied(each, definitions) for key, each in schema["properties"].items()}
    return schema


def _sweep() -> Schema:
    schema = _table(Settings)
    keys = schema["properties"]
    read_apart: dict[str, Schema] = {
        "params": {"allOf": [_reference("group")]},
        "axes": {
            "type": "object",
            "additionalProperties": {"type": "array", "minItems": 1, "items": _reference("group")},
        },
        "search": _search(),
        "schedule": _schedule(),
        "track": _table(track_model()),
    }
    for name in BACKEND_TABLES:
        keys[name] = keys.pop(name)  # they are inherited, and so would come first
        read_apart[name] = _table(BACKENDS[name].options_model())
    for name, table in read_apart.items():
        keys[name] = {"description": keys[name]["description"], **table}
    return schema


def _keys_of_methods(methods: Mapping[str, Plugin]) -> Schema:
    """Return the keys of all methods. The description of one that only some take begins with their names."""
    tables = {name: _table(plugin.options_model())["properties"] for name, plugin in methods.items()}
    keys: Schema = {}
    for table in tables.values():
        for key, schema in table.items():
            takers = [name for name in tables if key in tables[name]]
            others = [name for name in tables if name not in takers]
            scope = ""
            if others:
                scope = f"Not for {_listed(others)}. " if len(others) == 1 else f"For {_listed(takers)}. "
            keys.setdefault(key, schema | {"description": scope + schema["description"]})
    return keys


def _listed(names: list[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def _method_table(model: type[BaseModel], names: Schema, keys: Schema) -> Schema:
    """Return the schema of a table that picks a method, and may be written as just the method's name."""
    field = model.model_fields["method"]
    return {
        "type": ["string", "object"],
        "if": {"type": "string"},
        "then": names,
        "properties": {"method": {"description": field.description, **names, "default": field.default}, **keys},
        "additionalProperties": False,
    }


def _search() -> Schema:
    names = {"anyOf": [{"enum": list(SEARCH_METHODS)}, {"type": "string", "pattern": ".:."}]}
    keys = _keys_of_methods({**SEARCH_METHODS, _CUSTOM_SEARCHER: CUSTOM})
    return _method_table(SearchOptions, names, keys) | {"default": "auto"}


def _schedule() -> Schema:
    schema = _method_table(ScheduleOptions, {"enum": list(SCHEDULES)}, _keys_of_methods(SCHEDULES))
    expression = {"properties": {"expr": {"type": "string"}}, "required": ["expr"], "additionalProperties": False}
    schema["properties"]["max_step"] |= {"type": ["number", "object"], "if": {"type": "object"}, "then": expression}
    required = {name: _table(plugin.options_model()).get("required", []) for name, plugin in SCHEDULES.items()}
    default_method = schema["properties"]["method"]["default"]
    schema["then"] = {"enum": [name for name in SCHEDULES if not required[name]]}
    if not schema["then"]["enum"]:
        schema["then"] = False
    schema["allOf"] = [
        {
            "if": {"properties": {"method": {"const": name}}, "required": [] if name == default_method else ["method"]},
            "then": {"required": keys},
        }
        for name, keys in required.items()
        if keys
    ]
    return schema


def _parameter_definitions() -> Schema:
    """A table is a parameter if it holds one of the marking keys, and otherwise a group of parameters."""
    parameter = _table(ParameterKeys)
    for key in ("choice", "grid"):
        parameter["properties"][key]["items"] = _reference("item")
    return {
        "group": {"type": "object", "additionalProperties": _reference("entry")},
        "entry": {
            "description": "A constant, a list, a parameter's table or a group of parameters.",
            "anyOf": [_reference("parameter"), {}],
            "if": _reference("marked"),
            "then": _reference("parameter"),
            "else": {"items": _reference("item"), "additionalProperties": _reference("entry")},
        },
        "item": {"if": _reference("marked"), "then": _reference("parameter")},
        "marked": {"type": "object", "not": {"propertyNames": {"not": {"enum": sorted(MARKERS)}}}},
        "parameter": parameter,
    }
