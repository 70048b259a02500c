"""Warnings about a sweep that is valid, but probably not what its author meant."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from besom.binding.coercion import kinds_at
from besom.binding.formatting import EXPANSIONS
from besom.common.errors import Problems, brief, nearest
from besom.common.trees import MISSING, Tree, flatten, is_number, is_within, join, lookup
from besom.space.distributions import Numeric
from besom.space.expansion import Layout
from besom.space.parameters import misspelt_marker
from besom.spec.foreign_keys import COUNT_KEYS, DIRECTION_KEYS, REPEAT_KEYS, remedy_for_key
from besom.spec.settings import BACKEND_TABLES
from besom.spec.sweep import Spec

_OWN_KEYS = ("samples", "reps", "minimize", "maximize", "where", "search", "function", "optuna")
_LEARNING_RATE = re.compile(r"(^|[._-])(lr|learning[_-]?rate)($|[_-](?!decay|gamma|factor|warmup|step|drop))", re.I)
_WIDE_RATIO = 100  # of a range's ends, at which nine draws in ten fall in its top decade
_HYDRA_SWEEP = re.compile(r"\s*(?:(?:int|float|sort|shuffle)\(|tag\(\w+,\s*)*(interval|choice|range)\(.*\)\s*")
_CELLS_EXAMINED = 100


def likely_mistakes(spec: Spec, layout: Layout) -> list[str]:
    """Return a warning for each likely mistake, with what to write instead."""
    warnings = [
        *_keys_without_effect(spec),
        *_keys_among_parameters(spec, layout),
        *_bounds_on_parameters(spec),
        *_uniform_learning_rates(spec, layout),
        *_lognormal_means(spec),
        *_identical_reps(spec, layout),
        *_misspelt_ranges(spec),
        *_parameters_left_out_of_the_command(spec),
        *_near_misses_in_base(spec),
        *_overlapping_cells(spec, layout),
        *_order_of_returned_values(spec),
    ]
    return list(dict.fromkeys(warnings))


def check_hydra_syntax(layout: Layout, problems: Problems, warn: Callable[[str], None]) -> None:
    """Point out Hydra's sweeps. They are text to besom, so they would run as one trial that is given the text."""
    remedy = "write { min = 0.001, max = 0.1 } for an interval, and { choice = [16, 32] } or a list for a choice"
    if any(path.startswith("hydra.sweeper.") for path, _ in layout.settings()):
        problems.add(
            "hydra.sweeper",
            "this configures a Hydra sweeper; run its application with -m hydra/sweeper=besom. "
            "In a sweep file, n_trials is `samples`, "
            f"direction is `minimize` or `maximize`, and the parameters go under [params]: {remedy}",
        )
        return
    for path, setting in layout.settings():
        if isinstance(setting.value, str) and _HYDRA_SWEEP.fullmatch(setting.value):
            warn(f"{path} is the text {brief(setting.value)}, since besom does not read Hydra's sweeps; {remedy}")


def _keys_without_effect(spec: Spec) -> Iterator[str]:
    settings = spec.settings
    is_command = spec.program.command is not None
    searches = any(cell.dimensions for cell in spec.cells)
    if not searches and (settings.samples or 1) > 1:
        yield "samples has no effect, since no parameter is searched; to repeat configurations, set reps"
    if not searches and settings.budget and settings.budget.steps:
        yield "budget.steps has no effect, since it limits each cell's search, and no parameter is searched"
    if not searches and settings.cost:
        yield "cost has no effect, since it guides and limits each cell's search, and no parameter is searched"
    if not searches and settings.learn_from:
        yield "learn_from has no effect, since it guides the searcher, and no parameter is searched"
    if settings.metrics and not is_command:
        yield "[metrics] has no effect on a function, which returns or reports its metrics"
    if settings.reuse_workers and is_command:
        yield "reuse_workers starts a command anew for each trial; it has an effect only on Slurm, where it reuses jobs"
    elif settings.reuse_workers and settings.metrics_from:
        yield "reuse_workers has no effect with metrics_from, whose files are whole only when a process has exited"


def _bounds_on_parameters(spec: Spec) -> Iterator[str]:
    for bound in spec.bounds:
        if bound.metric in spec.keys:
            yield f'require reads metrics, and {bound.metric} is a parameter; to limit that, set where = "{bound}"'


def _order_of_returned_values(spec: Spec) -> Iterator[str]:
    settings = spec.settings
    names = spec.objectives_as_written
    is_explicit = all(re.fullmatch(r"value_\d+", name) for name in names)
    if settings.optuna and settings.minimize and settings.maximize and not is_explicit:
        yield (
            f"the values that the objective returns are taken for {', '.join(names)}, in the order in which "
            "minimize and maximize are written; to go by position instead, name them value_0, value_1 and so on"
        )


def _keys_among_parameters(spec: Spec, layout: Layout) -> Iterator[str]:
    if spec.source.bare:
        place = "the file has no `function`, `command` or [params]"
        move = "put the parameters under [params], and it above them"
    else:
        place = "it stands in [params]"
        move = "move it above [params]"
    for name in (*BACKEND_TABLES, "resources"):
        inside = [path for path in layout.params if path.startswith(f"{name}.")]
        if inside and inside[0] not in spec.source.format.parameters and not kinds_at(spec.shape, inside[0]):
            remedy = f"pass --set {inside[0]}=... instead" if spec.source.bare else f"write [{name}]"
            yield f"[{name}] is taken for parameters, because {place}; if it is meant for besom, {remedy}"
    for path, parameter in layout.params.items():
        if path in spec.source.format.parameters:
            continue
        taken = f"{path} is taken for a parameter, because {place}"
        if path in _OWN_KEYS:
            yield f"{taken}; if it is meant for besom, {move}"
        elif len(parameter.settings) == 1 and _is_foreign_key(spec, path, parameter.settings[0].value):
            yield f"{taken}; if it is meant for the sweep, {remedy_for_key(path)}"


