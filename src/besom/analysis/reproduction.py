"""Whether a trial that was run again gave the same results, and what differed between the two runs."""

from __future__ import annotations

import math
from collections.abc import Iterator

from besom.analysis.identical import is_machine_metric
from besom.common.units import counted
from besom.state.attempts import reached
from besom.state.curves import Curve
from besom.state.events import CodeSeen
from besom.state.trials import Trial

_MAX_FILES = 10


def compared_metrics(original: Trial, objectives: list[str]) -> list[str]:
    """Return the metrics by which to judge a reproduction: the objectives, or else all but timings and memory."""
    reported = [name for name in objectives if name in original.curves]
    return reported or [name for name in original.curves if not is_machine_metric(name)]


def first_mismatch(original: Trial, again: Trial, metrics: list[str]) -> str | None:
    """Return in words where two trials' reports first part, or None if they are exactly the same.

    An original that was ended early is compared as far as it went.
    """
    ran_to_its_end = original.status == "done" and original.configuration.finish is None
    for name in metrics:
        before = original.curves[name]
        now = again.curves.get(name)
        if now is None:
            return f"{name} was not reported this time"
        for step, old, new in _paired(before, now):
            if new is None:
                return f"{name} was not reported at step {step:g} this time"
            if old != new and not (math.isnan(old) and math.isnan(new)):
                where = "" if original.step is None else f" at step {step:g}"
                return f"{name}{where} is {_shown(new, old)}, and was {_shown(old, new)}"
        if ran_to_its_end and not reached(before.steps[-1], now.steps[-1]):
            return f"it trained to step {now.steps[-1]:g}, and ended at step {before.steps[-1]:g} before"
    return None


def _paired(before: Curve, now: Curve) -> Iterator[tuple[float, float, float | None]]:
    """Yield each step of the first curve, with the last value that either has there."""
    latest = dict(zip(now.steps, now.values, strict=True))
    for step, value in dict(zip(before.steps, before.values, strict=True)).items():
        yield step, value, latest.get(step)


def _shown(value: float, other: float) -> str:
    """Return a number with enough digits to tell it from another."""
    digits = next((digits for digits in range(6, 17) if f"{value:.{digits}g}" != f"{other:.{digits}g}"), 17)
    return f"{value:.{digits}g}"


def code_differences(before: CodeSeen, now: CodeSeen) -> list[str]:
    """Return a phrase for each way in which the code or the libraries differ."""
    differences = []
    old_files = before.files or {}
    changed = sorted(before.differences(now))
    if changed:
        more = f" and {counted(len(changed) - _MAX_FILES, 'more file')}" if len(changed) > _MAX_FILES else ""
        differences.append(f"changed: {', '.join(changed[:_MAX_FILES])}{more}")
    if before.files is not None and now.files is not None:
        # A file that only some trials read is named by their values, of which a rerun has fewer.
        added = sorted(now.files.keys() - old_files.keys() - now.named_by.keys())
        removed = sorted(old_files.keys() - now.files.keys() - before.named_by.keys())
        if added:
            differences.append(f"newly used: {', '.join(added[:_MAX_FILES])}")
        if removed:
            differences.append(f"no longer used: {', '.join(removed[:_MAX_FILES])}")
    if before.revision != now.revision:
        differences.append(f"the revision is {now.revision}, and was {before.revision}")
    for name in sorted(before.versions.keys() | now.versions.keys()):
        old = before.versions.get(name, "not imported")
        new = now.versions.get(name, "not imported")
        if old != new:
            differences.append(f"{name} is {new}, and was {old}")
    return differences
