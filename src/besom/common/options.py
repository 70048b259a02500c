"""The base of the tables of a sweep file, the types of their values, and reading a table with helpful errors."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    ValidationError,
    WithJsonSchema,
)

from besom.common.errors import MOST_PROBLEMS_SHOWN, InputError, Problems, brief, suggest
from besom.common.trees import Tree
from besom.common.units import parse_bytes, parse_seconds


def _whole_float_as_int(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value  # as 1e3 is


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _variables_as_text(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    for name, value in table.items():
        if not name or re.search(r"[=\0]", name) or isinstance(value, dict | list | None) or "\0" in str(value):
            raise InputError(f"{name} = {brief(value)} cannot be an environment variable; give a name and text")
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in table.items()}


# A validator that converts its input takes more than the field's type, so the type says what a file may hold.
DURATION_SCHEMA = {
    "title": "duration",
    "type": ["string", "number"],
    "exclusiveMinimum": 0,
    "exclusiveMaximum": 1e10,
    "pattern": "^ *[0-9]",
    "examples": ["90m", "1h30m", "2d", "01:30:00"],
}
_SIZE_SCHEMA = {"title": "size", "type": "string", "pattern": "^ *[0-9.]+ *[KMGTkmgt][Ii]?[Bb]? *$"}
_NAMES_SCHEMA = {"type": ["string", "array"], "items": {"type": "string"}}
_VARIABLES_SCHEMA = {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}

Count = Annotated[int, Field(ge=1), BeforeValidator(_whole_float_as_int)]
Natural = Annotated[int, Field(ge=0), BeforeValidator(_whole_float_as_int)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Seconds = Annotated[float, BeforeValidator(parse_seconds), WithJsonSchema(DURATION_SCHEMA)]
Bytes = Annotated[int, BeforeValidator(parse_bytes), WithJsonSchema(_SIZE_SCHEMA)]
Names = Annotated[list[str], BeforeValidator(_as_list), WithJsonSchema(_NAMES_SCHEMA)]
Variables = Annotated[dict[str, str], BeforeValidator(_variables_as_text), WithJsonSchema(_VARIABLES_SCHEMA)]


def _switch_as_table(value: Any) -> Any:
    if isinstance(value, bool):
        return {} if value else None
    return value


class _OrBoolean:
    """Annotation that adds true and false to the JSON schema of a table."""

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [{"type": "boolean"}, handler(schema)]}


class Table(BaseModel):
    """A table of a sweep file. Each field has a description, from which the JSON schema and the manual are made."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)

    @classmethod
    def known_keys(cls) -> list[str]:
        """Return every key that the table may hold, for suggestions."""
        return list(cls.model_fields)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """Give their defaults to the keys that an earlier release, which pickled the table, did not have."""
        super().__setstate__(state)
        for name, field in type(self).model_fields.items():
            if name not in self.__dict__ and not field.is_required():
                self.__dict__[name] = field.get_default(call_default_factory=True)


T = TypeVar("T", bound=Table)

#: A table that may also be written as true, for its defaults, or as false.
Switch = Annotated[T | None, BeforeValidator(_switch_as_table), _OrBoolean()]

#: Given the path of an unknown key, a message that is better than the nearest known key, if there is one.
KeyHint = Callable[[list[str]], str | None]


def read_keys(
    model: type[T], table: Tree, problems: Problems, prefix: str = "", hint: KeyHint | None = None
) -> tuple[T, set[str]]:
    """Read a table, leaving out the keys that have problems so that the rest can be checked.

    Args:
        model: The table's class.
        table: Its keys, as they were written.
        problems: Collects what is wrong.
        prefix: Where the table stands in the sweep file.
        hint: Explains an unknown key.

    Returns:
        The table, and the keys that were left out.
    """
    dropped: set[str] = set()
    while True:
        try:
            return model.model_validate(table), dropped
        except ValidationError as error:
            for index, found in enumerate(error.errors()):
                place = [str(part) for part in found["loc"]]
                path = list(filter(None, [prefix, *place]))
                message = ""
                if index < MOST_PROBLEMS_SHOWN:  # remedies are slow to find
                    is_unknown = found["type"] == "extra_forbidden"
                    message = (hint(path) if hint and is_unknown else None) or _explain(model, found, place)
                problems.add(".".join(path), message)
                dropped.add(place[0])
            table = {key: value for key, value in table.items() if str(key) not in dropped}


def keys_of(model: Any, place: list[str]) -> list[str]:
    """The keys of the table that stands at a place in a model."""
    for name in place:
        annotation = model.model_fields[name].annotation
        model = next(iter(get_args(annotation)), annotation)
    return model.known_keys()  # type: ignore[no-any-return]


def _explain(model: type[Table], error: Any, place: list[str]) -> str:
    value = error["input"]
    match error["type"]:
        case "value_error":
            return str(error["ctx"]["error"])
        case "extra_forbidden":
            return f"unknown key; {suggest(place[-1], keys_of(model, place[:-1]))}"
        case "literal_error":
            allowed = re.findall("'(.+?)'", error["ctx"]["expected"])
            return f"unknown value {brief(value)}; {suggest(str(value), allowed)}"
        case "model_type" | "dict_type":
            return f"expected a table, got {brief(value)}"
        case "list_type" if place[0] == "axes":
            return f"an axis is a list of tables; write each member under [[axes.{place[1]}]]"
    message = f"{error['msg'].replace('Input should be', 'it must be')}, not {brief(value)}"
    is_quoted_number = isinstance(value, str) and re.fullmatch(r"[-+.\de]+|true|false", value)
    return f"{message}; remove the quotes" if is_quoted_number else message
