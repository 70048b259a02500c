"""Telling a broken sweep from a few bad configurations."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable

from besom.state.events import CodeSeen
from besom.state.scoring import error_of
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial

ALIKE_TO_HALT = 5
SUSPICIOUS = 3  # failures in a row, after which work from elsewhere in a grid goes first
# Configurations in a row, if the code is as it was at the last success. Few successes say little about chance.
_UNEXPLAINED_TO_HALT = 10
_FEW_SUCCESSES = 5
_ALIKE_IN_A_REGION = 3  # alike failures that a success has followed
_QUICK_SECONDS = 60.0
_SUCCEEDED = ("done", "stopped", "paused", "diverged")


def failure_signature(trial: Trial, state: SweepState) -> str:
    """Return text that is equal for failures that differ only in their numbers and paths."""
    error = error_of(trial, state.definition) or ""
    if trial.id in error:
        error = error.replace(trial.path, "").replace(trial.id, "")
    return re.sub(r"\d+(\.\d+)?(e-?\d+)?", "0", error)


class FirstFailures:
    """Watches a run's first trials, until one gets somewhere or two fail differently.

    Attributes:
        trials: The first trials, as long as all have failed alike.
        cleared: Whether the sweep has been shown to work, so that there is nothing more to watch.
    """

    def __init__(self, state: SweepState) -> None:
        self.trials: list[Trial] = []
        self.cleared = False
        self._state = state

    def see(self, trial: Trial) -> None:
        """Take note of a trial whose attempt has ended."""
        if self.cleared or trial.status == "queued":
            return
        if trial.state == "failed" and self._is_like_the_first(trial):
            self.trials.append(trial)
        else:
            self.cleared = True
            self.trials = []

    def _is_like_the_first(self, trial: Trial) -> bool:
        if not self.trials:
            return True
        return failure_signature(trial, self._state) == failure_signature(self.trials[0], self._state)

    def alarming(self) -> bool:
        """Return whether nothing new should start. A slower trial that succeeds may yet change that."""
        if not self.trials:
            return False
        first = self.trials[0]
        names = [objective.name for objective in self._state.definition.objectives]
        if first.status == "done" and first.metrics:  # it reported other names, so one is probably misspelt
            was_reported = any(all(name in trial.curves for name in names) for trial in self._state.trials.values())
            return not was_reported or len(self.trials) >= ALIKE_TO_HALT
        return len(self.trials) >= ALIKE_TO_HALT and len({trial.configuration for trial in self.trials}) > 1


class FailureStreak:
    """Watches for quick, alike failures in a row in a sweep that has had successes.

    They are put down to their parameters if the same code has failed so before and then succeeded elsewhere, or if
    their cells share a value that no success had. Otherwise something has broken since the last success.

    Args:
        state: The sweep's state.
        code: Returns the code as it is now.

    Attributes:
        trials: The failures in the present row.
        alarming: Whether nothing new should start.
    """

    def __init__(self, state: SweepState, code: Callable[[], CodeSeen]) -> None:
        self.trials: list[Trial] = []
        self.alarming = False
        self._state = state
        self._code = code
        self._signature = ""
        self._last_success: Trial | None = None
        self._successes = 0
        self._longest = 0.0
        self._regions: Counter[str] = Counter()  # failures that were put down to their parameters, by signature
        self._halted_by: set[str] = set()  # the failures that halted the last run, if the code is the same
        self._retried = set(state.halted)
        self._read_earlier_runs()

    def see(self, trial: Trial) -> None:
        """Take note of a trial whose attempt has ended."""
        if trial.state == "failed" and self._was_quick(trial):
            if (signature := failure_signature(trial, self._state)) != self._signature:
                self._restart(signature)
            self.trials.append(trial)
            self.alarming = self._is_alarming()
        elif trial.state in _SUCCEEDED and trial.end and trial.end.cause in ("finished", "obeyed"):
            self._count_success(trial)
            self._clear_by(trial)

    def see_report(self, trial: Trial) -> None:
        """Take note of a report: a trial that gets further than the failures did shows that the sweep works."""
        if self.trials and not any(failed.records for failed in self.trials):
            self._clear_by(trial)

    def is_expected(self) -> bool:
        """Return whether the run is to go on through these failures, even if they are its first."""
        known = self._regions[self._signature] >= _ALIKE_IN_A_REGION or self._signature in self._halted_by
        return bool(self.trials) and known and not self._is_edited()

    def doubtful(self) -> list[Trial]:
        """Return the failures at the end of a finished run that deserve one more try."""
        if len(self.trials) < ALIKE_TO_HALT or self._last_success is None or self._is_in_a_region():
            return []
        return [trial for trial in self.trials if trial.id not in self._retried]

    def _read_earlier_runs(self) -> None:
        state = self._state
        trials = state.active_trials()
        for trial in trials:
            if trial.state in _SUCCEEDED and trial.attempts:
                self._count_success(trial)
        if (last := self._last_success) is None or not state.counts["failed"]:
            return
        for trial in trials:
            if trial.state == "failed" and _is_same_code(trial.code, last.code):
                if _began(trial) < _began(last):
                    self._regions[failure_signature(trial, state)] += 1
                elif trial.id in self._retried:
                    self._halted_by.add(failure_signature(trial, state))

    def _count_success(self, trial: Trial) -> None:
        self._successes += 1
        self._longest = max(self._longest, _duration(trial))
        if self._last_success is None or _began(trial) >= _began(self._last_success):
            self._last_success = trial

    def _clear_by(self, trial: Trial) -> None:
        # One that began before the failures shows nothing about how things are now.
        if self.trials and _began(trial) >= _began(self.trials[0]):
            self._regions[self._signature] += len(self.trials)
            self._restart("")

    def _restart(self, signature: str) -> None:
        self._signature = signature
        self.trials = []
        self.alarming = False

    def _was_quick(self, trial: Trial) -> bool:
        if trial.end is None or trial.end.cause not in ("error", "finished"):
            return False
        seconds = _duration(trial)
        return seconds < self._longest / 2 or (not trial.records and seconds < _QUICK_SECONDS)

    def _is_edited(self) -> bool:
        """Return whether the code has changed since it last succeeded, or has yet to succeed."""
        return self._last_success is None or not _is_same_code(self._last_success.code, self._code())

    def _is_alarming(self) -> bool:
        if len(self.trials) < ALIKE_TO_HALT or self._last_success is None or self.is_expected():
            return False
        configurations = len({trial.configuration for trial in self.trials})
        if self._is_edited():
            return configurations > 1
        enough = _UNEXPLAINED_TO_HALT * (2 if self._successes < _FEW_SUCCESSES else 1)
        return configurations >= enough and not self._is_in_a_region()

    def _is_in_a_region(self) -> bool:
        if self._is_edited():
            return False
        if self._regions[self._signature] < _ALIKE_IN_A_REGION and self._share_an_unproven_value():
            self._regions[self._signature] = _ALIKE_IN_A_REGION
        return self._regions[self._signature] >= _ALIKE_IN_A_REGION

    def _share_an_unproven_value(self) -> bool:
        cells = [trial.configuration.cell for trial in self.trials]
        shared = [item for item in cells[0].items() if all(item in cell.items() for cell in cells)]
        proven = [trial.configuration.cell for trial in self._state.active_trials() if trial.state in _SUCCEEDED]
        return any(all(item not in cell.items() for cell in proven) for item in shared)


def _began(trial: Trial) -> float:
    return trial.launched or 0.0


def _duration(trial: Trial) -> float:
    """Return the seconds that a trial's latest attempt took."""
    return trial.end.time - _began(trial) if trial.end else 0.0


def _is_same_code(one: CodeSeen | None, other: CodeSeen | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.revision == other.revision and not one.differences(other)
