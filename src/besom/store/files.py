"""Writing files so that a crash leaves the old content or the new."""

from __future__ import annotations

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from besom.common.errors import InputError

_AT_FDCWD = -100  # Linux's
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS


def write_all(descriptor: int, data: bytes) -> None:
    """Write all the data, however many calls that takes."""
    while data:
        data = data[os.write(descriptor, data) :]


def read_from(path: str | Path, offset: int = 0) -> bytes:
    """Return what a file holds from an offset on.

    Raises:
        InputError: It is a pipe or a device, as it may be in a folder from someone else.
    """
    try:
        return _read_once(path, offset)
    except OSError as error:
        if error.errno != errno.ESTALE:  # NFS's word that another host replaced or deleted it after it was opened
            raise
    return _read_once(path, offset)


def _read_once(path: str | Path, offset: int) -> bytes:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise InputError("it is not a regular file; remove it, or restore it from a backup", source=str(path))
        data = b""
        size = status.st_size - offset
        while len(data) < size:
            part = os.pread(descriptor, size - len(data), offset + len(data))
            if not part:
                break
            data += part
        return data
    finally:
        os.close(descriptor)


def exists_now(path: str | Path) -> bool:
    """Return whether a path exists, even if another host made it after this one last looked.

    NFS remembers a name that it did not find, for up to a minute, or until the folder is listed.
    """
    if os.path.exists(path):
        return True
    parent = os.path.dirname(path)
    if not parent or not exists_now(parent):
        return False
    with suppress(OSError), os.scandir(parent) as entries:
        next(entries, None)
    return os.path.exists(path)


def sync(path: str | Path) -> None:
    """Force a file, or a folder's list of names, to disk."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        os.fsync(descriptor)
    except OSError:
        if os.path.isfile(path):  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def make_inside(root: str, folder: str) -> None:
    """Make a folder and its parents, but not `root`: a sweep that was moved or deleted must not come back."""
    try:
        os.mkdir(folder)
    except FileExistsError:
        pass
    except FileNotFoundError:
        parent = os.path.dirname(folder)
        if parent in (root, folder):
            raise
        make_inside(root, parent)
        make_inside(parent, folder)


def scratch_beside(path: Path) -> Path:
    """Return a unique temporary path in the same folder, from which a rename is atomic."""
    return path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")


def publish(path: Path, data: bytes, durable: bool = True) -> None:
    """Replace a file's content atomically. If `durable`, the new content is on disk first."""
    with replacing(path, durable) as scratch:
        scratch.write_bytes(data)


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a file to write, which then takes the path's place as in `publish`, unless the block raises."""
    scratch = scratch_beside(path)
    try:
        yield scratch
        if durable:
            sync(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def exchange(one: Path, other: Path) -> bool:
    """Swap two names in one step. Returns false, with nothing changed, where that cannot be done, as on NFS."""
    import ctypes

    library = ctypes.CDLL(None)
    if sys.platform == "darwin" and hasattr(library, "renamex_np"):
        return not library.renamex_np(bytes(one), bytes(other), _EXCHANGE)
    if hasattr(library, "renameat2"):
        return not library.renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _EXCHANGE)
    return False


def tail(path: str | Path, lines: int, most_bytes: int = 8_000) -> str:
    """Return the last lines of a text file, which may be huge or absent."""
    try:
        with open(path, "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - most_bytes, 0))
            return "\n".join(file.read(most_bytes).decode(errors="replace").splitlines()[-lines:])
    except OSError:
        return ""
