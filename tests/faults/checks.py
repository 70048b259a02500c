"""What must hold once the same command has been repeated after a fault."""

import json
import re
import sqlite3
from collections import Counter
from contextlib import closing

import besom
from besom.analysis.listing import plain_row
from besom.api.results import Results
from besom.store.folder import SweepFolder
from besom.store.reading import replay
from faults.cases import SWEEPS, described, expect, wait_until
from faults.training import gain


def recover_and_check(case, orphans_seconds=30):
    for run in case.runs:
        run.wait()
    case.look()
    last = case.start()
    expect(last.wait() == 0, f"the repeated command exits with {last.code}")
    for run in case.runs:
        expect("Traceback" not in run.output.read_text(), f"{run.output.name} has a traceback")
    wait_until(lambda: not case.processes(), "an orphan process is left", orphans_seconds)
    state, _ = replay(SweepFolder(case.folder))
    expect(described(state) == json.loads(last.live_state.read_text()), "replay differs from the live state")
    _nothing_is_lost(case, state)
    _nothing_ran_twice(case)
    _results_are_what_was_trained(case, state)
    _copies_agree(case, state)


def _nothing_is_lost(case, state):
    now = {trial.id: (trial.state, trial.score, trial.attempts) for trial in besom.load(case.folder).trials}
    for trial, before in case.finished.items():
        expect(now.get(trial) == before, f"the finished trial {trial} was {before}, and is {now.get(trial)}")
    unknown = {entry["trial"] for entry in _trained(case)} - now.keys()
    expect(not unknown, f"trials that trained are lost: {unknown}")
    founders = sum(trial.parent is None for trial in state.trials.values())
    expect(founders == SWEEPS[case.sweep][1] + case.added, f"there are {founders} trials")
    expect(not case.cancelled or now[case.cancelled][0] == "stopped", "the cancelled trial went on")
    expect(set(+state.counts) <= {"done", "stopped"} and state.counts["done"], f"trials are {dict(+state.counts)}")


def _trained(case):
    return [entry for entry in case.testimony("trained") if entry["folder"] != case.plan.get("abandoned")]


def _nothing_ran_twice(case):
    """Only an attempt that the fault ended may cost steps: those since its last checkpoint."""
    expect(not case.testimony("overlapped"), "two attempts of a trial ran at once")
    times = Counter((entry["trial"], entry["step"]) for entry in _trained(case))
    repeats = [key for key, count in times.items() for _ in range(count - 1)]
    lost = len(repeats) if case.plan["saves"] else sum(step == 1 for _, step in repeats)
    expect(lost <= case.casualties, f"steps were trained again: {repeats}")
    for file in case.folder.glob("attempts/*/*.jsonl"):
        trial, attempt, _ = file.name.split(".")
        if re.findall(rb'"cause":"(\w+)".*}\n', file.read_bytes())[:1] == [b"finished"]:
            expect(not file.with_name(f"{trial}.{int(attempt) + 1}.jsonl").exists(), f"{trial} ran after its end")


def _results_are_what_was_trained(case, state):
    """Each step once and in order, with the loss that an unbroken training has there."""

    def true_loss(trial, step):
        first = int(trial.origin.step) if trial.origin else 0
        loss = true_loss(state.trials[trial.parent], first) if first else 0.0
        for each in range(first + 1, step + 1):
            loss += gain(trial.configuration.params["x"], each)
        return loss

    for trial in state.trials.values():
        curve = trial.curves.get("loss")
        reported = list(zip(curve.steps, curve.values, strict=True)) if curve else []
        last = case.plan["steps"] if trial.state == "done" else int(trial.step or 0)
        steps = range(min(int(trial.origin.step) + 1, case.plan["steps"]) if trial.origin else 1, last + 1)
        expect(reported == [(step, true_loss(trial, step)) for step in steps], f"{trial.id} has the curve {reported}")
        # `cp` may pass a trial's folder before a checkpoint is saved there, and reach the journal after.
        for checkpoint in () if "abandoned" in case.plan else trial.checkpoints:
            file = case.folder / checkpoint.path / "loss"
            whole = file.exists() and file.read_text() == repr(true_loss(trial, int(checkpoint.step)))
            is_cleaned = case.plan.get("cleaned") and not file.parent.exists()
            expect(whole or is_cleaned, f"{checkpoint.path} is not whole")
        expect(trial.checkpoints or trial.state != "done" or not case.plan["saves"], f"{trial.id} has no checkpoint")


def _copies_agree(case, state):
    replayed = Results(state, case.folder).trials
    listed = besom.load(case.folder).trials
    expect(list(map(plain_row, listed)) == list(map(plain_row, replayed)), "the stored list differs from replay")
    with closing(sqlite3.connect(case.folder / "results.db")) as database:
        rows = database.execute("SELECT id, state, score FROM trials ORDER BY number").fetchall()
    expect(rows == [(trial.id, trial.state, trial.score) for trial in replayed], "results.db differs from replay")
