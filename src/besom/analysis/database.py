"""results.db: an SQLite copy of the results, kept up to date in private and published by rename."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from typing import Any

from besom.analysis.rows import flat_params, trial_score
from besom.analysis.tabular import LEADING, column_names, trailing_columns
from besom.state.events import Allowed, Cancelled, Defined, Definition, Event, Extended, Restored, Stopped
from besom.state.scoring import error_of, is_feasible
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.store.derived import is_current, mark_current
from besom.store.files import scratch_beside, sync
from besom.store.folder import SweepFolder

_SCHEMA = """
PRAGMA cache_size = -8000;
CREATE TABLE trials (
    id TEXT PRIMARY KEY, name TEXT, state TEXT, rep INTEGER, seed INTEGER, step NUMERIC,
    attempts INTEGER, parent TEXT, seconds REAL, error TEXT, aside TEXT, revision TEXT, dir TEXT,
    number INTEGER, configuration INTEGER, cell TEXT, score REAL, tags TEXT, feasible INTEGER
);
CREATE TABLE params (trial TEXT, name TEXT, value, PRIMARY KEY (trial, name)) WITHOUT ROWID;
CREATE TABLE metrics (trial TEXT, name TEXT, step NUMERIC, value);
CREATE INDEX metrics_of_trial ON metrics (trial, name);
"""
_SHOWN_OF_DEFINITION = ("tags", "objectives", "score", "aggregate", "seed_param", "require")
_MAX_COLUMNS = 1900  # SQLite allows 2000
_MIN_PAUSE_SECONDS = 2.0
_MAX_TIME_SHARE = 0.01
_BATCH_SIZE = 1000
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def _sql_value(value: Any) -> Any:
    if isinstance(value, (list, dict)):
        return _as_json(value)
    return float(value) if isinstance(value, int) and abs(value) >= 2**63 else value


def _trial_row(trial: Trial, definition: Definition, tags: str) -> tuple[Any, ...]:
    """Return a trial's values, in the order of the columns of `trials`."""
    configuration = trial.configuration
    score = trial_score(trial, definition)
    return (
        trial.id,
        trial.name,
        trial.state,
        trial.rep,
        _sql_value(trial.seed),
        trial.step,
        trial.attempts,
        trial.parent,
        round(trial.seconds, 3),
        error_of(trial, definition),
        trial.aside or None,
        trial.code.revision if trial.code else None,
        trial.path,
        trial.number,
        configuration.number,
        _as_json(configuration.cell) if configuration.cell else "{}",
        score if type(score) is float else None,
        tags,
        is_feasible(configuration, definition),
    )


def _metric_rows(trial: Trial) -> Iterator[tuple[Any, ...]]:
    for name, last in trial.metrics.items():
        curve = trial.curves.get(name)
        has_steps = trial.has_steps(name)
        points = zip(curve.steps, curve.values, strict=True) if curve else [(trial.step, _sql_value(last))]
        for step, value in points:
            yield trial.id, name, step if has_steps else None, value


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace("\0", "").replace(quote, quote * 2) + quote


def _view_column(table: str, name: str, column: str) -> str:
    """Return the SQL that selects a parameter, or the last value of a metric, for the trial `t`."""
    literal = _quoted(name, "'")
    identifier = _quoted(column, '"')
    latest = " ORDER BY rowid DESC LIMIT 1" if table == "metrics" else ""
    return f"(SELECT value FROM {table} WHERE trial = t.id AND name = {literal}{latest}) AS {identifier}"


