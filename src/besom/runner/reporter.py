"""The trial's side of an attempt: it writes reports, saves checkpoints and obeys control messages."""

from __future__ import annotations

import math
import os
import signal
import sys
import time
import traceback
from _thread import RLock
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from besom.common.errors import InputError, brief
from besom.common.trees import is_number
from besom.runner.metrics import StepCounter, checked_step, plain_metrics, scalar
from besom.runner.stop import Stop
from besom.state.attempts import (
    CUT,
    Cause,
    ControlMessage,
    Job,
    Outcome,
    RankDecision,
    Report,
    Saved,
    Suggestions,
    passed,
    reached,
)
from besom.state.windows import BestWindow
from besom.store.attempt_files import ControlReader, RecordWriter
from besom.store.checkpoints import publish_checkpoint
from besom.store.lease import live_holder

Save = Callable[[Path], object]

WAKEUP_SIGNAL = signal.SIGURG  # ignored by default, so harmless should the pid be another's
_CONTROLLER_CHECK_SECONDS = 0.5


class Reporter:
    """Writes one attempt's reports, checkpoints and outcome, from inside the trial's process.

    Args:
        job: The attempt.
        supervisor_pid: The process to wake when the trial waits for a decision, if there is one.
        open_later: Whether the report file is yet to be made. Then `open` must be called before anything is reported.
    """

    def __init__(self, job: Job, supervisor_pid: int | None, open_later: bool = False) -> None:
        self.job = job
        self.ended = False
        self._supervisor_pid = supervisor_pid
        self._control = ControlReader(job)
        self._steps = StepCounter(job.step)
        self._lock = RLock()
        self._warned: set[str] = set()
        self._best = BestWindow(job)
        self._saved_step = job.step or 0
        self._saved_time = time.monotonic()
        self._unsaved: tuple[float, Save] | None = None
        self._controller_is_gone = False
        self._is_leader = False
        self._delays_outcome = False
        self._delayed_outcome: tuple[Cause, str] | None = None
        self._rank_decisions = 0
        self._has_scored = job.step is not None
        # The step at which it reached max_step. It may go on from there, to test, save or train the next fold.
        resumes_at_the_end = reached(job.step, job.max_step) and not passed(job.step, job.max_step)
        self.last_step = job.step if resumes_at_the_end else None
        if not open_later:
            self.open()

    def open(self) -> None:
        """Open the report file."""
        self._writer = RecordWriter(self.job.file)

    def report(self, metrics: Mapping[Any, Any], step: Any, save: Save | None, is_leader: bool = False) -> None:
        """Record a report, save a checkpoint if one is wanted, and act on the latest control message.

        Args:
            metrics: The values as the user gave them.
            step: The step that the user gave, or None to count.
            save: Writes a checkpoint of this step, if the trial can.
            is_leader: Whether other ranks wait to learn if they go on.

        Raises:
            Stop: The attempt has ended.
        """
        plain = plain_metrics(metrics, self._warn)
        self._is_leader = is_leader
        with self._lock:
            if self.ended or self._delayed_outcome:
                raise Stop
            step = self._steps.assign(step, plain)
            if passed(step, self.last_step):
                self._stop("finished", CUT)
            has_objective = bool(self.job.objectives) and self.job.objectives[0].name in plain
            self._has_scored |= has_objective
            if has_objective and reached(step, self.job.max_step):
                self.last_step = step
            is_last = reached(step, self.last_step) and (has_objective or self._saved_step != step)
            control = self._control_message()
            needs_decision = has_objective and reached(step, control.until)

            if save:
                self._unsaved = (step, save)
            is_best = self._best.is_improved_by(plain)
            saves_for_decision = needs_decision and self.job.save_before_asking
            saved = []
            try:
                if is_best or is_last or saves_for_decision or self._is_checkpoint_due(step):
                    saved = self._save()
            finally:  # in one write, so that the report is never judged without its checkpoint
                self._writer.write(Report(time.time(), step, plain, saves=save is not None), *saved)

            if needs_decision:
                control = self._await_decision(step, can_pause=save is not None)
            if control.action == "pause" and (save or needs_decision):
                self._writer.write(*self._save())
                self._stop("obeyed")
            if control.action == "stop":
                self._stop("obeyed")
            if is_leader:
                self._rank_decisions += 1
                self._writer.write(RankDecision(step, number=self._rank_decisions))

    def annotate(self, metrics: Mapping[Any, Any], suggestions: Suggestions | None = None) -> None:
        """Record metrics at the present step. Unlike a report, this neither counts as a step nor ends the attempt."""
        plain = plain_metrics(metrics, self._warn)
        with self._lock:
            if self.job.rank == 0 and not self.ended and (plain or suggestions):
                self._writer.write(Report(time.time(), self._steps.step, plain, suggestions=suggestions))

    @contextmanager
    def delaying_outcome(self) -> Iterator[None]:
        """Record a stop only when the block ends, so that what the trial annotates while it tidies up is kept."""
        self._delays_outcome = True
        try:
            yield
        finally:
            self._delays_outcome = False
            if self._delayed_outcome:
                self.end(*self._delayed_outcome)

    def release_ranks(self) -> None:
        """Tell the other ranks that rank 0 reports no more, so that none waits for it."""
        if self._is_leader:
            self._writer.write(RankDecision(sys.float_info.max))

    def finish(self, result: object = None) -> None:
        """Record what the target returned, and save the checkpoint of its final report."""
        if self.ended:
            return
        if result is not None and self.job.rank == 0:
            metrics = plain_metrics(self._as_metrics(result), self._warn)
            step = checked_step(metrics.pop("step")) if is_number(metrics.get("step")) else self._steps.step
            is_bare_number = bool(metrics) and not isinstance(result, Mapping)
            self._writer.write(Report(time.time(), step, metrics, returned=is_bare_number))
        try:
            if saved := self._save():
                self._writer.write(*saved)
        except Exception:  # the training is done, and its results stand
            self._warn(f"the final checkpoint could not be saved:\n{traceback.format_exc()}")

    def end(self, cause: Cause, error: str = "", detail: str = "") -> None:
        """Record how the attempt ended, unless that has been done."""
        if not self.ended:
            self.ended = True
            if cause != "finished" or error or not self.logs_to_files:
                self._writer.write(Outcome(time.time(), cause, error, detail))

    @property
    def logs_to_files(self) -> bool:
        """Whether the supervisor reads the trial's metrics from files.

        They are whole only when the process has exited, so it is the supervisor that records a good end.
        """
        job = self.job
        return job.rank == 0 and bool(job.metrics_from or (job.wandb and os.path.exists(job.synced_list)))

    def close(self) -> None:
        """Close the report file."""
        self._writer.close()

    def _control_message(self) -> ControlMessage:
        """Return the control message that applies now.

        Once the trial has reached max_step, a schedule has nothing to decide. An interruption may pause a later fold.
        """
        control = self._control.latest()
        if self.last_step is None or (control.interrupts and not reached(self._steps.step, self.last_step)):
            return control
        return ControlMessage("run")

    def _stop(self, cause: Cause, remark: str = "") -> None:
        if self._is_leader:
            self._writer.write(RankDecision(self._steps.step or 0, stop=True))
        if self._delays_outcome:
            self._delayed_outcome = (cause, remark)
        else:
            self.end(cause, remark)
        raise Stop

    def _as_metrics(self, result: Any) -> Mapping[Any, Any]:
        if isinstance(result, Mapping):
            return result
        names = [objective.name for objective in self.job.objectives] or ["result"]
        try:
            if len(names) == 1:
                return {names[0]: scalar(result)}
        except (TypeError, ValueError, RuntimeError):
            pass
        example = "a mapping such as {" + ", ".join(f'"{name}": ...' for name in names) + "}"
        remedy = f"return a number, or {example}" if len(names) == 1 else f"return {example}"
        if self._has_scored or not self.job.objectives:  # it reports, and returns its model, say
            self._warn(f"the function's result is left out: it is {_describe(result)}; {remedy}")
            return {}
        raise InputError(f"the function returned {_describe(result)}; {remedy}")

    def _is_checkpoint_due(self, step: float) -> bool:
        if self.job.save_steps:
            intervals_saved = math.floor(self._saved_step / self.job.save_steps + 1e-3)
            return reached(step, (intervals_saved + 1) * self.job.save_steps)
        return self.job.save_seconds is not None and time.monotonic() - self._saved_time >= self.job.save_seconds

    def _save(self) -> list[Saved]:
        """Save the current step, if that was offered and has not been done."""
        if self._unsaved is None:
            return []
        step, save = self._unsaved
        self._unsaved = None
        if step != self._steps.step:
            return []
        saved = publish_checkpoint(self.job.dir, self.job.attempt, step, save)
        self._saved_step = step
        self._saved_time = time.monotonic()
        return [saved]

    def _await_decision(self, step: float, can_pause: bool) -> ControlMessage:
        """Wait for the schedule. With no controller to ask, pause if that loses nothing, and else train on."""
        self._writer.flush()
        if self._supervisor_pid:
            with suppress(OSError):
                os.kill(self._supervisor_pid, WAKEUP_SIGNAL)
        delay = 0.0002
        checked = -math.inf if self._controller_is_gone else time.monotonic()
        while True:
            control = self._control.latest()
            if control.action != "run" or not reached(step, control.until):
                return control
            if not self.job.tethered and time.monotonic() - checked > _CONTROLLER_CHECK_SECONDS:
                self._controller_is_gone = live_holder(Path(self.job.sweep_dir, "journal")) is None
                if self._controller_is_gone:
                    return ControlMessage("pause" if can_pause else "run")
                checked = time.monotonic()
            time.sleep(delay)
            delay = min(delay * 1.3, 0.05)

    def _warn(self, message: str) -> None:
        topic = message.partition(":")[0]
        if topic not in self._warned:
            self._warned.add(topic)
            with suppress(OSError):
                print(f"besom warning: {message}", file=sys.stderr)


def _describe(result: object) -> str:
    if isinstance(result, str | bytes):
        return f"the text {brief(result)}, and text is never read as a number"
    return f"{brief(result)}, of type {type(result).__name__}"
