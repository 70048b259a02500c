"""Running a configuration again, as a small sweep in a folder of its own."""

from __future__ import annotations

import shutil
import time
from dataclasses import replace

from besom.common.errors import InputError
from besom.driver.prepare import PreparedSweep
from besom.driver.rerun.original import Original, RerunOptions, find_original, pinned_source
from besom.driver.rerun.summary import announce_rerun, print_rerun
from besom.driver.run import Finished, RunHooks, RunOptions, run
from besom.engine.coroutines import run_coroutine
from besom.engine.planner import Planner
from besom.engine.staleness import find_staleness
from besom.spec.source import Source
from besom.state.attempts import reached
from besom.state.events import Checkpoint, CheckpointDropped, CheckpointSaved, CodeSeen, Reported
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED, Trial
from besom.store.checkpoints import FOLDER, damage, sync_files
from besom.store.files import scratch_beside
from besom.store.folder import SweepFolder
from besom.store.reading import read_state
from besom.store.writing import FolderWriter
from besom.terminal.text import say

_VERSION_PREFIX = "rerun of "


def rerun(source: Source, what: RerunOptions, where: RunOptions) -> tuple[Finished, bool | None]:
    """Run the winner or one trial again, and print how it went.

    Args:
        source: The sweep as it is written, with the user's overrides.
        what: The trial, and how to run it.
        where: The folder, the backend and the workers.

    Returns:
        The run, and whether it reproduced the original's results, or None if it was not the same training.
    """
    original = find_original(source, what)
    source = pinned_source(source, original, what)
    folder = SweepFolder(source.folder() if where.dir is None else where.dir)
    earlier = read_state(folder) if folder.exists() else SweepState()
    if earlier.trials and not all(version.startswith(_VERSION_PREFIX) for version in earlier.targets):
        message = "holds a sweep, whose results a rerun would set aside; choose another folder with --dir"
        raise InputError(message, source=str(folder.root))
    if folder.root == original.folder.root:
        raise InputError("holds the trial that is to be run again; choose another with --dir", source=str(folder.root))
    hooks = _RerunHooks(original, earlier)
    finished = run(source, replace(where, dir=folder.root, retry_failed=True), hooks=hooks)
    return finished, hooks.reproduced


class _RerunHooks(RunHooks):
    """What a rerun adds to a run.

    Args:
        original: What is run again.
        earlier: What the rerun's folder holds already.
    """

    def __init__(self, original: Original, earlier: SweepState) -> None:
        self.reproduced: bool | None = None
        self._original = original
        self._earlier = earlier

    def checked(self, prepared: PreparedSweep, code: CodeSeen) -> None:
        """Choose the `version`, so that earlier trials of the folder are reused only if they are the same training."""
        announce_rerun(self._original, prepared.spec)
        spec = prepared.spec
        stem = f"{_VERSION_PREFIX}{self._original.lead.id}"
        if checkpoint := self._original.checkpoints.get(self._original.lead):
            stem += f" from step {checkpoint.step:.10g}"
        if spec.source.pinned and spec.source.pinned.last_step:
            stem += f" to step {spec.source.pinned.last_step:.10g}"
        latest = sum(version.startswith(f"{stem}, no. ") for version in self._earlier.targets)
        spec.settings = spec.settings.model_copy(update={"version": f"{stem}, no. {max(latest, 1)}"})
        if latest and self._is_outdated(prepared, code):
            say("The code or its libraries have changed since the last rerun, so this one trains anew")
            spec.settings = spec.settings.model_copy(update={"version": f"{stem}, no. {latest + 1}"})

    def _is_outdated(self, prepared: PreparedSweep, code: CodeSeen) -> bool:
        spec = prepared.spec
        state = self._earlier
        version = spec.settings.version
        if state.targets[version] != spec.program.identity:
            return True
        staleness = find_staleness(spec, state, code, prepared.workload.code_files)
        trials = [trial for trial in state.trials.values() if trial.configuration.version == version]
        is_under_way = any(
            trial.status in (*UNFINISHED, "failed") and trial.launches and trial.checkpoints and not trial.aside
            for trial in trials
        )
        if is_under_way:  # it goes on, with the usual warning, since starting again may cost days
            return False
        return bool(staleness.trials) or any(trial.code and trial.code.versions != code.versions for trial in trials)

    def opened(self, prepared: PreparedSweep, writer: FolderWriter) -> None:
        """With --resume, give each trial a copy of the checkpoint that it starts from."""
        original = self._original
        if not original.checkpoints:
            return
        planner = Planner(prepared.spec, writer.state, writer.append)
        planner.begin(time.time(), retry_failed=True)
        run_coroutine(planner.plan(work_wanted=True, enough=prepared.spec.planned_trials() or 1))
        for trial in writer.state.active_trials():
            broken = [each for each in trial.checkpoints if damage(writer.folder.root / each.path, each)]
            if trial.status != "queued" or len(broken) < len(trial.checkpoints):
                continue
            for checkpoint in broken:
                planner.record(CheckpointDropped(trial.id, checkpoint.path))
            parent = original.twin_of(trial) or original.lead
            copy = self._copy_checkpoint(parent, trial, writer.folder)
            planner.record(Reported(trial.id, time.time(), copy.step, _metrics_at(parent, copy.step), saves=True))
            planner.record(CheckpointSaved(trial.id, copy))
        writer.flush(durable=True)

    def _copy_checkpoint(self, parent: Trial, trial: Trial, folder: SweepFolder) -> Checkpoint:
        """A copy keeps the rerun whole when the original is cleaned, moved or deleted."""
        checkpoint = self._original.checkpoints[parent]
        path = f"{trial.path}/{FOLDER}/step-{checkpoint.step:.10g}-from-{parent.id}"
        target = folder.root / path
        for leftover in (target, *target.parent.glob(f".{target.name}.*.tmp")):
            shutil.rmtree(leftover, ignore_errors=True)
        scratch = scratch_beside(target)
        shutil.copytree(self._original.folder.root / checkpoint.path, scratch, symlinks=True)
        sync_files(scratch)
        if fault := damage(scratch, checkpoint):
            raise InputError(f"the checkpoint of {parent.id} changed while it was copied ({fault}); try again")
        scratch.rename(target)
        return Checkpoint(path=path, step=checkpoint.step, files=checkpoint.files, sizes=checkpoint.sizes)

    def conclude(self, finished: Finished) -> None:
        """Print the results beside the original's."""
        launches_before = {trial.id: trial.launches for trial in self._earlier.trials.values()}
        trials = finished.state.active_trials()
        if all(trial.launches == launches_before.get(trial.id) and trial.status == "done" for trial in trials):
            say("This rerun has run before, so nothing was started; to train it once more, give another --dir")
        self.reproduced = print_rerun(self._original, finished)


def _metrics_at(trial: Trial, step: float) -> dict[str, float]:
    """Return the numbers that a trial reported at a step."""
    return {
        name: value
        for name, curve in trial.curves.items()
        for at, value in zip(curve.steps, curve.values, strict=True)
        if reached(at, step) and reached(step, at)
    }
