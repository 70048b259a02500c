"""`besom logs`: reading a trial's logs safely."""

from __future__ import annotations

import codecs
import os
import re
import time
from collections.abc import Iterator

from besom.state.attempts import log_name
from besom.state.trial_names import find_trial
from besom.state.trials import Trial
from besom.store.attempt_files import AttemptReader
from besom.store.files import tail
from besom.store.folder import SweepFolder
from besom.store.reading import read_state
from besom.terminal.text import printable

_TRIALS_SHOWN = 20
_LINES_SHOWN = 20
_POLL_SECONDS = 0.2
# Colours, and what progress bars need to redraw their line.
_HARMLESS = re.compile(r"(\x1b\[(?:[\d;]*m|[012]?K|A|\?25[hl])|[\r\b])")


def read_logs(folder: SweepFolder, wanted: str | None, lines: int | None, follow: bool) -> Iterator[str]:
    """Yield the text of one trial's logs, or the ends of those most likely to be of interest.

    Args:
        folder: The sweep's folder.
        wanted: The trial, as `find_trial` takes it. With None, the failed, running and latest trials are shown.
        lines: How many of each log's last lines to give. By default a named trial's logs are given whole.
        follow: Whether to go on until the running attempt ends.
    """
    state = read_state(folder)
    if wanted is None:
        started = [trial for trial in reversed(state.active_trials()) if trial.launches]
        trials = sorted(started, key=lambda trial: (trial.state != "failed", trial.state != "running"))[:_TRIALS_SHOWN]
        followed = next((trial for trial in trials if trial.state == "running"), None)
        if not (follow and followed):
            for trial in reversed(trials):
                yield from _read_log(folder, trial, trial.launches, lines or _LINES_SHOWN)
            if len(started) > len(trials):
                yield f"... and {len(started) - len(trials):,} more trials; name one to see its whole log\n"
            return
        wanted = followed.id
    trial = find_trial(state, wanted)
    for attempt in range(1, trial.launches + 1):
        other_ranks = len(list(folder.trial_dir(trial).glob(f"attempt-{attempt}.rank-*.log")))
        for rank in range(1, other_ranks + 1):
            yield from _read_log(folder, trial, attempt, lines, rank=rank)
        yield from _read_log(folder, trial, attempt, lines, follow=follow and attempt == trial.launches)


def _escape_controls(text: str) -> str:
    """Spell out every control of the terminal but the harmless ones."""
    parts = _HARMLESS.split(text)  # which puts the harmless ones at the odd places
    return "".join(part if index % 2 else printable(part) for index, part in enumerate(parts))


def _read_log(
    folder: SweepFolder, trial: Trial, attempt: int, lines: int | None, follow: bool = False, rank: int = 0
) -> Iterator[str]:
    path = folder.trial_dir(trial) / log_name(attempt, rank)
    is_silent = not path.is_file()  # an empty log is not kept
    if is_silent and not trial.attempts:
        return
    # A folder from someone else may link to any of the reader's files.
    if not path.resolve().is_relative_to(folder.root):
        yield printable(f"==> {path} links outside the sweep's folder, and is left out <==\n")
        return
    title = f"{trial.id} {trial.name}, attempt {attempt}"
    if rank:
        title += f", rank {rank}"
    if attempt == trial.launches:
        title += f", {trial.state}"
    yield printable(f"==> {title} <==\n")
    if is_silent:
        return
    reader = AttemptReader(folder.attempt_file(trial))
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    try:
        file = path.open("rb")
    except FileNotFoundError:  # the trial has just ended, and had printed nothing
        return
    with file:
        if lines:
            file.seek(0, os.SEEK_END)
            if text := tail(path, lines, most_bytes=max(lines * 1000, 100_000)):
                yield _escape_controls(text) + "\n"
        while True:
            if follow:
                reader.read()
            more_may_come = follow and reader.is_supervised()
            while data := file.read(1 << 20):
                yield _escape_controls(decoder.decode(data))
            if not more_may_come:
                return
            time.sleep(_POLL_SECONDS)