def _is_foreign_key(spec: Spec, path: str, value: Any) -> bool:
    """Programs have such parameters too, so one counts only if the sweep lacks the key that it resembles."""
    if path in COUNT_KEYS:
        could_be_samples = bool(spec.searched_paths) or "trials" in path
        return type(value) is int and spec.settings.samples is None and could_be_samples
    if path in REPEAT_KEYS:
        return type(value) is int and spec.settings.reps == 1
    return path in DIRECTION_KEYS and value in ("minimize", "maximize", "min", "max") and not spec.objectives


def _uniform_learning_rates(spec: Spec, layout: Layout) -> Iterator[str]:
    for path, setting in layout.settings():
        distribution = setting.distribution
        if not (_LEARNING_RATE.search(path) and isinstance(distribution, Numeric)):
            continue
        low = distribution.value(0.0)
        high = distribution.value(1.0)
        if distribution.describe().startswith("uniform") and low > 0 and high >= _WIDE_RATIO * low * (1 - 1e-9):
            yield (
                f"{path} is uniform from {low:g} to {high:g}, so nine draws in ten are above {high / 10:g}; "
                f"to try each decade alike, set {spec.source.format.loguniform_syntax}"
            )


def _lognormal_means(spec: Spec) -> Iterator[str]:
    members = [member for axis in spec.settings.axes.values() for member in axis]
    for path, table in _distribution_tables([spec.settings.params, *members]):
        if table.get("dist") == "lognormal" and _mean_looks_like_a_value(table):
            mean = table["mean"]
            yield (
                f"the mean of a lognormal is that of the logarithm, so {path} is centred on exp({mean:g}); "
                f"to centre it on {mean:g}, set mean = {math.log(mean):.3g}"
            )


def _distribution_tables(entry: Any, path: str = "") -> Iterator[tuple[str, Tree]]:
    """Yield every table that names a distribution, with the path of its parameter."""
    if isinstance(entry, list):
        for item in entry:
            yield from _distribution_tables(item, path)
    elif isinstance(entry, dict) and "dist" in entry:
        yield path, entry
    elif isinstance(entry, dict):
        for key, item in entry.items():
            if key != "value":
                yield from _distribution_tables(item, path if key in ("choice", "grid") else join(path, key))


def _mean_looks_like_a_value(table: Tree) -> bool:
    mean = table.get("mean", 0)
    low = table.get("min", 0)
    high = table.get("max", math.inf)
    if not all(map(is_number, (mean, low, high))) or mean <= 0:
        return False
    if low <= mean <= high < math.inf and mean > math.log(high):  # its centre is outside its own range
        return True
    return bool(mean <= 0.1 or mean >= 16)  # as logarithms, these mean "about 1" and "about ten million"


def _identical_reps(spec: Spec, layout: Layout) -> Iterator[str]:
    command = spec.program.command
    if spec.settings.reps == 1:
        return
    if any(cell.seeds and len(cell.seeds) == 1 for cell in spec.cells):
        yield f"every rep gets the same {spec.seed_path}, because the sweep sets it; remove it, or list several"
    elif spec.seed_path:
        return
    elif "seed" in spec.base and "seed" not in layout.params:
        yield 'every rep gets the seed in base; set seed_param = "seed" to give each its own'
    elif command and command.paths.isdisjoint({"trial.seed", "trial.rep"}):
        yield "reps get the same command; unless the program reads BESOM_TRIAL_SEED, add {trial.seed} or set seed_param"


def _misspelt_ranges(spec: Spec) -> Iterator[str]:
    """A table such as { low = 0, high = 1 } has none of a parameter's keys, and so is a group."""
    if spec.shape.kind != "any" or not spec.source.format.is_native:
        return
    for path in spec.keys:
        group, _, name = path.rpartition(".")
        meant = misspelt_marker(name) if group and lookup(spec.base, path) is MISSING else None
        if meant:
            yield f"{group} is taken for a group that holds {name!r}; if it is a parameter, write {meant} instead"


def _parameters_left_out_of_the_command(spec: Spec) -> Iterator[str]:
    command = spec.program.command
    if not (command and spec.cells and spec.source.format.is_native):
        return
    if not command.paths.isdisjoint({*EXPANSIONS, "config"}):
        return
    unused = [path for path in spec.varying if not any(is_within(path, used) for used in command.paths)]
    if unused:
        yield f"the command does not mention {', '.join(unused)}; unless the program asks besom.trial(), add {{args}}"


def _near_misses_in_base(spec: Spec) -> Iterator[str]:
    if spec.shape.kind != "any" or not spec.base:
        return
    for path in spec.keys:
        if lookup(spec.base, path) is not MISSING:
            continue
        match = nearest(path, flatten(spec.base), cutoff=0.75)
        if match and nearest(path.rpartition(".")[2], [match.rpartition(".")[2]]):
            yield f"{path} is not in base, so it is added to it; did you mean {match!r}?"


def _overlapping_cells(spec: Spec, layout: Layout) -> Iterator[str]:
    listed = {path for path, parameter in layout.entries() if len(parameter.settings) > 1}
    for cell in spec.cells[:_CELLS_EXAMINED]:
        if any(setting.when and path in listed for path, setting in cell.varying.items()):
            yield (
                "a list depends on a searched parameter, so its cells overlap; consider { choice = [...], when = ... }"
            )
