"""The messages between controller, template, supervisor and worker, and the socket that carries them."""

from __future__ import annotations

import os
import socket
from collections import deque
from typing import Any

from msgspec import Struct

from besom.binding.shapes import Shape
from besom.state.attempts import Job
from besom.store import codec


class Target(Struct):
    """How to find what trials run. With neither a reference nor a payload, they are commands."""

    reference: str = ""  # "/path/file.py:name" or "module:name"
    payload: int | None = (
        None  # the descriptor of a file of pickles: the script's set-up, then the function and objects
    )
    paths: list[str] = []  # put first on sys.path
    reuse: bool = False
    copy: tuple[str, str] | None = None  # a folder of code, and the copy of it to import from instead
    deaf_to: list[int] = []  # signals that a scheduler sends to every process of a job

    @property
    def is_function(self) -> bool:
        return bool(self.reference) or self.payload is not None


class Loaded(Struct, tag=True):
    shape: Shape
    file: str
    versions: dict[str, str]
    fork_hazard: str
    warnings: list[str] = []


class Check(Struct, tag=True):
    configurations: list[dict[str, Any]]


class Faults(Struct, tag=True):
    """Why the target could not be loaded, or which configurations it refuses: (index, path, message)."""

    faults: list[tuple[int, str, str]]


class RunJob(Struct, tag="Run"):
    job: Job


class Wakeup(Struct, tag="Look"):
    """There is something new in the attempt's files."""


class Free(Struct, tag=True):
    """Ready for the next job. `ran` is false if another supervisor had claimed this one."""

    ran: bool = True


class Returned(Struct, tag=True):
    """The supervisor will not run these trials' jobs, which it had been sent ahead of time."""

    trials: list[str]


Message = Loaded | Check | Faults | RunJob | Wakeup | Free | Returned
_decode = codec.Decoder(Message).decode


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)  # whatever default timeout the user's code has set
        self.socket = connection
        self.open = True
        self._partial: list[bytes] = []
        self._whole: deque[Message] = deque()

    def fileno(self) -> int:
        return self.socket.fileno()

    def send(self, *messages: Message) -> None:
        """A peer that is gone is noticed on reading."""
        try:
            self.socket.sendall(b"%b\n" % b"\n".join(map(codec.encode, messages)))
        except OSError:
            return

    def drain(self) -> list[Message]:
        """The messages that one read completes. Call it when the socket is readable."""
        self._read()
        messages, self._whole = list(self._whole), deque()
        return messages

    def receive(self) -> Message | None:
        """Wait for the next message; None if the peer is gone."""
        while self.open and not self._whole:
            self._read()
        return self._whole.popleft() if self._whole else None

    def close(self) -> None:
        self.open = False
        if (descriptor := self.socket.detach()) >= 0:  # which costs a fork far fewer pages than socket.close
            os.close(descriptor)

    def _read(self) -> None:
        try:
            data = self.socket.recv(1 << 16)
        except OSError:
            data = b""
        self.open = bool(data)
        self._partial.append(data)
        if b"\n" in data:
            *lines, rest = b"".join(self._partial).split(b"\n")
            self._partial = [rest]
            self._whole.extend(map(_decode, lines))
