"""Where a configuration stands with its schedule, and what that means for its running trials."""

from __future__ import annotations

from besom.common.units import counted
from besom.schedule.options import ScheduleOptions
from besom.state.attempts import CUT, HURRIED, PAUSE_SECONDS, ControlMessage, Objective, reached
from besom.state.trials import UNFINISHED, Configuration, Trial

STOP_SECONDS = 30.0  # for a stopped trial to tidy up


def _reps_behind(configuration: Configuration, objectives: list[Objective]) -> list[Trial]:
    """Return the unfinished reps that have not reached the step at which the configuration is judged."""
    until = configuration.until
    return [
        trial
        for trial in configuration.wanted_reps
        if trial.status in UNFINISHED and not reached(trial.scored_step(objectives), until)
    ]


def is_due(configuration: Configuration, objectives: list[Objective]) -> bool:
    """Return whether all its live reps have come as far as they may, and the schedule has not judged it there."""
    if configuration.until is None or configuration.held or configuration.aside:
        return False
    if configuration.stop or configuration.finish:
        return False
    has_live_rep = False
    for trial in configuration.wanted_reps:
        if trial.status in UNFINISHED:
            if not reached(trial.scored_step(objectives), configuration.until):
                return False
            has_live_rep = True
    return has_live_rep


def awaits_queued_rep(trial: Trial, objectives: list[Objective]) -> bool:
    """Return whether it waits at a rung for a rep that is still in a cluster's queue, perhaps for its very slot."""
    behind = _reps_behind(trial.configuration, objectives)
    return trial not in behind and any(other.waiting for other in behind)


def control_message_for(
    trial: Trial, objectives: list[Objective], impatient: bool = False, every_report: bool = False
) -> ControlMessage:
    """Return what a running trial is to do. One that is told to run until a step that it has reached waits there.

    Args:
        trial: The trial.
        objectives: Those of the sweep.
        impatient: Whether it has waited long enough for a rep in a cluster's queue.
        every_report: Whether its schedule judges at every report.
    """
    configuration = trial.configuration
    wait = ControlMessage("run", configuration.until)
    pause = ControlMessage("pause", within=PAUSE_SECONDS)
    if configuration.stop:
        return ControlMessage("stop", within=STOP_SECONDS)
    step = trial.scored_step(objectives)
    if not reached(step, configuration.until):
        return wait
    if configuration.finish:
        return pause  # unlike a stop, a pause saves a checkpoint
    if trial.aside and not trial.saves:
        return ControlMessage("run")
    if configuration.held or trial.aside or impatient:
        return pause
    behind = _reps_behind(configuration, objectives)
    if all(other.status == "running" for other in behind):
        # Waiting is better than losing work, and than a pause at every report.
        return pause if behind and trial.saves and not every_report else wait
    # A rep with no worker may need this one's. Even if this one cannot save, starting again if they are continued
    # costs less than training to the end when most are not.
    if every_report and not trial.saves:
        # Running ahead to twice the step keeps the work that is repeated in proportion to the work that counts.
        ahead = 2 * (configuration.until or 0.0)
        if not reached(step, ahead):
            return ControlMessage("run", ahead)
    return pause


def schedule_notes(trials: list[Trial], schedule: ScheduleOptions, objectives: list[Objective]) -> list[str]:
    """Return what the finished trials show to be amiss between the schedule and the user's code."""
    done = [trial for trial in trials if trial.state == "done"]
    notes = []
    # An added trial may have a length of its own, which says nothing of how far the others get.
    own = [trial for trial in done if (trial.configuration.confirms or trial.configuration).added is None] or done
    furthest = max((trial.step or 0 for trial in own), default=0)
    any_ended_by_itself = any(trial.configuration.finish is None for trial in own)
    if any_ended_by_itself and schedule.max_step and not reached(furthest, schedule.max_step):
        which = "only added trials" if any((trial.step or 0) > furthest for trial in done) else "no trial"
        notes.append(
            f"{which} got beyond step {furthest:g}, but schedule.max_step is {schedule.max_step:g}; "
            "set it to the last step that a full training reports, or make your code train that far"
        )
    endings = [trial.end.error for trial in done if trial.end]
    if CUT in endings:
        notes.append(
            f"schedule.max_step = {schedule.max_step:g} cut {counted(endings.count(CUT), 'trial')} that would have "
            "trained for longer, so the code after the training loop did not run; make the two lengths agree"
        )
    if HURRIED in endings:
        notes.append(
            f"{counted(endings.count(HURRIED), 'trial')} reached schedule.max_step but had to be ended before exiting, "
            "so the code after the training loop may not have finished"
        )
    if done and schedule.clones and not any(trial.parent for trial in trials):
        notes.append(
            f"{schedule.method} cloned nothing; it needs checkpoints, so pass `save` in each report of the objective"
        )
    counts = [
        max((t.curves[each.name].length for t in done if each.name in t.curves), default=0) for each in objectives
    ]
    if counts and counts[0] == 1 < max(counts):
        notes.append(
            f"{objectives[0].name} was reported only once in each trial, and the schedule judges a trial when it "
            "reports that; give every objective in each report"
        )
    all_ended = not any(trial.status in UNFINISHED for trial in trials)
    if all_ended and not done and any(trial.state == "stopped" and not trial.cancelled for trial in trials):
        notes.append("no trial was trained in full, since those that went on failed or diverged; raise samples")
    ends = {trial.step for trial in done if reached(trial.step, schedule.max_step)}
    if ends and max(end or 0 for end in ends) > 1.5 * min(end or 0 for end in ends):
        notes.append(
            "finished trials differ in length, as after an edit of max_step; change `version` to compare like with like"
        )
    return notes
