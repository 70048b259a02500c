"""Config classes: dataclasses, pydantic and attrs classes, named tuples, msgspec structs and plain classes."""

from __future__ import annotations

import dataclasses
import inspect
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msgspec import NODEFAULT, Struct, structs

from besom.common.trees import MISSING


class RecordField(NamedTuple):
    """One field of a config class, whichever library declared it.

    Attributes:
        hint: Its annotation, perhaps still as text; Any if a converter sees the value first.
        default: Its default, or MISSING.
        factory: Makes its default. It gives MISSING for one that depends on other fields.
        aliases: Its other names.
        attribute: The attribute that holds its value, if that is not its name.
    """

    hint: Any
    default: Any = MISSING
    factory: Callable[[], Any] | None = None
    aliases: tuple[str, ...] = ()
    attribute: str = ""

    def make_default(self) -> Any:
        """Return its default, or MISSING."""
        return self.default if self.factory is None else self.factory()


def is_dataclass_or_model(cls: Any) -> bool:
    """Return whether the journal holds a class's instances as tables, and not by their repr."""
    return isinstance(cls, type) and (dataclasses.is_dataclass(cls) or hasattr(cls, "__pydantic_validator__"))


def is_named_tuple(cls: Any) -> bool:
    """Return whether a class is a named tuple."""
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields")


def declares_fields(cls: Any) -> bool:
    """Return whether a class lists its fields, as all config classes but plain ones do."""
    if is_dataclass_or_model(cls) or is_named_tuple(cls):
        return True
    return isinstance(cls, type) and (hasattr(cls, "__attrs_attrs__") or issubclass(cls, Struct))


def is_namespace(cls: Any) -> bool:
    """Return whether a class is argparse's Namespace or SimpleNamespace."""
    argparse = sys.modules.get("argparse")
    return cls is types.SimpleNamespace or (argparse is not None and cls is argparse.Namespace)


def is_mapping_class(cls: Any) -> bool:
    """Return whether a class acts as a dict, as OmegaConf's DictConfig and the ConfigDict of ml_collections do."""
    return all(hasattr(cls, name) for name in ("keys", "items", "__getitem__", "__setitem__"))


def record_fields(cls: Any) -> dict[str, RecordField]:
    """Return the fields that a config class takes, by the names of its arguments."""
    if dataclasses.is_dataclass(cls):
        return _dataclass_fields(cls)
    if hasattr(cls, "__pydantic_validator__"):
        return {name: _pydantic_field(cls, name, info) for name, info in cls.model_fields.items()}
    if hasattr(cls, "__attrs_attrs__"):
        return {field.alias: _attrs_field(field) for field in cls.__attrs_attrs__ if field.init}
    if is_named_tuple(cls):
        hints = _annotations(cls)
        return {name: RecordField(hints.get(name, Any), cls._field_defaults.get(name, MISSING)) for name in cls._fields}
    if issubclass(cls, Struct):
        return {field.name: _struct_field(field) for field in structs.fields(cls)}
    return _plain_fields(cls)


def field_values(instance: Any) -> dict[str, Any]:
    """Return the values of a config object's fields."""
    cls = type(instance)
    if is_namespace(cls) or (not declares_fields(cls) and _has_constructor(cls)):
        return {name: value for name, value in vars(instance).items() if not name.startswith("_")}
    values = {name: getattr(instance, field.attribute or name) for name, field in record_fields(cls).items()}
    return values | (getattr(instance, "model_extra", None) or {})


def identifying_values(instance: Any) -> dict[str, Any]:
    """Return `field_values`, less the defaults of the fields that besom's own classes gained after their release."""
    fields = dataclasses.fields(instance) if dataclasses.is_dataclass(instance) else ()
    later = {field.name: field.default for field in fields if field.metadata.get("besom.omit_default")}
    return {name: value for name, value in field_values(instance).items() if value is not later.get(name, MISSING)}


def takes_more(cls: Any) -> bool:
    """Return whether a config class takes values that are none of its fields."""
    if declares_fields(cls):
        return bool(getattr(cls, "model_config", {}).get("extra") == "allow")
    parameters = inspect.signature(cls).parameters.values() if _has_constructor(cls) else ()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def construct(cls: Any, values: Mapping[str, Any]) -> Any:
    """Build an instance with these values, given by the fields' own names. The class's checks run."""
    if hasattr(cls, "__pydantic_validator__"):
        given = _by_pydantic_alias(cls, values)
        return cls.model_validate(given) if hasattr(cls, "model_validate") else cls(**given)
    if declares_fields(cls) or _has_constructor(cls):
        return cls(**values)
    instance = cls()
    for name, value in values.items():
        setattr(instance, name, value)
    return instance


