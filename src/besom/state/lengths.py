"""Whether the finished trials of a sweep were trained equally long."""

from __future__ import annotations

from besom.state.attempts import passed, reached
from besom.state.events import Definition
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial


def trained_no_further(trial: Trial, definition: Definition) -> bool:
    """Return whether a finished trial was continued after a raise of `max_step`, and ended where it had before."""
    old_length = trial.configuration.extended_from
    return old_length is not None and not passed(trial.scored_step(definition.objectives), old_length)


def mixed_lengths(state: SweepState) -> str:
    """Return a warning if added or continued trials have ended at a length that the others do not have, or else "".

    Cells may differ in length by design, and a training may end by itself, so neither is warned of.
    """
    definition = state.definition
    if not definition.schedule:
        return ""
    usual: set[float] = set()
    unusual: set[float] = set()
    for trial in state.active_trials():
        configuration = trial.configuration
        if trial.state != "done" or trial.max_step is None or configuration.finish:
            continue
        step = trial.scored_step(definition.objectives)
        if reached(step, trial.max_step):
            is_added = (configuration.confirms or configuration).added is not None
            (unusual if is_added else usual).add(trial.max_step)
        elif step is not None and trained_no_further(trial, definition):
            unusual.add(step)
    lengths = sorted(usual | unusual)
    if unusual <= usual or len(lengths) < 2:
        return ""
    return (
        f"finished trials differ in length, from step {lengths[0]:.10g} to step {lengths[-1]:.10g}, and are ranked "
        "together; train them all to the same step to compare like with like"
    )
