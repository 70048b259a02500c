"""Reading the values that a sweep gives, in its parameters and its base, so that each reaches the target as it is."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from types import FunctionType
from typing import Any

from besom.binding.coercion import bind, bind_base, kinds_at
from besom.binding.encoder import ValueEncoder
from besom.binding.original_values import OriginalValues, expand_objects, untyped_text
from besom.binding.rebuilding import compounding_fields, compounding_message
from besom.binding.shapes import Shape
from besom.binding.tags import decode, has_tags, kind_of, parts_of, plain_of, recorded, tag
from besom.common.errors import InputError, Problems, brief, reading
from besom.common.paths import typed_path
from besom.common.trees import MISSING, LiteralTable, Tree, is_within, join, overlaps
from besom.space.parameters import MARKERS
from besom.spec.files import read_table
from besom.spec.settings import Settings
from besom.spec.source import Source

#: Takes a path and a tagged value that the sweep has for it, and returns the value to record.
_Visit = Callable[[str, Any], Any]


def read_swept_values(source: Source, settings: Settings, shape: Shape) -> tuple[Settings, OriginalValues]:
    """Return settings in which no two values of a parameter are recorded alike, and the values as given."""
    tagged = source.tagged or {}
    found: dict[str, dict[str, list[Any]]] = {}

    def collect(path: str, value: Any) -> None:
        found.setdefault(path, {}).setdefault(untyped_text(recorded(value)), []).append(value)

    params = tagged.get("params", settings.params) if settings.params else {}
    axes = tagged.get("axes", settings.axes) if settings.axes else {}
    overrides = tagged.get("overrides", {})
    if not has_tags([params, axes, overrides]):
        return settings, OriginalValues()
    _visit_sweep(params, axes, collect)
    given = OriginalValues()
    labels: dict[tuple[str, int], str] = {}
    for path, groups in found.items():
        if not has_tags(list(groups.values())):
            continue
        options = given.swept[path] = {}
        for text, values in groups.items():
            # The last is recorded as JSON holds it, unless one of them is that very JSON.
            options[text] = next((value for value in values if not has_tags(value)), values[-1])
            if kinds_at(shape, path) <= {"any", "none"}:
                for value, label in _labels_for_twins(values, options[text], source.objects):
                    labels[path, id(value)] = label
                    options[untyped_text(label)] = tag("labelled", label, value=value)

    def record(path: str, value: Any) -> Any:
        return labels.get((path, id(value))) or recorded(value)

    def override(path: str, value: Any) -> None:
        given.swept.setdefault(path, {})[untyped_text(recorded(value))] = value

    _visit_group(overrides, "", override)
    return settings.model_copy(update=_visit_sweep(params, axes, record)) if labels else settings, given


def _labels_for_twins(values: list[Any], kept: Any, objects: Mapping[str, Any]) -> list[tuple[Any, str]]:
    """Different values may be recorded alike, as (1, 2) and [1, 2] are. Each but one then needs a label."""
    if len(values) == 1:
        return []
    import cloudpickle

    numbers = {cloudpickle.dumps(decode(kept, objects)): 1}
    labelled = []
    for value in values:
        decoded = decode(value, objects)
        number = numbers.setdefault(cloudpickle.dumps(decoded), len(numbers) + 1)
        if number > 1 and has_tags(value) and not _are_equal(decoded, decode(kept, objects)):
            labelled.append((value, f"<{type(decoded).__name__} {brief(recorded(value))} #{number}>"))
    return labelled


def _are_equal(one: Any, other: Any) -> bool:
    """Equal values may be pickled differently. An array's == gives no one answer, and counts as unequal."""
    return repr(one) == repr(other) and not hasattr(one, "__array__") and (one == other) is True


def _visit_sweep(params: Any, axes: Any, visit: _Visit) -> Tree:
    members = {axis: parts_of(listed) for axis, listed in parts_of(axes).items()}
    return {
        "params": _visit_group(params, "", visit),
        "axes": {axis: [_visit_group(member, "", visit) for member in listed] for axis, listed in members.items()},
    }


def _visit_group(group: Any, path: str, visit: _Visit) -> Tree:
    return {name: _visit_entry(entry, join(path, name), visit) for name, entry in parts_of(group).items()}


def _visit_entry(entry: Any, path: str, visit: _Visit) -> Any:
    """It follows the forms that `space.parameters` reads."""
    plain = plain_of(entry)
    if type(plain) is list:
        return [_visit_setting(item, path, visit) for item in parts_of(entry)]
    if type(plain) is dict and MARKERS.isdisjoint(plain):
        return _visit_group(entry, path, visit)
    return _visit_setting(entry, path, visit)


