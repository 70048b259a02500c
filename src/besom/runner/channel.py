"""The messages between controller, fork server, supervisor and worker, and the socket that carries them."""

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
    """Says how to find what trials run. With neither a reference nor a payload, they are commands.

    Attributes:
        reference: The function, as "/path/file.py:name" or "module:name".
        payload: The descriptor of a file of pickles: the script's set-up, then the function and objects.
        paths: Folders to put first on `sys.path`.
        reuse: Whether a worker runs several trials.
        copy: A folder of code, and the copy of it to import from instead.
        deaf_to: Signals to ignore, because a scheduler sends them to every process of a job.
        optuna: Whether the function is an Optuna objective, which takes a trial in place of a config.
        may_fork_ahead: Whether processes are plentiful, so that queued jobs may have theirs before their turn.
    """

    reference: str = ""
    payload: int | None = None
    paths: list[str] = []
    reuse: bool = False
    copy: tuple[str, str] | None = None
    deaf_to: list[int] = []
    optuna: bool = False
    may_fork_ahead: bool = False

    @property
    def is_function(self) -> bool:
        """Whether trials call a function, and not a command."""
        return bool(self.reference) or self.payload is not None


class Loaded(Struct, tag=True):
    """A fork server's description of the function that it has imported.

    Attributes:
        shape: The types of the function's config.
        file: The function's source file, if it has one.
        versions: The versions of the libraries that the import loaded.
        fork_hazard: Why trials cannot be forked, or an empty string if they can.
        warnings: What of the calling script's set-up does not hold in trials.
    """

    shape: Shape
    file: str
    versions: dict[str, str]
    fork_hazard: str
    warnings: list[str] = []


class Check(Struct, tag="Check"):
    """Asks a fork server to build these configurations, so that their validators run."""

    configurations: list[dict[str, Any]]


class Faults(Struct, tag="Faults"):
    """Says why the target could not be loaded, or which configurations it refuses, as (index, path, message)."""

    faults: list[tuple[int, str, str]]


class RunJob(Struct, tag="Run"):
    """Asks a supervisor or a worker to run an attempt."""

    job: Job


class Wakeup(Struct, tag="Look"):
    """There is something new in the attempt's files."""


class Free(Struct, tag="Free"):
    """Says that the sender is ready for the next job. `ran` is false if another supervisor had claimed this one."""

    ran: bool = True


class Returned(Struct, tag="Returned"):
    """The supervisor will not run these trials' jobs, which it had been sent ahead of time."""

    trials: list[str]


Message = Loaded | Check | Faults | RunJob | Wakeup | Free | Returned
_decode = codec.Decoder(Message).decode


class Channel:
    """Sends and receives messages over a socket, as one line of JSON each."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)  # whatever default timeout the user's code has set
        self.socket = connection
        self.open = True
        self._partial: list[bytes] = []
        self._received: deque[Message] = deque()

    def fileno(self) -> int:
        """Return the socket's descriptor, for polling."""
        return self.socket.fileno()

    def send(self, *messages: Message) -> None:
        """Send messages in one write. A peer that is gone is noticed on reading, not here."""
        try:
            self.socket.sendall(b"%b\n" % b"\n".join(map(codec.encode, messages)))
        except OSError:
            return

    def drain(self) -> list[Message]:
        """Return the messages that one read completes. Call it when the socket is readable."""
        self._read()
        messages = list(self._received)
        self._received = deque()
        return messages

    def receive(self) -> Message | None:
        """Wait for the next message, and return it, or None if the peer is gone."""
        while self.open and not self._received:
            self._read()
        return self._received.popleft() if self._received else None

    def close(self) -> None:
        """Close the socket, if it is still open."""
        self.open = False
        descriptor = self.socket.detach()  # which costs a fork far fewer pages than socket.close
        if descriptor >= 0:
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
            self._received.extend(map(_decode, lines))
