"""From parameters and axes to cells."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import product

from besom.common.errors import InputError, Problems, brief, suggest
from besom.common.hashing import exact_text
from besom.common.trees import MISSING, Tree, flatten, is_within, lookup, overlaps
from besom.space.cell import Cell, Scope, present
from besom.space.parameters import Parameter, Setting

MOST_CELLS = 1_000_000

Member = Mapping[str, Parameter]
Rewrite = Callable[[dict[str, Setting]], dict[str, Setting]]


@dataclass
class Layout:
    """The parameters and axes of a sweep, before they are multiplied out."""

    params: dict[str, Parameter]
    axes: dict[str, list[Member]] = field(default_factory=dict)
    overrides: dict[str, Parameter] = field(default_factory=dict)  # those of `params` that no member displaces

    def entries(self) -> Iterator[tuple[str, Parameter]]:
        """Yield each path and its parameter, from `params` and from every member of an axis."""
        yield from self.params.items()
        for members in self.axes.values():
            for member in members:
                yield from member.items()

    def settings(self) -> Iterator[tuple[str, Setting]]:
        """Yield each path with each of its settings."""
        return ((path, setting) for path, parameter in self.entries() for setting in parameter.settings)

    def searched_paths(self) -> list[str]:
        """Return the sorted paths that have a distribution in some cell."""
        return sorted({path for path, setting in self.settings() if setting.distribution})


def expand(layout: Layout, scope: Scope, seed_path: str | None = None, rewrite: Rewrite = dict) -> list[Cell]:
    """Multiply the lists and axes out into every distinct cell that `where` allows.

    Args:
        layout: The parameters and axes.
        scope: What expressions can read, and the `where`.
        seed_path: The parameter whose values make reps instead of cells.
        rewrite: May change each cell's settings before they are evaluated.

    Raises:
        InputError: With every problem that was found, or if there are no cells or too many.
    """
    _check_size(layout, seed_path)
    _check_names(layout, scope, seed_path)
    scope = replace(scope, derived=frozenset(path for path, setting in layout.settings() if setting.reads))
    problems = Problems()
    cells: dict[str, Cell] = {}
    for members in product(*layout.axes.values()):
        with problems.at():
            for cell in _cells_of(layout, members, scope, seed_path, rewrite, problems):
                cells.setdefault(exact_text(cell.label), cell)
    problems.raise_any()
    if not cells:
        raise InputError("it removes every cell, so nothing would run; loosen it", "where")
    return list(cells.values())


def count_cells(layout: Layout, seed_path: str | None) -> int:
    """Count the cells, before `where` and repeats are taken out."""

    def count(member: Member) -> int:
        return math.prod(len(parameter.settings) for path, parameter in member.items() if path != seed_path)

    def every_member_sets(path: str) -> bool:
        return any(all(path in member for member in members) for members in layout.axes.values())

    shared = {path: parameter for path, parameter in layout.params.items() if not every_member_sets(path)}
    return count(shared) * math.prod(sum(map(count, members)) for members in layout.axes.values())


def _check_size(layout: Layout, seed_path: str | None) -> None:
    total = count_cells(layout, seed_path)
    if total > MOST_CELLS:
        shown = f"{total:,}" if total < 10**15 else f"about 1e{int(math.log10(total))}"
        raise InputError(
            f"the lists and axes make {shown} cells, over the limit of {MOST_CELLS:,}; "
            "shorten them, or search instead with { choice = [...] } and samples",
            "params",
        )


def _check_names(layout: Layout, scope: Scope, seed_path: str | None) -> None:
    problems = Problems()
    owners: dict[str, str] = {}
    for axis, members in layout.axes.items():
        for path in dict.fromkeys(_paths_set_by(members)):
            if owners.setdefault(path, axis) != axis:
                problems.add(f"axes.{axis}", f"{path} is also set by axes.{owners[path]}; keep it in one axis")
    reads = {(setting.key, name): None for _, setting in layout.settings() for name in setting.reads}
    reads |= {("where", name): None for name in (scope.where.names if scope.where else ())}
    known = known_paths(layout) if reads else {}
    for key, name in reads:
        if name == seed_path:
            problems.add(key, f"{name} differs between reps, so no expression can read it; use besom.trial().seed")
        elif name not in known and lookup(scope.background, name) is MISSING:
            remedy = suggest(name, [*known, *flatten(scope.background)])
            problems.add(key, f"unknown parameter {name!r} (text needs quotes); {remedy}")
    problems.raise_any()


def _paths_set_by(members: Sequence[Member]) -> Iterator[str]:
    """Yield the paths that the members of an axis set, with those inside their values."""
    for member in members:
        for path, parameter in member.items():
            for setting in parameter.settings:
                yield path
                yield from flatten({path: setting.value})


def known_paths(layout: Layout) -> dict[str, None]:
    """Return the paths that the sweep sets, with those inside their values and the groups above them, in order."""
    known: dict[str, None] = {}
    for path, setting in layout.settings():
        distribution = setting.distribution
        values = list(distribution.values()) if distribution and not distribution.ordered else [setting.value]
        for leaf in {leaf: None for value in values for leaf in flatten({path: value})}:
            while leaf and leaf not in known:
                known[leaf] = None
                leaf = leaf.rpartition(".")[0]
    return known


def _cells_of(
    layout: Layout, members: Sequence[Member], scope: Scope, seed_path: str | None, rewrite: Rewrite, problems: Problems
) -> Iterator[Cell]:
    on_axes = {path: parameter for member in members for path, parameter in member.items()}
    displaced = {path for path in layout.params for over in on_axes if is_within(path, over)} - layout.overrides.keys()
    parameters = {path: parameter for path, parameter in layout.params.items() if path not in displaced} | on_axes
    seeds = _seeds(parameters.pop(seed_path)) if seed_path in parameters else None
    labelled = [path for path, parameter in parameters.items() if parameter.listed or path in on_axes]
    dependencies = {path: _paths_read(parameter.settings, parameters) for path, parameter in parameters.items()}
    order = _evaluation_order(dependencies, parameters)
    where_dependencies = _related(scope.where.names, parameters) if scope.where else set()
    for combination in product(*(parameter.settings for parameter in parameters.values())):
        try:
            written = dict(zip(parameters, combination, strict=True))
            settings = rewrite(written)
            fixed, varying = _split(settings, order, dependencies, scope)
            is_decided = where_dependencies.isdisjoint(varying)  # else `where` is asked for each searched point
            if scope.where and is_decided and not scope.evaluate(scope.where, fixed, "where"):
                continue
        except InputError as error:
            problems.add(*error.problems[0])
            continue
        label = {
            path: fixed[path] if path in fixed else _shown(settings[path])
            for path in labelled
            if settings[path] is written[path]
        }
        dimensions = {path: setting.distribution for path, setting in sorted(varying.items()) if setting.distribution}
        in_written_order = {path: fixed[path] for path in parameters if path in fixed}
        yield Cell(
            label=flatten(present(label)),
            fixed=in_written_order,
            varying=varying,
            dimensions=dimensions,
            scope=scope,
            seeds=seeds,
        )


def _shown(setting: Setting) -> object:
    return setting.describe() if setting.value is MISSING else setting.value


def _seeds(parameter: Parameter) -> tuple[int, ...]:
    for setting in parameter.settings:
        if type(setting.value) is not int or setting.when:
            raise InputError(
                f"seeds are whole numbers, or a list of them with one for each rep, not {brief(_shown(setting))}; "
                'to sweep it like any other parameter, set seed_param = ""',
                setting.key,
            )
    return tuple(setting.value for setting in parameter.settings)


def _related(names: Sequence[str], parameters: Member) -> set[str]:
    return {path for name in names for path in parameters if overlaps(name, path)}


def _paths_read(settings: Sequence[Setting], parameters: Member) -> set[str]:
    return _related(list({name for setting in settings for name in setting.reads}), parameters)


def _evaluation_order(dependencies: Mapping[str, set[str]], parameters: Member) -> list[str]:
    try:
        return list(TopologicalSorter({path: sorted(read) for path, read in dependencies.items()}).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"the expressions form a cycle ({' -> '.join(cycle)}); give one of them a value"
        raise InputError(message, parameters[cycle[0]].settings[0].key) from None


def _split(
    settings: Mapping[str, Setting], order: Sequence[str], dependencies: Mapping[str, set[str]], scope: Scope
) -> tuple[Tree, dict[str, Setting]]:
    """Evaluate what the cell alone decides, and keep the rest for each searched point."""
    fixed: Tree = {}
    varying: dict[str, Setting] = {}
    for path in order:
        setting = settings[path]
        if varying and setting.reads and not dependencies[path].isdisjoint(varying):
            varying[path] = setting
        elif not setting.distribution:
            scope.apply(path, setting, fixed)
        elif setting.when and not scope.evaluate(setting.when, fixed, setting.key):
            fixed[path] = MISSING
        else:
            varying[path] = Setting(setting.key, distribution=setting.distribution)
    return fixed, varying
