"""From settings and the target's shape to a Spec, with the checks that span several keys."""

from __future__ import annotations

from collections.abc import Callable

from besom.binding.coercion import kinds_at, with_aliases
from besom.binding.shapes import Shape
from besom.binding.spelling import EXPANSIONS
from besom.common.errors import Problems, brief, nearest, suggest
from besom.common.trees import MISSING, Tree, flatten, is_within, lookup
from besom.search.options import SearchOptions
from besom.space.expansion import Layout, known_paths
from besom.space.parameters import misspelt_marker
from besom.spec import hints
from besom.spec.command_values import command_warnings
from besom.spec.layout import apply_overrides, read_cells, read_layout, seed_path_of
from besom.spec.limits import check_paths, check_volume
from besom.spec.settings import Settings
from besom.spec.source import Source
from besom.spec.sweep import Spec
from besom.spec.targets import Program
from besom.spec.values import read_base, read_swept_values

NAME_FIELDS = ("trial.id", "trial.rep", "trial.seed")
COMMAND_FIELDS = (*NAME_FIELDS, "trial.dir", "trial.name", "trial.checkpoint", "config")


def resolve(
    source: Source, settings: Settings, dropped: set[str], program: Program, shape: Shape, problems: Problems
) -> Spec:
    """What is wrong goes to `problems`. `dropped` are keys that are wrong already, and so seem to be missing."""
    warnings = list(source.wandb.warnings) if source.wandb else []
    earlier = len(problems)
    settings, given = read_swept_values(source, settings, shape)
    layout = read_layout(source, settings, shape, problems)
    swept = {*(path for path, _ in layout.entries()), *source.overrides}
    shape = with_aliases(shape, swept)
    base, background = read_base(source, settings, shape, swept, given, problems)
    hints.check_hydra_syntax(layout, problems, warnings.append)
    check_paths(layout, settings, source.overrides)
    searched = layout.searched_paths()  # before overrides, which must not move the points of the cells that remain
    apply_overrides(layout, source, shape, base, problems, warnings.append)
    seed_path = seed_path_of(settings, layout, shape)
    drawn_ahead = settings.samples if searched and not _search(settings).learns else None
    check_volume(layout, background, seed_path, drawn_ahead or 1)
    cells = read_cells(layout, settings, background, seed_path, problems)
    cells = cells[: source.wandb.most_cells] if source.wandb else cells
    searched = sorted({*searched, *(path for cell in cells for path in cell.dimensions)})
    keys = {path: setting.key for path, setting in layout.settings()}
    partial = len(problems) > earlier or bool(dropped)
    spec = Spec(source, settings, program, shape, base, cells, _search(settings), searched, seed_path, keys, partial)
    spec.warnings = warnings
    spec.given = given
    if not dropped:  # one of them may be the missing key, misspelt
        _check_objectives(spec, problems)
        _check_counts(spec, layout, problems)
    if "params" not in dropped and "axes" not in dropped:
        _check_names(spec, layout, background, problems)
    _warn(spec, layout, warnings.append)
    warnings += command_warnings(spec, layout)
    return spec


def _search(settings: Settings) -> SearchOptions:
    if settings.search.method != "auto":
        return settings.search
    method = "bayes" if settings.minimize or settings.maximize else "quasirandom"
    if settings.schedule:
        method = settings.schedule.default_search
    return settings.search.model_copy(update={"method": method})


def _check_objectives(spec: Spec, problems: Problems) -> None:
    settings, names = spec.settings, [objective.name for objective in spec.objectives]
    if len(set(names)) < len(names):
        problems.add("minimize", "a metric is named twice among the objectives; name it once")
    if not all(name.strip() for name in names):
        problems.add("minimize" if settings.minimize else "maximize", "it is empty; name a metric")
    several = spec.search.method == "bayes" or spec.search.is_custom or not spec.search.learns
    needs = {
        "search": (spec.learns, several),
        "schedule": (settings.schedule is not None, False),
        "confirm": (settings.confirm is not None, False),
        "stop_at": (settings.stop_at is not None, False),
    }
    for key, (needed, takes_several) in needs.items():
        if needed and not names and spec.source.wandb:
            needer = {"search": "the method", "schedule": "stopping early"}.get(key, key)
            problems.add("metric", f"it is missing, and {needer} needs it; add metric: {{name: val_loss}}")
        elif needed and not names:
            problems.add(key, 'it needs an objective; add minimize = "val_loss", or maximize')
        elif needed and len(names) > 1 and not takes_several:
            remedy = 'use search = "bayes"' if key == "search" else f"remove {key}"
            problems.add(key, f"it works on one objective, and there are {len(names)}; keep one, or {remedy}")


