"""Attempts as processes on this machine."""

from __future__ import annotations

import os
import selectors
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from besom.executors.environment import trial_environment
from besom.executors.file_executor import FileExecutor, final_result
from besom.executors.fork_server import ForkServer
from besom.executors.launchers import is_batch_script
from besom.executors.local.slots import Slots
from besom.executors.protocol import PollResult
from besom.runner.channel import Channel, Free, Returned, RunJob, Target, Wakeup
from besom.state.attempts import ControlMessage, Job, ProcessGroup
from besom.store.attempt_files import AttemptReader, forbid, read_claim, send_control

_READ_ALL_SECONDS = 0.25  # reports that need no decision are collected this often
# Passing one job at a time between processes costs more than a brief trial does. So after so many brief ones in a
# row, each supervisor is sent some jobs ahead.
_BRIEF_SECONDS, _BRIEF_IN_A_ROW, _JOBS_AHEAD = 0.03, 40, 32


@dataclass(eq=False)
class _Slot:
    devices: str | None
    supervisor: Channel | None = None
    attempts: deque[_Attempt] = field(default_factory=deque)  # in the order in which they run


@dataclass(eq=False)
class _Attempt:
    trial: str
    reader: AttemptReader
    job: Job | None = None  # None if a supervisor of an earlier run has it
    slot: _Slot | None = None
    ahead: bool = False  # whether it was started before there was room for it
    called_off: bool = False


