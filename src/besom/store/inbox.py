"""The inbox: a file for each request to the controller, from any host that sees the sweep's folder.

A sender publishes ID.request by rename, so it is never seen half written. The controller renames it to ID.taken, after
which it cannot be withdrawn. The event that applies it holds its id, so a controller that finds it again after a crash
only answers it. The answer is ID.reply. Both sides list the folder, since NFS remembers that a name was missing.
"""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from besom.common.errors import InputError
from besom.state.requests import Reply, Request
from besom.store import codec
from besom.store.files import publish, read_from, sync

_WAITING = ".request"
_TAKEN = ".taken"
_REPLY = ".reply"
_UNCOLLECTED_SECONDS = 86_400  # after which nobody waits for a reply any more

_decode_request = codec.Decoder(Request).decode
_decode_reply = codec.Decoder(Reply).decode


class Inbox:
    """The requests in a sweep's folder, whose root is given."""

    def __init__(self, root: Path) -> None:
        self._directory = root / "inbox"

    def create(self) -> None:
        """Make the inbox's folder, or raise InputError. A controller does so, or NFS would remember it as missing."""
        try:
            if not os.path.lexists(self._directory):
                self._directory.mkdir(exist_ok=True)
            mode = self._directory.lstat().st_mode
        except OSError as error:
            raise self._unwritable(error) from None
        if not stat.S_ISDIR(mode):
            raise InputError(
                "it is a link or a file, where besom needs a folder; remove it", source=str(self._directory)
            )

    def _unwritable(self, error: OSError) -> InputError:
        return InputError(
            f"cannot be written ({error.strerror}); mend that, and try again", source=str(self._directory)
        )

    # The sender's side.

    def send(self, request: Request) -> str:
        """Store a request, and return its id. Ids sort in the order in which they were made."""
        self.create()
        id = f"{time.time_ns():020d}-{os.urandom(4).hex()}"
        try:
            publish(self._directory / (id + _WAITING), codec.encode(request))
        except OSError as error:
            raise self._unwritable(error) from None
        sync(self._directory)
        return id

    def collect_reply(self, id: str) -> Reply | None:
        """Return the reply to a request, and delete it; or None if there is none yet."""
        if id + _REPLY not in self._names():
            return None
        path = self._directory / (id + _REPLY)
        try:
            reply: Reply = _decode_reply(read_from(path))
        except FileNotFoundError:  # this host still remembers that it was missing
            return None
        self.discard(id)  # first, or a refused request would be tried again if its controller died just now
        path.unlink(missing_ok=True)
        return reply

    def withdraw(self, id: str) -> bool:
        """Take a request back. Return false if a controller has taken it."""
        try:
            (self._directory / (id + _WAITING)).unlink()
        except FileNotFoundError:
            return False
        return True

    def discard(self, id: str) -> None:
        """Delete a request that a controller has taken."""
        with suppress(OSError):  # the other side may have been first. One that stays has its reply beside it
            (self._directory / (id + _TAKEN)).unlink()

    # The controller's side.

    def take(self) -> list[str]:
        """Take the new requests, and return the ids of all that are yet to be answered, oldest first."""
        names = self._names()
        taken = set()
        for name in names:
            id, suffix = os.path.splitext(name)
            if suffix == _WAITING:
                with suppress(FileNotFoundError):  # it has been withdrawn
                    os.rename(self._directory / name, self._directory / (id + _TAKEN))
                    taken.add(id)
            elif suffix == _TAKEN and id + _REPLY in names:
                self.discard(id)
            elif suffix == _TAKEN:
                taken.add(id)
        return sorted(taken)

    def read(self, id: str) -> Request | None:
        """Return a request that has been taken, or None if it is gone. Raises InputError if it cannot be read."""
        return self._read(id + _TAKEN)

    def answer(self, id: str, reply: Reply) -> None:
        """Reply to a request, and delete it. What it led to must be on disk in the journal."""
        publish(self._directory / (id + _REPLY), codec.encode(reply))
        self.discard(id)

    def drop_old_replies(self) -> None:
        """Delete the replies that their senders did not stay for."""
        for name in self._names():
            path = self._directory / name
            with suppress(OSError):
                if name.endswith(_REPLY) and time.time() - path.stat().st_mtime > _UNCOLLECTED_SECONDS:
                    self.discard(name.removesuffix(_REPLY))
                    path.unlink()

    # For readers of the folder.

    def unanswered(self) -> dict[str, Request]:
        """Return the requests that wait for a controller, by their ids, oldest first. Nothing is changed."""
        names = self._names()
        requests = {}
        for name in sorted(names):
            id, suffix = os.path.splitext(name)
            if suffix in (_WAITING, _TAKEN) and id + _REPLY not in names:
                with suppress(InputError):  # the controller will refuse it
                    if request := self._read(name):
                        requests[id] = request
        return requests

    def _names(self) -> set[str]:
        if self._directory.is_symlink():  # a folder from someone else may link to any of the user's
            return set()
        try:
            return {name for name in os.listdir(self._directory) if name.isascii()}
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return set()

    def _read(self, name: str) -> Request | None:
        try:
            request: Request = _decode_request(read_from(self._directory / name))
        except FileNotFoundError:
            return None
        except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(
                f"the request cannot be read ({error}); send it with the release of besom that runs the sweep"
            ) from None
        return request
