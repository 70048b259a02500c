"""A tracker's process, which follows the journal. When its input is closed, it sends what is left and ends.

It writes an empty line for each piece of progress, and a line of text for each failure.
"""

from __future__ import annotations

import json
import os
import select
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from besom.common.registry import import_name
from besom.runner.descendants import die_with
from besom.runner.loading import one_line
from besom.store.journal import JournalFollower
from besom.trackers.backlog import Backlog
from besom.trackers.mirror import PROGRESS, Mirror
from besom.trackers.protocol import Tracker

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 30.0


def _follow(
    connect: Callable[[], Tracker], follower: JournalFollower, backlog: Backlog, notify: Callable[[str], object]
) -> bool:
    """Mirror the journal until the input is closed, and return whether the last send succeeded."""
    mirror: Mirror | None = None
    is_last_round = False
    succeeded = True
    retry_at = 0.0
    while True:
        for event in follower.read():
            backlog.apply(event)
        if backlog.pending and (is_last_round or time.monotonic() >= retry_at):
            try:
                if mirror is None:
                    mirror = Mirror(connect(), backlog, notify)
                    notify(PROGRESS)
                succeeded = mirror.send()
            except Exception as error:
                notify(one_line(error))
                succeeded = False
            retry_at = 0.0 if succeeded else time.monotonic() + _RETRY_SECONDS
        if is_last_round:
            if mirror:
                mirror.close()
            return succeeded
        readable, _, _ = select.select([sys.stdin], [], [], _POLL_SECONDS)
        is_last_round = bool(readable)


def main(implementation: str, arguments: str, journal: str, sent_file: str, parent: str) -> None:
    """Run a tracker, and exit with 0 if it was given everything.

    Args:
        implementation: The path of the tracker's class, as "module:Class".
        arguments: The class's keyword arguments, as JSON.
        journal: The journal's folder.
        sent_file: The file that records what has been sent.
        parent: The controller's process id.
    """
    die_with(int(parent))  # the next run's tracker takes over, and two must never send at once
    channel = os.dup(1)
    os.dup2(2, 1)  # what the libraries print is no message
    os.set_blocking(channel, False)

    def notify(text: str) -> None:
        with suppress(BlockingIOError):
            os.write(channel, text.encode(errors="replace") + b"\n")

    def connect() -> Tracker:
        tracker: Tracker = import_name(implementation)(**json.loads(arguments))
        return tracker

    try:
        backlog = Backlog(Path(sent_file))
        succeeded = _follow(connect, JournalFollower(Path(journal)), backlog, notify)
    except Exception as error:
        notify(one_line(error))
        succeeded = False
    sys.exit(0 if succeeded else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
