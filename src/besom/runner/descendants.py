"""Finding, measuring and ending the processes of a trial."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from besom.runner.context import ATTEMPT_VARIABLE

if TYPE_CHECKING:
    import psutil

SWEEP_VARIABLE = "BESOM_SWEEP_DIR"
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


@cache
def _prctl() -> Callable[..., int] | None:
    import ctypes

    return ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent dies, so that none can slip away."""
    if prctl := _prctl():
        prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with(parent: int) -> None:
    """Have Linux kill this process when its parent dies, and exit now if that has happened already."""
    if prctl := _prctl():
        prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def signal_group(leader: int, number: int) -> None:
    """Send a signal to a process group, if it still exists."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _reap() -> bool:
    """Collect dead children, and say whether any live ones remain."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _descendants() -> list[psutil.Process]:
    import psutil

    return psutil.Process().children(recursive=True)


def _kill(processes: list[psutil.Process]) -> None:
    import psutil

    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    time.sleep(0.002)


def end_descendants(leader: int, attempt_file: str, sweep_dir: str) -> None:
    """Kill all that the attempt started, and return once none of it is alive. A supervisor calls this."""
    while _reap():
        _kill(_descendants())
    if sys.platform != "linux":  # orphans go to init there
        signal_group(leader, signal.SIGKILL)
        kill_orphans(leader, attempt_file, sweep_dir)


def kill_orphans(leader: int | None, attempt_file: str, sweep_dir: str) -> None:
    """End what is left of an attempt whose supervisor died. Pids are reused, so the environment must agree."""
    import psutil

    def belongs(process: psutil.Process) -> bool:
        try:
            environment = process.environ()
            in_session = os.getsid(process.pid) == leader and environment.get(SWEEP_VARIABLE) == sweep_dir
            return process.pid != os.getpid() and (in_session or environment.get(ATTEMPT_VARIABLE) == attempt_file)
        except (psutil.Error, OSError):
            return False

    deadline = time.monotonic() + 10
    while True:
        orphans = [process for process in psutil.process_iter() if belongs(process)]
        if not orphans or time.monotonic() >= deadline:
            return
        _kill(orphans)


def memory_over(limit: int) -> int | None:
    """Return the bytes that this process's descendants use, if that is over the limit. Shared pages count once."""
    import psutil

    def total(measure: Callable[[psutil.Process], int]) -> int:
        used = 0
        for process in processes:
            with suppress(psutil.Error):
                used += measure(process)
        return used

    processes = _descendants()
    used = total(lambda process: process.memory_info().rss)
    if used > limit and sys.platform == "linux":  # the exact figure is slow to get
        used = total(lambda process: process.memory_full_info().pss)
    return used if used > limit else None
