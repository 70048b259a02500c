"""The faults. Any change of the disk, by any process, may be the moment of one."""

import re
import signal
import zlib
from collections import Counter

from besom.store.lease import STALE_SECONDS

_SLOW_CALL_SECONDS = 0.004  # on average
# Each run writes these before it gets anywhere. They are struck less often, so that most faults come amid the work.
_ROUTINE = re.compile(r"\.lease|\.cancel|\.room\.|results\.cache|besom\.json")


class Faults:
    """Strikes at random, with the kinds and at the rate that a scenario gives.

    Attributes:
        landed: How many of each kind have had an effect.
        left: How many more it may begin.
        digest: A checksum of every change of the disk, with its time. A replay gives the same.
    """

    def __init__(self, world, random):
        self.landed = Counter()
        self.left = world.scenario.fault_budget
        self.digest = 0
        self._world = world
        self._kernel = world.kernel
        self._disk = world.disk
        self._scenario = world.scenario
        self._random = random
        self._disk.on_late_read = lambda: self._land("late visibility")
        # Each takes a function that makes the change, and the data if there are any. Some strike only these roles.
        self._kinds = {
            "crash": (self._crash, None),
            "power cut": (self._cut_power, None),
            "full disk": (self._fill_disk, None),
            "doubled append": (self._double_append, ("trial", "supervisor")),
            "late visibility": (self._read_elsewhere, ("controller", "trial")),
            "preemption": (self._preempt, None),
            "interrupt": (self._interrupt, None),
            "second controller": (self._start_rival, None),
            "frozen controller": (self._freeze, ("controller",)),
            "harmed snapshot": (self._harm_snapshot, None),
        }

    def stall(self):
        """Now and then a call is slow, so that other processes come between two steps of this one."""
        if self._kernel.call_seconds and self._random.random() < self._scenario.slow_calls:
            self._kernel.sleep(self._random.expovariate(1 / _SLOW_CALL_SECONDS))

    def at_write(self, operation, path, change, *data):
        """Make a change of the disk, perhaps with a fault, and return what the change does."""
        process = self._kernel.process
        if data:
            self.stall()
        self.digest = zlib.crc32(b"".join([f"{self._kernel.now:.6f} {operation} {path}".encode(), *data]), self.digest)
        if self._world.is_traced:
            self._world.trace(operation, path, *data)
        is_routine = operation == "mkdir" or _ROUTINE.search(path)
        if self._strikes(self._scenario.fault_rates[process.role] / (6 if is_routine else 1)):
            kind = self._random.choice(self._scenario.fault_kinds)
            strike, roles = self._kinds.get(kind, (None, ()))
            if roles is None or process.role in roles:
                return strike(change, *data)
        return change(*data)

    def on_jobs(self, data, supervisor, send_elsewhere):
        """Return what a supervisor gets of a message that holds jobs."""
        if not self._strikes(8 * self._scenario.fault_rates["supervisor"]):
            return data
        kind = self._random.choice(["lost job", "doubled job"])
        if kind not in self._scenario.fault_kinds:
            return data
        self._spend(kind)
        if kind == "lost job":
            self._kernel.kill(supervisor)
        else:
            send_elsewhere(data, delay=self._random.choice([0.0, 0.0, 0.01, 0.5, 5.0]))
            self._kernel.sleep(self._random.choice([0.0, 0.005]))  # the copy may be the first to arrive
        return data

    def _strikes(self, rate):
        return self.left > 0 and self._random.random() < rate and self._world.may_strike()

    def _spend(self, kind):
        self.left -= 1
        self._land(kind)

    def _land(self, kind):
        self.landed[kind] += 1
        self._world.trace("FAULT:", kind)

    def _begin(self, change, *data):
        """Make none of a change, a part of it or all of it."""
        extent = self._random.choice(["none", "part", "all"])
        self._world.trace("of this change, it makes", extent)
        try:
            if extent == "part" and data:
                change(data[0][: self._random.randrange(len(data[0]))])
            elif extent != "none":
                change(*data)
        except OSError:
            return

    def _on_this_host(self):
        host = self._kernel.process.host
        return [process for process in self._kernel.processes.values() if process.host == host]

    def _crash(self, change, *data):
        self._spend(f"crash of a {self._kernel.process.role}")
        self._begin(change, *data)
        self._kernel.kill(self._kernel.process)
        self._kernel.enter()

    def _cut_power(self, change, *data):
        self._spend("power cut")
        self._begin(change, *data)
        host = self._kernel.process.host
        self._disk.cut_power(host)
        self._world.record.after_power_cut(host)
        for process in self._on_this_host():
            self._kernel.kill(process)
        self._kernel.enter()

    def _fill_disk(self, change, *data):
        if not data or self._disk.is_full():
            return change(*data)
        self._spend("full disk")
        fits = self._random.choice([0, self._random.randrange(len(data[0]))])
        written = change(data[0][:fits]) if fits else 0
        self._disk.full_until = self._kernel.now + self._random.choice([0.001, 0.05, 0.05, 1.0, 1.0, 8.0, 80.0])
        self._disk.lacks_inodes = self._random.random() < 0.5
        return written or change(*data)

    def _double_append(self, change, *data):
        """NFS may send an append again, if the answer to it is lost."""
        if data and data[0].startswith(b"\n{") and not self._disk.is_full():
            self._spend("doubled append")
            change(*data)
        return change(*data)

    def _read_elsewhere(self, change, *data):
        """Another host reads the sweep just after a write. It is a fault only if that host then misses something."""
        written = change(*data)
        if data:
            self.left -= 1
            host = next(host for host in self._scenario.hosts if host != self._kernel.process.host)
            self._kernel.spawn("command", host, self._world.look)
            self._kernel.sleep(0.003)
        return written

    def _harm_snapshot(self, change, *data):
        if harm := self._world.vandal.strike():
            self._spend(f"{harm} snapshot")
            self._world.start_snapshot_check()
        return change(*data)

    def _preempt(self, change, *data):
        """As a batch system ends a job: SIGTERM for each process, and SIGKILL a while later."""
        self._spend("preemption")
        victims = self._on_this_host()
        grace = self._random.choice([0.01, 0.3, 5.0])

        def kill_later():
            self._kernel.sleep(grace)
            for process in victims:
                self._kernel.kill(process)

        self._kernel.spawn("fault", None, kill_later)
        for process in self._random.sample(victims, len(victims)):
            self._kernel.send_signal(process, signal.SIGTERM)
        self._kernel.enter()
        return change(*data)

    def _interrupt(self, change, *data):
        """Ctrl-C, once or twice."""
        controllers = [process for process in self._on_this_host() if signal.SIGINT in process.handlers]
        for process in [each for each in controllers if each.role == "controller"][:1]:
            self._spend("interrupt")
            for _ in range(self._random.choice([1, 2])):
                self._kernel.send_signal(process, signal.SIGINT)
        return change(*data)

    def _start_rival(self, change, *data):
        if self._world.live_controllers():
            self._spend("second controller")
            self._world.start_run()
            self._kernel.sleep(self._random.choice([0.0, 0.01]))
        return change(*data)

    def _freeze(self, change, *data):
        """It is stopped for longer than its lease holds, another takes over, and then it wakes."""
        self._spend("frozen controller")
        seconds = STALE_SECONDS + self._random.uniform(0.5, 4.0)
        self._kernel.process.frozen_until = self._kernel.now + seconds
        self._world.start_run(delay=seconds - self._random.choice([0.0, 0.001, 0.01, 0.4, 2.0]))
        self._kernel.sleep(seconds)
        return change(*data)
