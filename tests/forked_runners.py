"""A sweep that runs inside pytest gets its fork server from a process that has done the imports already.

Those imports would be half the cost of a small sweep. A command in a process of its own starts a real one, as does
a test that changes what Python reads as it starts, and every test with REAL_STARTS=1.
"""

import marshal
import os
import resource
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from besom.executors import fork_server
from besom.runner.children import RUNNER

SCRIPT = Path(__file__).parent / "tools" / "runner_parent.py"
ROOM_BYTES = 1 << 16  # for the variables and arguments of a fork
READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ", "BESOM_ATTEMPT")
LIMITS = [value for name, value in vars(resource).items() if name.startswith("RLIMIT_")]
PARENT_ARGUMENT = 3


def start_conditions(environment):
    """What a new process would take from this one, and a fork of another would not."""
    variables = {name: value for name, value in environment.items() if name.startswith(READ_AT_START)}
    limits = [resource.getrlimit(kind) for kind in LIMITS]
    inherited = ("Umask", "Uid", "SigBlk", "SigIgn", "Cpus_allowed")
    status = [line for line in Path("/proc/thread-self/status").read_text().splitlines() if line.startswith(inherited)]
    return os.getpid(), variables, limits, status


class RunnerParent:
    """The tests' end of tools/runner_parent.py."""

    def __init__(self):
        environment = os.environ | {"PYTHONUNBUFFERED": "1", "ROOM": " " * ROOM_BYTES}
        self._conditions = start_conditions(environment)
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", SCRIPT, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def popen(self, command, **keys):
        """Stands in for `subprocess.Popen`, as `ForkServer` calls it."""
        assert set(keys) == {"stdin", "stdout", "stderr", "cwd", "env", "pass_fds", "start_new_session"}
        arguments = command[len(RUNNER) :]
        arguments[PARENT_ARGUMENT] = str(self._process.pid)
        request = {
            "arguments": arguments,
            "cwd": os.path.abspath(keys["cwd"]),
            "environment": {os.fsencode(name): os.fsencode(value) for name, value in keys["env"].items()},
            "numbers": [1, 2, *keys["pass_fds"]],
        }
        is_alike = start_conditions(keys["env"]) == self._conditions
        if not is_alike or len(marshal.dumps(request)) > ROOM_BYTES or not os.path.isdir(keys["cwd"]):
            return subprocess.Popen(command, **keys)
        return Fork(self, self.ask(request, keys["stdout"].fileno(), keys["stderr"].fileno(), *keys["pass_fds"]))

    def ask(self, request, *descriptors):
        """Each request brings its own socket for the reply, so threads may ask at once."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                socket.send_fds(self._requests, [marshal.dumps(request)], [theirs.fileno(), *descriptors])
            return marshal.loads(ours.recv(100))

    def close(self):
        self._requests.close()
        self._process.kill()
        self._process.wait()


class Fork:
    """As much of a `Popen` as `ForkServer` uses."""

    def __init__(self, parent, pid):
        self._parent = parent
        self.pid = pid
        self.returncode = None

    def poll(self):
        if self.returncode is None:
            self.returncode = self._parent.ask({"poll": self.pid})
        return self.returncode

    def wait(self):
        while self.poll() is None:
            time.sleep(0.002)
        return self.returncode


@pytest.fixture(scope="session", autouse=True)
def _forked_runners():
    if sys.platform != "linux" or os.environ.get("REAL_STARTS"):
        yield
        return
    with closing(RunnerParent()) as parent:
        stand_in = SimpleNamespace(Popen=parent.popen, DEVNULL=subprocess.DEVNULL)
        with patch.object(fork_server, "subprocess", stand_in):
            yield
