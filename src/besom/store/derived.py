"""Telling whether a file that is made from the journal, such as results.db, still shows the sweep as it is."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from besom.common.errors import InputError
from besom.common.version import __version__
from besom.state.sweep_state import SweepState
from besom.store.files import publish, read_from


def is_current(file: Path, state: SweepState) -> bool:
    """Return whether a file was made from this state by this release, and has not been touched since."""
    try:
        return read_from(_stamp_file(file)) == _stamp(file, state)
    except (OSError, InputError):
        return False


def mark_current(file: Path, state: SweepState) -> None:
    """Note that a file has just been made from a state that the journal holds in full."""
    with suppress(OSError):  # it will be made again
        publish(_stamp_file(file), _stamp(file, state), durable=False)


def mark_stale(file: Path) -> None:
    """Have the next run make a file again, because it shows something that has changed outside the journal."""
    with suppress(OSError):
        _stamp_file(file).unlink()


def _stamp_file(file: Path) -> Path:
    return file.with_name(f".{file.name}.stamp")


def _stamp(file: Path, state: SweepState) -> bytes:
    status = file.stat()
    # A journal that was cut back may come to as many changes again, but not with the same times.
    return repr((__version__, str(file), status.st_size, status.st_mtime_ns, state.changes, state.changed_at)).encode()
