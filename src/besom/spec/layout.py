"""From a sweep's parameters, axes and overrides to its cells, finding as many problems as there are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from besom.binding.coercion import kinds_at
from besom.binding.shapes import Shape
from besom.common.errors import InputError, Problems, nearest
from besom.common.trees import Tree, flatten, lookup, overlaps
from besom.space.cell import Cell, Scope
from besom.space.expansion import Layout, Member, expand
from besom.space.expressions import Expression
from besom.space.parameters import Parameter, Setting, read_parameters
from besom.spec.overrides import apply_override, parse_value, refuse_bare_list
from besom.spec.settings import Settings
from besom.spec.source import Source


def read_layout(source: Source, settings: Settings, shape: Shape, problems: Problems) -> Layout:
    """Read the parameters and the axes, before they are multiplied out. What is wrong goes to `problems`."""

    def read(table: Tree, key: str) -> dict[str, Parameter]:
        return read_parameters(table, key, lambda path: _wants_float(shape, path), problems)

    layout = Layout(read(settings.params, "" if source.bare else "params"))
    for path in layout.params.keys() & source.format.parameters.keys():
        problems.add(f"params.{path}", "it is among the `parameters` too; remove one")
    layout.params = {**source.format.parameters, **layout.params}
    for axis, members in settings.axes.items():
        if members:
            layout.axes[axis] = [read(member, f"axes.{axis}[{index}]") for index, member in enumerate(members)]
        else:
            problems.add(f"axes.{axis}", "it has no members, so nothing would run; add one, or remove the axis")
    return layout


def apply_overrides(
    layout: Layout, source: Source, shape: Shape, base: Tree, problems: Problems, warn: Callable[[str], None]
) -> None:
    """Change the layout by the overrides of the command line or of `Sweep.run`."""
    for path, given in source.overrides.items():
        key = f"override {path}"
        with problems.at(key):
            kinds = kinds_at(shape, path)
            value = parse_value(given, kinds) if isinstance(given, str) else given
            if value == given:
                refuse_bare_list(path, value, _present_values(layout, base, path, kinds))
            known = [*(own for own, _ in layout.entries()), *flatten(base)]
            if shape.kind == "any" and not any(overlaps(path, own) for own in known):
                _check_new_parameter(path, known, warn)
            for inner, parameter in _read_override(path, value, shape, problems).items():
                named = tuple(replace(setting, key=f"override {inner}") for setting in parameter.settings)
                apply_override(layout, inner, replace(parameter, settings=named))


def _wants_float(shape: Shape, path: str) -> bool:
    return kinds_at(shape, path) - {"none"} == {"float"}


def _read_override(path: str, value: Any, shape: Shape, problems: Problems) -> dict[str, Parameter]:
    return read_parameters({path: value}, "", lambda _: _wants_float(shape, path), problems)


def _present_values(layout: Layout, base: Tree, path: str, kinds: set[str]) -> list[Any]:
    """Examples of what the sweep would pass at a path without an override."""
    values = [lookup(base, path, None)]
    if kinds and kinds.isdisjoint({"str", "path", "any"}):
        values.append(0)  # for whatever else the target declares
    for own, setting in layout.settings():
        if own == path and not setting.expression:
            values.append(setting.distribution.value(0.5) if setting.distribution else setting.value)
    return values


def _check_new_parameter(path: str, known: list[str], warn: Callable[[str], None]) -> None:
    if path in ("samples", "reps", "minimize", "maximize", "workers"):
        raise InputError(f"the sweep has no such parameter; did you mean --{path}?")
    if match := nearest(path, known, cutoff=0.7):
        raise InputError(f"the sweep has no such parameter; did you mean {match!r}? To add one, put it in the file")
    warn(f"the override {path} names no parameter of the sweep, so it is passed as a new one")


def seed_path_of(settings: Settings, layout: Layout, shape: Shape) -> str | None:
    """Return the parameter that receives the trial's seed, if there is one."""
    if settings.seed_param is not None:
        return settings.seed_param or None
    written = [setting for path, setting in layout.settings() if path == "seed"]
    if not all(type(setting.value) is int and not setting.when for setting in written):
        return None
    return "seed" if written or (shape.kind != "any" and kinds_at(shape, "seed") & {"int", "any"}) else None


def read_cells(
    layout: Layout, settings: Settings, background: Tree, seed_path: str | None, problems: Problems
) -> list[Cell]:
    """Return the cells. After a problem they lack what it touches, and are good only for finding more."""
    where = None
    with problems.at("where"):
        where = Expression(settings.where) if settings.where is not None else None
    blanks = {path for path, setting in layout.settings() if setting.blank}
    while blanks:
        dependent = {path for path, setting in layout.settings() if blanks.intersection(setting.reads)}
        if dependent <= blanks:
            break
        blanks |= dependent
    if where and blanks.intersection(where.names):
        where = None
    search = settings.search.method_options
    search.check_layout(layout, problems)
    rewrite = dict if blanks else search.rewrite_settings
    with problems.at():
        return expand(_blanked(layout, blanks, seed_path), Scope(background, where), seed_path, rewrite)
    derived = {path for path, setting in layout.settings() if setting.reads}
    with Problems().at():
        return expand(_blanked(layout, blanks | derived | {seed_path or ""}, seed_path), Scope(background))
    return []


def _blanked(layout: Layout, paths: set[str], seed_path: str | None) -> Layout:
    """The layout, with blanks in place of the parameters at these paths."""

    def blank(member: Member) -> dict[str, Parameter]:
        return {
            path: Parameter((Setting(parameter.settings[0].key),)) if path in paths else parameter
            for path, parameter in member.items()
            if not (path == seed_path and path in paths)
        }

    axes: dict[str, list[Member]] = {
        axis: [blank(member) for member in members] for axis, members in layout.axes.items()
    }
    return Layout(blank(layout.params), axes, layout.overrides) if paths else layout
