"""A sweep with some of its parameters held at given values, from which an added configuration is made."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from besom.binding.coercion import kinds_at
from besom.binding.encoder import ValueEncoder
from besom.binding.original_values import OriginalValues, untyped_text
from besom.binding.tags import has_tags, kind_of, recorded
from besom.common.errors import InputError, Problems, suggest
from besom.common.trees import MISSING, Tree, flatten, is_within, lookup, overlaps
from besom.space.expansion import Layout, known_paths
from besom.space.parameters import MARKERS, read_parameters
from besom.spec.layout import apply_overrides, read_cells, read_layout
from besom.spec.overrides import parse_value
from besom.spec.sweep import Spec


def encode_values(params: Mapping[str, Any], objects: dict[str, Any]) -> Tree:
    """Return Python values as `hold_values` takes them, by dotted path. What JSON cannot hold joins `objects`."""
    if not isinstance(params, Mapping):
        raise InputError('give the values by name, as in {"lr": 3e-4}')
    encoded: Tree = {}
    for path, value in params.items():
        tagged = ValueEncoder(objects=objects).encode(value, str(path))
        if type(tagged) is not dict or kind_of(tagged) or not tagged:
            encoded[str(path)] = {"value": tagged}
        elif MARKERS.isdisjoint(tagged):
            encoded |= encode_values({f"{path}.{name}": item for name, item in value.items()}, objects)
        else:
            encoded[str(path)] = tagged
    return encoded


def hold_values(spec: Spec, values: Tree) -> Spec:
    """Return the sweep as these overrides would leave it. Each must be one value of a parameter that it has.

    Args:
        spec: The sweep, which is not changed.
        values: By dotted path. Text is parsed as on the command line, and anything else is a tagged value.

    Raises:
        InputError: With every value that cannot be used.
    """
    if spec.source.pinned:
        raise InputError("a rerun trains one configuration; add this one to the sweep, or give it to `besom rerun`")
    problems = Problems()
    warnings: list[str] = []  # those of the sweep's own overrides have been shown
    layout = read_layout(spec.source, spec.settings, spec.shape, problems)
    apply_overrides(layout, spec.source, spec.shape, spec.base, problems, warn=warnings.append)
    overrides = {}
    for path, given in values.items():
        with problems.at(path):
            _check_path(spec, layout, path)
            overrides[path] = _one_value(spec, layout, path, given)
    problems.raise_any()

    apply_overrides(
        layout, replace(spec.source, overrides=overrides), spec.shape, spec.base, problems, warn=warnings.append
    )
    problems.raise_any()
    cells = read_cells(layout, spec.settings, spec.cells[0].scope.background, spec.seed_path, problems)
    try:
        problems.raise_any()
    except InputError as error:
        if [key for key, _ in error.problems] == ["where"]:
            raise rejected_by_where(spec) from None
        raise
    keys = {path: setting.key for path, setting in layout.settings()}
    return replace(spec, cells=cells, keys=keys, given=_with_types(spec, values), warnings=[])


def rejected_by_where(spec: Spec) -> InputError:
    """Return the error for values that the sweep's `where` does not allow."""
    return InputError(f"`where` rejects this configuration ({spec.settings.where}); give other values")


def _check_path(spec: Spec, layout: Layout, path: str) -> None:
    if path == spec.seed_path:
        raise InputError("an added configuration runs on the sweep's own seeds; leave it out")
    known = [*known_paths(layout), *flatten(spec.cells[0].scope.background)]
    if spec.shape.kind != "any" and kinds_at(spec.shape, path):
        return
    if not any(overlaps(path, own) for own in spec.keys) and not any(is_within(own, path) for own in known):
        raise InputError(f"the sweep has no such parameter; {suggest(path, known)}")


def _one_value(spec: Spec, layout: Layout, path: str, given: Any) -> Any:
    """Return an override, having made sure that it is neither a range nor a list of values to compare."""
    value = parse_value(given, kinds_at(spec.shape, path)) if isinstance(given, str) else recorded(given)
    if isinstance(value, list) and _holds_a_list(spec, layout, path):
        return {"value": value}
    problems = Problems()
    parameters = read_parameters({path: value}, "", lambda _: False, problems)
    problems.raise_any()
    for parameter in parameters.values():
        if parameter.listed or parameter.settings[0].distribution:
            raise InputError("an added configuration takes one value here; add each value by itself")
    return given if isinstance(given, str) else value


def _holds_a_list(spec: Spec, layout: Layout, path: str) -> bool:
    present = [lookup(spec.cells[0].scope.background, path)]
    for own, setting in layout.settings():
        if own == path:
            present.append(setting.distribution.value(0.5) if setting.distribution else setting.value)
    return any(isinstance(value, list) for value in present)


def _with_types(spec: Spec, values: Tree) -> OriginalValues | None:
    """Return the sweep's tagged values, and those among the new ones, such as a tuple."""
    typed = {path: given.get("value", MISSING) for path, given in values.items() if has_tags(given)}
    if not typed:
        return spec.given
    original = spec.given or OriginalValues()
    swept = dict(original.swept)
    for path, tagged in typed.items():
        swept[path] = swept.get(path, {}) | {untyped_text(recorded(tagged)): tagged}
    return replace(original, swept=swept)
