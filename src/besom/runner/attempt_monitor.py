"""Monitoring one attempt: its output, its limits, its control messages and how it ends."""

from __future__ import annotations

import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from besom.common.units import show_bytes, show_seconds
from besom.runner.causes import output_cause, signal_name
from besom.runner.children import CRLF_ERROR, Child, has_crlf_shebang
from besom.runner.descendants import memory_over, signal_group
from besom.runner.output import Lines, OutputReader
from besom.runner.ranks import FollowerMonitor, LeaderMonitor
from besom.state.attempts import CUT, HURRIED, Cause, Job, Outcome, any_reached, reached
from besom.store.attempt_files import AttemptReader, ControlReader, RecordWriter
from besom.store.files import tail, write_all
from besom.store.lease import HEARTBEAT_SECONDS
from besom.store.lines import flush_to_server
from besom.store.outages import is_folders_fault, retry_io

if TYPE_CHECKING:
    from besom.runner.metric_files.follower import MetricFiles

TERM_SECONDS = 3.0  # from SIGTERM to SIGKILL
_TICK_SECONDS = 0.25
_LAST_OUTPUT_SECONDS = 0.5  # for a `tee` that outlives the command
_WIND_DOWN_SECONDS = 1800.0  # for a command to save its model and end by itself at max_step
_OVERRUN_SECONDS = 2.0  # once it has reported a later step
_SAVING_SECONDS = 120.0
_LAST_BYTES = 300
_SEARCHED_LINES = 2000  # for the cause of a failure, which a launcher's own report may follow
_SEARCHED_BYTES = 256_000
_DETAIL_LENGTH = 8000
_NOT_FOUND = 127  # the exit code of `env`
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT
_TERMINATED = (-signal.SIGTERM, 128 + signal.SIGTERM)
_EXTERNAL_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class AttemptMonitor:
    """Reads an attempt's output, enforces its limits, and records its outcome if the trial does not.

    Args:
        job: The attempt.
        child: Its process.
        writer: Its report file.
        wake_controller: Tells the controller that a report awaits a decision.
        peers: The view of the other ranks, if there are any.
        files: The files that it logs its metrics to, if it may have any.
    """

    def __init__(
        self,
        job: Job,
        child: Child,
        writer: RecordWriter,
        wake_controller: Callable[[], None],
        peers: FollowerMonitor | LeaderMonitor | None,
        files: MetricFiles | None = None,
    ) -> None:
        self.ended = False
        self.reusable = False  # whether its worker lives on, ready for another job
        self._peers = peers
        self._files = files
        self._job = job
        self._child = child
        self._writer = writer
        self._wake_controller = wake_controller
        self._began = time.monotonic()
        self._next_tick = self._began + _TICK_SECONDS
        self._next_heartbeat = self._began + HEARTBEAT_SECONDS
        self._control = ControlReader(job)
        self._exit_code: int | None = None
        self._terminating = False
        self._reached_max_step = False
        self._kill_at = math.inf  # when the wait for its exit and its last output ends
        self._control_deadline = math.inf  # for obeying a pause or a stop
        self._finish_deadline = math.inf  # for exiting after max_step
        self._decision_step: float | None = None
        self._log = retry_io(os.open, job.log, _APPEND, 0o666) if child.pipes else None
        self._last_output = b""  # which a full disk keeps from the log
        self._streams = {pipe: Lines(self._take_line) for pipe in child.pipes.readers} if child.pipes else {}

    @cached_property
    def _output(self) -> OutputReader:
        return OutputReader(self._job, self._writer, self._write_log)

    @cached_property
    def _records(self) -> AttemptReader:
        return AttemptReader(self._job.lead)

    def descriptors(self) -> list[int]:
        """Return the descriptors to poll: a command's pipes, or a worker's socket."""
        descriptors = self._child.pipes.descriptors() if self._child.pipes else []
        channel = self._child.channel
        if channel and channel.open:
            descriptors.append(channel.fileno())
        return descriptors

    def poll_timeout(self) -> float:
        """Return the seconds until `advance` is due, even if nothing happens."""
        return max(min(self._next_tick, self._kill_at) - time.monotonic(), 0.0)

    def advance(self, ready: set[int], has_control_message: bool, shutting_down: bool) -> None:
        """Act on what has happened since the last call, and set `ended` once the attempt is over.

        Args:
            ready: The descriptors that are readable.
            has_control_message: Whether the controller has written a new control message.
            shutting_down: Whether the supervisor is ending, so that the attempt must too.
        """
        for pipe, data in self._child.pipes.read(ready) if self._child.pipes else ():
            self._take_output(pipe, data)
        channel = self._child.channel
        if channel and channel.fileno() in ready and channel.drain() and not self._terminating:
            self.ended = True
            self.reusable = True
            return
        if shutting_down:
            self._terminate("obeyed")
        self._reap()
        now = time.monotonic()
        if now >= self._kill_at or (self._exit_code is not None and not self._streams):
            for lines in self._streams.values():
                lines.feed(b"")
            if self._files and not self._terminating:
                self._output.take_rows(self._files, has_ended=True, is_complete=self._exit_code == 0)
            if self._exit_code is not None and not self._terminating:
                self._writer.write(self._outcome_of(self._exit_code))
            self.ended = True
        elif has_control_message or now >= self._next_tick:
            self._take_rows()
            now = time.monotonic()
            self._next_tick = now + _TICK_SECONDS
            self._enforce_limits(now)
            if now >= self._next_heartbeat:  # by which another host can tell that the attempt lives
                self._next_heartbeat = now + HEARTBEAT_SECONDS
                with suppress(OSError):
                    self._writer.flush()
                    flush_to_server(self._writer.descriptor)  # the trial's own latest reports too
                    os.utime(self._writer.descriptor)

    def close(self) -> None:
        """Close the attempt's log."""
        if self._log is not None:
            os.close(self._log)

    def _write_log(self, data: bytes) -> None:
        if self._log is not None:
            with suppress(OSError):  # a full disk costs the log, not the trial
                write_all(self._log, data)

    def _take_line(self, line: bytes) -> None:
        """One read may bring thousands of lines, and the limits must hold however slow a pattern is on each."""
        now = time.monotonic()
        if self._terminating and now >= self._kill_at:
            return
        self._output.take(line)
        if self._output.error:
            self._terminate("error", self._output.error)
        elif now >= self._next_tick + _TICK_SECONDS:
            self._next_tick = now
            self._enforce_limits(now)

    def _take_output(self, pipe: int, data: bytes) -> None:
        self._write_log(data)
        self._last_output = (self._last_output + data[-_LAST_BYTES:])[-_LAST_BYTES:]
        if self._job.rank == 0:
            self._streams[pipe].feed(data)
        if not data:
            del self._streams[pipe]
        self._act_on_reports()

    def _take_rows(self) -> None:
        if self._files and not self._terminating:
            self._output.take_rows(self._files)
            if self._output.error:
                self._terminate("error", self._output.error)
            self._act_on_reports()

    def _act_on_reports(self) -> None:
        """Ask for the schedule's decision if one is due, and start the wait for the exit once max_step is reached."""
        step = self._output.scored_step
        if step != self._decision_step and reached(step, self._control.latest().until):
            self._decision_step = step
            self._writer.flush()
            self._wake_controller()
        if self._output.last_step is not None:
            seconds = _OVERRUN_SECONDS if self._output.overran else _WIND_DOWN_SECONDS
            self._finish_deadline = min(self._finish_deadline, time.monotonic() + seconds)

    def _reap(self) -> None:
        """Collect dead children, adopted orphans among them, until the attempt's own process is found."""
        while self._exit_code is None:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if pid == 0:
                return
            if pid == self._child.pid:
                self._exit_code = os.waitstatus_to_exitcode(status)
                if self._child.pipes:
                    self._child.pipes.exited()
                # A scheduler's SIGTERM ends a shell script at once, while the program that it began is saving.
                evicted = self._job.notice and self._exit_code in _TERMINATED and not self._terminating
                self._kill_at = time.monotonic() + (_SAVING_SECONDS if evicted else _LAST_OUTPUT_SECONDS)

    def _enforce_limits(self, now: float) -> None:
        job = self._job
        control = self._control.latest()
        if control.within is None or (not control.interrupts and self._has_reached_max_step()):
            self._control_deadline = math.inf
        else:
            # A command that only prints its reports never reads a control message.
            reads_control = self._output.scored_step is None and not self._output.saves
            grace = control.within if reads_control else 0
            self._control_deadline = min(self._control_deadline, now + grace)
        timed_out = job.timeout is not None and now - self._began >= job.timeout
        is_late = timed_out or now >= self._control_deadline
        is_winding_down = self._finish_deadline < math.inf
        if now >= self._finish_deadline or (is_late and is_winding_down):
            self._terminate("finished", CUT if self._output.overran else HURRIED)
        elif now >= self._control_deadline:
            self._terminate("obeyed")
        elif self._peers and (outcome := self._peers.check()):
            self._terminate(outcome.cause, outcome.error, detail=outcome.detail)
        elif job.timeout is not None and timed_out:
            self._terminate("timeout", f"timed out after {show_seconds(job.timeout)} (resources.timeout)")
        elif job.memory is not None and (used := memory_over(job.memory)):
            limit = show_bytes(job.memory)
            self._terminate("memory", f"out of memory: used {show_bytes(used)} of {limit} (resources.memory)", grace=0)

    def _has_reached_max_step(self) -> bool:
        """Return whether the trial only has to test and save, so that a schedule's decision comes too late."""
        self._reached_max_step |= reached(self._job.step, self._job.max_step)
        self._reached_max_step |= any_reached(self._records.read(), self._job.max_step)
        return self._reached_max_step and not self._records.outcome

    def _terminate(self, cause: Cause, error: str = "", grace: float = TERM_SECONDS, detail: str = "") -> None:
        if self._terminating or self._exit_code is not None:
            return
        self._terminating = True
        # Written first: a program that catches SIGTERM and exits with 0 has not finished.
        self._writer.write(Outcome(time.time(), cause, error, detail))
        self._kill_at = time.monotonic() + grace
        signal_group(self._child.pid, signal.SIGTERM)
        if error:
            with suppress(OSError), open(self._job.log, "a") as log:
                print(f"besom {'warning' if cause == 'finished' else 'error'}: {error}", file=log)

    def _outcome_of(self, code: int) -> Outcome:
        """Return the outcome that an exit code implies. It counts only if the trial wrote none of its own."""
        is_read = self._job.command or self._files
        if is_read and self._output.error:
            return Outcome(time.time(), "error", self._output.error)
        if is_read and self._output.overran:  # it would have been ended in a moment
            return Outcome(time.time(), "finished", CUT)
        if code == 0:
            return Outcome(time.time(), "finished")
        if code == _NOT_FOUND and self._job.command and has_crlf_shebang(self._job.command[0]):
            return Outcome(time.time(), "error", f"cannot start: {self._job.command[0]}: {CRLF_ERROR}")
        number = -code if code < 0 else code - 128  # as a shell passes a signal on
        if code > 0 and number not in _EXTERNAL_SIGNALS:
            reason, detail = output_cause(tail(self._job.log, lines=_SEARCHED_LINES, most_bytes=_SEARCHED_BYTES))
            error = f"exit code {code}: {reason}" if reason else f"exit code {code}"
            is_external = is_folders_fault(self._job.file, reason + self._last_output.decode(errors="replace"))
            return Outcome(time.time(), "killed" if is_external else "error", error, detail[-_DETAIL_LENGTH:])
        cause: Cause = "killed" if number in _EXTERNAL_SIGNALS else "error"
        return Outcome(time.time(), cause, f"killed by {signal_name(number)}", tail(self._job.log, lines=30))
