"""Finding the trials that are to be run again, and narrowing their sweep to them."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path

from besom.analysis.feasibility import nearest_misses
from besom.analysis.ranking import best_rep, has_result, ranking, winners
from besom.common.errors import InputError
from besom.common.paths import typed_path
from besom.common.trees import is_number
from besom.spec.pinning import Pinned
from besom.spec.source import Source
from besom.spec.tables import MOST_REPS
from besom.state.attempts import CUT
from besom.state.events import Checkpoint
from besom.state.scoring import scored_checkpoint
from besom.state.sweep_state import SweepState
from besom.state.trial_names import find_trial
from besom.state.trials import Trial
from besom.store.checkpoints import damage
from besom.store.folder import MARKER, SweepFolder
from besom.store.reading import read_state


@dataclass(frozen=True, kw_only=True)
class RerunOptions:
    """What to run again, and how.

    Attributes:
        trial: A trial's name, id or folder, or a sweep's folder for its winner. By default the file's winner is meant.
        reps: How many seeds to run. By default the winner's own are run, or the one of `trial`.
        resume: Whether to start from the trials' checkpoints.
        max_step: The step at which to end the training.
    """

    trial: str | os.PathLike[str] | None = None
    reps: int | None = None
    resume: bool = False
    max_step: float | None = None


@dataclass(frozen=True, kw_only=True)
class Original:
    """What is run again.

    Attributes:
        folder: The folder of its sweep.
        state: That sweep.
        trials: The reps of one configuration. The one that was asked for, or else the best, comes first.
        is_winner: Whether it was chosen as the winner.
        checkpoints: The checkpoint that each of them resumes from; empty if they start from scratch.
    """

    folder: SweepFolder
    state: SweepState
    trials: list[Trial]
    is_winner: bool
    checkpoints: dict[Trial, Checkpoint]

    @property
    def lead(self) -> Trial:
        """The trial that stands for them all."""
        return self.trials[0]

    def twin_of(self, trial: Trial) -> Trial | None:
        """Return the trial that has the same rep and seed as one of the rerun, if any has."""
        return next((each for each in self.trials if (each.rep, each.seed) == (trial.rep, trial.seed)), None)


def find_original(source: Source, options: RerunOptions) -> Original:
    """Find the trials to run again.

    Raises:
        InputError: There are none, or they cannot be run again in the way that is asked for.
    """
    if options.reps is not None and not (type(options.reps) is int and 1 <= options.reps <= MOST_REPS):
        raise InputError(f"it must be a whole number from 1 to {MOST_REPS}, not {options.reps!r}", "--reps")
    if options.max_step is not None and not (is_number(options.max_step) and 0 < options.max_step < 1e18):
        raise InputError(f"it must be a positive number, not {options.max_step!r}", "schedule.max_step")
    folder, name = _locate(source, options.trial)
    state = read_state(folder)
    lead = _winner(state) if name is None else find_trial(state, name)
    others = [trial for trial in lead.configuration.reps if trial is not lead]
    trials = [lead, *others][: options.reps or (None if name is None else 1)]
    if not options.resume and any(trial.parent for trial in trials):
        raise InputError(
            f"{lead.id} is a clone: its score comes from a line of trials with changing parameters, which no plain "
            "retraining repeats. Add --resume to train on from its checkpoint. `besom best --json` lists the stages"
        )
    checkpoints = {trial: _checkpoint_of(trial, state, folder) for trial in trials if options.resume}
    return Original(folder=folder, state=state, trials=trials, is_winner=name is None, checkpoints=checkpoints)


def _locate(source: Source, wanted: str | os.PathLike[str] | None) -> tuple[SweepFolder, str | None]:
    """Return the sweep's folder and the trial's name, or None for the winner. A path may lead to another folder."""
    if wanted is not None:
        if not os.fspath(wanted):
            raise InputError("it is empty; give a trial's name or id", "--trial")
        path = Path(os.path.abspath(typed_path(wanted)))
        if os.path.isfile(path / MARKER):
            folder = SweepFolder(path)
            folder.require()
            return folder, None
        roots = [parent.parent for parent in path.parents[:3] if parent.name == "trials"]
        if os.path.isdir(path) and roots and SweepFolder(roots[0]).exists():
            return SweepFolder(roots[0]), path.name
    folder = SweepFolder(source.folder())
    if not folder.exists():
        remedy = "run it first. If it ran with --dir, name that folder, or a trial's folder in it, with --trial"
        raise InputError(f"no sweep has run here; {remedy}", source=str(folder.root))
    return folder, None if wanted is None else os.fspath(wanted)


def _winner(state: SweepState) -> Trial:
    definition = state.definition
    ranked = ranking(state)
    leaders = list(filter(has_result, winners(ranked, definition))) if definition.objectives else ranked
    if len(definition.objectives) != 1 and len(leaders) > 1:
        reason = "several objectives" if definition.objectives else "no objective"
        raise InputError(f"the sweep has {reason}, and so no one winner; name a trial with --trial")
    if not leaders:
        reason = (
            "no configuration is feasible"
            if nearest_misses(ranked, definition)
            else "no configuration has a result yet"
        )
        raise InputError(f"{reason}, so there is no winner; name a trial with --trial")
    return best_rep(leaders[0].configuration, definition)


def _checkpoint_of(trial: Trial, state: SweepState, folder: SweepFolder) -> Checkpoint:
    """Return the checkpoint that earned a trial's score, or else the one that it would resume from."""
    checkpoint = scored_checkpoint(trial, state.definition) or trial.resume_from
    if checkpoint is None:
        raise InputError(f"{trial.id} saved no checkpoint; leave out --resume to train from scratch", "--resume")
    path = folder.root / checkpoint.path
    fault = damage(path, checkpoint)
    if not fault and not path.resolve().is_relative_to((folder.root / "trials").resolve()):
        fault = "it links outside the sweep's folder"
    if fault:
        remedy = "leave out --resume to train from scratch"
        raise InputError(f"the checkpoint of {trial.id} cannot be used ({fault}); {remedy}", "--resume")
    return checkpoint


