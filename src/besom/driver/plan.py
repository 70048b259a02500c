"""`besom plan`: what a run would do."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from dataclasses import asdict
from typing import Any

from besom.common.errors import InputError
from besom.common.trees import flatten
from besom.common.units import counted, show_seconds
from besom.driver.prepare import PreparedSweep, prepare
from besom.engine.reconciliation import reconcile, refuse_changed_target
from besom.engine.respelling import respelling_warnings
from besom.engine.staleness import find_staleness
from besom.executors.registry import DEFAULT_BACKEND
from besom.spec.source import Source
from besom.spec.sweep import Spec
from besom.state.measures import SECONDS
from besom.state.scoring import objective_rule
from besom.state.sweep_state import SweepState
from besom.store.reading import read_state, waiting_additions
from besom.terminal.progress import may_end_sooner
from besom.terminal.text import assignments, open_end

_CELLS_SHOWN = 12
_TRIALS_SHOWN = 5


def plan(
    source: Source, dir: str | os.PathLike[str] | None, on: str = DEFAULT_BACKEND, workers: int | None = None
) -> tuple[dict[str, Any], list[str]]:
    """Check a sweep and describe its run, without changing its folder.

    Returns:
        The plan as data, and as lines for a person. The lines leave out the warnings.
    """
    with prepare(source, dir, workers, on, to_run=False) as prepared:
        spec = prepared.spec
        states, set_aside, notes = _earlier_work(prepared)
        finished = sum(states[state] for state in ("done", "stopped", "diverged"))
        trials = spec.planned_trials()
        remaining = trials
        if trials:
            trials -= prepared.preflight.repeats
            remaining = max(trials - finished - states["failed"], 0)
        backend_plan = prepared.backend.plan(prepared.workload, remaining)

    preview = [{"params": flatten(params), "command": command} for params, command in prepared.preflight.preview]
    if prepared.sources and not spec.learns:  # its first trials are chosen from the earlier results
        preview = []
    facts: dict[str, Any] = {
        "cells": len(spec.cells),
        "trials": trials,
        "warnings": spec.warnings,
        "preview": preview,
        "finished": finished,
        "failed": states["failed"],
        "set_aside": set_aside.total(),
        "dir": str(prepared.folder.root),
        "learn_from": [asdict(source) for source in prepared.sources],
        **backend_plan.facts,
    }
    lines = [
        _headline(spec, trials),
        *_overview(prepared, backend_plan.rows),
        *_space(spec),
        *_earlier_results(prepared),
        *_first_trials(spec, preview),
        *backend_plan.lines,
    ]
    if states or set_aside:
        counts = ", ".join(f"{count:,} {state}" for state, count in states.items())
        lines += ["", f"Already in the folder: {counts or 'nothing that counts'}"]
        lines += [f"  {counted(count, 'trial')} would be set aside: {reason}" for reason, count in set_aside.items()]
        lines += [f"  {note}" for note in notes]
    return facts, lines


def _earlier_work(prepared: PreparedSweep) -> tuple[Counter[str], Counter[str], list[str]]:
    """Count the trials that a run would keep, by state, and those that it would set aside, by reason.

    The notes say what a raised `max_step` would do to them, and what has been added.
    """
    if not prepared.folder.exists():
        return Counter(), Counter(), []
    spec = prepared.spec
    state = read_state(prepared.folder)
    reconciled = reconcile(spec, state)
    spec.warnings += respelling_warnings(spec, reconciled)
    code = prepared.track_code(frozen=True).current()
    staleness = find_staleness(spec, state, code, prepared.workload.code_files)
    try:
        refuse_changed_target(spec, state)
        staleness.refuse_another_function()
    except InputError as error:
        spec.warnings.append(f"`besom run` will refuse this. {error}")
    else:
        if staleness.trials:
            spec.warnings.append(staleness.warning())
    notes = _extend(spec, state)
    if waiting := waiting_additions(prepared.folder, state):
        notes.append(f"The next run takes {counted(waiting, 'added configuration')}")
    return Counter(trial.state for trial in reconciled.kept), reconciled.aside, notes


def _extend(spec: Spec, state: SweepState) -> list[str]:
    """Apply a change of `max_step` to a state, as a run would, and return its notes. Its warnings go to the spec."""
    if spec.settings.schedule is None:
        return []
    from besom.engine.planner import Planner

    planner = Planner(spec, state, lambda event: None)
    planner.begin(0.0)
    warnings = [note for note in planner.extension_notes if note.startswith("warning: ")]
    spec.warnings += [warning.removeprefix("warning: ") for warning in warnings]
    return [note for note in planner.extension_notes if note not in warnings]


def _has_search(spec: Spec) -> bool:
    return any(cell.dimensions for cell in spec.cells)


def _count_range(numbers: set[int], noun: str) -> str:
    if len(numbers) == 1:
        return counted(max(numbers), noun)
    return f"{min(numbers)} to {max(numbers)} {noun}s"


def _headline(spec: Spec, trials: int | None) -> str:
    factors = [counted(len(spec.cells), "cell")]
    if _has_search(spec):
        samples = {spec.samples_in(cell) or 0 for cell in spec.cells}
        factors.append(_count_range(samples, "sample") if trials else "a search")
    factors.append(_count_range({spec.reps_in(cell) for cell in spec.cells}, "rep"))
    product = f"{spec.name}: {' × '.join(factors)}"
    if not trials:
        return f"{product}, {open_end(spec.settings.budget)}"
    at_most = "at most " if may_end_sooner(spec) else ""
    return f"{product} = {at_most}{counted(trials, 'trial')}"


def _overview(prepared: PreparedSweep, backend_rows: dict[str, str]) -> list[str]:
    spec = prepared.spec
    settings = spec.settings
    rows = {"runs": spec.program.identity or "nothing yet", "objective": objective_rule(spec.definition())}
    if _has_search(spec):
        rows["search"] = spec.search.method
    if settings.schedule:
        rows["schedule"] = ("\n" + " " * 13).join(_describe_schedule(spec))
    if confirm := settings.confirm:
        rows["confirm"] = f"then each cell's best {confirm.top} again, on {counted(confirm.reps, 'fresh seed')}"
        if settings.time_budget:
            rows["confirm"] += ", within the time budget"
    if budget := settings.budget:
        limits = []
        if budget.time:
            limits.append(show_seconds(budget.time))
        if budget.steps:
            limits.append(f"{budget.steps:g} steps in each cell")
        if budget.cost:
            limits.append(f"{budget.cost:,.10g} {settings.cost} in each cell")
        rows["budget"] = ", ".join(limits)
    if settings.cost and _has_search(spec):
        rows["cost"] = settings.cost + (", as measured unless a trial reports them" if settings.cost == SECONDS else "")
    elif settings.time_budget and spec.learns and spec.search.plugin.guided:
        rows["cost"] = 'not weighed; if configurations differ in speed, cost = "seconds" finds more in this time'
    rows |= backend_rows
    if prepared.workload.fork_hazard:
        rows["start"] = f"each trial imports anew, since {prepared.workload.fork_hazard}"
    rows["folder"] = str(prepared.folder.root)
    return [f"  {label:<11}{text}" for label, text in rows.items()]


def _describe_schedule(spec: Spec) -> list[str]:
    schedules = {schedule.max_step or 0: schedule for cell in spec.cells if (schedule := spec.schedule_in(cell))}
    lines = []
    for max_step in sorted(schedules)[:_CELLS_SHOWN]:
        lines += schedules[max_step].describe()
    if spec.max_step_expression:
        lines.insert(0, f"each cell trains to step {spec.max_step_expression.source}")
    return list(dict.fromkeys(lines))


def _space(spec: Spec) -> list[str]:
    lines = []
    if len(spec.cells) > 1:
        lines += ["", "Cells", *(f"  {assignments(cell.label)}" for cell in spec.cells[:_CELLS_SHOWN])]
        if len(spec.cells) > _CELLS_SHOWN:
            lines.append(f"  ... and {len(spec.cells) - _CELLS_SHOWN:,} more")
    varying = {(path, id(setting)): setting for cell in spec.cells[:1000] for path, setting in cell.varying.items()}
    descriptions = []
    for (path, _), setting in varying.items():
        condition = f", when {setting.when.source}" if setting.when else ""
        descriptions.append(f"  {path}: {setting.describe()}{condition}")
    if descriptions:
        lines += ["", "Searched", *dict.fromkeys(descriptions)]
    return lines


def _earlier_results(prepared: PreparedSweep) -> list[str]:
    if not prepared.sources:
        return []
    lines = ["", "Earlier results, which guide the search and are not ranked"]
    lines += [f"  {line}" for source in prepared.sources for line in source.lines()]
    search = prepared.spec.search
    if not search.plugin.guided:
        lines.append(f"  {search.method} only starts from the best of them")
    return lines


def _first_trials(spec: Spec, preview: list[dict[str, Any]]) -> list[str]:
    if not preview:
        return []
    shown_paths = list(spec.varying)
    if spec.seed_path:
        shown_paths.append(spec.seed_path)
    lines = ["", "First trials"]
    for trial in preview[:_TRIALS_SHOWN]:
        params = trial["params"]
        if trial["command"]:
            lines.append(f"  {shlex.join(trial['command'])}")
        else:
            shown = {path: params[path] for path in shown_paths if path in params}
            lines.append(f"  {assignments(shown or params)}")
    return lines