class LocalExecutor(FileExecutor):
    """One template for each set of GPUs, since a module may look at its devices while it is imported."""

    def __init__(self, target: Target, slots: Slots, cwd: str, sweep_dir: str, variables: Mapping[str, str]) -> None:
        super().__init__()
        self.may_start_ahead = False  # true only if no result can change which trials are to run
        self._target, self._division, self._cwd = target, slots, cwd
        self._sweep_dir, self._variables = sweep_dir, variables
        self._slots = [_Slot(devices) for devices in slots.devices]
        self._templates: dict[str | None, ForkServer] = {}
        self._attempts: dict[str, _Attempt] = {}
        self._unsent: deque[_Attempt] = deque()
        self._brief = 0
        self._read_all_at = 0.0

    @property
    def queues(self) -> bool:
        return self.may_start_ahead and self._brief >= _BRIEF_IN_A_ROW

    @property
    def free_slots(self) -> int:
        return max(len(self._slots) * self._depth - len(self._attempts), 0)

    @property
    def _depth(self) -> int:
        return _JOBS_AHEAD if self.queues else 1

    def environment(self, devices: str | None) -> dict[str, str]:
        variables = dict(self._variables)
        if devices is not None:
            variables |= dict.fromkeys(self._division.device_variables, devices)
        may_call_srun = not self._target.is_function and is_batch_script(os.environ)
        return trial_environment(self._sweep_dir, self._division.threads, variables, keeps_task=may_call_srun)

    def first_fork_server(self) -> ForkServer:
        return self._template(self._slots[0].devices)

    def start(self, job: Job) -> None:
        if job.process_group:  # all its ranks are on this machine
            job.process_group = ProcessGroup(
                job.process_group.size, job.process_group.size, forks=job.process_group.size - 1
            )
        attempt = self._attempts[job.trial] = _Attempt(job.trial, AttemptReader(job.file), job, ahead=self.queues)
        self._unsent.append(attempt)
        if not attempt.ahead:
            self._send()

    def adopt(self, trial: str, file: str, records_seen: int) -> None:
        forbid(file)
        devices = claim.devices if (claim := read_claim(file)) else ""
        free = [slot for slot in self._slots if not slot.attempts]
        sharing = [slot for slot in free if set((slot.devices or "").split(",")) & set(devices.split(","))]
        attempt = self._attempts[trial] = _Attempt(trial, AttemptReader(file, records_seen))
        if slot := next(iter(sharing or free), None):
            _place(attempt, slot)

    def send_control(self, trial: str, message: ControlMessage) -> None:
        attempt = self._attempts[trial]
        if message.action != "run" and _call_off(attempt):
            return
        send_control(attempt.reader.path, message)
        if attempt.job and attempt.slot and attempt.slot.supervisor:
            attempt.slot.supervisor.send(Wakeup())

    def poll(self, seconds: float) -> list[PollResult]:
        self._send()
        if self._attempts:
            seconds = min(seconds, max(self._read_all_at - time.monotonic(), 0.0))
        news = [item for slot in self._wait(seconds) for item in self._hear(slot)]
        if time.monotonic() >= self._read_all_at:
            news += self.catch_up()
        return news

    def catch_up(self) -> list[PollResult]:
        self._read_all_at = time.monotonic() + _READ_ALL_SECONDS
        return [self._read(attempt) for attempt in list(self._attempts.values())]

    def close(self) -> None:
        for slot in self._slots:
            self._drop_supervisor(slot)
        for template in self._templates.values():
            template.close()
        super().close()

    def _template(self, devices: str | None) -> ForkServer:
        if devices in self._templates and not self._templates[devices].is_alive():
            self._templates.pop(devices).close()
        if devices not in self._templates:
            self._templates[devices] = ForkServer(self._target, self._cwd, self.environment(devices))
        return self._templates[devices]

    def _send(self) -> None:
        """Hand the waiting attempts to the slots that have room, the emptiest first."""
        runs: dict[_Slot, list[RunJob]] = {}
        for load in range(self._depth if self._unsent else 0):
            for slot in self._slots:
                if self._unsent and len(slot.attempts) == load and (not load or slot.attempts[0].job):
                    attempt = self._unsent.popleft()
                    assert attempt.job
                    _place(attempt, slot)
                    runs.setdefault(slot, []).append(RunJob(attempt.job))
        for slot, messages in runs.items():
            if slot.supervisor is None:
                slot.supervisor = self._template(slot.devices).new_supervisor()
                self._selector.register(slot.supervisor, selectors.EVENT_READ, slot)
            slot.supervisor.send(*messages)

    def _drop_supervisor(self, slot: _Slot) -> None:
        if slot.supervisor:
            self._selector.unregister(slot.supervisor)
            slot.supervisor.close()
            slot.supervisor = None

    def _hear(self, slot: _Slot) -> list[PollResult]:
        assert slot.supervisor
        news, rung = [], False
        for message in slot.supervisor.drain():
            if isinstance(message, Free):
                attempt = next(each for each in slot.attempts if each.job)
                if not message.ran:  # forbidden, or claimed by an attempt that a power cut took from the journal
                    attempt.job = None
                news.append(self._read(attempt, over=message.ran))
            elif isinstance(message, Returned):
                self._take_back([self._attempts[trial] for trial in message.trials])
            else:
                rung = True
        if not slot.supervisor.open:
            self._drop_supervisor(slot)
            if (kept := _kept(slot))[1:]:
                self._take_back([each for each in kept[1:] if not os.path.exists(each.reader.path)])
            return news + [self._read(attempt, over=True) for attempt in _kept(slot)]
        return news + [self._read(attempt) for attempt in _kept(slot)[:1] if rung]

    def _take_back(self, attempts: list[_Attempt]) -> None:
        self._brief = 0
        for attempt in attempts:
            _place(attempt, None)
        self._unsent.extendleft(reversed(attempts))

    def _read(self, attempt: _Attempt, over: bool = False) -> PollResult:
        trial, reader = attempt.trial, attempt.reader
        records = reader.read()
        if not over and (attempt.job or reader.is_supervised()):
            return PollResult(trial, records, claim=reader.claim)
        del self._attempts[trial]
        template = self._templates.get(attempt.slot.devices) if attempt.slot else None
        _place(attempt, None)
        brief = reader.claim and reader.outcome and reader.outcome.time - reader.claim.time < _BRIEF_SECONDS
        self._brief = min(self._brief + 1, 4 * _BRIEF_IN_A_ROW) if brief else self._brief // 2
        return final_result(trial, reader, records, template.log_tail if template else str)


def _place(attempt: _Attempt, slot: _Slot | None) -> None:
    if attempt.slot:
        attempt.slot.attempts.remove(attempt)
    if slot:
        slot.attempts.append(attempt)
    attempt.slot = slot


def _call_off(attempt: _Attempt) -> bool:
    """Returns false if it has begun. Those behind it go first, or its supervisor would start the next as it ends."""
    for each in reversed(attempt.slot.attempts if attempt.slot else [attempt]):
        each.called_off = each.called_off or (each.ahead and forbid(each.reader.path))
        if each is attempt:
            break
    return attempt.called_off


def _kept(slot: _Slot) -> list[_Attempt]:
    """Those that its own supervisor has yet to answer for."""
    return [attempt for attempt in slot.attempts if attempt.job]
