"""The controller's end of a fork server: a process that imports the target once, and forks supervisors from itself."""

from __future__ import annotations

import os
import select
import signal
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from besom.common.errors import InputError
from besom.runner.channel import Channel, Check, Faults, Loaded, Message, Target
from besom.runner.children import RUNNER
from besom.runner.descendants import signal_group
from besom.store import codec

_LOG_TAIL_BYTES = 2000


class ForkServer:
    """Starts a fork server, which begins importing at once.

    `loaded` and `refusals` may be called until `new_supervisor` is.

    Args:
        target: What trials run.
        cwd: The folder in which they start.
        environment: Their variables.
    """

    def __init__(self, target: Target, cwd: str, environment: Mapping[str, str]) -> None:
        self.environment = dict(environment)
        self._key = "optuna" if target.optuna else "function"  # of the sweep file, for messages
        self._requests, their_requests = socket.socketpair()
        questions, their_questions = socket.socketpair()
        self._questions = Channel(questions)
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it

        mode = "warm" if target.is_function else "cold"
        arguments = [mode, os.fsdecode(codec.encode(target)), str(their_requests.fileno()), str(os.getpid())]
        descriptors = [their_requests.fileno()]
        if target.is_function:
            arguments.append(str(their_questions.fileno()))
            descriptors.append(their_questions.fileno())
        if target.payload:
            descriptors.append(target.payload)
        with their_requests, their_questions:
            self._process = subprocess.Popen(
                [*RUNNER, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                cwd=cwd,
                env=environment,
                pass_fds=descriptors,
                start_new_session=True,  # Ctrl-C is for the controller, which ends trials in good order
            )

    def has_answered(self) -> bool:
        """Return whether `loaded` would return without waiting."""
        poller = select.poll()
        poller.register(self._questions, select.POLLIN)
        return bool(poller.poll(0))

    def loaded(self) -> Loaded:
        """Wait for the import, and return what it has shown. Raise an InputError if it fails."""
        answer = self._receive()
        if isinstance(answer, Faults):
            _, _, message = answer.faults[0]
            raise InputError(message, self._key)
        assert isinstance(answer, Loaded)
        return answer

    def refusals(self, configurations: list[dict[str, Any]]) -> list[tuple[int, str, str]]:
        """Return what the config's own classes have against these configurations, as (index, path, message)."""
        self._questions.send(Check(configurations))
        answer = self._receive()
        assert isinstance(answer, Faults)
        return answer.faults

    def new_supervisor(self) -> Channel:
        """Return the channel to a new supervisor at once. It reads its first job when the import is done."""
        self._questions.close()
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):  # if the server is gone, so is the supervisor, which the caller will see
            socket.send_fds(self._requests, [b"k"], [theirs.fileno()])
        return Channel(ours)

    def is_alive(self) -> bool:
        """Return whether the server's process still runs."""
        return self._process.poll() is None

    def log_tail(self) -> str:
        """Return the end of what the server has printed."""
        size = os.fstat(self._output.fileno()).st_size
        data = os.pread(self._output.fileno(), _LOG_TAIL_BYTES, max(size - _LOG_TAIL_BYTES, 0))
        return data.decode(errors="replace").strip()

    def close(self) -> None:
        """End the server. Supervisors have sessions of their own, and go on."""
        if self._process.returncode is None:
            signal_group(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._questions.close()
        self._requests.close()
        self._output.close()

    def _receive(self) -> Message:
        answer = self._questions.receive()
        if answer is None:
            last_line = self.log_tail().rpartition("\n")[2]
            said = f" after printing {last_line!r}" if last_line else ""
            message = f"Python died while importing it (exit code {self._process.wait()}){said}; try the import by hand"
            raise InputError(message, self._key)
        return answer
