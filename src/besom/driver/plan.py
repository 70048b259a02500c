"""`besom plan`: what a run would do."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from typing import Any

from besom.common.errors import InputError
from besom.common.trees import flatten
from besom.common.units import counted, show_seconds
from besom.driver.backends import code_files, code_watch
from besom.driver.prepare import Prepared, prepare
from besom.engine.reconciliation import reconcile, refuse_changed_target
from besom.engine.respelling import respelling_warnings
from besom.engine.staleness import find_staleness
from besom.spec.source import Source
from besom.spec.sweep import Spec
from besom.state.scoring import objective_rule
from besom.store.reading import read_state
from besom.terminal.progress import may_end_sooner
from besom.terminal.text import assignments, open_end

_SHOWN = 12


def plan(
    source: Source, dir: str | os.PathLike[str] | None, on: str = "local", workers: int | None = None
) -> tuple[dict[str, Any], list[str]]:
    """The plan as data, and as lines for a person. The lines leave out the warnings."""
    with prepare(source, dir, workers, on, to_run=False) as prepared:
        spec = prepared.spec
        states, aside = _earlier_work(prepared)
    planned = spec.planned_trials()
    facts: dict[str, Any] = {
        "cells": len(spec.cells),
        "trials": planned and planned - prepared.findings.repeats,
        "warnings": spec.warnings,
        "preview": [{"params": flatten(params), "command": command} for params, command in prepared.findings.preview],
        "finished": sum(states[state] for state in ("done", "stopped", "diverged")),
        "failed": states["failed"],
        "set_aside": aside.total(),
        "dir": str(prepared.folder.root),
    }
    lines = [*_overview(prepared, facts["trials"], on), *_space(spec), *_preview(spec, facts["preview"])]
    if on == "slurm":
        missing = facts["trials"] and max(facts["trials"] - facts["finished"] - facts["failed"], 0)
        more_facts, more_lines = _slurm(prepared, workers, missing)
        facts |= more_facts
        lines += more_lines
    if states or aside:
        counts = ", ".join(f"{count:,} {state}" for state, count in states.items())
        lines += ["", f"Already in the folder: {counts or 'nothing that counts'}"]
        lines += [f"  {counted(count, 'trial')} would be set aside: {reason}" for reason, count in aside.items()]
    return facts, lines


def _earlier_work(prepared: Prepared) -> tuple[Counter[str], Counter[str]]:
    if not prepared.folder.exists():
        return Counter(), Counter()
    spec, state = prepared.spec, read_state(prepared.folder)
    found = reconcile(spec, state)
    spec.warnings += respelling_warnings(spec, found)
    staleness = find_staleness(spec, state, code_watch(prepared, frozen=True).current(), code_files(prepared))
    try:
        refuse_changed_target(spec, state)
        staleness.refuse_another_function()
    except InputError as error:
        spec.warnings.append(f"`besom run` will refuse this. {error}")
    else:
        if staleness.trials:
            spec.warnings.append(staleness.warning())
    return Counter(trial.state for trial in found.kept), found.aside


def _overview(prepared: Prepared, trials: int | None, on: str) -> list[str]:
    spec, settings = prepared.spec, prepared.spec.settings

    def span(numbers: set[int], noun: str) -> str:
        return counted(max(numbers), noun) if len(numbers) == 1 else f"{min(numbers)} to {max(numbers)} {noun}s"

    factors = [counted(len(spec.cells), "cell")]
    searches = any(cell.dimensions for cell in spec.cells)
    if searches:
        factors.append(span({spec.samples_in(cell) or 0 for cell in spec.cells}, "sample") if trials else "a search")
    factors.append(span(set(map(spec.reps_in, spec.cells)), "rep"))
    most = "at most " if may_end_sooner(spec) else ""
    total = f" = {most}{counted(trials, 'trial')}" if trials else f", {open_end(spec.settings.budget)}"
    rows = {"runs": spec.program.identity or "nothing yet", "objective": objective_rule(spec.definition())}
    if searches:
        rows["search"] = spec.search.method
    if settings.schedule:
        rows["schedule"] = ("\n" + " " * 13).join(settings.schedule.describe())
    if confirm := settings.confirm:
        rows["confirm"] = f"then each cell's best {confirm.top} again, on {counted(confirm.reps, 'fresh seed')}"
    if budget := settings.budget:
        limits = [budget.time and show_seconds(budget.time), budget.steps and f"{budget.steps:g} steps in each cell"]
        rows["budget"] = ", ".join(str(limit) for limit in limits if limit)
    if on == "local":
        rows["workers"] = (
            f"{len(prepared.slots.devices)} on this machine, of {counted(prepared.slots.threads, 'thread')}"
        )
    if prepared.loaded and prepared.loaded.fork_hazard:
        rows["start"] = f"each trial imports anew, since {prepared.loaded.fork_hazard}"
    rows["folder"] = str(prepared.folder.root)
    return [f"{spec.name}: {' × '.join(factors)}{total}", *(f"  {key:<11}{text}" for key, text in rows.items())]


def _slurm(prepared: Prepared, workers: int | None, trials: int | None) -> tuple[dict[str, Any], list[str]]:
    from besom.driver import slurm_requests
    from besom.executors.slurm import job_files
    from besom.executors.slurm.submitter import AGENT, array_option

    spec, options = prepared.spec, prepared.slurm
    hours, sentence = slurm_requests.cost(spec, options, trials)
    folder = job_files.submission_folder(prepared.folder.root / job_files.FOLDER / "RUN", 0)
    script = slurm_requests.trial_request(spec, options).script(folder, AGENT, array_option(trials or 1, workers))
    lines = ["", f"Cost: {sentence}", "", "Job script", *(f"  {line}" for line in script.splitlines() if line)]
    return {"gpu_hours": hours, "script": script}, lines


def _space(spec: Spec) -> list[str]:
    lines = []
    if len(spec.cells) > 1:
        lines += ["", "Cells", *_first([assignments(cell.label) for cell in spec.cells[:_SHOWN]], len(spec.cells))]
    varying = {(path, id(setting)): setting for cell in spec.cells[:1000] for path, setting in cell.varying.items()}
    texts = dict.fromkeys(
        f"{path}: {setting.describe()}" + (f", when {setting.when.source}" if setting.when else "")
        for (path, _), setting in varying.items()
    )
    return [*lines, "", "Searched", *(f"  {text}" for text in texts)] if texts else lines


def _preview(spec: Spec, preview: list[dict[str, Any]]) -> list[str]:
    shown = [*spec.varying, *filter(None, [spec.seed_path])]
    texts = [
        shlex.join(trial["command"])
        if trial["command"]
        else assignments({path: trial["params"][path] for path in shown if path in trial["params"]} or trial["params"])
        for trial in preview[:5]
    ]
    return ["", "First trials", *_first(texts, len(texts))] if texts else []


def _first(texts: list[str], total: int) -> list[str]:
    return [f"  {text}" for text in texts] + ([f"  ... and {total - len(texts):,} more"] if total > len(texts) else [])
