"""Whether the results that a run would reuse come from the code and config files as they are now."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from besom.common.errors import InputError
from besom.common.units import counted
from besom.engine.provenance import content_hash
from besom.engine.reconciliation import reconcile
from besom.engine.sources.places import names_a_config, words_of_values
from besom.engine.sources.survey import OWN_FUNCTION, WHOLE_FUNCTION
from besom.spec.sweep import Spec
from besom.state.events import EDITED, CodeSeen
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial

_MOST_NAMED = 10
_CLOCK_TICK = 0.01  # seconds by which a file's time may lag
_WAYS_ON = "Change `version` to run them anew, or pass --keep-results (keep_results=True) if their results still hold"


@dataclass
class Staleness:
    trials: int = 0  # that would be reused, and ran with other code
    files: set[str] = field(default_factory=set)
    certain: bool = False  # false if they ran before besom recorded each file
    unrecorded: bool = False  # whether any trial that would be reused did

    def refuse_another_function(self) -> None:
        """A lambda or a closure has no name of its own, so one that differs is another target."""
        if OWN_FUNCTION in self.files:
            raise InputError(
                f"its code, or a value that it holds, differs from that of the function that {self._trials} of this "
                f"sweep ran. Give this sweep a `name` of its own. Or {_WAYS_ON[0].lower()}{_WAYS_ON[1:]}",
                "function",
            )

    def warning(self) -> str:
        names = sorted(self.files - {OWN_FUNCTION, WHOLE_FUNCTION}) or ["the function, or something that it uses,"]
        shown = ", ".join(names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            shown += f" and {counted(len(names) - _MOST_NAMED, 'more file')}"
        verb = "may have" if not self.certain else "has" if len(names) == 1 else "have"
        return f"{shown} {verb} changed since {self._trials} ran that this sweep reuses. {_WAYS_ON}"

    @property
    def _trials(self) -> str:
        return counted(self.trials, "trial")


def find_staleness(spec: Spec, state: SweepState, now: CodeSeen, targets: Sequence[Path]) -> Staleness:
    """`targets` are the files that the target is known to be in."""
    found = Staleness()
    codes = {id(code): code for trial in state.trials.values() for code in trial.made_by}
    is_output = cache(lambda name: _is_output(spec.workdir / name, state))
    changes = {
        key: [name for name in code.differences(now) if not is_output(name)]
        if code.files is not None
        else _changes_by_revision(code, now, targets, spec.workdir)
        for key, code in codes.items()
    }
    if not any(changes.values()) and all(code.files is not None for code in codes.values()):
        return found
    for trial in filter(_has_results, reconcile(spec, state).kept):
        stale = False
        for code in trial.made_by:
            files = [name for name in changes[id(code)] if _is_read_by(trial, code.named_by.get(name))]
            found.files.update(files)
            found.certain |= bool(files) and code.files is not None
            found.unrecorded |= code.files is None
            stale |= bool(files)
        found.trials += stale
    return found


def _has_results(trial: Trial) -> bool:
    return trial.status in ("done", "stopped", "paused", "running") or bool(trial.checkpoints)


def _is_read_by(trial: Trial, named_by: list[str] | None) -> bool:
    return named_by is None or not set(named_by).isdisjoint(words_of_values(trial.configuration.params))


def _changes_by_revision(code: CodeSeen, now: CodeSeen, targets: Sequence[Path], workdir: Path) -> list[str]:
    """A revision hashes the target's files together with any uncommitted edits, so a difference may lie elsewhere."""
    content = code.revision.removesuffix(EDITED).rpartition("+")[2]
    if content in (now.revision.rpartition("+")[2], content_hash(targets)):
        return []
    return [os.path.relpath(file, workdir) for file in targets] or [WHOLE_FUNCTION]


def _is_output(file: Path, state: SweepState) -> bool:
    """Whether a JSON file is one that each trial writes, going by its having been written while the last one ran."""
    if file.suffix.lower() != ".json" or names_a_config(file.name) or not os.path.isfile(file):
        return False
    spans = [span for trial in state.trials.values() if trial.status == "done" for span in trial.spans[-1:]]
    written = file.stat().st_mtime
    return bool(spans) and max(began for began, _ in spans) - _CLOCK_TICK <= written <= max(end for _, end in spans)
