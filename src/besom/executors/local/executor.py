"""Attempts as processes on this machine."""

from __future__ import annotations

import os
import selectors
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from besom.common.units import counted
from besom.executors.environment import trial_environment
from besom.executors.file_executor import FileExecutor, final_result
from besom.executors.fork_server import ForkServer
from besom.executors.launchers import is_batch_script
from besom.executors.limits import process_limit
from besom.executors.local.slots import Slots, divide_into_slots
from besom.executors.protocol import PollResult
from besom.executors.workload import Workload
from besom.runner.channel import Channel, Free, Returned, RunJob, Target, Wakeup
from besom.state.attempts import ControlMessage, Job, Outcome, ProcessGroup
from besom.store.attempt_files import AttemptReader, forbid, read_claim, send_control

_READ_ALL_SECONDS = 0.25  # reports that need no decision are collected this often
# Passing one job at a time between processes costs more than a brief trial does. So after so many brief ones in a
# row, each supervisor is sent some jobs ahead.
_BRIEF_SECONDS = 0.03
_BRIEF_IN_A_ROW = 40
_JOBS_AHEAD = 32
_AMPLE_PROCESSES_PER_SLOT = 1000  # of which workers that are forked ahead take under 1%, so that trials lack none


@dataclass(eq=False)
class _Slot:
    """The room for one running trial."""

    devices: str | None
    supervisor: Channel | None = None
    attempts: deque[_Attempt] = field(default_factory=deque)  # in the order in which they run

    def own_attempts(self) -> list[_Attempt]:
        """Return those that its own supervisor has yet to answer for."""
        return [attempt for attempt in self.attempts if attempt.job]


@dataclass(eq=False)
class _Attempt:
    """An attempt that has not ended."""

    trial: str
    reader: AttemptReader
    job: Job | None = None  # None if a supervisor of an earlier run has it
    slot: _Slot | None = None
    is_ahead: bool = False  # whether it was started before there was room for it
    is_withdrawn: bool = False

    def move_to(self, slot: _Slot | None) -> None:
        """Put it last in a slot, or in none."""
        if self.slot:
            self.slot.attempts.remove(self)
        if slot:
            slot.attempts.append(self)
        self.slot = slot

    def withdraw(self) -> bool:
        """Keep it from starting. Return false if it has begun."""
        # Those behind it go first, or its supervisor would start the next as it ends.
        for attempt in reversed(self.slot.attempts if self.slot else [self]):
            if attempt.is_ahead and not attempt.is_withdrawn:
                attempt.is_withdrawn = forbid(attempt.reader.path)
            if attempt is self:
                break
        return self.is_withdrawn