def pinned_source(source: Source, original: Original, options: RerunOptions) -> Source:
    """Return the sweep that runs only the original's configuration, under the name NAME-rerun."""
    configuration = original.lead.configuration
    seeds: dict[int, int | None] = {trial.rep: trial.seed for trial in original.trials}
    taken = {trial.rep for trial in configuration.trials}
    first_free = min(trial.rep for trial in configuration.trials)  # a confirmation's reps follow those of the search
    unused = (rep for rep in count(first_free) if rep not in taken)
    seeds |= dict.fromkeys(islice(unused, max((options.reps or 0) - len(seeds), 0)))
    if options.reps and configuration.seed_param in source.overrides:
        raise InputError(f"the override {configuration.seed_param} gives the seeds too; keep one", "--reps")

    definition = original.state.definition
    keys: dict[str, object] = {"name": f"{source.folder().name}-rerun"}
    if source.table.keys().isdisjoint(("minimize", "maximize")):  # they were given as flags
        keys["minimize"] = [each.name for each in definition.objectives if not each.maximize] or None
        keys["maximize"] = [each.name for each in definition.objectives if each.maximize] or None
    pinned = Pinned(
        params=original.lead.params_to_repeat,
        cell=configuration.cell,
        searched=configuration.searched,
        seed_param=configuration.seed_param,
        seeds=seeds,
        last_step=options.max_step or _last_step(original, is_exact=not (source.overrides or options.resume)),
    )
    return replace(source.with_keys(keys), pinned=pinned)


def _last_step(original: Original, is_exact: bool) -> float | None:
    """Return the step at which the schedule ended a full training. The program itself might never end it."""
    lead = original.lead
    finish = lead.configuration.finish
    if finish and is_exact:
        return finish.step
    cell = lead.configuration.cell
    others = (trial for trial in original.state.active_trials() if trial.configuration.cell == cell)
    for trial in (lead, *others):
        if trial.status == "done" and trial.configuration.finish is None:
            return trial.step if _was_cut(trial) else None
    # Nothing in its cell has shown whether the program ends by itself.
    max_step = lead.max_step or original.state.definition.schedule.get("max_step")  # its cell may have its own
    may_go_on = is_exact or any(map(_was_cut, original.state.active_trials()))
    return max_step if is_number(max_step) and may_go_on else None


def _was_cut(trial: Trial) -> bool:
    return trial.end is not None and trial.end.error == CUT