def _visit_setting(entry: Any, path: str, visit: _Visit) -> Any:
    plain = plain_of(entry)
    if type(plain) is not dict or MARKERS.isdisjoint(plain):
        return visit(path, entry)
    table = {}
    for name, item in parts_of(entry).items():
        if name == "value":
            table[name] = visit(path, item)
        elif name in ("grid", "choice") and isinstance(parts_of(item), list):
            table[name] = [_visit_setting(option, path, visit) for option in parts_of(item)]
        else:
            table[name] = recorded(item)
    return table


def with_base_file(source: Source, settings: Settings, problems: Problems) -> Source:
    """Return the source with the contents of its base file, if it has one that is yet to be read."""
    if not isinstance(settings.base, str) or source.base_file is not None:
        return source
    file = source.root / typed_path(settings.base)
    contents: Any = {}
    with problems.at("base"), reading(str(file)):
        contents = ValueEncoder(objects=source.objects).encode(read_table(file, yaml_1_1=True))
    return replace(source, base_file=contents)


def read_base(
    source: Source, settings: Settings, shape: Shape, swept: Collection[str], given: OriginalValues, problems: Problems
) -> tuple[Tree, Tree]:
    """Return the base, and the base over the target's defaults, which expressions read. Its tags go to `given`."""
    base: Tree = {}
    with problems.at("base"):
        label = "base"
        tagged = (source.tagged or {}).get("base", settings.base or {})
        if isinstance(settings.base, str):
            label = str(source.root / typed_path(settings.base))
            tagged = source.base_file
        if not isinstance(parts_of(tagged), dict):
            raise InputError(f"it must be a config file, a table or a config object, not {brief(recorded(tagged))}")
        is_object = isinstance(tagged, LiteralTable)
        if is_object and shape.kind == "any":
            tagged = _records_as_tables(tagged)

        def needs_parts(path: str, plain: Any) -> bool:
            inside = (own[len(path) + 1 :] for own in swept if is_within(own, path) and own != path)
            if isinstance(plain, list):  # only a named tuple's parts have names
                return any(not rest.partition(".")[0].isdigit() for rest in inside)
            return not path or any(inside) or not kinds_at(shape, path).isdisjoint(("list", "tuple"))

        def may_be_none(path: str) -> bool:
            return is_object or any(overlaps(own, path) for own in swept)

        table = expand_objects(tagged, needs_parts)
        given.base = tagged if has_tags(tagged) else MISSING
        _check_objects_can_be_rebuilt(source, shape, swept, given)
        with reading(label):
            base = bind_base(shape, table, may_be_none) if table else {}
    background = base
    with Problems().at():  # a union at the top may have no member yet
        background = bind(shape, base, {}, partial=True)
    return base, background


def _check_objects_can_be_rebuilt(source: Source, shape: Shape, swept: Collection[str], given: OriginalValues) -> None:
    """Refuse a config object that besom has to build again with other values, if that would change the rest of it."""
    instances = []
    for path, value in given.tags():
        has_swept_part = any(own.startswith(f"{path}.") for own in swept)
        if kind_of(value) == "object" and has_swept_part and isinstance(parts_of(value), dict):
            instances.append((path, source.objects[value["key"]]))
    if source.base_object is not None and shape.kind != "any":
        instances.append(("", source.base_object))
        _check_is_no_subclass(type(source.base_object), shape)
    for path, instance in instances:
        if fields := [name for name in compounding_fields(instance) if join(path, name) not in swept]:
            raise InputError(compounding_message(type(instance).__name__, fields))


def _check_is_no_subclass(cls: type, shape: Shape) -> None:
    """A subclass that only gives other defaults does no harm, but one with methods of its own would lose them."""
    names = [each.__name__ for each in cls.__mro__]
    subclasses = cls.__mro__[: names.index(shape.name)] if shape.name in names else ()
    members = (item for each in subclasses for item in vars(each).items())
    if any(isinstance(member, FunctionType | property) and not name.startswith("_") for name, member in members):
        raise InputError(
            f"it is a {cls.__name__}, but the function would get a {shape.name}, without that subclass's methods; "
            f"annotate the function's config as {cls.__name__}"
        )


def _records_as_tables(fields: Any) -> Tree:
    """A function without an annotation gets a nested dict, also from a base that is a config object."""
    return {
        name: _records_as_tables(parts_of(item)) if isinstance(plain_of(item), LiteralTable) else item
        for name, item in fields.items()
    }
