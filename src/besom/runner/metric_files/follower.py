"""Finding the files that an attempt logs to, and reading their new rows."""

from __future__ import annotations

import glob
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from besom.binding.templates import Template
from besom.common.errors import InputError
from besom.runner.metric_files.names import MetricNames
from besom.runner.metric_files.rows import FileReader, Row, Warn
from besom.runner.metric_files.tensorboard import EventFileReader
from besom.runner.metric_files.text import TextFileReader
from besom.runner.metrics import StepCounter, plain_metrics
from besom.state.attempts import Job

_EVENTS = "tfevents"
_TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
_SEARCH_SHARE = 0.02  # of the time, since a recursive search of a network disk is slow


@dataclass
class _File:
    reader: FileReader
    source: PurePath
    steps: StepCounter


class MetricFiles:
    """Follows the files of `metrics_from`, and those that a W&B script syncs from TensorBoard.

    Build it before the attempt's process starts: what the files hold by then is an earlier attempt's.

    Args:
        job: The attempt.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        fields = {"trial.dir": job.dir, "trial.id": job.trial}
        self._patterns = [Template(each).render(lambda path: glob.escape(fields[path])) for each in job.metrics_from]
        self._names = MetricNames([objective.name for objective in job.objectives])
        self._files: dict[str, _File] = {}
        self._warnings: list[str] = []
        self._next_search = 0.0
        self._find_files()
        for file in self._files.values():
            with suppress(OSError):
                file.reader.skip_existing()

    def read(self, warn: Warn, has_ended: bool = False, is_complete: bool = False) -> Iterator[Row]:
        """Yield the new rows, each with its step and with plain metrics.

        Args:
            warn: Takes a message for the trial's log.
            has_ended: Whether this is the last call.
            is_complete: Whether the program ended well, so that a line without its end is whole.

        Raises:
            InputError: Two files have the objective.
        """
        began = time.monotonic()
        if has_ended or began >= self._next_search:
            self._find_files()
            self._next_search = began + (time.monotonic() - began) / _SEARCH_SHARE
        for path, file in self._files.items():
            try:
                yield from self._rows_of(path, file, is_complete)
            except FileNotFoundError:  # as while it is replaced
                continue
            except OSError as error:
                if has_ended:
                    warn(f"{path} cannot be read: {error.strerror}")
        if has_ended and self._patterns and not self._files:
            warn(f"metrics_from matched no file: {', '.join(self._patterns)}")
        while self._warnings:
            warn(self._warnings.pop(0))

    def _rows_of(self, path: str, file: _File, is_complete: bool) -> Iterator[Row]:
        for row in file.reader.read(is_complete):
            try:
                metrics = plain_metrics(row.metrics, self._warnings.append)
                step = file.steps.assign(row.step, metrics)
            except InputError as error:
                self._warnings.append(f"a row of {path} is left out: {error}")
                continue
            yield Row(step, {self._names.metric_for(file.source, name): value for name, value in metrics.items()})

    def _find_files(self) -> None:
        found = [path for pattern in self._patterns for path in _matches(pattern)]
        for path in map(os.path.abspath, [*found, *self._synced_by_wandb()]):
            if path in self._files:
                continue
            steps = StepCounter(self._job.step)
            if _EVENTS in os.path.basename(path):
                self._files[path] = _File(EventFileReader(path, self._warnings.append), PurePath(path).parent, steps)
            else:
                self._files[path] = _File(TextFileReader(path, self._warnings.append), PurePath(path), steps)

    def _synced_by_wandb(self) -> Iterator[str]:
        """The wandb hook writes a line for each writer: a pattern, and the files that matched it before."""
        if not (self._job.wandb and os.path.exists(self._job.synced_list)):
            return
        with suppress(OSError, ValueError):
            for line in Path(self._job.synced_list).read_text(encoding="utf-8").splitlines():
                pattern, older = json.loads(line)
                yield from sorted(set(glob.glob(pattern)) - set(older))


def _matches(pattern: str) -> list[str]:
    """Return the files that a pattern names. A folder stands for all the files of known formats in it."""
    paths = set(glob.glob(pattern, recursive=True))
    if pattern.endswith("*"):  # which also matches checkpoints and logs
        paths = set(filter(_has_known_format, paths))
    elif any(map(os.path.isdir, paths)):
        paths.update(filter(_has_known_format, glob.glob(f"{pattern}/**/*", recursive=True)))
    return sorted(filter(os.path.isfile, paths))


def _has_known_format(path: str) -> bool:
    return _EVENTS in os.path.basename(path) or path.endswith(_TEXT_SUFFIXES)
