"""The controller's end of a template process."""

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


class ForkServer:
    """Starts importing at once. `loaded` and `refusals` may be asked until the first supervisor is."""

    def __init__(self, target: Target, cwd: str, environment: Mapping[str, str]) -> None:
        self.environment = dict(environment)
        warm = target.is_function
        self._requests, their_requests = socket.socketpair()
        questions, their_questions = socket.socketpair()
        self._questions = Channel(questions)
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the template
        arguments = [os.fsdecode(codec.encode(target)), str(their_requests.fileno()), str(os.getpid())]
        with their_requests, their_questions:
            self._process = subprocess.Popen(
                [*RUNNER, "warm", *arguments, str(their_questions.fileno())] if warm else [*RUNNER, "cold", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                cwd=cwd,
                env=environment,
                pass_fds=[their_requests.fileno(), *filter(None, [warm and their_questions.fileno(), target.payload])],
                start_new_session=True,  # Ctrl-C is for the controller, which ends trials in good order
            )

    def has_answered(self) -> bool:
        poller = select.poll()
        poller.register(self._questions, select.POLLIN)
        return bool(poller.poll(0))

    def loaded(self) -> Loaded:
        answer = self._answer()
        if isinstance(answer, Faults):
            raise InputError(answer.faults[0][2], "function")
        assert isinstance(answer, Loaded)
        return answer

    def refusals(self, configurations: list[dict[str, Any]]) -> list[tuple[int, str, str]]:
        """What the config's own classes have against these configurations: (index, path, message)."""
        self._questions.send(Check(configurations))
        answer = self._answer()
        assert isinstance(answer, Faults)
        return answer.faults

    def new_supervisor(self) -> Channel:
        """Returns at once; the supervisor reads its first job when the import is done."""
        self._questions.close()
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):  # if the template is gone, so is the supervisor, which the caller will see
            socket.send_fds(self._requests, [b"k"], [theirs.fileno()])
        return Channel(ours)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def log_tail(self) -> str:
        size = os.fstat(self._output.fileno()).st_size
        return os.pread(self._output.fileno(), 2000, max(size - 2000, 0)).decode(errors="replace").strip()

    def close(self) -> None:
        """Supervisors have sessions of their own, and go on."""
        if self._process.returncode is None:
            signal_group(self._process.pid, signal.SIGKILL)
            self._process.wait()
        for end in (self._questions, self._requests, self._output):
            end.close()

    def _answer(self) -> Message:
        if (answer := self._questions.receive()) is None:
            last_line = self.log_tail().rpartition("\n")[2]
            said = f" after printing {last_line!r}" if last_line else ""
            message = f"Python died while importing it (exit code {self._process.wait()}){said}; try the import by hand"
            raise InputError(message, "function")
        return answer
