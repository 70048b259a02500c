"""Python's calls on time, processes, threads and sockets, served by the simulated kernel."""

import math
import os
import select
import selectors
import signal
import threading
import time
from functools import partial
from types import SimpleNamespace

from besom.driver import cancel
from besom.executors import file_executor
from besom.runner import supervisor
from besom.store import processes
from simulation.kernel import Pipe

_LONGEST_OVERSLEEP = 0.5


class Socket:
    """One end of a pair, with the methods that a `Channel` uses."""

    def __init__(self, kernel, process):
        self._kernel = kernel
        self._process = process
        self._incoming = Pipe(kernel, process)
        self._descriptor = kernel.new_number()
        self.is_readable = self._incoming.is_readable
        self.peer = None
        self.intercept = None  # it is given what is sent, and returns what is to arrive
        process.descriptors[self._descriptor] = self

    def setblocking(self, flag):
        pass

    def fileno(self):
        return self._descriptor

    def detach(self):
        descriptor = self._descriptor
        self._descriptor = -1
        return descriptor

    def sendall(self, data):
        self._kernel.enter()
        self.peer._incoming.write(self.intercept(data) if self.intercept else data)

    def recv(self, size):
        self._kernel.enter()
        return self._incoming.read(size)

    def close(self):
        self.peer._incoming.close()


def socket_pair(kernel, one, other):
    """Return the ends of a connection between two processes."""
    ours = Socket(kernel, one)
    theirs = Socket(kernel, other)
    ours.peer = theirs
    theirs.peer = ours
    return ours, theirs


class _Selector:
    """Stands in for both `selectors.DefaultSelector` and `select.poll`."""

    def __init__(self, kernel):
        self._kernel = kernel
        self._watched = {}

    def register(self, target, events, data=None):
        descriptor = target if type(target) is int else target.fileno()
        opened = self._kernel.process.descriptors[descriptor]
        self._watched[target] = SimpleNamespace(fd=descriptor, data=data, is_readable=opened.is_readable)

    def unregister(self, target):
        del self._watched[target]

    def select(self, seconds):
        self._kernel.enter()
        keys = self._watched.values()
        return self._kernel.wait(lambda: [(key, selectors.EVENT_READ) for key in keys if key.is_readable()], seconds)

    def poll(self, milliseconds):
        ready = self.select(math.inf if milliseconds is None else milliseconds / 1000)
        return [(key.fd, select.POLLIN) for key, _ in ready]

    def close(self):
        pass


class _Event:
    def __init__(self, kernel):
        self._kernel = kernel
        self._is_set = False

    def set(self):
        self._is_set = True
        self._kernel.wake(self._kernel.enter())

    def wait(self, seconds):
        self._kernel.enter()
        return self._kernel.wait(lambda: self._is_set, seconds)


class _Thread:
    def __init__(self, kernel, random, target, name, daemon):
        self._kernel = kernel
        self._target = target
        self._delay = random.choice([0.0, 0.002, 0.05, 0.6]) if name == "besom-planner" else 0.0  # a model's fitting

    def start(self):
        self._thread = self._kernel.start_thread(self._kernel.enter(), self._run)

    def _run(self):
        self._kernel.sleep(self._delay)
        self._target()

    def join(self):
        self._kernel.enter()
        self._kernel.wait(lambda: self._thread.is_done)


class ProcessCalls:
    def __init__(self, kernel, random):
        self._kernel = kernel
        self._random = random

    def replacements(self):
        """Yield an object, the name of one of its attributes, and what to put there."""
        kernel = self._kernel
        yield time, "time", lambda: kernel.now
        yield time, "time_ns", lambda: int(kernel.now * 1e9)
        yield time, "monotonic", lambda: kernel.now
        yield time, "sleep", self.sleep
        yield os, "urandom", self._random.randbytes
        yield os, "getpid", lambda: kernel.process.pid
        yield os, "setsid", _do_nothing
        yield os, "pipe", self.pipe
        yield os, "kill", self.kill
        yield os, "killpg", self.kill
        yield os, "waitpid", self.waitpid
        yield signal, "signal", self.set_handler
        yield signal, "getsignal", lambda number: signal.SIG_DFL
        yield signal, "set_wakeup_fd", self.set_wakeup_fd
        yield select, "poll", partial(_Selector, kernel)
        yield selectors, "DefaultSelector", partial(_Selector, kernel)
        yield threading, "Event", partial(_Event, kernel)
        yield threading, "Thread", partial(_Thread, kernel, self._random)
        # What besom reads from /proc, or asks of Linux through ctypes.
        yield processes, "this_host", lambda: kernel.process.host
        yield processes, "_start_time", lambda pid: "born" if pid in kernel.processes else None
        yield supervisor, "set_handler", self.set_handler
        yield supervisor, "adopt_orphans", _do_nothing
        yield supervisor, "end_descendants", self.end_descendants
        # A simulated trial dies with its supervisor, and has no children.
        yield file_executor, "kill_orphans", _do_nothing
        yield cancel, "kill_orphans", _do_nothing

    def sleep(self, seconds):
        """A busy machine wakes a process late. That also spares the simulation most turns of a polling loop."""
        self._kernel.sleep(seconds + self._random.random() * min(20 * seconds, _LONGEST_OVERSLEEP))

    def pipe(self):
        process = self._kernel.enter()
        ends = (self._kernel.new_number(), self._kernel.new_number())
        process.descriptors.update(dict.fromkeys(ends, Pipe(self._kernel, process)))
        return ends

    def kill(self, pid, number):
        self._kernel.enter()
        if pid not in self._kernel.processes:
            raise ProcessLookupError
        self._kernel.send_signal(self._kernel.processes[pid], number)

    def waitpid(self, pid, options):
        assert (pid, options) == (-1, os.WNOHANG)
        children = self._kernel.enter().children
        if not children:
            raise ChildProcessError
        for child in children:
            if not child.is_alive:
                children.remove(child)
                return child.pid, child.status
        return 0, 0

    def end_descendants(self, *_):
        children = self._kernel.enter().children
        while children:
            self._kernel.kill(children.pop())

    def set_handler(self, number, handler):
        handlers = self._kernel.enter().handlers
        earlier = handlers.pop(number, signal.SIG_DFL)
        if callable(handler):
            handlers[number] = handler
        return earlier

    def set_wakeup_fd(self, descriptor, warn_on_full_buffer):
        process = self._kernel.enter()
        process.signal_pipe = process.descriptors[descriptor]


def _do_nothing(*_):
    pass
