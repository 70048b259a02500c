"""Waiting out a disk that is full or read-only, so that the work of a running trial is not lost to it."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

MAX_WAIT_SECONDS = 3600.0
_OUTAGE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
_LONGEST_PAUSE_SECONDS = 1.0

T = TypeVar("T")


def is_disk_outage(error: BaseException) -> bool:
    """Return whether an error says that the disk is full, over its quota or read-only."""
    return isinstance(error, OSError) and error.errno in _OUTAGE_ERRNOS


def require_room(folder: str | os.PathLike[str]) -> None:
    """Raise the disk's refusal, if it takes no new file there. Only trying tells: statvfs knows no quotas."""
    probe = f"{folder}/.room.{os.urandom(4).hex()}.tmp"
    try:
        descriptor = os.open(probe, os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            os.write(descriptor, b"\n")
        finally:
            os.close(descriptor)
    except OSError as error:
        if is_disk_outage(error) or error.errno == errno.EACCES:
            raise OSError(error.errno, error.strerror, os.fspath(folder)) from None
    finally:
        with suppress(OSError):
            os.unlink(probe)


def retry_io(action: Callable[..., T], *arguments: object) -> T:
    """Repeat the action for as long as the disk refuses it, up to an hour."""
    waited = 0.0
    while True:
        try:
            return action(*arguments)
        except OSError as error:
            if not is_disk_outage(error) or waited > MAX_WAIT_SECONDS:
                raise
        pause = min(0.01 + waited / 4, _LONGEST_PAUSE_SECONDS)
        time.sleep(pause)
        waited += pause


def append_lines(descriptor: int, lines: bytes) -> None:
    """Append lines to a file that other processes may append to as well, waiting for a disk that is full.

    `lines` begins and ends with a newline.
    """
    while (written := retry_io(os.write, descriptor, lines)) < len(lines):
        # A line that was cut short starts over, since another writer's may come between its halves.
        lines = lines[max(lines.rfind(b"\n", 0, written + 1), 0) :]


def is_folders_fault(report_file: str, error_text: str) -> bool:
    """Whether an attempt that failed may have done so because the sweep's folder was full, read-only or gone."""
    numbers = (*_OUTAGE_ERRNOS, errno.ESTALE)
    if any(os.strerror(number) in error_text for number in numbers) or not os.path.exists(report_file):
        return True
    if os.strerror(errno.EACCES) in error_text and report_file.rpartition("/attempts/")[0] in error_text:
        return True  # though the folder may be writable again by now
    try:
        require_room(os.path.dirname(report_file))
    except OSError:
        return True
    return False
