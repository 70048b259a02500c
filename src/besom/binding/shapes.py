"""The type of a function's config, as plain data.

Only the process that imported the user's code sees its classes. Everything else works from the shape.
"""

from __future__ import annotations

import collections.abc
import enum
import inspect
import sys
import types
import typing
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any, Literal, get_args, get_origin

from msgspec import Struct
from msgspec.structs import replace

from besom.binding import records
from besom.binding.encoder import ValueEncoder
from besom.binding.rebuilding import compounding_fields
from besom.binding.tags import TYPE_KEY, parts_of, recorded
from besom.common.errors import InputError
from besom.common.trees import MISSING, is_number

Kind = Literal[
    "any", "none", "bool", "int", "float", "str", "path", "literal", "enum", "list", "tuple", "dict", "union", "record"
]
_SCALARS: dict[Any, Kind] = {type(None): "none", None: "none", bool: "bool", int: "int", float: "float", str: "str"}
_SEQUENCES = (list, set, frozenset, collections.abc.Sequence, collections.abc.Iterable, collections.abc.Collection)


class Shape(Struct, omit_defaults=True):
    """The type of a config, or of one of its fields.

    An "any" is not checked, but may be built: with `cls` from a table, or with `parts` as a dict[key, value].

    Attributes:
        kind: What sort of type it is. A "record" is a config class.
        name: The name of its class.
        cls: The index of its class in `Signature.classes`.
        parts: A list's item, a tuple's items, a dict's value, or a union's members.
        options: The recorded values of a literal or an enum.
        option_names: The names of an enum's members.
        fields: A record's fields.
        open: Whether a record takes further fields.
        positional: Whether a list can fill a record, as it can a named tuple.
        is_implied: Whether a record is a union's member only because the field's default is of this subclass.
    """

    kind: Kind = "any"
    name: str = ""
    cls: int | None = None
    parts: list[Shape] = []
    options: list[Any] = []
    option_names: list[str] = []
    fields: dict[str, Field] = {}
    open: bool = False
    positional: bool = False
    is_implied: bool = False

    @property
    def is_built(self) -> bool:
        """Whether a config of this shape is more than a plain dict."""
        return self.kind != "any" or self.cls is not None

    def field_named(self, name: str) -> str | None:
        """Return the field that has this name or alias."""
        if name in self.fields:
            return name
        return next((own for own, field in self.fields.items() if name in field.aliases), None)


class Field(Struct, omit_defaults=True):
    """One field of a record.

    Attributes:
        shape: Its type.
        required: Whether it has no default.
        default: One recorded value; or none, if the field's own shape gives it or it differs from call to call.
        aliases: Its other names.
        default_fields: The fields of a default that is recorded whole, as a label or a list.
        compounding: The fields of its default that would change if that were built again.
    """

    shape: Shape
    required: bool = False
    default: list[Any] = []
    aliases: list[str] = []
    default_fields: dict[str, Any] | None = None
    compounding: list[str] = []


class Signature(Struct):
    """What a function takes.

    Attributes:
        shape: The type of its config.
        classes: The classes that shapes refer to by index.
        takes_config: False for a function of no arguments.
    """

    shape: Shape
    classes: list[Any]
    takes_config: bool = True


