"""Config objects that cannot be built again from their own fields, as when `__post_init__` scales one of them."""

from __future__ import annotations

import copy
from typing import Any

from besom.binding.encoder import ValueEncoder
from besom.binding.records import construct, declares_fields, field_values, is_mapping_class, is_namespace


def compounding_fields(instance: Any) -> list[str]:
    """Return the fields of a config object that its class changes again each time that it is built.

    A field that is normalized, or is set afresh as a time stamp is, does not count.
    """
    cls = type(instance)
    if is_namespace(cls) or is_mapping_class(cls) or not _may_change_fields(cls):
        return []
    encode = ValueEncoder(lenient=True)
    try:
        given = encode(field_values(instance))
        once = _rebuilt(instance)
        after_one = encode(field_values(once))
        if after_one == given:
            return []
        after_two = encode(field_values(_rebuilt(once)))
        after_one_again = encode(field_values(_rebuilt(instance)))
    except Exception:  # it is the user's code, and building a trial's config will show the error
        return []
    return [
        name
        for name, value in after_one.items()
        if value == after_one_again.get(name) and value not in (given.get(name), after_two.get(name))
    ]


def _may_change_fields(cls: Any) -> bool:
    has_hooks = any(hasattr(cls, name) for name in ("__post_init__", "__attrs_attrs__", "__pydantic_validator__"))
    return has_hooks or not declares_fields(cls)


def _rebuilt(instance: Any) -> Any:
    """The class gets copies of containers, which it may change in place. Other objects may be too large to copy."""
    values = {
        name: copy.deepcopy(value) if declares_fields(type(value)) else _copied(value)
        for name, value in field_values(instance).items()
    }
    return construct(type(instance), values)


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_copied, value))
    return set(value) if type(value) is set else value


def compounding_message(class_name: str, fields: list[str]) -> str:
    """Return the error for these fields of a config object that besom would have to build again."""
    return (
        f"{class_name} changes {', '.join(fields)} each time that it is built, as in __post_init__, and besom would "
        "build it again for each trial; give its arguments as a dict instead of the object, or set "
        f"{'that' if len(fields) == 1 else 'those'} in params"
    )
