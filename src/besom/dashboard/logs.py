"""Trials' logs as the page gets them."""

from __future__ import annotations

import codecs
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from besom.state.attempts import log_name
from besom.state.trials import Trial

_TAIL_LINES = 20
_TAIL_BYTES = 2000
_FIRST_BYTES = 100_000  # of a whole log, which the page shows until it is asked for more
_CHUNK_BYTES = 4_000_000
_EMBEDDED_TAILS = 600
_EMBEDDED_FAILURES = 300
_URGENT = ("failed", "diverged", "running")  # the states whose logs a reader wants first


class LogPart(Struct):
    """The text of a log from its byte `start` up to its byte `end`, of `size` in all."""

    text: str = ""
    start: int = 0
    end: int = 0
    size: int = 0


def _log_path(root: Path, trial: Trial, attempt: int, rank: int) -> str | None:
    """Return where a log is, unless it is empty or is a link out of the sweep's folder.

    A folder from someone else may link to any file of the reader's, and the page may be mailed.
    """
    path = f"{root}/{trial.path}/{log_name(attempt, rank)}"
    has_text = os.path.isfile(path) and os.path.getsize(path) > 0
    return path if has_text and os.access(path, os.R_OK) and os.path.realpath(path).startswith(f"{root}/") else None


def count_ranks(root: Path, trial: Trial, attempt: int) -> int:
    """Return how many ranks of an attempt have a log."""
    return 1 + len(list((root / trial.path).glob(f"attempt-{attempt}.rank-*.log")))


def log_tail(root: Path, trial: Trial) -> LogPart:
    """Return the last few lines of a trial's latest log, which anyone who can open the page may read."""
    path = _log_path(root, trial, trial.launches, rank=0)
    if path is None:
        return LogPart()
    with open(path, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        start = file.seek(max(size - _TAIL_BYTES, 0))
        data = b"".join(file.read(size - start).splitlines(keepends=True)[-_TAIL_LINES:])
    return LogPart(text=data.decode(errors="replace"), start=size - len(data), end=size, size=size)


def log_part(root: Path, trial: Trial, attempt: int, rank: int, start: int | None) -> LogPart:
    """Return a large piece of any log of a trial: from the byte `start` on, or with None its end."""
    path = _log_path(root, trial, attempt, rank)
    if path is None:
        return LogPart()
    with open(path, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        first = file.seek(max(size - _FIRST_BYTES, 0) if start is None or start > size else start)
        data = file.read(min(size - first, _CHUNK_BYTES))
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(data)
    unfinished, _ = decoder.getstate()  # a character that the next piece completes
    return LogPart(text=text, start=first, end=first + len(data) - len(unfinished), size=size)


def embedded_tails(root: Path, trials: Sequence[Trial]) -> dict[str, LogPart]:
    """Return by id the log's end of the trials that went wrong or still run, and of the best, which come first."""
    urgent = [trial for trial in trials if trial.state in _URGENT][:_EMBEDDED_FAILURES]
    chosen = list(dict.fromkeys([*urgent, *trials[:_EMBEDDED_TAILS]]))[:_EMBEDDED_TAILS]
    return {trial.id: log_tail(root, trial) for trial in chosen}