def _dataclass_fields(cls: Any) -> dict[str, RecordField]:
    fields = {}
    unset = type(dataclasses.MISSING)  # by type, since pickling a class by value copies the sentinel
    for field in dataclasses.fields(cls):
        if not field.init:
            continue
        info = _pydantic_fields(cls).get(field.name)
        if hasattr(field.default, "is_required"):
            fields[field.name] = _pydantic_default(field.type, field.default)
        else:
            default = MISSING if isinstance(field.default, unset) else field.default
            factory: Any = None if isinstance(field.default_factory, unset) else field.default_factory
            fields[field.name] = RecordField(field.type, default, factory)
        fields[field.name] = fields[field.name]._replace(aliases=_pydantic_aliases(info))
    return fields


def _pydantic_fields(cls: Any) -> dict[str, Any]:
    return getattr(cls, "__pydantic_fields__", None) or getattr(cls, "model_fields", {})


def _pydantic_field(model: Any, name: str, info: Any) -> RecordField:
    hint = Any if _converts_input(model, name) else info.annotation
    return _pydantic_default(hint, info)._replace(aliases=_pydantic_aliases(info))


def _pydantic_default(hint: Any, info: Any) -> RecordField:
    if getattr(info, "default_factory_takes_validated_data", False):
        return RecordField(hint, factory=lambda: MISSING)
    default = MISSING if info.is_required() or info.default_factory else info.default
    return RecordField(hint, default, info.default_factory)


def _converts_input(model: Any, name: str) -> bool:
    """Return whether a pydantic validator sees a field's value before its type is checked."""
    decorated = any(
        validator.info.mode != "after" and {name, "*"} & set(validator.info.fields)
        for validator in model.__pydantic_decorators__.field_validators.values()
    )
    annotated = {type(item).__name__ for item in model.model_fields[name].metadata}
    return decorated or not annotated.isdisjoint({"BeforeValidator", "PlainValidator", "WrapValidator"})


def _validation_aliases(info: Any) -> list[Any]:
    """Each is a name or an AliasPath."""
    alias = getattr(info, "validation_alias", None)
    return [] if alias is None else getattr(alias, "choices", [alias])


def _pydantic_aliases(info: Any) -> tuple[str, ...]:
    return tuple(alias for alias in _validation_aliases(info) if isinstance(alias, str))


def _by_pydantic_alias(cls: Any, values: Mapping[str, Any]) -> dict[Any, Any]:
    """Pydantic passes over a field's own name, in silence, if the field has an alias."""
    config = getattr(cls, "model_config", None) or getattr(cls, "__pydantic_config__", {})
    given: dict[Any, Any] = {}
    for name, value in values.items():
        aliases = _validation_aliases(_pydantic_fields(cls).get(name)) if config.get("validate_by_alias", True) else []
        alias = aliases[0] if aliases else name
        *outer, last = getattr(alias, "path", [alias])
        table = given
        for part in outer:
            table = table.setdefault(part, {})
        table[last] = value
    return given


def _attrs_field(field: Any) -> RecordField:
    import attrs

    hint = Any if field.converter or field.type is None else field.type
    aliases = () if field.alias == field.name else (field.name,)
    default: Any = MISSING if field.default is attrs.NOTHING else field.default
    if not hasattr(default, "takes_self"):
        return RecordField(hint, default, aliases=aliases, attribute=field.name)
    factory = (lambda: MISSING) if default.takes_self else default.factory
    return RecordField(hint, factory=factory, aliases=aliases, attribute=field.name)


def _struct_field(field: structs.FieldInfo) -> RecordField:
    return RecordField(
        hint=field.type,
        default=MISSING if field.default is NODEFAULT else field.default,
        factory=None if field.default_factory is NODEFAULT else field.default_factory,
        aliases=() if field.encode_name == field.name else (field.encode_name,),
    )


def _has_constructor(cls: Any) -> bool:
    """Return whether a class's __init__ takes arguments."""
    return cls.__init__ is not object.__init__ and bool(inspect.signature(cls).parameters)


def _annotations(cls: Any) -> dict[str, Any]:
    return {name: hint for base in reversed(cls.__mro__) for name, hint in inspect.get_annotations(base).items()}


def _plain_fields(cls: Any) -> dict[str, RecordField]:
    """Return the arguments of a class's __init__ or, if there are none, the public attributes of an instance."""
    fields = {}
    if _has_constructor(cls):
        for name, parameter in inspect.signature(cls).parameters.items():
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                hint = Any if parameter.annotation is parameter.empty else parameter.annotation
                fields[name] = RecordField(hint, MISSING if parameter.default is parameter.empty else parameter.default)
        return fields
    instance = cls()
    hints = _annotations(cls)
    for name in dict.fromkeys([*hints, *dir(instance)]):
        is_computed = hasattr(inspect.getattr_static(cls, name, None), "__get__")  # a method or a property
        if not name.startswith("_") and not is_computed:
            fields[name] = RecordField(hints.get(name, Any), getattr(instance, name, MISSING))
    return fields