class Database:
    """The listener of the controller that keeps results.db up to date.

    A failure here is reported, and never harms the sweep.

    Args:
        folder: The sweep's folder.
        warn: Shows a warning to the user.
        clock: Gives the time in seconds.
        state: The sweep as the run finds it. If results.db shows that, it is brought up to date, and not made anew.
    """

    def __init__(
        self,
        folder: SweepFolder,
        warn: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
        state: SweepState | None = None,
    ) -> None:
        self._folder = folder
        self._warn = warn
        self._clock = clock
        self._private = sqlite3.connect("", isolation_level=None)  # a temporary file, off any network disk
        self._private.executescript(_SCHEMA)
        self._stale: dict[Trial, None] = {}
        self._params: dict[str, None] = {}
        self._metrics: dict[str, None] = {}
        self._due = clock() + _MIN_PAUSE_SECONDS / 2
        self._warned = False
        self._changes = state.changes if state and is_current(folder.database, state) else None  # that it shows
        self._found = self._identity() if self._changes is not None else None  # until it has been copied
        self._definition = state.definition if state and self._found else None  # that it was made under
        self._follows_journal = state is not None

    def update(self, state: SweepState, events: Sequence[Event]) -> None:
        """Mark the trials that the events changed, and publish them if that is due."""
        if state.changes == self._changes:
            return
        for event in events:
            if trial := getattr(event, "trial", None):
                self._stale[state.trials[trial]] = None
                if state.definition.require:  # whether its reps are feasible depends on them all
                    self._stale.update(dict.fromkeys(state.trials[trial].configuration.trials))
            elif isinstance(event, (Allowed, Stopped)):
                self._stale.update(dict.fromkeys(state.configurations[event.configuration].trials))
            elif isinstance(event, Cancelled):
                self._stale.update(dict.fromkeys(state.trials[id] for id in event.trials))
            elif isinstance(event, (Extended, Restored)) or (isinstance(event, Defined) and self._is_news(event)):
                self._stale = dict.fromkeys(state.trials.values())
        if not self._stale:
            return
        start = self._clock()
        if start >= self._due:
            self.publish(state)
            now = self._clock()
            self._due = now + max(_MIN_PAUSE_SECONDS, (now - start) / _MAX_TIME_SHARE)

    def note(self, text: str) -> None:
        """Ignore a message for the user."""

    def publish(self, state: SweepState) -> None:
        """Bring the private database up to date, and replace results.db with a copy of it."""
        if state.changes == self._changes and is_current(self._folder.database, state):
            return
        scratch = scratch_beside(self._folder.database)
        try:
            if self._found:
                self._copy_found(state)
            stale = iter(self._stale)
            with self._private:
                self._private.execute("BEGIN")
                while batch := list(islice(stale, _BATCH_SIZE)):
                    self._store(batch, state.definition)
                self._define_view(state.definition)
            self._stale = {}
            # No locks and no rollback file: no one else knows this name, and the disk may not support locking.
            with closing(sqlite3.connect(f"{scratch.as_uri()}?nolock=1", uri=True)) as copy:
                copy.execute("PRAGMA journal_mode = OFF")
                self._private.backup(copy)
            sync(scratch)
            scratch.replace(self._folder.database)
            self._changes = state.changes
            if self._follows_journal:
                mark_current(self._folder.database, state)
        except (OSError, sqlite3.Error, UnicodeError) as error:
            with suppress(OSError):
                scratch.unlink()
            if not self._warned:
                self._warn(f"results.db could not be written ({error}); `besom results` still has everything")
            self._warned = True

    def publish_all(self, state: SweepState) -> None:
        """Write results.db from a state whose events it has not been told of."""
        self._stale = dict.fromkeys(state.trials.values())
        self.publish(state)

    def close(self) -> None:
        """Delete the private database."""
        self._private.close()

    def _is_news(self, event: Defined) -> bool:
        """Whether the beginning of a run changes any row, beyond those of the trials that it goes on to run."""
        before = self._definition
        self._definition = event.definition
        if before is None or event.placements or event.trial_placements:
            return True
        return any(getattr(before, name) != getattr(event.definition, name) for name in _SHOWN_OF_DEFINITION)

    def _identity(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = self._folder.database.stat()
            return status.st_size, status.st_mtime_ns
        return None

    def _copy_found(self, state: SweepState) -> None:
        """Begin from the results.db that the run found, unless that has been touched meanwhile."""
        found = self._found
        self._found = None
        changed = self._stale
        self._stale = dict.fromkeys(state.trials.values())
        if self._identity() != found or len(changed) == len(state.trials):
            return
        with closing(sqlite3.connect(f"{self._folder.database.as_uri()}?immutable=1", uri=True)) as published:
            published.backup(self._private)
        self._stale = changed
        for trial in state.active_trials():
            self._note_columns(flat_params(trial), trial.metrics)

    def _note_columns(self, params: Iterable[str], metrics: Iterable[str]) -> None:
        self._params.update(dict.fromkeys(params))
        self._metrics.update(dict.fromkeys(metrics))

    def _store(self, trials: list[Trial], definition: Definition) -> None:
        write = self._private.executemany
        tags = _as_json(definition.tags)
        rows = [_trial_row(trial, definition, tags) for trial in trials]
        write(f"REPLACE INTO trials VALUES ({','.join('?' * len(rows[0]))})", rows)
        params = {trial: flat_params(trial) for trial in trials}
        values = ((trial.id, name, _sql_value(value)) for trial in trials for name, value in params[trial].items())
        write("REPLACE INTO params VALUES (?, ?, ?)", values)
        write("DELETE FROM metrics WHERE trial = ?", [(trial.id,) for trial in trials])
        write("INSERT INTO metrics VALUES (?, ?, ?, ?)", chain.from_iterable(map(_metric_rows, trials)))
        active = [trial for trial in trials if not trial.aside]
        self._note_columns(
            params=(name for trial in active for name in params[trial]),
            metrics=(name for trial in active for name in trial.metrics),
        )

    def _define_view(self, definition: Definition) -> None:
        params = [name for name in self._params if not name == definition.seed_param == "seed"]
        last_columns = trailing_columns(has_bounds=bool(definition.require))
        names = column_names(params, self._metrics, reserved=last_columns)
        columns = [_view_column(table, name, column) for (table, name), column in names.items()]
        selected = ", ".join([*LEADING, *columns[:_MAX_COLUMNS], *last_columns])
        self._private.execute("DROP VIEW IF EXISTS results")
        self._private.execute(
            f"CREATE VIEW results AS SELECT {selected} FROM trials t WHERE aside IS NULL ORDER BY number"
        )