def _check_counts(spec: Spec, layout: Layout, problems: Problems) -> None:
    settings = spec.settings
    endless = spec.planned_trials() is None and settings.budget is None
    if spec.cells and endless and spec.program.identity and not spec.source.wandb:
        path = next(path for cell in spec.cells for path in cell.dimensions)
        message = f"{path} is searched, so say how far: set samples (or pass --samples), or a budget"
        problems.add("samples", message + hints.count_among_params(layout))
    for count in sorted({len(cell.seeds) for cell in spec.cells if cell.seeds and len(cell.seeds) > 1}):
        if settings.reps not in (1, count):
            message = f"it is {settings.reps}, but {spec.seed_path} lists {count} seeds, which are the reps; remove one"
            problems.add("reps", message)
    if settings.confirm and settings.schedule and settings.schedule.clones:
        problems.add("confirm", "a pbt winner is a line of clones, which no one configuration repeats; remove confirm")
    if settings.schedule and spec.cells:
        with problems.at("schedule"):
            reps = max(map(spec.reps_in, spec.cells))
            settings.schedule.check_fit(spec.search.method, spec.searched_paths, settings.samples, reps)


def _check_names(spec: Spec, layout: Layout, background: Tree, problems: Problems) -> None:
    known = [*known_paths(layout), *flatten(background), *filter(None, [spec.seed_path])]

    def check(key: str, paths: list[str], more: tuple[str, ...] = (), hint: str = "") -> None:
        for path in paths:
            declared = spec.shape.kind != "any" and kinds_at(spec.shape, path)
            if path not in more and path not in known and lookup(background, path) is MISSING and not declared:
                problems.add(
                    key, f"unknown parameter {brief(path)}; {suggest(path, [*known, *more])}{hint.format(path[:60])}"
                )

    literal = " (to keep the braces, write {{{{{0}}}}})"
    check("ignore", spec.settings.ignore)
    check("schedule.frozen", spec.settings.schedule.frozen if spec.settings.schedule else [])
    if spec.program.command:
        check("command", sorted(spec.program.command.paths), (*EXPANSIONS, *COMMAND_FIELDS), literal)
    with problems.at("trial_name"):
        check("trial_name", spec.name_template.paths if spec.name_template else [], NAME_FIELDS, literal)
    if spec.seed_path and spec.shape.kind != "any" and not kinds_at(spec.shape, spec.seed_path) and not spec.shape.open:
        problems.add(spec.keys.get(spec.seed_path, "seed_param"), f"the target has no field {spec.seed_path!r}")
        spec.seed_path = None
    for path in spec.settings.ignore:
        if any(is_within(searched, path) for searched in layout.searched_paths()):
            problems.add("ignore", f"{path} is searched, so it cannot be ignored; remove it here, or give it a value")


def _warn(spec: Spec, layout: Layout, warn: Callable[[str], None]) -> None:
    settings, command = spec.settings, spec.program.command
    searches = any(cell.dimensions for cell in spec.cells)
    if not searches and (settings.samples or 1) > 1:
        warn("samples has no effect, since no parameter is searched; to repeat configurations, set reps")
    for hint in dict.fromkeys([*hints.misplaced_keys(spec, layout), *hints.doubtful_ranges(spec, layout)]):
        warn(hint)
    if not searches and settings.budget and settings.budget.steps:
        warn("budget.steps has no effect, since it limits each cell's search, and no parameter is searched")
    if settings.metrics and not command:
        warn("[metrics] has no effect on a function, which returns or reports its metrics")
    if settings.reuse_workers and command:
        warn("reuse_workers has no effect on a command")
    if settings.reps > 1 and any(cell.seeds and len(cell.seeds) == 1 for cell in spec.cells):
        warn(f"every rep gets the same {spec.seed_path}, because the sweep sets it; remove it, or list several")
    elif settings.reps > 1 and not spec.seed_path and "seed" in spec.base and "seed" not in layout.params:
        warn('every rep gets the seed in base; set seed_param = "seed" to give each its own')
    elif settings.reps > 1 and command and not spec.seed_path and command.paths.isdisjoint({"trial.seed", "trial.rep"}):
        warn("reps get the same command; unless the program reads BESOM_TRIAL_SEED, add {trial.seed} or set seed_param")
    for path in spec.keys if spec.shape.kind == "any" else ():
        group, _, name = path.rpartition(".")
        if group and not spec.source.wandb and lookup(spec.base, path) is MISSING and (meant := misspelt_marker(name)):
            warn(f"{group} is taken for a group that holds {name!r}; if it is a parameter, write {meant} instead")
    mentioned = command.paths if command else {"args"}
    unused = (
        [path for path in spec.varying if not any(is_within(path, used) for used in mentioned)] if spec.cells else []
    )
    if unused and not spec.source.wandb and mentioned.isdisjoint({*EXPANSIONS, "config"}):
        warn(f"the command does not mention {', '.join(unused)}; unless the program asks besom.trial(), add {{args}}")
    if spec.shape.kind == "any" and spec.base:
        for path in spec.keys:
            match = nearest(path, flatten(spec.base), cutoff=0.75) if lookup(spec.base, path) is MISSING else None
            if match and nearest(path.rpartition(".")[2], [match.rpartition(".")[2]]):
                warn(f"{path} is not in base, so it is added to it; did you mean {match!r}?")
    listed = {path for path, parameter in layout.entries() if len(parameter.settings) > 1}
    if any(setting.when and path in listed for cell in spec.cells[:100] for path, setting in cell.varying.items()):
        warn("a list depends on a searched parameter, so its cells overlap; consider { choice = [...], when = ... }")
