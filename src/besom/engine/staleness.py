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
from besom.engine.sources.dependencies import ARGUMENTS, OWN_FUNCTION, SCRIPT_SET_UP, WHOLE_FUNCTION
from besom.engine.sources.paths import names_a_config, words_of_values
from besom.spec.sweep import Spec
from besom.state.events import EDITED, CodeSeen
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial

_MAX_NAMED = 10
_CLOCK_TICK = 0.01  # seconds by which a file's time may lag
_DESCRIPTIONS = {SCRIPT_SET_UP: "the script's set-up", ARGUMENTS: "sys.argv, which the function may read,"}
_REMEDY = "Change `version` to run them anew, or pass --keep-results (keep_results=True) if their results still hold"


@dataclass
class Staleness:
    """The results that a run would reuse although they come from other code.

    Attributes:
        trials: How many trials they are.
        files: What has changed since, by the keys of `CodeSeen.files`.
        certain: False if they ran before besom recorded each file.
        unrecorded: Whether any trial that would be reused ran before that.
    """

    trials: int = 0
    files: set[str] = field(default_factory=set)
    certain: bool = False
    unrecorded: bool = False

    def refuse_another_function(self) -> None:
        """Raise an InputError for a lambda or a closure that differs: it has no name, so it is another target."""
        if OWN_FUNCTION in self.files:
            raise InputError(
                f"its code, or a value that it holds, differs from that of the function that {self._trials} of this "
                f"sweep ran. Give this sweep a `name` of its own. Or {_REMEDY[0].lower()}{_REMEDY[1:]}",
                "function",
            )

    def warning(self) -> str:
        """Return the warning that names what has changed, with the two ways on."""
        files = self.files - {OWN_FUNCTION, WHOLE_FUNCTION}
        names = sorted(files - _DESCRIPTIONS.keys())
        names += [description for key, description in _DESCRIPTIONS.items() if key in files]
        names = names or ["the function, or something that it uses,"]
        shown = ", ".join(names[:_MAX_NAMED])
        if len(names) > _MAX_NAMED:
            shown += f" and {counted(len(names) - _MAX_NAMED, 'more file')}"
        verb = "has" if len(names) == 1 else "have"
        if not self.certain:
            verb = "may have"
        return f"{shown} {verb} changed since {self._trials} ran that this sweep reuses. {_REMEDY}"

    @property
    def _trials(self) -> str:
        return counted(self.trials, "trial")


def find_staleness(spec: Spec, state: SweepState, now: CodeSeen, targets: Sequence[Path]) -> Staleness:
    """Compare the code that earlier trials ran with the code as it is now.

    Args:
        spec: The sweep as it is now.
        state: What earlier runs have recorded.
        now: The code as it is now.
        targets: The files that the target is known to be in.
    """
    found = Staleness()
    codes = {id(code): code for trial in state.trials.values() for code in trial.made_by}
    is_output = cache(lambda name: _is_output(spec.workdir / name, state))
    changes = {}
    for key, code in codes.items():
        if code.files is None:
            changes[key] = _changes_by_revision(code, now, targets, spec.workdir)
        else:
            changes[key] = [name for name in code.differences(now) if not is_output(name)]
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
    """Return whether a JSON file is an output, going by its having been written while the last trial ran."""
    if file.suffix.lower() != ".json" or names_a_config(file.name) or not os.path.isfile(file):
        return False
    spans = [span for trial in state.trials.values() if trial.status == "done" for span in trial.spans[-1:]]
    written = file.stat().st_mtime
    return bool(spans) and max(began for began, _ in spans) - _CLOCK_TICK <= written <= max(end for _, end in spans)
