"""Naming a process so that another, perhaps much later, can tell whether it still lives."""

from __future__ import annotations

import os
import sys
from functools import cache
from pathlib import Path

from besom.state.attempts import Process


def this_host() -> str:
    """The host's name and, on Linux, its pid namespace: containers may share a name but not their pids."""
    try:
        namespace = "/" + os.readlink("/proc/self/ns/pid").strip("pid:[]")
    except OSError:
        namespace = ""
    return os.uname().nodename + namespace


@cache
def _boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


def _start_time(pid: int) -> str | None:
    """Return a text that tells a process from later ones with its pid, or None if it has ended."""
    if sys.platform == "linux":  # ticks since boot, which unlike psutil's figure does not move with the clock
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
        except OSError:
            return None
        return None if fields[0] in (b"Z", b"X") else f"{_boot_id()}/{int(fields[19])}"

    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
    except psutil.Error:
        return None


def this_process() -> Process:
    """Return the identity of the calling process."""
    return Process(this_host(), os.getpid(), _start_time(os.getpid()) or "")


def is_alive(process: Process) -> bool | None:
    """Return whether a process runs, or None if it is on another host, where only a heartbeat can tell."""
    return _start_time(process.pid) == process.birth if process.host == this_host() else None
