"""What a rerun says: what it is about to train, and how that compares with the original."""

from __future__ import annotations

from besom.analysis.reproduction import code_differences, compared_metrics, first_mismatch
from besom.common.hashing import exact_text
from besom.common.trees import Tree, flatten
from besom.common.units import counted
from besom.driver.rerun.original import Original
from besom.driver.run import Finished, save_report
from besom.engine.candidate_sampler import make_candidate
from besom.spec.sweep import Spec
from besom.state.attempts import passed
from besom.state.scoring import error_of, score_of, value_of
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.terminal.summaries import Printer, show_traceback
from besom.terminal.text import assignments, say, short_text, shown_path

_MAX_LINES = 10


def announce_rerun(original: Original, spec: Spec) -> None:
    """Say which trial is run again, and each way in which the training will differ from its own."""
    lead = original.lead
    definition = original.state.definition
    what = f"the winner of {definition.name}, " if original.is_winner else ""
    checkpoint = original.checkpoints.get(lead)
    start = f"from its checkpoint of step {checkpoint.step:.10g}" if checkpoint else "from scratch"
    say(f"Training {what}{lead.id} {lead.name}, again {start}")
    for cell in spec.cells[:_MAX_LINES]:
        candidate = make_candidate(spec, cell, {})
        if candidate and (changes := _changes(lead.params_to_repeat, candidate.params)):
            say(f"Changed: {', '.join(changes)}")
    earlier_target = original.state.targets.get(lead.configuration.version)
    if earlier_target != spec.program.identity:
        say(f"warning: the target is {spec.program.identity!r}, and was {earlier_target!r}")
    assert spec.source.pinned
    if last_step := spec.source.pinned.last_step:
        say(f"The training is ended at step {last_step:g}; --set schedule.max_step=N chooses another step")
    if lead.max_step and not spec.source.overrides and passed(length := _raised_length(original), lead.max_step):
        remedy = "override the parameter that sets the length of the training, if you want the latter"
        say(f"warning: {lead.id} last ran with max_step {lead.max_step:g}, and the leaders with {length:g}; {remedy}")
    has_new_seeds = not set(spec.cells[0].seeds or ()) <= {trial.seed for trial in original.trials}
    if checkpoint and has_new_seeds:
        say(f"warning: the new seeds start from the checkpoint of {lead.id}, so they share the training up to there")


def _raised_length(original: Original) -> float:
    """Return the `max_step` of the trials that a raise has continued, unless the cells differ in length; or else 0."""
    continued = (trial for trial in original.state.active_trials() if trial.configuration.extended_from is not None)
    lengths = {trial.max_step or 0.0 for trial in continued if trial.state == "done"}
    return lengths.pop() if len(lengths) == 1 else 0.0


def _changes(before: Tree, now: Tree) -> list[str]:
    old = flatten(before)
    new = flatten(now)
    changes = []
    for path in old | new:
        if path not in new:
            changes.append(f"{path} is left out")
        elif path not in old:
            changes.append(f"{path}={short_text(new[path], 10)} (new)")
        elif exact_text(old[path]) != exact_text(new[path]):
            changes.append(f"{path}={short_text(new[path], 10)} (was {short_text(old[path], 10)})")
    return changes


def print_rerun(original: Original, finished: Finished) -> bool | None:
    """Print a rerun's results beside the original's.

    Args:
        original: What was run again.
        finished: The rerun.

    Returns:
        Whether the results were reproduced, or None if no trial repeats one that has results.
    """
    state, folder, ending = finished
    trials = state.active_trials()
    failed = [trial for trial in trials if trial.state == "failed"]
    if failed:
        show_traceback(failed[0], state, folder)
    printer = Printer(state, folder)
    printer.counts()
    if state.definition.objectives:
        printer.winners()
    elif state.counts["done"]:
        printer.ranking()
    printer.line()
    if objectives := original.state.definition.objectives:
        printer.line(_original_score(original, [objective.name for objective in objectives]))

    reproduced = None
    if original.checkpoints:
        for trial in trials:
            step = original.checkpoints[original.twin_of(trial) or original.lead].step
            if trial.status == "done" and not passed(trial.step, step):
                remedy = "override the parameter that sets the length of the training, as in epochs=100"
                printer.line(f"Nothing was trained past step {step:.10g}, so the score is the checkpoint's; {remedy}")
                break
    else:
        reproduced = _print_comparison(printer, original, state)
    printer.failures()
    if ending.kind == "interrupted":
        printer.line("\nInterrupted. Repeat the command to go on from here")
    elif failed:
        printer.line("Repeat the command to run the failed trials again")
    save_report(printer, folder)
    return reproduced


