"""The checks of a sweep that span several of its keys."""

from __future__ import annotations

from besom.binding.coercion import kinds_at
from besom.binding.formatting import EXPANSIONS
from besom.common.errors import InputError, Problems, brief, suggest
from besom.common.trees import MISSING, Tree, flatten, is_within, lookup
from besom.schedule.registry import SCHEDULES
from besom.search.registry import DEFAULT_WITH_OBJECTIVE
from besom.space.cell import paths_read
from besom.space.expansion import Layout, known_paths
from besom.spec.foreign_keys import COUNT_KEYS
from besom.spec.sweep import Spec
from besom.state.measures import SECONDS

NAME_FIELDS = ("trial.id", "trial.rep", "trial.seed")
COMMAND_FIELDS = (*NAME_FIELDS, "trial.dir", "trial.name", "trial.checkpoint", "config")


def check_objectives(spec: Spec, problems: Problems) -> None:
    """Check that the objectives are distinct, and that each key which needs one has as many as it can take."""
    settings = spec.settings
    names = [objective.name for objective in spec.objectives]
    if len(set(names)) < len(names):
        problems.add("minimize", "a metric is named twice among the objectives; name it once")
    if not all(name.strip() for name in names):
        problems.add("minimize" if settings.minimize else "maximize", "it is empty; name a metric")
    for key in ("require", "learn_from"):
        if getattr(settings, key) and not names:
            problems.add(key, "it needs an objective; set minimize or maximize")
    keys_in_use = {
        "search": spec.learns,
        "schedule": settings.schedule is not None,
        "confirm": settings.confirm is not None,
        "stop_at": settings.stop_at is not None,
    }
    takes_several = {
        "search": spec.search.plugin.multi_objective or not spec.search.learns,
        "schedule": settings.schedule is not None and settings.schedule.multi_objective,
    }
    remedies = {
        "search": f'use search = "{DEFAULT_WITH_OBJECTIVE}"',
        "schedule": "use the method " + " or ".join(name for name, each in SCHEDULES.items() if each.multi_objective),
    }
    for key, in_use in keys_in_use.items():
        if not in_use:
            continue
        if not names:
            problems.add(*spec.source.format.missing_objective(key))
        elif len(names) > 1 and not takes_several.get(key):
            remedy = remedies.get(key, f"remove {key}")
            problems.add(key, f"it works on one objective, and there are {len(names)}; keep one, or {remedy}")


def check_costs_and_bounds(spec: Spec, problems: Problems) -> None:
    """Check that `cost`, its budget and `require` go with the rest of the sweep."""
    settings = spec.settings
    if settings.cost_budget and not settings.cost:
        problems.add("budget.cost", 'it totals the metric that `cost` names, and none is named; set cost = "seconds"')
    if settings.schedule and settings.schedule.clones and any(bound.metric == SECONDS for bound in spec.bounds):
        problems.add("require", "a clone's seconds are those of its last stage only; bound another metric")
    if settings.learn_from and spec.search.plugin.builds_own_space:
        problems.add("learn_from", f"the {spec.search.method} climbs from its own start; remove learn_from")


def check_counts(spec: Spec, layout: Layout, problems: Problems) -> None:
    """Check that the search has an end, and that samples, reps, seeds and the schedule fit together."""
    settings = spec.settings
    is_endless = spec.planned_trials() is None and settings.budget is None
    if spec.cells and is_endless and spec.program.identity and not spec.source.format.may_be_endless:
        path = next(path for cell in spec.cells for path in cell.dimensions)
        message = f"{path} is searched, so say how far: set samples (or pass --samples), or a budget"
        misplaced = next((key for key in ("samples", *COUNT_KEYS) if key in layout.params), None)
        if misplaced:
            message += f". {misplaced} does not do that, since it is taken for a parameter"
        problems.add("samples", message)
    seed_counts = {len(cell.seeds) for cell in spec.cells if cell.seeds and len(cell.seeds) > 1}
    for count in sorted(seed_counts):
        if settings.reps not in (1, count):
            message = f"it is {settings.reps}, but {spec.seed_path} lists {count} seeds, which are the reps; remove one"
            problems.add("reps", message)
    if settings.confirm and settings.schedule and settings.schedule.clones:
        problems.add("confirm", "a pbt winner is a line of clones, which no one configuration repeats; remove confirm")
    if settings.schedule and spec.cells:
        with problems.at("schedule"):
            reps = max(map(spec.reps_in, spec.cells))
            _check_max_step_expression(spec, layout)
            for schedule in {id(each): each for cell in spec.cells if (each := spec.schedule_in(cell))}.values():
                schedule.check_fit(spec.search.method, spec.searched_paths, settings.samples, reps)


def _check_max_step_expression(spec: Spec, layout: Layout) -> None:
    """It may read only what is the same throughout a cell, whose trials are compared at equal steps."""
    names = spec.max_step_expression.names if spec.max_step_expression else ()
    background = spec.cells[0].scope.background
    known = known_paths(layout) if names else {}
    for name in names:
        if name == spec.seed_path or any(paths_read(cell, (name,)) for cell in spec.cells):
            message = f"{name} differs within a cell, whose trials must train equally long; give it a value or a list"
            raise InputError(message, "schedule.max_step")
        if name not in known and lookup(background, name) is MISSING:
            remedy = suggest(name, [*known, *flatten(background)])
            raise InputError(f"unknown parameter {name!r}; {remedy}", "schedule.max_step")


def check_names(spec: Spec, layout: Layout, background: Tree, problems: Problems) -> None:
    """Check each key that names parameters. A `seed_path` that the target lacks is taken out of the spec."""
    settings = spec.settings
    is_typed = spec.shape.kind != "any"
    known = [*known_paths(layout), *flatten(background)]
    if spec.seed_path:
        known.append(spec.seed_path)

    def is_known(path: str) -> bool:
        is_declared = is_typed and bool(kinds_at(spec.shape, path))
        return is_declared or path in known or lookup(background, path) is not MISSING

    def check(key: str, paths: list[str], template_fields: tuple[str, ...] = ()) -> None:
        for path in paths:
            if path in template_fields or is_known(path):
                continue
            message = f"unknown parameter {brief(path)}; {suggest(path, [*known, *template_fields])}"
            if template_fields:
                message += " (to keep the braces, write {{" + path[:60] + "}})"
            problems.add(key, message)

    check("ignore", settings.ignore)
    if settings.schedule:
        check("schedule.frozen", settings.schedule.frozen)
    if spec.program.command:
        check("command", sorted(spec.program.command.paths), (*EXPANSIONS, *COMMAND_FIELDS))
    with problems.at("trial_name"):
        if spec.name_template:
            check("trial_name", spec.name_template.paths, NAME_FIELDS)
    if spec.seed_path and is_typed and not kinds_at(spec.shape, spec.seed_path) and not spec.shape.open:
        problems.add(spec.keys.get(spec.seed_path, "seed_param"), f"the target has no field {spec.seed_path!r}")
        spec.seed_path = None
    for path in settings.ignore:
        if any(is_within(searched, path) for searched in layout.searched_paths()):
            problems.add("ignore", f"{path} is searched, so it cannot be ignored; remove it here, or give it a value")
