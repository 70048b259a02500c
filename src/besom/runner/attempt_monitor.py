"""Watching over one attempt: its output, its limits, its orders and how it ends."""

from __future__ import annotations

import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from besom.common.units import show_bytes, show_seconds
from besom.runner.children import CRLF_FAULT, Child, has_crlf_shebang
from besom.runner.descendants import memory_over, signal_group
from besom.runner.output import Lines, OutputReader
from besom.runner.ranks import Followers, Lead
from besom.state.attempts import CUT, HURRIED, Cause, Job, Outcome, reached
from besom.store.attempt_files import AttemptReader, ControlReader, RecordWriter
from besom.store.files import tail, write_all
from besom.store.lease import HEARTBEAT_SECONDS
from besom.store.outages import is_folders_fault, retry_io

TERM_SECONDS = 3.0  # from SIGTERM to SIGKILL
_TICK_SECONDS = 0.25
_LAST_OUTPUT_SECONDS = 0.5  # for a `tee` that outlives the command
_WIND_DOWN_SECONDS = 1800.0  # for a command to save its model and end by itself at max_step
_OVERRUN_SECONDS = 2.0  # once it has reported a later step
_SAVING_SECONDS = 120.0
_LAST_BYTES = 300
_NOT_FOUND = 127  # the exit code of `env`
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT
_TERMINATED = (-signal.SIGTERM, 128 + signal.SIGTERM)
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class AttemptMonitor:
    def __init__(
        self, job: Job, child: Child, writer: RecordWriter, ring: Callable[[], None], peers: Followers | Lead | None
    ) -> None:
        self.over = self.reusable = False
        self._peers = peers
        self._job, self._child, self._writer, self._ring = job, child, writer, ring
        self._began = time.monotonic()
        self._next_tick = self._began + _TICK_SECONDS
        self._next_beat = self._began + HEARTBEAT_SECONDS
        self._orders = ControlReader(job)
        self._exit_code: int | None = None
        self._terminating = self._reached_max_step = False
        self._give_up_at = self._obey_by = self._finish_by = math.inf
        self._asked_at: float | None = None
        self._log = retry_io(os.open, job.log, _APPEND, 0o666) if child.pipes else None
        self._last_output = b""  # which a full disk keeps from the log
        self._streams = {pipe: Lines(self._take_line) for pipe in child.pipes} if child.pipes else {}

    @cached_property
    def _output(self) -> OutputReader:
        return OutputReader(self._job, self._writer, self._write_log)

    @cached_property
    def _records(self) -> AttemptReader:
        return AttemptReader(self._job.lead)

    def descriptors(self) -> list[int]:
        channel = self._child.channel
        return [*self._streams, *([channel.fileno()] if channel and channel.open else [])]

    def patience(self) -> float:
        return max(min(self._next_tick, self._give_up_at) - time.monotonic(), 0.0)

    def advance(self, ready: set[int], ordered: bool, leaving: bool) -> None:
        for pipe in ready & self._streams.keys():
            self._read_output(pipe)
        channel = self._child.channel
        if channel and channel.fileno() in ready and channel.drain() and not self._terminating:
            self.over = self.reusable = True
            return
        if leaving:
            self._terminate("obeyed")
        self._reap()
        now = time.monotonic()
        if now >= self._give_up_at or (self._exit_code is not None and not self._streams):
            for lines in self._streams.values():
                lines.feed(b"")
            if self._exit_code is not None and not self._terminating:
                self._writer.write(self._outcome_of(self._exit_code))
            self.over = True
        elif ordered or now >= self._next_tick:
            self._next_tick = now + _TICK_SECONDS
            self._enforce(now)
            if now >= self._next_beat:  # by which another host can tell that the attempt lives
                self._next_beat = now + HEARTBEAT_SECONDS
                with suppress(OSError):
                    os.utime(self._writer.descriptor)

    def close(self) -> None:
        if self._log is not None:
            os.close(self._log)

    def _write_log(self, data: bytes) -> None:
        if self._log is not None:
            with suppress(OSError):  # a full disk costs the log, not the trial
                write_all(self._log, data)

    def _take_line(self, line: bytes) -> None:
        """One read may bring thousands of lines, and the limits must hold however slow a pattern is on each."""
        now = time.monotonic()
        if self._terminating and now >= self._give_up_at:
            return
        self._output.take(line)
        if self._output.fault:
            self._terminate("error", self._output.fault)
        elif now >= self._next_tick + _TICK_SECONDS:
            self._next_tick = now
            self._enforce(now)

    def _read_output(self, pipe: int) -> None:
        data = os.read(pipe, 1 << 16)
        self._write_log(data)
        self._last_output = (self._last_output + data[-_LAST_BYTES:])[-_LAST_BYTES:]
        if self._job.rank == 0:
            self._streams[pipe].feed(data)
        if not data:
            del self._streams[pipe]
        step = self._output.scored_step
        if step != self._asked_at and reached(step, self._orders.latest().until):
            self._asked_at = step
            self._ring()
        if self._output.last_step is not None:
            seconds = _OVERRUN_SECONDS if self._output.overran else _WIND_DOWN_SECONDS
            self._finish_by = min(self._finish_by, time.monotonic() + seconds)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while self._exit_code is None and (dead := os.waitpid(-1, os.WNOHANG))[0]:
                if dead[0] == self._child.pid:
                    self._exit_code = os.waitstatus_to_exitcode(dead[1])
                    # A scheduler's SIGTERM ends a shell script at once, while the program that it began is saving.
                    evicted = self._job.notice and self._exit_code in _TERMINATED and not self._terminating
                    self._give_up_at = time.monotonic() + (_SAVING_SECONDS if evicted else _LAST_OUTPUT_SECONDS)

    def _enforce(self, now: float) -> None:
        job, order = self._job, self._orders.latest()
        if order.within is None or (not order.interrupts and self._has_reached_max_step()):
            self._obey_by = math.inf
        else:
            listens = self._output.scored_step is None and not self._output.saves  # one that only prints cannot
            self._obey_by = min(self._obey_by, now + (order.within if listens else 0))
        late = now >= self._obey_by or (job.timeout is not None and now - self._began >= job.timeout)
        if now >= self._finish_by or (late and self._finish_by < math.inf):
            self._terminate("finished", CUT if self._output.overran else HURRIED)
        elif now >= self._obey_by:
            self._terminate("obeyed")
        elif self._peers and (alarm := self._peers.alarm()):
            self._terminate(alarm.cause, alarm.error, detail=alarm.detail)
        elif job.timeout is not None and now - self._began >= job.timeout:
            self._terminate("timeout", f"timed out after {show_seconds(job.timeout)} (resources.timeout)")
        elif job.memory is not None and (used := memory_over(job.memory)):
            limit = show_bytes(job.memory)
            self._terminate("memory", f"out of memory: used {show_bytes(used)} of {limit} (resources.memory)", grace=0)

    def _has_reached_max_step(self) -> bool:
        """A schedule's verdict on an earlier rung comes too late for a trial that only has to test and save."""
        steps = [self._job.step, *(record.step for record in self._records.read())]
        self._reached_max_step |= any(reached(step, self._job.max_step) for step in steps)
        return self._reached_max_step and not self._records.outcome

    def _terminate(self, cause: Cause, error: str = "", grace: float = TERM_SECONDS, detail: str = "") -> None:
        if self._terminating or self._exit_code is not None:
            return
        self._terminating = True
        # Written first: a program that catches SIGTERM and exits with 0 has not finished.
        self._writer.write(Outcome(time.time(), cause, error, detail))
        self._give_up_at = time.monotonic() + grace
        signal_group(self._child.pid, signal.SIGTERM)
        if error:
            with suppress(OSError), open(self._job.log, "a") as log:
                print(f"besom {'warning' if cause == 'finished' else 'error'}: {error}", file=log)

    def _outcome_of(self, code: int) -> Outcome:
        """From the exit code. It counts only if the trial wrote no outcome of its own."""
        if self._job.command and self._output.fault:
            return Outcome(time.time(), "error", self._output.fault)
        if self._job.command and self._output.overran:  # it would have been ended in a moment
            return Outcome(time.time(), "finished", CUT)
        if code == 0:
            return Outcome(time.time(), "finished")
        if code == _NOT_FOUND and self._job.command and has_crlf_shebang(self._job.command[0]):
            return Outcome(time.time(), "error", f"cannot start: {self._job.command[0]}: {CRLF_FAULT}")
        detail = tail(self._job.log, lines=30)
        number = -code if code < 0 else code - 128  # as a shell passes a signal on
        if code > 0 and number not in _FROM_OUTSIDE:
            last_line = detail.strip().rpartition("\n")[2].strip()
            error = ": ".join(filter(None, (f"exit code {code}", last_line[:300])))
            blameless = is_folders_fault(self._job.file, last_line + self._last_output.decode(errors="replace"))
            return Outcome(time.time(), "killed" if blameless else "error", error, detail)
        name = signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"
        remark = " (by the system, if it ran out of memory)" if number == signal.SIGKILL else ""
        return Outcome(
            time.time(), "killed" if number in _FROM_OUTSIDE else "error", f"killed by {name}{remark}", detail
        )
