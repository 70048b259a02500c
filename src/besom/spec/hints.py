"""Common slips, and the habits of other tools, each with what to write instead."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from besom.common.errors import Problems, brief
from besom.common.trees import Tree, is_number
from besom.space.distributions import Numeric
from besom.space.expansion import Layout

if TYPE_CHECKING:
    from besom.spec.sweep import Spec

_COUNTS = ("n_trials", "num_trials", "max_trials", "num_samples", "n_samples", "n_iter", "max_evals", "run_cap")
_REPEATS = ("n_seeds", "num_seeds", "repeats", "n_repeats", "repetitions")
_DIRECTIONS = ("direction", "directions", "goal", "mode")
_REMEDIES = {
    **dict.fromkeys((*_COUNTS, "trials", "count"), "besom calls the number of configurations to try `samples`"),
    **dict.fromkeys((*_REPEATS, "seeds"), "besom calls the number of seeds for each configuration `reps`"),
    **dict.fromkeys((*_DIRECTIONS, "metric", "objective"), 'name the metric: minimize = "val_loss", or maximize'),
    **dict.fromkeys(("n_jobs", "max_concurrent_trials", "workers"), "pass --workers, or `workers` to Sweep.run"),
    **dict.fromkeys(("sampler", "search_alg", "algorithm", "method"), "besom calls it `search`"),
    **dict.fromkeys(("pruner", "scheduler", "early_terminate"), "besom calls it `schedule`"),
    **dict.fromkeys(("param_space", "search_space", "param_grid", "param_distributions"), "besom calls it `params`"),
    "time_budget_s": 'write budget = { time = "8h" }',
}
_OWN_KEYS = ("samples", "reps", "minimize", "maximize", "where", "search", "function")
_LEARNING_RATE = re.compile(r"(^|[._-])(lr|learning[_-]?rate)($|[_-](?!decay|gamma|factor|warmup|step|drop))", re.I)
_WIDE = 100  # the ratio of a range's ends at which nine draws in ten fall in its top decade
_HYDRA_SWEEP = re.compile(r"\s*(?:(?:int|float|sort|shuffle)\(|tag\(\w+,\s*)*(interval|choice|range)\(.*\)\s*")


def remedy_for_key(key: str) -> str | None:
    """What to write in place of another tool's name for a key."""
    return _REMEDIES.get(key)


def misplaced_keys(spec: Spec, layout: Layout) -> Iterator[str]:
    """Parameters that look like keys of the sweep."""
    bare = spec.source.bare
    place = "the file has no `function`, `command` or [params]" if bare else "it stands in [params]"
    move = "put the parameters under [params], and it above them" if bare else "move it above [params]"
    for path, parameter in layout.params.items():
        if spec.source.wandb and path in spec.source.wandb.keys:
            continue
        if path in _OWN_KEYS:
            yield f"{path} is taken for a parameter, because {place}; if it is meant for besom, {move}"
        elif len(parameter.settings) == 1 and _is_foreign_key(spec, path, parameter.settings[0].value):
            yield f"{path} is taken for a parameter, because {place}; if it is meant for the sweep, {_REMEDIES[path]}"


def _is_foreign_key(spec: Spec, path: str, value: Any) -> bool:
    """Programs have such parameters too, so it counts only if the sweep lacks the key that it resembles."""
    if path in _COUNTS:
        return type(value) is int and spec.settings.samples is None and (bool(spec.searched_paths) or "trials" in path)
    if path in _REPEATS:
        return type(value) is int and spec.settings.reps == 1
    return path in _DIRECTIONS and value in ("minimize", "maximize", "min", "max") and not spec.objectives


def count_among_params(layout: Layout) -> str:
    """An addition to the message that `samples` is missing."""
    found = next((path for path in ("samples", *_COUNTS) if path in layout.params), None)
    return f". {found} does not do that, since it is taken for a parameter" if found else ""


def doubtful_ranges(spec: Spec, layout: Layout) -> Iterator[str]:
    for path, setting in layout.settings():
        law = setting.distribution
        if _LEARNING_RATE.search(path) and isinstance(law, Numeric) and law.describe().startswith("uniform"):
            low = law.value(0.0)
            high = law.value(1.0)
            if low > 0 and high >= _WIDE * low * (1 - 1e-9):
                remedy = "distribution: log_uniform_values" if spec.source.wandb else 'dist = "loguniform"'
                yield (
                    f"{path} is uniform from {low:g} to {high:g}, so nine draws in ten are above {high / 10:g}; "
                    f"to try each decade alike, set {remedy}"
                )
    members = [member for axis in spec.settings.axes.values() for member in axis]
    for path, table in _tables([spec.settings.params, *members]):
        if table.get("dist") == "lognormal" and _looks_like_a_value(table):
            mean = table["mean"]
            yield (
                f"the mean of a lognormal is that of the logarithm, so {path} is centred on exp({mean:g}); "
                f"to centre it on {mean:g}, set mean = {math.log(mean):.3g}"
            )


def _tables(entry: Any, path: str = "") -> Iterator[tuple[str, Tree]]:
    """Every table that names a distribution, with the path of its parameter."""
    if isinstance(entry, list):
        for item in entry:
            yield from _tables(item, path)
    elif isinstance(entry, dict) and "dist" in entry:
        yield path, entry
    elif isinstance(entry, dict):
        for key, item in entry.items():
            if key != "value":
                yield from _tables(item, path if key in ("choice", "grid") else f"{path}.{key}".lstrip("."))


def _looks_like_a_value(table: Tree) -> bool:
    mean, low, high = (table.get(key, default) for key, default in (("mean", 0), ("min", 0), ("max", math.inf)))
    if not all(map(is_number, (mean, low, high))) or mean <= 0:
        return False
    if low <= mean <= high and high < math.inf and mean > math.log(high):  # its centre is outside its own range
        return True
    return bool(mean <= 0.1 or mean >= 16)  # as logarithms, these mean "about 1" and "about ten million"


def check_hydra_syntax(layout: Layout, problems: Problems, warn: Callable[[str], None]) -> None:
    """Hydra's sweeps are text to besom, so they would run as one trial that is given the text."""
    remedy = "write { min = 0.001, max = 0.1 } for an interval, and { choice = [16, 32] } or a list for a choice"
    paths = [path for path, _ in layout.settings()]
    if any(path.startswith("hydra.sweeper.") for path in paths):
        problems.add(
            "hydra.sweeper",
            "this configures a Hydra sweeper, which besom does not read. In a sweep file, n_trials is `samples`, "
            f"direction is `minimize` or `maximize`, and the parameters go under [params]: {remedy}",
        )
        return
    for path, setting in layout.settings():
        if isinstance(setting.value, str) and _HYDRA_SWEEP.fullmatch(setting.value):
            warn(f"{path} is the text {brief(setting.value)}, since besom does not read Hydra's sweeps; {remedy}")
