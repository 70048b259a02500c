"""Processes, threads, signals and pipes on a virtual clock. Each thread is a greenlet, and one runs at a time."""

import math
import signal
from heapq import heappop, heappush
from itertools import count

from greenlet import greenlet

START = 1_800_000_000.0
FIRST_DESCRIPTOR = 100_000  # above those of the real system
_CALL_SECONDS = 2e-5
_IGNORED_BY_DEFAULT = (signal.SIGCHLD, signal.SIGURG)


class Killed(BaseException):
    """Unwinds a dead process. Each system call raises it again, so no `finally` block has any effect."""


class Process:
    def __init__(self, pid, role, host, parent):
        self.pid = pid
        self.role = role
        self.host = host
        self.parent = parent
        self.is_alive = True
        self.status = None  # as `waitpid` gives it
        self.result = None
        self.threads = []
        self.children = []  # they die with it
        self.descriptors = {}
        self.handlers = {}
        self.pending_signals = []
        self.signal_pipe = None
        self.frozen_until = 0.0

    def __repr__(self):
        return f"{self.role} {self.pid} on {self.host}"


class Thread:
    def __init__(self, process, body):
        self.process = process
        self.greenlet = greenlet(body)
        self.turn = 0  # an entry of the agenda for an earlier turn is out of date
        self.is_done = False


class Pipe:
    """Bytes on their way to a process."""

    def __init__(self, kernel, reader):
        self._kernel = kernel
        self.reader = reader
        self.data = b""
        self.is_closed = False

    def write(self, data):
        self.data += data
        self._kernel.wake(self.reader)
        return len(data)

    def read(self, size):
        self._kernel.wait(self.is_readable)
        data = self.data[:size]
        self.data = self.data[size:]
        return data

    def is_readable(self):
        return bool(self.data) or self.is_closed

    def close(self):
        self.is_closed = True
        self._kernel.wake(self.reader)


class Kernel:
    """Runs the threads in the order of their waking times.

    Args:
        on_error: Called with a process and an exception that it did not catch, just before the process dies of it.
    """

    def __init__(self, on_error):
        self.now = START
        self.call_seconds = _CALL_SECONDS
        self.processes = {}  # the live ones, by pid
        self.process = None  # the one that runs
        self._thread = None
        self._on_error = on_error
        self._agenda = []
        self._numbers = count(FIRST_DESCRIPTOR)
        self._scheduler = greenlet.getcurrent()
        self._failure = None

    def new_number(self):
        """Return a number that no process or descriptor has had."""
        return next(self._numbers)

    def spawn(self, role, host, function, parent=None):
        """Start a process. With a parent, it dies when that does."""
        process = Process(self.new_number(), role, host, parent)
        self.processes[process.pid] = process
        if parent:
            parent.children.append(process)

        def main():
            process.result = function()
            self._end(process, status=0)

        self.start_thread(process, main)
        return process

    def start_thread(self, process, function):
        def body():
            try:
                self.enter()
                function()
            except Killed:
                pass
            except Exception as error:
                if process.is_alive:
                    self._on_error(process, error)
                    self._end(process, status=1 << 8)
            thread.is_done = True
            self.wake(process)

        thread = Thread(process, body)
        thread.greenlet.parent = self._scheduler
        process.threads = [*(each for each in process.threads if not each.is_done), thread]
        self._schedule(thread, self.now)
        return thread

    def fail(self, error):
        """Have `run` raise this error, whatever the running code would make of it."""
        self._failure = self._failure or error

    def run(self, main, seconds):
        """Run until a process has ended, and then end all the others. Return false if that takes too long."""
        deadline = self.now + seconds
        while main.is_alive and self._agenda and self.now < deadline and not self._failure:
            self._run_next()
        has_ended = not main.is_alive
        for process in list(self.processes.values()):
            self.kill(process)
        while self._agenda:
            self._run_next()
        if self._failure:
            raise self._failure
        return has_ended

    def enter(self):
        """Begin a system call, and return the process that makes it."""
        process = self.process
        if not process.is_alive:
            raise Killed
        self.now += self.call_seconds
        while process.pending_signals:
            number = process.pending_signals.pop(0)
            process.handlers[number](number, None)
        return process

    def wait(self, condition, seconds=math.inf):
        """Block until a condition holds, and return it. It is tested whenever the process is woken."""
        deadline = self.now + seconds
        while not (met := condition()) and self.now < deadline:
            if deadline < math.inf:
                self._schedule(self._thread, deadline)
            self._scheduler.switch()
            self.enter()
        return met

    def sleep(self, seconds):
        self.enter()
        self.wait(bool, seconds)

    def wake(self, process):
        for thread in process.threads:
            if not thread.is_done:
                self._schedule(thread, self.now)

    def send_signal(self, process, number):
        if not process.is_alive:
            return
        if number in process.handlers:
            process.pending_signals.append(number)
            if process.signal_pipe:
                process.signal_pipe.write(bytes([number]))
            self.wake(process)
        elif number not in _IGNORED_BY_DEFAULT:
            self._end(process, status=number)

    def kill(self, process):
        self.send_signal(process, signal.SIGKILL)

    def _end(self, process, status):
        if not process.is_alive:
            return
        process.is_alive = False
        process.status = status
        del self.processes[process.pid]
        for opened in process.descriptors.values():
            opened.close()
        for child in process.children:
            self.kill(child)
        if process.parent:
            self.send_signal(process.parent, signal.SIGCHLD)
            self.wake(process.parent)
        self.wake(process)

    def _schedule(self, thread, time):
        heappush(self._agenda, (time, next(self._numbers), thread, thread.turn))

    def _run_next(self):
        time, _, thread, turn = heappop(self._agenda)
        if turn != thread.turn or thread.is_done:
            return
        process = thread.process
        if process.is_alive and process.frozen_until > max(time, self.now):
            thread.turn += 1
            self._schedule(thread, process.frozen_until)
            return
        self.now = max(time, self.now)
        thread.turn += 1
        self._thread = thread
        self.process = process
        thread.greenlet.switch()
