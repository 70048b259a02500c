"""Reading reports from what a command prints, and from the files that a trial logs to."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from besom.common.errors import InputError, brief
from besom.runner.metrics import MAX_REPORT_CHARACTERS, StepCounter, parse_number, plain_metrics
from besom.state.attempts import Job, Report, Saved, Signalled, passed, reached
from besom.store.attempt_files import RecordWriter
from besom.store.checkpoints import publish_checkpoint

if TYPE_CHECKING:
    from besom.runner.metric_files.follower import MetricFiles

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_REPORT = re.compile(r"besom:\s*(?=\{)")  # it may follow a progress bar that left its line open
_TRACE = re.compile(r"^\++ |\+ (?:echo|printf) ")  # as `set -x` writes
_SOURCE = re.compile(r"echo|print")  # a traceback, or make, may show the code that prints a report
# What printf, awk and bc write for numbers, and JSON does not allow.
_LOOSE_NUMBER = re.compile(
    r'"(?:[^"\\]|\\.)*+"?|(?P<nan>-?\bnan\b)|(?P<inf>\binf\b)|(?P<bare>(?<!\d)\.)', re.IGNORECASE
)
# Lightning then exits with 0, and in a script that does not import besom this line is the only sign.
_LIGHTNING_SIGTERM = b"Received SIGTERM: 15"
_SEARCH_SECONDS = 1.0  # of processor time, for one pattern in one line
_MAX_WARNINGS = 20


def _as_json_number(match: re.Match[str]) -> str:
    return {"nan": "NaN", "inf": "Infinity", "bare": "0."}.get(match.lastgroup or "", match[0])


class Lines:
    """Cuts a stream into lines, keeping no more of any than a report could fill."""

    def __init__(self, on_line: Callable[[bytes], None]) -> None:
        self._on_line = on_line
        self._partial = b""

    def feed(self, data: bytes) -> None:
        """Take the next bytes of the stream, and pass on each line that they complete. Empty data marks the end."""
        *whole, rest = (data or b"\n").replace(b"\r", b"\n").split(b"\n")
        for line in whole:
            line = self._partial + line
            self._partial = b""
            if line:
                self._on_line(line)
        if len(self._partial) <= MAX_REPORT_CHARACTERS:
            self._partial += rest


class OutputReader:
    """Turns the lines that a command prints, and the rows of a trial's files, into reports and checkpoints.

    Args:
        job: The attempt, with the patterns of its metrics.
        writer: The attempt's report file.
        log: Appends a warning to the attempt's log.
    """

    def __init__(self, job: Job, writer: RecordWriter, log: Callable[[bytes], None]) -> None:
        self._job = job
        self._writer = writer
        self._log = log
        self._patterns = {name: _compile(pattern) for name, pattern in job.patterns.items()}
        self._steps = StepCounter(job.step)
        self._warnings = 0
        self.scored_step: float | None = None  # of the latest line that gave the objective
        self.last_step: float | None = None  # at which that reached max_step
        self.saves = False  # whether it has named a checkpoint
        self.overran = False  # whether it has reported a step past max_step
        self.error = ""  # why the output cannot be read any further

    def take(self, raw: bytes) -> None:
        """Record the report that a line holds, if it holds one."""
        if raw.endswith(_LIGHTNING_SIGTERM):
            self._writer.write(Signalled("SIGTERM"))
        if self.error or (not self._patterns and b"besom:" not in raw):
            return
        line = _COLOUR.sub("", raw.decode(errors="replace")).lstrip("\ufeff")
        try:
            fields = _printed_report(line) or self._search(line)
            if fields:
                self._record(fields)
        except InputError as error:
            self._warn(f"the line {brief(line)} is left out: {error}")

    def take_rows(self, files: MetricFiles, has_ended: bool = False, is_complete: bool = False) -> None:
        """Record the files' new rows. The arguments are those of `MetricFiles.read`."""
        if self.error:
            return
        try:
            for step, metrics in files.read(self._warn, has_ended, is_complete):
                if metrics and not self.overran:
                    self._record_row(step, metrics)
        except InputError as error:
            self.error = str(error)

    def _record_row(self, step: float, metrics: dict[str, Any]) -> None:
        """A program may log its loss by batch and its objective by epoch, so only the objective's steps count."""
        if self._job.objectives and self._job.objectives[0].name not in metrics:
            self._writer.write(Report(time.time(), step, metrics, own_steps=True))
            return
        if self._job.wandb and self._job.wandb.counts_values:
            step = (self.scored_step or self._job.step or 0) + 1
        self._report(step, metrics)

    def _search(self, line: str) -> dict[str, Any]:
        found = {}
        for name, pattern in self._patterns.items():
            try:
                match = pattern.search(line, timeout=_SEARCH_SECONDS)
            except TimeoutError:  # going on without the line would lose a metric, and every such line would be as slow
                self.error = (
                    f"the pattern metrics.{name} took over {_SEARCH_SECONDS:g} s on the line {brief(line)}; "
                    "simplify it, as by dropping a nested repeat or a .* that it does not need"
                )
                return {}
            if match:
                matched_groups = (group for group in match.groups() if group is not None)
                found[name] = parse_number(next(matched_groups, match[0]))
        return found

    def _record(self, fields: dict[str, Any]) -> None:
        given = fields.pop("step", None)
        checkpoint = fields.pop("checkpoint", None)
        metrics = plain_metrics(fields, self._warn)
        step = self._steps.assign(given, metrics)
        assert step is not None
        self._report(step, metrics, checkpoint)

    def _report(self, step: float, metrics: dict[str, Any], checkpoint: Any = None) -> None:
        if self.overran or passed(step, self.last_step):
            self.overran = True
            return
        saved = [] if checkpoint is None else self._move_checkpoint(str(checkpoint), step)
        self.saves |= bool(saved)
        if metrics or saved:
            self._writer.write(Report(time.time(), step, metrics, saves=bool(saved)), *saved)
        if self._job.objectives and self._job.objectives[0].name in metrics:
            self.scored_step = step
            if reached(step, self._job.max_step):
                self.last_step = step

    def _move_checkpoint(self, path: str, step: float) -> list[Saved]:
        def move(folder: Path) -> None:
            import shutil

            for item in list(source.iterdir()) if source.is_dir() else [source]:
                shutil.move(item, folder)
            if source.is_dir():
                source.rmdir()

        try:
            source = Path(self._job.dir, path).resolve(strict=True)
            if Path(self._job.dir).resolve() not in source.parents:
                raise OSError("it is not inside the trial's folder")
            return [publish_checkpoint(self._job.dir, self._job.attempt, step, move)]
        except (OSError, ValueError) as error:
            self._warn(f"the checkpoint {path!r} is left out: {error}")
            return []

    def _warn(self, message: str) -> None:
        self._warnings += 1
        if self._warnings <= _MAX_WARNINGS:
            self._log(os.fsencode(f"besom warning: {message}\n"))


def _compile(pattern: str) -> Any:
    """Unlike `re`, `regex` takes a timeout, and passes over a line that lacks the pattern's literal text."""
    import regex

    return regex.compile(pattern)


def _printed_report(line: str) -> dict[str, Any] | None:
    start = _REPORT.search(line)
    if start is None:
        return None
    before = line[: start.start()]
    if _TRACE.search(before):
        return None
    try:
        return _parse(line[start.end() :])
    except InputError:
        if _SOURCE.search(before):
            return None
        raise


def _parse(text: str) -> dict[str, Any]:
    if len(text) > MAX_REPORT_CHARACTERS:
        raise InputError(f"it is over {MAX_REPORT_CHARACTERS:,} characters long")
    try:
        fields: dict[str, Any] = json.loads(_LOOSE_NUMBER.sub(_as_json_number, text))
    except (ValueError, RecursionError) as error:
        raise InputError(f'it is not JSON ({error}); print it as besom: {{"step": 1, "loss": 0.3}}') from None
    return fields