def _original_score(original: Original, names: list[str]) -> str:
    definition = original.state.definition
    lead = original.lead
    values: tuple[float | None, ...]
    if len(original.trials) > 1:
        score = score_of(lead.configuration, definition)
        values = score.values
        remark = f", over {counted(score.n, 'rep')}"
    else:
        values = tuple(value_of(lead, objective, definition.score) for objective in definition.objectives)
        remark = "" if lead.state == "done" else f" ({lead.state} at step {lead.step or 0:g})"
    if None in values:
        return f"In {shown_path(original.folder.root)} it has no score ({lead.state})"
    return f"In {shown_path(original.folder.root)} it had {assignments(dict(zip(names, values, strict=True)))}{remark}"


def _print_comparison(printer: Printer, original: Original, state: SweepState) -> bool | None:
    """Compare the trials that have the original's parameters and seeds with theirs."""
    objectives = [objective.name for objective in original.state.definition.objectives]
    pairs = []
    mismatches = []
    for trial in state.active_trials():
        twin = original.twin_of(trial)
        if twin is None or trial.status not in ("done", "failed"):
            continue
        metrics = compared_metrics(twin, objectives)
        has_changed = _changes(twin.params_to_repeat, trial.params_to_repeat)
        if has_changed or not metrics or twin.state == "failed":
            continue
        pairs.append((twin, trial))
        if trial.status == "failed":
            mismatches.append(f"{twin.id}: it failed this time ({error_of(trial, state.definition)})")
        elif mismatch := first_mismatch(twin, trial, metrics):
            mismatches.append(f"{twin.id}: {mismatch}")
    if not pairs:
        return None

    differences = _differences(pairs, original.state, state)
    if not mismatches:
        names = ", ".join(compared_metrics(pairs[0][0], objectives)[:_MAX_LINES])
        seeds = f", on each of {len(pairs)} seeds" if len(pairs) > 1 else ""
        extent = "" if all(twin.status == "done" for twin, _ in pairs) else ", as far as the original was trained"
        printer.line(f"Reproduced: {names} matched exactly at every step{seeds}{extent}", "green")
    else:
        share = f" on {len(mismatches)} of {len(pairs)} seeds" if len(pairs) > 1 else ""
        printer.line(f"Not reproduced: the results differ{share}", "red")
        for mismatch in mismatches[:_MAX_LINES]:
            printer.line(f"  {mismatch}", wrap=False)
        if differences:
            printer.line("What differs between the two runs:")
            for difference in differences:
                printer.line(f"  {difference}", wrap=False)
        else:
            printer.line(
                "The recorded code and versions are the same. So the training does not follow from its seed alone, "
                "or something has changed that besom does not record, such as the data, a variable or the hardware"
            )
        if any(trial.attempts > 1 for pair in pairs for trial in pair):
            printer.line(
                "One of the two was paused or resumed on its way, which changes the results unless its checkpoints "
                "hold the state of the random generators"
            )
    return not mismatches


def _differences(pairs: list[tuple[Trial, Trial]], before: SweepState, now: SweepState) -> list[str]:
    found: dict[str, None] = {}
    for twin, trial in pairs:
        earlier_target = before.targets.get(twin.configuration.version)
        if earlier_target != now.definition.target:
            found[f"the target is {now.definition.target!r}, and was {earlier_target!r}"] = None
        if twin.code and trial.code:
            found |= dict.fromkeys(code_differences(twin.code, trial.code))
    return list(found)