def signature_of(function: Callable[..., Any], namespace: Mapping[str, Any] | None = None) -> Signature:
    """Describe the config that a function takes.

    Args:
        function: The function.
        namespace: Resolves annotations that are text and name local classes.

    Raises:
        InputError: besom cannot call it with one config, or cannot build that config.
    """
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise InputError("it is async or a generator; wrap it in a plain function that calls besom.report")
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return Signature(Shape(), [])
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    takes_config = bool(parameters) and parameters[0].kind < inspect.Parameter.KEYWORD_ONLY
    if needed := [each.name for each in named[takes_config:] if each.default is each.empty]:
        raise InputError(f"it must take the config as its one argument, but it also needs {', '.join(needed)}")
    if takes_config and (is_number(parameters[0].default) or parameters[0].annotation in (int, float, "int", "float")):
        raise InputError(
            f"its first argument, {parameters[0].name}, is a number, but besom passes the whole config as one; "
            "sweep a wrapper such as `def trial(config): return train(**config)`"
        )
    if not takes_config or parameters[0].annotation is inspect.Parameter.empty:
        return Signature(Shape(), [], takes_config)
    reader = _ShapeReader(dict(namespace or {}))
    inner = inspect.unwrap(getattr(function, "func", function))
    scope = getattr(inner, "__globals__", None) or vars(sys.modules[inner.__module__])
    hint = reader.resolve(parameters[0].annotation, scope)
    if hint is MISSING:
        raise InputError(f"its annotation {parameters[0].annotation} is not defined at run time; import or remove it")
    return Signature(reader.config_shape(hint), reader.classes)


def _takes_a_dict(cls: Any) -> bool:
    """Return whether a plain dict does for an argument that is annotated with this."""
    if not isinstance(cls, type) or cls is Any or cls in dict.__mro__ or typing.is_typeddict(cls):
        return True
    if hasattr(cls, "__required_keys__") or cls.__module__ == "collections.abc":  # the first is typing_extensions'
        return issubclass(cls, dict) or issubclass(dict, cls)
    return getattr(cls, "_is_protocol", False) and hasattr(cls, "__getitem__")


