"""Laying parameters over `base` and a target's defaults, and checking each against the target's types."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import Any

from msgspec.structs import replace

from besom.binding.rebuilding import compounding_message
from besom.binding.shapes import Field, Shape
from besom.binding.tags import TYPE_KEY
from besom.common.errors import InputError, Problems, brief, suggest
from besom.common.hashing import canonical, exact_text
from besom.common.trees import MISSING, LiteralTable, Tree, indexed, is_number, join

_LABEL = re.compile(r"<.+>|\{.+: .+\}", re.DOTALL)
_WORDS = {
    "none": "None",
    "bool": "true or false",
    "int": "an integer",
    "float": "a number",
    "str": "text",
    "dict": "a table",
}


def bind(shape: Shape, below: Tree, values: Tree, partial: bool = False) -> Tree:
    """Return a whole configuration, in its recorded form.

    Args:
        shape: The type of the target's config, with its defaults.
        below: The base.
        values: The nested parameters, which are merged into it.
        partial: Whether a required field may still lack a value.

    Raises:
        InputError: With each value that does not fit its type, keyed by its path.
    """
    if shape.kind == "any":
        return _merge(below, values)  # type: ignore[no-any-return]
    binder = _Binder(partial)
    tree = binder.apply(shape, below or MISSING, values, "")
    binder.problems.raise_any()
    return tree  # type: ignore[no-any-return]


def bind_base(shape: Shape, base: Tree, may_be_none: Callable[[str], bool]) -> Tree:
    """Return the base over the target's defaults.

    Args:
        shape: The type of the target's config.
        base: The base, in its recorded form.
        may_be_none: Says at which paths None is no error, whatever their type.
    """
    if shape.kind == "any":
        return _merge({}, base)  # type: ignore[no-any-return]
    binder = _Binder(partial=True, may_be_none=may_be_none)
    tree = binder.apply(shape, MISSING, base, "")
    binder.problems.raise_any()
    return tree  # type: ignore[no-any-return]


def with_aliases(shape: Shape, paths: Collection[str]) -> Shape:
    """Return the shape, with each field under the alias by which one of these paths names it."""
    heads: dict[str, list[str]] = {}
    for path in filter(None, paths):
        head, _, rest = path.partition(".")
        heads.setdefault(head, []).append(rest)
    if shape.kind == "union":
        return replace(shape, parts=[with_aliases(member, paths) for member in shape.parts])
    fields = {}
    for own, field in shape.fields.items():
        used = (alias for alias in field.aliases if alias in heads and alias not in shape.fields)
        name = own if own in heads else next(used, own)
        aliases = [alias for alias in (own, *field.aliases) if alias != name]
        inner = with_aliases(field.shape, heads[name]) if name in heads else field.shape
        fields[name] = replace(field, shape=inner, aliases=aliases)
    return replace(shape, fields=fields)


def rebind(shape: Shape, tree: Any) -> Any:
    """Return a configuration that was bound earlier, with the defaults of any fields that the target has gained."""
    if shape.kind == "any":
        return tree
    binder = _Binder(partial=True, merge_tables=False, may_be_none=lambda path: True)
    bound = binder.apply(shape, MISSING, tree, "")
    binder.problems.raise_any()
    return bound


def kinds_at(shape: Shape, path: str) -> set[str]:
    """Return the kinds that the target declares at a path, through any unions; none if it has no such field."""
    if shape.kind == "union":
        return {kind for member in shape.parts for kind in kinds_at(member, path)}
    if not path:
        return {shape.kind}
    head, _, rest = path.partition(".")
    if shape.kind == "dict":
        return kinds_at(shape.parts[0], rest)
    name = shape.field_named(head)
    return set() if name is None else kinds_at(shape.fields[name].shape, rest)


def _merge(below: Any, value: Any, path: str = "") -> Any:
    if not isinstance(value, dict):
        return value
    if value and not isinstance(value, LiteralTable) and below is not MISSING and not isinstance(below, dict | None):
        if isinstance(below, list) and value.keys() <= (items := indexed(below)).keys():
            return list(_merge(items, value, path).values())
        raise InputError(
            f"{path} is {brief(below)} in base, and has no {next(iter(value))!r}; "
            f"to replace it whole, write {path} = {{ value = ... }}",
            path,
        )
    merged = dict(below) if isinstance(below, dict) and not isinstance(value, LiteralTable) else {}
    for name, item in value.items():
        if name != TYPE_KEY:
            merged[name] = _merge(merged.get(name), item, join(path, name))
    return merged


def _expected(shape: Shape) -> str:
    if shape.kind == "union":
        return " or ".join(dict.fromkeys(map(_expected, shape.parts)))
    if shape.kind in ("literal", "enum"):
        return " or ".join(map(repr, shape.options))
    if shape.kind == "tuple":
        return f"a list of {len(shape.parts)}"
    if shape.kind == "record":
        return f"a table for {shape.name}"
    return _WORDS.get(shape.kind, f"a {shape.kind}")


def _hint(shape: Shape, value: Any) -> str:
    kinds = kinds_at(shape, "")
    if kinds & {"list", "tuple"} and not isinstance(value, list):
        return "; a list of values makes cells, so write { value = [...] } to pass one whole"
    if "int" in kinds and isinstance(value, float):
        return '; use whole numbers, and for a range dist = "int" or "logint"'
    if isinstance(value, str) and shape.options:
        return f"; {suggest(value, map(str, shape.options))}"
    if isinstance(value, str) and "none" in kinds and value.lower() in ("none", "null"):
        return '; write { expr = "None" } for None'
    return "; change the value, or the field's type"


class _Binder:
    """Converts values to a shape, and collects those that do not fit.

    Args:
        partial: Whether a required field may still lack a value.
        merge_tables: Whether a table is merged into the one beneath it. False for a configuration that is whole.
        may_be_none: Says at which paths None is no error, whatever their type.
    """

    def __init__(
        self, partial: bool, merge_tables: bool = True, may_be_none: Callable[[str], bool] = lambda path: False
    ) -> None:
        self.problems = Problems()
        self._partial = partial
        self._merge_tables = merge_tables
        self._may_be_none = may_be_none
        self._in_literal = False  # inside a table or an object that is one value

    def apply(self, shape: Shape, below: Any, value: Any, path: str) -> Any:
        """Return `value` laid over `below`, which may be MISSING, as the shape at `path` wants it."""
        was_in_literal = self._in_literal
        self._in_literal |= isinstance(value, LiteralTable)
        is_whole = isinstance(value, LiteralTable) or (was_in_literal and "record" not in kinds_at(shape, ""))
        if is_whole or not isinstance(below, dict):
            below = MISSING
        try:
            result = self._convert(shape, below, value, path)
        finally:
            self._in_literal = was_in_literal
        if result is not MISSING:
            return result
        is_object = isinstance(value, str) and shape.kind in ("dict", "record") and _LABEL.fullmatch(value)
        if not is_object and not (value is None and self._may_be_none(path)):
            self.problems.add(path, f"the target expects {_expected(shape)}, not {brief(value)}{_hint(shape, value)}")
        return value

    def _convert(self, shape: Shape, below: Any, value: Any, path: str) -> Any:
        match shape.kind:
            case "any":
                return _merge(below if self._merge_tables else None, value, path)
            case "record" if isinstance(value, dict):
                return self._record(shape, below, value, path)
            case "record" if shape.positional and isinstance(value, list) and len(value) <= len(shape.fields):
                items = zip(shape.fields.values(), value, strict=False)
                return [self.apply(field.shape, MISSING, item, path) for field, item in items]
            case "union":
                return self._union(shape, below, value, path)
            case "dict" if isinstance(value, dict):
                kept = below if below is not MISSING and self._merge_tables else {}
                fresh = {k: self.apply(shape.parts[0], kept.get(k), v, join(path, k)) for k, v in value.items()}
                return kept | fresh
            case "list" | "tuple" if isinstance(value, list):
                parts = shape.parts if shape.kind == "tuple" else shape.parts * len(value)
                if len(parts) != len(value):
                    return MISSING
                return [self.apply(part, MISSING, item, path) for part, item in zip(parts, value, strict=True)]
        return _scalar(shape, value)

    def _record(self, shape: Shape, below: Any, value: Tree, path: str) -> Tree:
        if value.get(TYPE_KEY, shape.name) != shape.name and path:
            self.problems.add(path, f"the target expects {shape.name}, not {value[TYPE_KEY]}; make the field a union")
            return value
        if below is not MISSING and below.get(TYPE_KEY, shape.name) != shape.name and path:
            self.problems.add(
                path, f"its default is a {below[TYPE_KEY]}, and not a {shape.name}; make the field a union"
            )
        below = self._by_field(shape, {} if below is MISSING else below, path)
        value = self._by_field(shape, value, path)
        bound = {name: item for name, item in below.items() if name not in shape.fields and shape.open}
        for name, field in shape.fields.items():
            under = below.get(name, field.default[0] if field.default else MISSING)
            if name in value:
                default = field.default[0] if field.default else MISSING
                unchecked = value[name] is None and (default is None or under is None)  # as in `x: int = None`
                if under == default:
                    self._check_default_can_be_rebuilt(field, value[name], join(path, name))
                if field.default_fields is not None and under == default:
                    under = field.default_fields
                bound[name] = None if unchecked else self.apply(field.shape, under, value[name], join(path, name))
            elif _holds_record(field.shape, under) and not _is_default_of_a_subclass(field, under):
                bound[name] = self.apply(field.shape, under, {}, join(path, name))
            elif under is not MISSING:
                bound[name] = under
            elif field.required and not self._partial:
                self.problems.add(join(path, name), f"{shape.name} needs it and has no default; give it a value")
        for name in value:
            if name in shape.fields or name == TYPE_KEY:
                continue
            if shape.open:
                bound[name] = _merge(bound.get(name), value[name], join(path, name))
            else:
                self.problems.add(
                    join(path, name), f"{shape.name} has no field {name!r}; {suggest(name, shape.fields)}"
                )
        return bound

    def _check_default_can_be_rebuilt(self, field: Field, value: Any, path: str) -> None:
        if type(value) is dict and (compounding := [name for name in field.compounding if name not in value]):
            self.problems.add(path, compounding_message("the class of its default", compounding))

    def _by_field(self, shape: Shape, table: Tree, path: str) -> Tree:
        """Return a table with the fields' names in place of their aliases."""
        if table.keys() <= shape.fields.keys():
            return table
        named: Tree = {}
        for written, item in table.items():
            name = shape.field_named(written) or written
            if name in named:
                self.problems.add(join(path, written), f"{name} is set twice, once by its alias; remove one")
            named[name] = item
        return named

    def _union(self, shape: Shape, below: Any, value: Any, path: str) -> Any:
        records = [member for member in shape.parts if member.kind == "record"]
        if isinstance(value, dict) and records:
            return self._member(records, below, value, path)
        exact_first = sorted(shape.parts, key=lambda member: member.kind != type(value).__name__)
        for member in exact_first:
            attempt = _Binder(self._partial, self._merge_tables, self._may_be_none)
            attempt._in_literal = self._in_literal
            result = attempt.apply(member, below, value, path)
            if not attempt.problems:
                return result
        return MISSING

    def _member(self, records: list[Shape], below: Any, value: Tree, path: str) -> Tree:
        earlier = None
        with self.problems.at(path):
            if below is not MISSING:
                earlier = pick_member(records, below)
            if earlier and earlier.is_implied and not self._merge_tables:
                earlier = None  # a whole configuration names that class, if it has it
            member = pick_member(records, value, earlier)
            bound = self._record(member, below if member is earlier else MISSING, value, path)
            told_apart = sum(_fits(record, bound) for record in records) == 1 and _literal_fields(member)
            is_declared_one = not member.is_implied and sum(not record.is_implied for record in records) == 1
            return bound if told_apart or is_declared_one else {TYPE_KEY: member.name} | bound
        return value


