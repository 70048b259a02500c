"""The text of a first sweep file for an Optuna objective, and what its reader should check."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from besom.binding.suggestions import parameter_line
from besom.spec.starter.optuna.recorder import Recorder
from besom.spec.starter.optuna.space import space_of
from besom.spec.starter.optuna.study import StudySettings
from besom.spec.starter.optuna.tracer import TooLong, Tracer
from besom.spec.starter.writing import SAMPLES


@dataclass
class Starter:
    """A sweep file from its objectives on, and the warnings that go with it."""

    text: str
    warnings: list[str]


def objective_starter(objective: Any, study: StudySettings) -> Starter:
    """Follow an objective's source, and return the sweep that it stands for.

    Args:
        objective: The function, which is not called.
        study: What the script says of its study.
    """
    warnings = []
    tracer = Tracer()
    returned: list[Any] = []
    try:
        returned = tracer.trace(objective)
    except (TooLong, RecursionError):
        warnings.append("the objective has too many paths to follow, so the file may lack some of its suggestions")
    space = space_of(tracer.recorder)

    directions = study.directions
    if not directions:
        directions = ["minimize"] * max((len(each) for each in returned if type(each) in (tuple, list)), default=1)
        warnings.append("the source does not show the study's direction, so the file says minimize; check that")
    lines = _objective_lines(directions)
    lines.append(f"samples = {study.trials or SAMPLES}")
    lines.append('# search = "tpe"  # by default a Gaussian process chooses')
    if len(directions) == 1:
        lines += _schedule_lines(tracer.recorder, study, warnings)
    if space.where:
        lines.append("# A number whose range varies spans all of its ranges below, and this keeps it in the right one.")
        where = space.where[0] if len(space.where) == 1 else " and ".join(f"({each})" for each in space.where)
        lines.append(f"where = {json.dumps(where, ensure_ascii=False)}")
    lines += ["", "[params]", *(parameter_line(name, table) for name, table in space.params.items())]

    for source in space.unreadable:
        warnings.append(
            f"only running the objective shows the arguments of {source}, so the file may lack it; "
            "a run draws it at random, and gives the line to add"
        )
    if not space.params and not space.unreadable:
        warnings.append("the source shows no suggestion; a run draws each at random, and gives the line to add")
    if study.has_constraints:
        warnings.append(
            "the study's constraints_func is not carried over, so a trial that breaks it can win; "
            "bound the user attributes that it reads with `require`"
        )
    return Starter("\n".join(lines) + "\n", warnings)


def _objective_lines(directions: list[str]) -> list[str]:
    if len(directions) == 1:
        return [f'{directions[0]} = "value"  # what the objective returns']
    lines = []
    for direction in dict.fromkeys(directions):
        names = [f"value_{index}" for index, each in enumerate(directions) if each == direction]
        lines.append(f"{direction} = {json.dumps(names)}")
    lines[0] += "  # what the objective returns, by position"
    return lines


def _schedule_lines(recorder: Recorder, study: StudySettings, warnings: list[str]) -> list[str]:
    """The schedule has only keys that every method takes, so that `--set schedule.method=...` is enough."""
    steps = [step for step in recorder.steps if step is not None]
    is_known = bool(steps) and None not in recorder.steps
    last = max(steps) + (min(steps) == 0) if is_known else 10
    line = f'schedule = {{ method = "{study.schedule or "median"}", max_step = {last} }}'
    if is_known and last > 1:
        return [line if recorder.prunes and study.schedule else f"# {line}"]
    if (recorder.prunes or recorder.has_pruning_callback) and study.schedule:
        warnings.append("the source does not show the last step, so no trial stops early until you fill in `schedule`")
    return [f"# {line}  # stops trials early; max_step is the last step that a full training reports"]
