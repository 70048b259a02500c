"""From a sweep's settings and its target's shape to a Spec."""

from __future__ import annotations

from dataclasses import replace

from besom.binding.coercion import with_aliases
from besom.binding.shapes import Shape
from besom.common.errors import Problems
from besom.search.options import SearchOptions
from besom.search.registry import DEFAULT_WITH_OBJECTIVE, DEFAULT_WITHOUT_OBJECTIVE
from besom.spec import checks, hints
from besom.spec.command_values import command_warnings
from besom.spec.layout import apply_overrides, read_cells, read_layout, seed_path_of
from besom.spec.limits import check_paths, check_volume
from besom.spec.pinning import Pinned
from besom.spec.program import Program
from besom.spec.settings import Settings
from besom.spec.source import Source
from besom.spec.sweep import Spec
from besom.spec.values import read_base, read_swept_values, with_base_file


def resolve(
    source: Source, settings: Settings, dropped: set[str], program: Program, shape: Shape, problems: Problems
) -> Spec:
    """Expand a sweep into its cells, and check it as a whole.

    Args:
        source: The sweep as it was written.
        settings: Its keys.
        dropped: The keys that are known to be wrong, and so seem to be missing from `settings`.
        program: What it runs.
        shape: The type of the target's config.
        problems: Collects what is wrong. If there is anything, the result is good only for finding more.
    """
    warnings = list(source.format.warnings)
    earlier_problems = len(problems)

    pinned = source.pinned
    if pinned:
        settings = pinned.settings(settings)
    source = with_base_file(source, settings, problems)
    settings, given = read_swept_values(source, settings, shape)
    layout = read_layout(source, settings, shape, problems)
    swept = {*(path for path, _ in layout.entries()), *source.overrides}
    shape = with_aliases(shape, swept)
    base, background = read_base(source, settings, shape, swept, given, problems)
    hints.check_hydra_syntax(layout, problems, warnings.append)
    check_paths(layout, settings, source.overrides)

    if pinned:
        with problems.at():
            layout, base = pinned.narrow(layout, base, shape, source.overrides, settings.ignore)
            background = base
    searched = layout.searched_paths()  # before overrides, which must not move the points of the cells that remain
    apply_overrides(layout, source, shape, base, problems, warnings.append)
    seed_path = seed_path_of(settings, layout, shape)
    search = _resolved_search(settings)
    drawn_ahead = settings.samples if searched and not search.learns else None
    check_volume(layout, background, seed_path, drawn_ahead or 1)
    cells = read_cells(layout, settings, background, seed_path, problems)
    if not pinned:
        cells = cells[: source.format.most_cells]

    spec = Spec(
        source=source,
        settings=settings,
        program=program,
        shape=shape,
        base=base,
        cells=cells,
        search=search,
        searched_paths=sorted({*searched, *(path for cell in cells for path in cell.dimensions)}),
        seed_path=seed_path,
        keys={path: setting.key for path, setting in layout.settings()},
        partial=len(problems) > earlier_problems or bool(dropped),
        warnings=warnings,
        given=given,
    )
    if pinned:
        _finish_pinning(spec, pinned, problems)
    if not dropped:  # one of them may be the missing key, misspelt
        checks.check_objectives(spec, problems)
        checks.check_costs_and_bounds(spec, problems)
        checks.check_counts(spec, layout, problems)
    if "params" not in dropped and "axes" not in dropped:
        checks.check_names(spec, layout, background, problems)
    warnings += hints.likely_mistakes(spec, layout)
    warnings += command_warnings(spec, layout)
    return spec


def _finish_pinning(spec: Spec, pinned: Pinned, problems: Problems) -> None:
    """Refuse whatever would have to be searched, and give the cells their seeds, unless an override has."""
    for path in {path: None for cell in spec.cells for path in cell.dimensions}:
        problems.add(path, f"a rerun does not search, so it needs one value; give it as {path}=VALUE")
    problems.raise_any()
    key = spec.identity(pinned.params)
    seeds = tuple(spec.derived_seed(key, rep) if seed is None else seed for rep, seed in pinned.seeds.items())
    spec.cells = [replace(cell, seeds=cell.seeds or seeds) for cell in spec.cells]
    # An ignored parameter may set the training's length, so another value of it makes another rerun.
    spec.settings = spec.settings.model_copy(update={"ignore": []})


def _resolved_search(settings: Settings) -> SearchOptions:
    """The search options, with a method in place of "auto"."""
    if settings.search.method != "auto":
        return settings.search
    method = DEFAULT_WITH_OBJECTIVE if settings.minimize or settings.maximize else DEFAULT_WITHOUT_OBJECTIVE
    if settings.schedule:
        method = settings.schedule.default_search
    return settings.search.model_copy(update={"method": method})
