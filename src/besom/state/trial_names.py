"""Finding the trial that a user names."""

from __future__ import annotations

from pathlib import Path

from besom.common.errors import InputError, suggest
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial


def find_trial(state: SweepState, wanted: str, remedy: str = "") -> Trial:
    """Find a trial by its id, its name, its folder or the start of its id.

    Args:
        state: The sweep.
        wanted: What the user typed.
        remedy: What to say if there is none, in place of suggesting a similar name.

    Raises:
        InputError: If no trial fits, or several do.
    """
    trials = sorted(state.trials.values(), key=lambda trial: bool(trial.aside))
    folder_name = Path(wanted).name
    exact = [trial for trial in trials if wanted in (trial.id, trial.name) or folder_name == Path(trial.path).name]
    if exact:
        found = [trial for trial in exact if not trial.aside] or exact
    else:
        found = [trial for trial in trials if wanted and trial.id.startswith(wanted)]
    if len(found) > 1:
        raise InputError(f"{wanted!r} fits several trials; use one of: {', '.join(trial.id for trial in found[:20])}")
    if not found:
        known = [name for trial in trials[:2000] for name in (trial.id, trial.name)]
        raise InputError(f"there is no trial {wanted!r}; {remedy or suggest(wanted, known)}")
    return found[0]