class LocalExecutor(FileExecutor):
    """The `Executor` that forks trials on this machine.

    It has one fork server for each set of GPUs, since a module may look at its devices while it is imported.

    Args:
        target: What trials run.
        slots: How the machine is divided among them.
        cwd: The folder in which they start.
        sweep_dir: The sweep's folder.
        variables: The sweep's own variables.

    Attributes:
        may_start_ahead: Whether brief trials may be queued. Set it only if no result can change which are to run.
    """

    def __init__(self, target: Target, slots: Slots, cwd: str, sweep_dir: str, variables: Mapping[str, str]) -> None:
        super().__init__()
        self.may_start_ahead = False
        has_spare_processes = process_limit() >= _AMPLE_PROCESSES_PER_SLOT * len(slots.devices)
        self._target = replace(target, may_fork_ahead=has_spare_processes)
        self._division = slots
        self._cwd = cwd
        self._sweep_dir = sweep_dir
        self._variables = variables
        self._slots = [_Slot(devices) for devices in slots.devices]
        self._workers = len(self._slots)  # the first so many slots get new attempts
        self._fork_servers: dict[str | None, ForkServer] = {}
        self._attempts: dict[str, _Attempt] = {}
        self._unsent: deque[_Attempt] = deque()
        self._brief_streak = 0
        self._read_all_at = 0.0

    @property
    def queues(self) -> bool:
        """Whether trials are so brief that they are sent ahead."""
        return self.may_start_ahead and self._brief_streak >= _BRIEF_IN_A_ROW

    @property
    def free_slots(self) -> int:
        """The number of attempts that may be started now."""
        return max(self._workers * self._attempts_per_slot - len(self._attempts), 0)

    @property
    def _attempts_per_slot(self) -> int:
        return _JOBS_AHEAD if self.queues else 1

    def environment(self, devices: str | None) -> dict[str, str]:
        """Return the variables of a trial that has these GPUs."""
        variables = dict(self._variables)
        if devices is not None:
            variables |= dict.fromkeys(self._division.device_variables, devices)
        may_call_srun = not self._target.is_function and is_batch_script(os.environ)
        return trial_environment(self._sweep_dir, self._division.threads, variables, keeps_task=may_call_srun)

    def first_fork_server(self) -> ForkServer:
        """Return the first slot's fork server, which is started if need be."""
        return self._fork_server(self._slots[0].devices)

    def start(self, job: Job) -> None:
        """Send an attempt to a free slot, or keep it for the next poll if trials are sent ahead."""
        if job.process_group:  # all its ranks are on this machine
            size = job.process_group.size
            job.process_group = ProcessGroup(size=size, per_node=size, forks=size - 1)
        attempt = _Attempt(job.trial, AttemptReader(job.file), job, is_ahead=self.queues)
        self._attempts[job.trial] = attempt
        self._unsent.append(attempt)
        if not attempt.is_ahead:
            self._send_unsent()

    def adopt(self, trial: str, file: str, records_seen: int) -> None:
        """Take over an earlier run's attempt, in the slot whose GPUs it uses."""
        forbid(file)
        claim = read_claim(file)
        devices = set((claim.devices if claim else "").split(","))
        free = [slot for slot in self._slots if not slot.attempts]
        sharing = [slot for slot in free if devices & set((slot.devices or "").split(","))]
        attempt = _Attempt(trial, AttemptReader(file, records_seen))
        self._attempts[trial] = attempt
        if free:
            attempt.move_to((sharing or free)[0])

    def resize(self, workload: Workload) -> list[str]:
        """Use more slots or fewer. The threads of a trial stay as they were set when its function was imported."""
        self.may_start_ahead = workload.is_fixed and workload.resources.ranks == 1
        if workload.workers in (None, self._workers):
            return []
        division = divide_into_slots(workload.workers, workload.resources, {**os.environ, **self._variables})
        self._slots += [_Slot(devices) for devices in division.devices[len(self._slots) :]]
        self._workers = len(division.devices)
        notes = [f"warning: {note}" for note in division.notes]
        notes.append(f"It has {counted(self._workers, 'worker')} now")
        if division.threads != self._division.threads:
            notes[-1] += f". Each keeps its {counted(self._division.threads, 'thread')} until the next run"
        return notes

    def send_control(self, trial: str, message: ControlMessage) -> None:
        """Write a message for an attempt and wake its supervisor, or withdraw one that has not begun."""
        attempt = self._attempts[trial]
        if message.action != "run" and attempt.withdraw():
            return
        send_control(attempt.reader.path, message)
        if attempt.job and attempt.slot and attempt.slot.supervisor:
            attempt.slot.supervisor.send(Wakeup())

    def poll(self, seconds: float) -> list[PollResult]:
        """Wait up to so long for a supervisor's word, or for `wake`."""
        self._send_unsent()
        if self._attempts:
            seconds = min(seconds, max(self._read_all_at - time.monotonic(), 0.0))
        results = []
        for slot in self._wait(seconds):
            results += self._receive(slot)
        if time.monotonic() >= self._read_all_at:
            results += self.catch_up()
        return results

    def catch_up(self) -> list[PollResult]:
        """Read every attempt now, without waiting."""
        self._read_all_at = time.monotonic() + _READ_ALL_SECONDS
        return [self._read(attempt) for attempt in list(self._attempts.values())]

    def close(self) -> None:
        """Let go of the supervisors, whose attempts go on, and end the fork servers."""
        for slot in self._slots:
            self._drop_supervisor(slot)
        for fork_server in self._fork_servers.values():
            fork_server.close()
        super().close()

    def _fork_server(self, devices: str | None) -> ForkServer:
        if devices in self._fork_servers and not self._fork_servers[devices].is_alive():
            self._fork_servers.pop(devices).close()
        if devices not in self._fork_servers:
            self._fork_servers[devices] = ForkServer(self._target, self._cwd, self.environment(devices))
        return self._fork_servers[devices]

    def _send_unsent(self) -> None:
        """Hand the waiting attempts to the slots that have room, the emptiest first."""
        if not self._unsent:
            return
        messages: dict[_Slot, list[RunJob]] = {}
        for load in range(self._attempts_per_slot):
            for slot in self._slots[: self._workers]:
                if self._unsent and len(slot.attempts) == load and (not load or slot.attempts[0].job):
                    attempt = self._unsent.popleft()
                    assert attempt.job
                    attempt.move_to(slot)
                    messages.setdefault(slot, []).append(RunJob(attempt.job))
        for slot, jobs in messages.items():
            if slot.supervisor is None:
                slot.supervisor = self._fork_server(slot.devices).new_supervisor()
                self._selector.register(slot.supervisor, selectors.EVENT_READ, slot)
            slot.supervisor.send(*jobs)

    def _drop_supervisor(self, slot: _Slot) -> None:
        if slot.supervisor:
            self._selector.unregister(slot.supervisor)
            slot.supervisor.close()
            slot.supervisor = None

    def _receive(self, slot: _Slot) -> list[PollResult]:
        """Act on the messages of a slot's supervisor, or on its death."""
        assert slot.supervisor
        results = []
        has_records = False
        for message in slot.supervisor.drain():
            if isinstance(message, Free):
                attempt = next(each for each in slot.attempts if each.job)
                if not message.ran:  # forbidden, or claimed by an attempt that a power cut took from the journal
                    attempt.job = None
                results.append(self._read(attempt, is_over=message.ran))
            elif isinstance(message, Returned):
                self._take_back([self._attempts[trial] for trial in message.trials])
            else:
                has_records = True
        if not slot.supervisor.open:
            self._drop_supervisor(slot)
            queued = slot.own_attempts()[1:]
            if queued:
                self._take_back([attempt for attempt in queued if not os.path.exists(attempt.reader.path)])
            results += [self._read_abandoned(attempt) for attempt in slot.own_attempts()]
        elif has_records:
            results += [self._read(attempt) for attempt in slot.own_attempts()[:1]]
        return results

    def _take_back(self, attempts: list[_Attempt]) -> None:
        """Put attempts that were sent ahead first among the unsent again."""
        self._brief_streak = 0
        for attempt in attempts:
            attempt.move_to(None)
        self._unsent.extendleft(reversed(attempts))

    def _read_abandoned(self, attempt: _Attempt) -> PollResult:
        """Read an attempt whose supervisor has died. Its file decides, since another may have claimed it instead."""
        attempt.job = None
        # Without a file it could still start, and a run that had lost the journal's end would start it.
        forbid(attempt.reader.path, Outcome(time.time(), "lost", detail=self._log_tail(attempt.slot)))
        return self._read(attempt)

    def _log_tail(self, slot: _Slot | None) -> str:
        fork_server = self._fork_servers.get(slot.devices) if slot else None
        return fork_server.log_tail() if fork_server else ""

    def _read(self, attempt: _Attempt, is_over: bool = False) -> PollResult:
        reader = attempt.reader
        records = reader.read()
        if not is_over and (attempt.job or reader.is_supervised()):
            return PollResult(attempt.trial, records, claim=reader.claim)
        del self._attempts[attempt.trial]
        slot = attempt.slot
        attempt.move_to(None)
        if reader.claim and reader.outcome and reader.outcome.time - reader.claim.time < _BRIEF_SECONDS:
            self._brief_streak = min(self._brief_streak + 1, 4 * _BRIEF_IN_A_ROW)
        else:
            self._brief_streak //= 2
        return final_result(attempt.trial, reader, records, detail=lambda: self._log_tail(slot))
