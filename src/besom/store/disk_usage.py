"""The disk that a sweep's folder takes, measured quickly however large it is."""

from __future__ import annotations

import os
import random
import stat
import time
from pathlib import Path
from typing import NamedTuple

from besom.common.units import show_bytes

_EXACT_SECONDS = 0.25
_SHARDED = ("trials", "attempts")
_SAMPLED_SHARDS = 8
_SAMPLED_TRIALS = 400  # over all those shards
_SAMPLED_ENTRIES = 12  # of any other folder
_MAX_ESTIMATED_ENTRIES = 10_000  # beyond which each further folder is judged by one entry
_MAX_DEPTH = 50


class DiskUsage(NamedTuple):
    """Bytes on disk, as `du` counts them."""

    size: int
    is_exact: bool

    def __str__(self) -> str:
        return show_bytes(self.size) if self.is_exact else f"about {show_bytes(float(f'{self.size:.2g}'))}"


def exact_size(path: str | Path, deadline: float = float("inf")) -> int:
    """Return the bytes that a file or a tree takes. Links are not followed, and what is unreadable is left out.

    Raises:
        TimeoutError: `time.monotonic()` has passed the deadline.
    """
    total = 0
    pending = [os.fspath(path)]
    while pending:
        if time.monotonic() > deadline:
            raise TimeoutError
        size, entries = _look_at(pending.pop())
        total += size
        pending += entries
    return total


def disk_usage(root: Path) -> DiskUsage:
    """Measure a sweep's folder. If that would be slow, its size is estimated from a sample of its trials."""
    try:
        return DiskUsage(exact_size(root, time.monotonic() + _EXACT_SECONDS), is_exact=True)
    except TimeoutError:
        pass
    total, entries = _look_at(str(root))
    for path in entries:
        is_sharded = os.path.basename(path) in _SHARDED
        total += _Estimator().shards(path) if is_sharded else _Estimator().tree(path, _SAMPLED_TRIALS)
    return DiskUsage(total, is_exact=False)


def _look_at(path: str) -> tuple[int, list[str]]:
    """Return the bytes of one file or folder by itself, and the paths directly in it."""
    try:
        status = os.lstat(path)
        names = os.listdir(path) if stat.S_ISDIR(status.st_mode) else []
    except OSError:
        return 0, []
    return status.st_blocks * 512, [f"{path}/{name}" for name in names]


class _Estimator:
    """Scales up the sizes of random entries. It picks the same ones for as long as the folder is unchanged."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._visited = 0

    def shards(self, path: str) -> int:
        """Estimate a folder that holds numbered folders of trials."""
        size, shards = _look_at(path)
        if not shards:
            return size
        # The last is only partly filled, and so stands for no other.
        *full, last = sorted(shards)
        chosen = self._random.sample(full, min(len(full), _SAMPLED_SHARDS))
        width = _SAMPLED_TRIALS // (len(chosen) + 1)
        sampled = sum(self.tree(shard, width) for shard in chosen)
        return size + self.tree(last, width) + sampled * len(full) // max(len(chosen), 1)

    def tree(self, path: str, width: int, depth: int = 0) -> int:
        """Estimate a file or a tree, from up to `width` of the entries directly in it."""
        self._visited += 1
        size, entries = _look_at(path)
        if not entries or depth > _MAX_DEPTH:
            return size
        if self._visited > _MAX_ESTIMATED_ENTRIES and depth:
            width = 1
        chosen = self._random.sample(entries, min(len(entries), width))
        sampled = sum(self.tree(entry, _SAMPLED_ENTRIES, depth + 1) for entry in chosen)
        return size + sampled * len(entries) // len(chosen)