def _holds_record(shape: Shape, under: Any) -> bool:
    if shape.kind == "record":
        return under is MISSING or (isinstance(under, dict) and under.get(TYPE_KEY, shape.name) == shape.name)
    return isinstance(under, dict) and "record" in kinds_at(shape, "")


def _is_default_of_a_subclass(field: Field, under: Any) -> bool:
    return field.default == [under] and any(member.is_implied for member in field.shape.parts)


def _literal_fields(record: Shape) -> dict[str, list[Any]]:
    return {name: field.shape.options for name, field in record.fields.items() if field.shape.kind == "literal"}


def _fits(record: Shape, value: Tree) -> bool:
    named = value.get(TYPE_KEY, record.name) == record.name
    return named and all(value[name] in options for name, options in _literal_fields(record).items() if name in value)


def pick_member(records: list[Shape], value: Tree, current: Shape | None = None) -> Shape:
    """Return the member of a union that a table is for: by its Literal field, else the current one, else by its fields.

    Args:
        records: The members that are config classes.
        value: The table.
        current: The member of the value beneath it, if there is one.

    Raises:
        InputError: No member fits, or several do.
    """
    if len(records) == 1:
        return records[0]
    fitting = [record for record in records if _fits(record, value)]
    if current is not None and any(record is current for record in fitting):
        return current
    if len(fitting) > 1:
        fitting = [record for record in fitting if value.keys() <= record.fields.keys()] or fitting
    if len(fitting) > 1:
        fitting = [record for record in fitting if not record.is_implied] or fitting
    if len(fitting) == 1:
        return fitting[0]
    tag = next(
        (name for name in _literal_fields(records[0]) if all(name in _literal_fields(record) for record in records)),
        TYPE_KEY,
    )
    options = [str(option) for record in records for option in _literal_fields(record).get(tag, [record.name])]
    if tag in value and not fitting:
        raise InputError(
            f"{tag} = {brief(value[tag])} picks no member of the union; {suggest(str(value[tag]), options)}"
        )
    if current is not None and not fitting and TYPE_KEY not in value:
        return current
    raise InputError(f"cannot tell which member of the union is meant; set {tag} to one of: {', '.join(options)}")


def _scalar(shape: Shape, value: Any) -> Any:
    match shape.kind:
        case "float" if is_number(value) and (isinstance(value, float) or abs(value) < 1e308):
            return float(value)
        case "int" if is_number(value) and (isinstance(value, int) or value.is_integer()):
            return int(value)
        case "str" | "path" if isinstance(value, str):
            return value
        case "bool" if isinstance(value, bool):
            return value
        case "none" if value is None:
            return None
        case "literal" | "enum":
            by_name = dict(zip(shape.option_names, shape.options, strict=False))
            by_value = {canonical(option): option for option in shape.options}
            by_value |= {exact_text(option): option for option in shape.options}
            named = by_name.get(value, MISSING) if isinstance(value, str) else MISSING
            return by_value.get(exact_text(value), by_value.get(canonical(value), named))
    return MISSING
