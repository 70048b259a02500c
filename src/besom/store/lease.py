"""The lease that lets one controller at a time write to a sweep folder. It needs no file locks."""

from __future__ import annotations

import errno
import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from besom.common.errors import BesomError, InputError
from besom.state.attempts import Process
from besom.store.files import exists_now, read_from, scratch_beside
from besom.store.journal import segment_path
from besom.store.outages import require_room
from besom.store.processes import is_alive, this_process

HEARTBEAT_SECONDS = 5.0
STALE_SECONDS = 60.0
_WRITING_SECONDS = 2.0


class LeaseLost(BesomError):
    """This controller may no longer write to the folder."""

    def __init__(self) -> None:
        cause = "another `besom run` took this sweep over, or its folder was moved or removed"
        super().__init__(f"{cause}; this run has stopped. A moved sweep goes on with --dir")


class Holder(msgspec.Struct):
    """The content of a lease file: the controller that holds it."""

    epoch: int
    process: Process
    since: float
    inode: int  # of the lease file, to tell it from a copy

    def describe(self) -> str:
        """Return the holder in words, for a message."""
        since = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.since))
        return f"process {self.process.pid} on {self.process.host.partition('/')[0]}, since {since}"


def _lease_path(directory: Path, epoch: int) -> Path:
    return directory / f"{epoch:06d}.lease"


def _newest_epoch(directory: Path) -> int:
    stems = (name.partition(".")[0] for name in (os.listdir(directory) if directory.is_dir() else ()))
    return max((int(stem) for stem in stems if stem.isdecimal()), default=0)


def age(path: Path) -> float:
    """Seconds since a file changed, by the file system's clock if need be: the hosts' clocks may disagree."""
    changed = path.stat().st_mtime
    seconds = time.time() - changed
    if 0 <= seconds < STALE_SECONDS:
        return seconds
    probe = scratch_beside(path)
    with suppress(OSError):  # a reader may not be allowed to write
        probe.touch()
        seconds = probe.stat().st_mtime - changed
        probe.unlink()
        if seconds < -HEARTBEAT_SECONDS:  # a clock was set back, and the file would look fresh until it caught up
            os.utime(path)
    return seconds


def live_holder(directory: Path, epoch: int | None = None) -> Holder | None:
    """Return who holds an epoch's lease, by default the newest, unless they are dead or long silent."""
    path = _lease_path(directory, _newest_epoch(directory) if epoch is None else epoch)
    deadline = time.monotonic() + _WRITING_SECONDS
    while True:
        try:
            holder = msgspec.json.decode(read_from(path), type=Holder)
            if is_alive(holder.process) is False or holder.inode != path.stat().st_ino:
                return None
            return holder if age(path) < STALE_SECONDS else None
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE):
                raise
            return None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):  # not yet written, or never will be
            if time.monotonic() > deadline:
                return None
            time.sleep(0.01)


def request_cancel(directory: Path, holder: Holder) -> None:
    """Ask the holder of a lease to stop its run."""
    _lease_path(directory, holder.epoch).with_suffix(".cancel").touch()


def refuse_if_held(directory: Path, epoch: int | None = None) -> None:
    """Raise InputError if a live controller holds the lease."""
    if holder := live_holder(directory, epoch):
        remedy = "watch it with `besom status`, or stop it with `besom cancel`"
        if is_alive(holder.process) is None:
            remedy += f". If it is dead, try again in {STALE_SECONDS:.0f} seconds"
        raise InputError(f"the sweep is already running ({holder.describe()}); {remedy}", source=str(directory.parent))


class Lease:
    """Held from construction until `release`. Whoever creates the next epoch's file first has it."""

    def __init__(self, directory: Path) -> None:
        import threading  # not at the top: trials read leases, and fork faster without it

        while True:
            previous = _newest_epoch(directory)
            refuse_if_held(directory, previous)
            self.epoch = previous + 1
            self._path = _lease_path(directory, self.epoch)
            if self._try_to_take(directory):
                break
        for old in (*directory.glob("*.lease"), *directory.glob("*.cancel")):
            if old.stem < self._path.stem:
                old.unlink(missing_ok=True)  # which is how an earlier holder learns that it lost the lease
        self._cancel = self._path.with_suffix(".cancel")
        self._disk_error: OSError | None = None
        self._released = threading.Event()
        self._heartbeat = threading.Thread(target=self._send_heartbeats, name="besom-lease", daemon=True)
        self._heartbeat.start()

    def _try_to_take(self, directory: Path) -> bool:
        try:
            file = self._path.open("xb")
        except FileExistsError:
            return False
        try:
            with file:
                holder = Holder(
                    epoch=self.epoch, process=this_process(), since=time.time(), inode=os.fstat(file.fileno()).st_ino
                )
                file.write(msgspec.json.encode(holder))
            segment_path(directory, self.epoch).touch(exist_ok=False)
            if _newest_epoch(directory) > self.epoch:
                raise FileExistsError
        except OSError as error:
            with suppress(OSError):
                self._path.unlink()
            if isinstance(error, FileExistsError):  # this epoch came and went while we looked
                return False
            raise
        return True

    def _send_heartbeats(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(self._path)
            try:  # trials wait in silence for a disk that takes nothing, so the controller may have nothing to write
                require_room(self._path.parent)
                self._disk_error = None
            except OSError as error:
                self._disk_error = error

    def check(self) -> None:
        """Raise LeaseLost if the lease is gone, or the disk's error if the folder takes no more data."""
        if self._disk_error:
            raise self._disk_error
        if not os.path.exists(self._path):
            raise LeaseLost

    def cancel_requested(self) -> bool:
        """Return whether `besom cancel` has asked this run to stop."""
        return exists_now(self._cancel)

    def release(self) -> None:
        """Stop the heartbeat, and give up the lease."""
        self._released.set()
        self._heartbeat.join()
        for path in (self._cancel, self._path):
            with suppress(OSError):
                path.unlink()
