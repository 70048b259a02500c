"""Failed trials, grouped by their causes."""

from __future__ import annotations

import re

from besom.state.events import Definition
from besom.state.scoring import error_of
from besom.state.trials import Trial

# What differs between two failures of one cause: the rank, and addresses, sizes and other numbers.
_RANK = re.compile(r"^rank \d+: ")
_NUMBER = re.compile(r"0x[0-9a-f]+|\b[0-9a-f]{12,}\b|[-+]?\d+(\.\d+)?(e[-+]?\d+)?( ?(bytes|[KMGT]i?B))?")
_LIST_OF_NUMBERS = re.compile(r"0(, ?0)+")
_TEMPORARY = re.compile(r"/tmp\w{6,}")
_OUT_OF_MEMORY = re.compile(r"(?<=out of memory)\. .*")  # torch goes on to describe the device's state


def cause_of(trial: Trial, definition: Definition) -> str:
    """Return a failed trial's error, less what differs between two failures of one cause."""
    error = (error_of(trial, definition) or "").replace(trial.path, "").replace(trial.id, "")
    error = _TEMPORARY.sub("", _OUT_OF_MEMORY.sub("", _RANK.sub("", error)))
    return _LIST_OF_NUMBERS.sub("0", _NUMBER.sub("0", error))


def failures_by_cause(trials: list[Trial], definition: Definition) -> list[list[Trial]]:
    """Return the failed ones among these trials in groups, the largest first."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        if trial.state == "failed":
            groups.setdefault(cause_of(trial, definition), []).append(trial)
    return sorted(groups.values(), key=len, reverse=True)