class _ShapeReader:
    """Turns annotations into shapes, and collects their classes."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.classes: list[Any] = []
        self._namespace = namespace
        self._open: list[Any] = []

    def resolve(self, hint: Any, scope: dict[str, Any]) -> Any:
        """Evaluate an annotation in a module's globals, or return MISSING."""
        holder = types.SimpleNamespace(__annotations__={"hint": hint})
        try:
            return typing.get_type_hints(holder, scope, self._namespace)["hint"]
        except Exception:  # it runs the user's annotation, which may name what only a type checker imports
            return MISSING

    def config_shape(self, hint: Any) -> Shape:
        """Return the shape of the function's argument, which must be something that besom can build."""
        shape = self.shape(hint)
        members = shape.parts if shape.kind == "union" else [shape]
        if any(member.kind == "record" for member in members):
            return shape
        hints = get_args(hint) if shape.kind == "union" else (hint,)
        classes = [get_origin(each) or each for each in hints if each is not type(None)]
        if not classes or any(map(_takes_a_dict, classes)):
            return Shape()
        cls = classes[0]
        if records.is_namespace(cls) or records.is_mapping_class(cls):
            return self._class(cls)
        is_abstract = inspect.isabstract(cls) or getattr(cls, "_is_protocol", False)
        if not is_abstract and cls.__module__.partition(".")[0] not in sys.stdlib_module_names:
            record = self._record(cls)
            if record.fields or record.open:
                return record
        raise InputError(
            f"its config is annotated as {cls.__name__}, which besom cannot build from parameters; annotate it with a "
            "dataclass, or remove the annotation to get a dict"
        )

    def shape(self, hint: Any) -> Shape:
        """Return the shape of an annotation."""
        origin = get_origin(hint) or hint
        arguments = get_args(hint)
        if origin is typing.Annotated or origin is typing.Final:
            return self.shape(arguments[0]) if arguments else Shape()
        if hasattr(hint, "__supertype__") or type(hint).__name__ == "TypeAliasType":
            return self._guarded(hint, lambda: self.shape(getattr(hint, "__supertype__", None) or hint.__value__))
        if origin is Literal:
            return Shape("literal", options=ValueEncoder(lenient=True)(list(arguments)), cls=self._index(arguments))
        if origin is typing.Union or origin is types.UnionType:
            return Shape("union", parts=[self.shape(member) for member in arguments])
        if origin is not None and not isinstance(origin, type):
            return Shape()
        if origin in _SCALARS:
            return Shape(_SCALARS[origin])
        return self._container(origin, arguments) or self._class(origin)

    def _container(self, origin: Any, arguments: tuple[Any, ...]) -> Shape | None:
        if origin is tuple and arguments and arguments[-1] is not ...:
            return Shape("tuple", parts=[self.shape(item) for item in arguments])
        if origin is tuple or origin in _SEQUENCES:
            maker = self._index(origin) if origin in (list, tuple, set, frozenset) else None  # else as it was given
            return Shape("list", cls=maker, parts=[self.shape(arguments[0] if arguments else Any)])
        if origin in (dict, collections.abc.Mapping, collections.abc.MutableMapping):
            key, value = arguments or (Any, Any)
            if key in (str, Any):
                return Shape("dict", parts=[self.shape(value)])
            return Shape(parts=[self.shape(key), self.shape(value)])
        return None

    def _class(self, cls: Any) -> Shape:
        if issubclass(cls, enum.Enum):
            options = ValueEncoder()(list(cls))
            names = [member.name for member in cls]
            return Shape("enum", cls.__name__, self._index(list(cls)), options=options, option_names=names)
        if issubclass(cls, PurePath):
            return Shape("path", cls=self._index(cls))
        if records.declares_fields(cls):
            return self._guarded(cls, lambda: self._record(cls))
        return Shape() if _takes_a_dict(cls) else Shape(name=cls.__name__, cls=self._index(cls))

    def _guarded(self, hint: Any, describe: Callable[[], Shape]) -> Shape:
        if self._open.count(hint) >= 3:  # a type that holds itself is followed only so far
            return Shape()
        self._open.append(hint)
        shape = describe()
        self._open.pop()
        return shape

    def _record(self, cls: Any) -> Shape:
        self._namespace.setdefault(cls.__name__, cls)
        fields = {name: self._field(cls, name, field) for name, field in records.record_fields(cls).items()}
        return Shape(
            kind="record",
            name=cls.__name__,
            cls=self._index(cls),
            fields=fields,
            open=records.takes_more(cls),
            positional=records.is_named_tuple(cls),
        )

    def _field(self, cls: Any, name: str, field: records.RecordField) -> Field:
        owner = next((base for base in cls.__mro__ if name in inspect.get_annotations(base)), cls)
        module = sys.modules.get(owner.__module__)
        shape = self.shape(self.resolve(field.hint, vars(module) if module else {}))
        described = Field(shape, aliases=[alias for alias in field.aliases if alias != name])
        if field.factory is None and field.default is MISSING:
            described.required = True
            return described
        is_own_class = shape.kind == "record" and field.factory is self.classes[shape.cls or 0]
        if is_own_class and records.is_dataclass_or_model(field.factory):
            return described
        first = field.make_default()
        second = field.make_default()
        encoder = ValueEncoder(lenient=True)
        described.shape = self._with_subclass(shape, type(first))
        if first is not MISSING and (first is second or encoder(first) == encoder(second)):
            tagged = encoder.encode(first)
            described.default = [recorded(tagged)]
            if isinstance(parts_of(tagged), dict) and not isinstance(recorded(tagged), dict):
                class_name = {} if described.shape is shape else {TYPE_KEY: type(first).__name__}
                described.default_fields = class_name | recorded(parts_of(tagged))
            if records.declares_fields(type(first)):
                described.compounding = compounding_fields(first)
        return described

    def _with_subclass(self, shape: Shape, cls: Any) -> Shape:
        """Add the class of a field's default to its shape, if that is a subclass of one that it declares."""
        members = shape.parts if shape.kind == "union" else [shape]
        declared = [self.classes[member.cls or 0] for member in members if member.kind == "record"]
        if cls in declared or not issubclass(cls, tuple(declared)):
            return shape
        subclass = self._class(cls)
        if subclass.kind != "record":
            return shape
        return Shape("union", parts=[*members, replace(subclass, is_implied=True)])

    def _index(self, cls: Any) -> int:
        self.classes.append(cls)
        return len(self.classes) - 1
