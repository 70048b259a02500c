"""Warnings about results that are kept, although their trials got a value in another form than they would now."""

from __future__ import annotations

from collections.abc import Iterator

from besom.binding.coercion import kinds_at
from besom.binding.tags import kind_of, leaves, plain_of
from besom.common.hashing import exact_text
from besom.common.trees import Tree, flatten
from besom.common.units import counted
from besom.engine.reconciliation import Reconciliation
from besom.spec.sweep import Spec
from besom.state.trials import Configuration

_UNTAGGED_RELEASE = "0.1.0"  # it passed every value as JSON holds it
_REMEDY = "If the target tells the two apart, change `version` to run them anew"


def respelling_warnings(spec: Spec, found: Reconciliation) -> Iterator[str]:
    """Yield a warning for each of the first few values that kept trials got in another form."""
    numbers: dict[str, int] = {}
    types: dict[str, int] = {}
    for configuration, _, candidate in found.members:
        finished = sum(trial.status in ("done", "stopped") for trial in configuration.trials)
        if configuration in found.respelt:
            change = _changed_number(configuration.params, candidate.params)
            numbers[change] = numbers.get(change, 0) + finished
        path = _lost_type(spec, configuration) if finished else None
        if path:
            types[path] = types.get(path, 0) + finished
    for change, count in list(numbers.items())[:3]:
        yield f"{counted(count, 'trial')} ran with {change}, and still count. {_REMEDY}"
    for path, count in list(types.items())[:3]:
        yield (
            f"{counted(count, 'trial')} ran under besom {_UNTAGGED_RELEASE}, which passed {path} as a list or as text, "
            f"and not as it was given. They still count. {_REMEDY}"
        )


def _changed_number(old: Tree, new: Tree) -> str:
    now = flatten(new)
    for path, value in flatten(old).items():
        if path in now and value == now[path] and exact_text(value) != exact_text(now[path]):
            return f"{path} = {exact_text(value)}, which is now {exact_text(now[path])}"
    return "a whole number that is now written another way"


def _lost_type(spec: Spec, configuration: Configuration) -> str | None:
    """A path whose value did not reach the function with its type, when the configuration's trials ran."""
    releases = {trial.code.versions.get("besom") for trial in configuration.trials if trial.code}
    if _UNTAGGED_RELEASE not in releases or spec.program.command:
        return None
    tagged = spec.tagged(configuration.params)
    if tagged is configuration.params:
        return None
    has_base_file = isinstance(spec.settings.base, str)
    for path, value in leaves(tagged).items():
        kept_its_type = str(plain_of(value)).startswith(("<", "{")) and not has_base_file  # it went by a label
        if kind_of(value) and not kept_its_type and kinds_at(spec.shape, path) <= {"any", "none"}:
            return path
    return None
