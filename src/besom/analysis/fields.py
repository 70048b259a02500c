"""The names by which trials are filtered and sorted, in `besom results` and in the dashboard alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from besom.common.trees import flatten
from besom.state.events import Definition
from besom.state.scoring import is_feasible, value_of
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial

GROUPS = ("params", "metrics", "trial")
_ATTRIBUTES = ("id", "name", "state", "rep", "seed", "step", "seconds", "attempts")


def known_names(states: Sequence[SweepState]) -> dict[str, dict[str, None]]:
    """Return the names by group. A bare name means the first that has it: the user's own come before besom's."""
    params = {
        name: None for state in states for each in state.configurations for name in flatten(each.params_to_repeat)
    }
    for state in states:
        if state.definition.seed_param not in (None, "seed"):
            params[str(state.definition.seed_param)] = None
    return {
        "params": params,
        "metrics": {name: None for state in states for trial in state.trials.values() for name in trial.metrics},
        "trial": dict.fromkeys([*_ATTRIBUTES, "confirmation", "feasible", "score"]),
    }


def own_fields(trial: Trial, definition: Definition) -> dict[str, Any]:
    """Return the value of each name of the group "trial"."""
    objectives = definition.objectives
    fields = {name: getattr(trial, name) for name in _ATTRIBUTES}
    fields["confirmation"] = bool(trial.configuration.confirms)
    fields["feasible"] = is_feasible(trial.configuration, definition)
    fields["score"] = value_of(trial, objectives[0], definition.score) if objectives else None
    return fields
