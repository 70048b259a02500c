"""The TypedDicts by which editors complete and check the keywords of `Sweep` and `Optimizer`."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterable

from json_schema import Schema

from besom.spec.settings import FLAG_KEYS, OPTIMIZER_KEYS

_HEADER = '''\
"""The keywords of `Sweep` and `Optimizer`, for editors. `make generate` writes this file from `spec/settings.py`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict
'''
_TABLE = "Mapping[str, Any]"
_PYTHON_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "Sequence[Any]",
    "object": _TABLE,
}
#: The keys that take more in Python than a file can hold.
_WIDER_IN_PYTHON = {
    "function": "Callable[..., Any] | str",
    "optuna": "Callable[..., Any] | str",
    "search": f"str | {_TABLE} | Callable[..., Any]",
    "base": "Any",
    "learn_from": "Any",
}


def typed_keys(schema: Schema) -> str:
    """Return the module's source."""
    keys = schema["definitions"]["sweep"]["properties"]
    others = [name for name in keys if name not in (*OPTIMIZER_KEYS, "function")]
    classes = [
        _typed_dict("OptimizerKeys", "TypedDict", "The keywords of `Optimizer`.", keys, OPTIMIZER_KEYS),
        _typed_dict("SweepKeys", "OptimizerKeys", "The keywords of `Sweep`.", keys, others),
        _typed_dict("FileKeys", "SweepKeys", "The keywords of `Sweep.from_file`.", keys, ["function"]),
        _typed_dict("Flags", "TypedDict", "The keys that `Sweep.plan` and `Sweep.run` take.", keys, FLAG_KEYS),
    ]
    return "\n\n".join([_HEADER, *classes])


def _typed_dict(class_name: str, base: str, docstring: str, keys: Schema, names: Iterable[str]) -> str:
    lines = [f"class {class_name}({base}, total=False):", f'    """{docstring}"""', ""]
    for name in names:
        annotation = _WIDER_IN_PYTHON.get(name) or _python_type(keys[name])
        lines.append(f"    {name}: {annotation}" if annotation == "Any" else f"    {name}: {annotation} | None")
        description = f'"""{keys[name]["description"]}"""'
        lines += textwrap.wrap(description, width=120, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines) + "\n"


def _python_type(key: Schema) -> str:
    if "anyOf" in key and "type" not in key:
        return " | ".join(map(_python_type, key["anyOf"]))
    if "enum" in key:
        return f"Literal[{', '.join(map(json.dumps, key['enum']))}]"
    types = key.get("type", "object")
    return " | ".join(_PYTHON_TYPES[name] for name in ([types] if isinstance(types, str) else types))
