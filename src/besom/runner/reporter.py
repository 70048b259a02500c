"""The trial's side of an attempt: it writes reports, saves checkpoints and obeys orders."""

from __future__ import annotations

import math
import os
import signal
import sys
import time
import traceback
from _thread import RLock
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from besom.common.errors import InputError, brief
from besom.common.trees import is_number
from besom.runner.context import Stop
from besom.runner.metrics import StepCounter, checked_step, plain_metrics, scalar
from besom.state.attempts import CUT, Cause, ControlMessage, Job, Outcome, RankDecision, Report, Saved, passed, reached
from besom.store.attempt_files import ControlReader, RecordWriter
from besom.store.checkpoints import publish_checkpoint
from besom.store.lease import live_holder

Save = Callable[[Path], object]

WAKEUP_SIGNAL = signal.SIGURG  # ignored by default, so harmless should the pid be another's
_PATIENCE_SECONDS = 0.5


class Reporter:
    def __init__(self, job: Job, supervisor_pid: int | None) -> None:
        self.job = job
        self.ended = False
        self._supervisor_pid = supervisor_pid
        self._writer = RecordWriter(job.file)
        self._orders = ControlReader(job)
        self._steps = StepCounter(job.step)
        self._lock = RLock()
        self._warned: set[str] = set()
        self._best_loss = math.inf if job.best_loss is None else job.best_loss
        self._saved_step, self._saved_time = job.step or 0, time.monotonic()
        self._unsaved: tuple[float, Save] | None = None
        self._alone = self._leads = False
        self._verdicts = 0
        self._has_scored = job.step is not None
        # The step at which it reached max_step. It may go on from there, to test, save or train the next fold.
        resumes_at_the_end = reached(job.step, job.max_step) and not passed(job.step, job.max_step)
        self.last_step = job.step if resumes_at_the_end else None

    def report(self, metrics: Mapping[Any, Any], step: Any, save: Save | None, leads: bool = False) -> None:
        """`leads` says that other ranks wait to hear whether they go on."""
        plain, self._leads = plain_metrics(metrics, self._warn), leads
        with self._lock:
            if self.ended:
                raise Stop
            step = self._steps.place(step, plain)
            if passed(step, self.last_step):
                self._leave("finished", CUT)
            scored = bool(self.job.objectives) and self.job.objectives[0].name in plain
            self._has_scored |= scored
            if scored and reached(step, self.job.max_step):
                self.last_step = step
            last = reached(step, self.last_step) and (scored or self._saved_step != step)
            order = self._order()
            asking = scored and reached(step, order.until)
            if save:
                self._unsaved = (step, save)
            wanted = self._is_best(plain) | last or (asking and self.job.save_before_asking) or self._is_due(step)
            saved = []
            try:
                saved = self._save() if wanted else []
            finally:  # in one write, so that the report is never judged without its checkpoint
                self._writer.write(Report(time.time(), step, plain, save is not None), *saved)
            if asking:
                order = self._await_verdict(step, can_pause=save is not None)
            if order.action == "pause" and (save or asking):
                self._writer.write(*self._save())
                self._leave("obeyed")
            if order.action == "stop":
                self._leave("obeyed")
            if leads:
                self._verdicts += 1
                self._writer.write(RankDecision(step, number=self._verdicts))

    def release_ranks(self) -> None:
        if self._leads:
            self._writer.write(RankDecision(sys.float_info.max))

    def finish(self, result: object = None) -> None:
        """Record what the target returned, and save the checkpoint of its final report."""
        if self.ended:
            return
        if result is not None and self.job.rank == 0:
            metrics = plain_metrics(self._as_metrics(result), self._warn)
            step = checked_step(metrics.pop("step")) if is_number(metrics.get("step")) else self._steps.step
            bare = bool(metrics) and not isinstance(result, Mapping)
            self._writer.write(Report(time.time(), step, metrics, returned=bare))
        try:
            if saved := self._save():
                self._writer.write(*saved)
        except Exception:  # the training is done, and its results stand
            self._warn(f"the final checkpoint could not be saved:\n{traceback.format_exc()}")

    def end(self, cause: Cause, error: str = "", detail: str = "") -> None:
        if not self.ended:
            self.ended = True
            self._writer.write(Outcome(time.time(), cause, error, detail))

    def close(self) -> None:
        self._writer.close()

    def _order(self) -> ControlMessage:
        """Once it has reached max_step, a schedule has nothing to decide. An interruption may pause a later fold."""
        order = self._orders.latest()
        if self.last_step is None or (order.interrupts and not reached(self._steps.step, self.last_step)):
            return order
        return ControlMessage("run")

    def _leave(self, cause: Cause, remark: str = "") -> None:
        if self._leads:
            self._writer.write(RankDecision(self._steps.step or 0, stop=True))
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
            self._warn(f"the function's result is left out: it is {_described(result)}; {remedy}")
            return {}
        raise InputError(f"the function returned {_described(result)}; {remedy}")

    def _is_best(self, metrics: Mapping[str, Any]) -> bool:
        value = metrics.get(self.job.objectives[0].name) if self.job.save_best else None
        if not isinstance(value, int | float) or not -math.inf < self.job.objectives[0].loss(value) < self._best_loss:
            return False
        self._best_loss = self.job.objectives[0].loss(value)
        return True

    def _is_due(self, step: float) -> bool:
        if self.job.save_steps:
            return reached(step, (math.floor(self._saved_step / self.job.save_steps + 1e-3) + 1) * self.job.save_steps)
        return self.job.save_seconds is not None and time.monotonic() - self._saved_time >= self.job.save_seconds

    def _save(self) -> list[Saved]:
        """Save the current step, if that was offered and has not been done."""
        offer, self._unsaved = self._unsaved, None
        if offer is None or offer[0] != self._steps.step:
            return []
        saved = publish_checkpoint(self.job.dir, self.job.attempt, *offer)
        self._saved_step, self._saved_time = offer[0], time.monotonic()
        return [saved]

    def _await_verdict(self, step: float, can_pause: bool) -> ControlMessage:
        """With no controller to ask, pause if that loses nothing, and otherwise train on."""
        if self._supervisor_pid:
            with suppress(OSError):
                os.kill(self._supervisor_pid, WAKEUP_SIGNAL)
        delay, checked = 0.0002, -math.inf if self._alone else time.monotonic()
        while (order := self._orders.latest()).action == "run" and reached(step, order.until):
            if not self.job.tethered and time.monotonic() - checked > _PATIENCE_SECONDS:
                self._alone = live_holder(Path(self.job.sweep_dir, "journal")) is None
                if self._alone:
                    return ControlMessage("pause" if can_pause else "run")
                checked = time.monotonic()
            time.sleep(delay)
            delay = min(delay * 1.3, 0.05)
        return order

    def _warn(self, message: str) -> None:
        topic = message.partition(":")[0]
        if topic not in self._warned:
            self._warned.add(topic)
            with suppress(OSError):
                print(f"besom warning: {message}", file=sys.stderr)


def _described(result: object) -> str:
    if isinstance(result, str | bytes):
        return f"the text {brief(result)}, and text is never read as a number"
    return f"{brief(result)}, of type {type(result).__name__}"
