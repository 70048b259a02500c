"""The trials of an Optuna study."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any
from urllib.parse import quote

from besom.common.errors import InputError, suggest
from besom.driver.earlier.rows import Reading, Row, match_names, match_objectives, wanted_paths
from besom.spec.sweep import Spec
from besom.state.attempts import Objective
from besom.state.measures import SECONDS

SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
JOURNAL_SUFFIXES = (".log", ".journal")


def open_study(path: Path, name: str | None) -> Any:
    """Return a study of a SQLite or journal file, which is only read.

    Args:
        path: The storage.
        name: The study's name. It may be None if the storage has just one.

    Raises:
        InputError: Optuna is not installed, the file is no storage, or it has no such study.
    """
    try:
        import optuna
    except ImportError:
        raise InputError("reading an Optuna storage needs Optuna; run `pip install optuna`") from None
    try:
        storage = _open_storage(optuna, path)
        names = optuna.get_all_study_names(storage)
    except Exception as error:  # each kind of storage has errors of its own
        wrapped = error.__cause__ or error  # Optuna's own message is about commits, whatever the database said
        cause = str(getattr(wrapped, "orig", wrapped)).partition("\n")[0]
        raise InputError(f"Optuna cannot read it as a storage ({cause}); name one that Optuna wrote") from None
    if not names:
        raise InputError("it holds no study; name a storage that Optuna wrote")
    if name is None and len(names) > 1:
        raise InputError(
            f"it holds {len(names)} studies; pick one, as in {path.name}:{names[0]}, of {', '.join(names[:20])}"
        )
    if name is not None and name not in names:
        raise InputError(f"it has no study {name!r}; {suggest(name, names)}")
    return optuna.load_study(study_name=name or names[0], storage=storage)


def _open_storage(optuna: Any, path: Path) -> Any:
    if path.suffix.lower() in SQLITE_SUFFIXES:
        import sqlite3

        # A connection of our own is read-only, and takes any characters in the path.
        uri = f"file:{quote(str(path.absolute()))}?mode=ro"
        engine = {"creator": lambda: sqlite3.connect(uri, uri=True)}
        return optuna.storages.RDBStorage(
            "sqlite://", engine_kwargs=engine, skip_compatibility_check=True, skip_table_creation=True
        )
    journal = getattr(optuna.storages, "journal", None)
    backend = journal.JournalFileBackend if journal else optuna.storages.JournalFileStorage  # before Optuna 4
    return optuna.storages.JournalStorage(backend(str(path)))


def read_study(study: Any, spec: Spec) -> Reading:
    """Return a study's results, a trial to a row. A pruned trial counts with its last intermediate value."""
    reading = Reading()
    trials = study.get_trials(deepcopy=False)
    count = len(study.directions)
    names = study.metric_names or (["value"] if count == 1 else [f"value_{index}" for index in range(count)])
    own = [Objective(name, each.name == "MAXIMIZE") for name, each in zip(names, study.directions, strict=True)]
    metrics = {*names, *(name for trial in trials for name in trial.user_attrs)}
    objectives = match_objectives(spec, metrics, own, reading, are_named=bool(study.metric_names))
    reading.names = match_names(wanted_paths(spec), {name for trial in trials for name in trial.params})
    length = 1 + max((step for trial in trials for step in trial.intermediate_values), default=0)  # they count from 0
    for trial in trials:
        progress = 1.0
        if trial.state.name == "COMPLETE":
            values = dict(zip(names, trial.values, strict=True))
        elif trial.state.name == "PRUNED" and trial.intermediate_values:
            values = {names[0]: trial.intermediate_values[trial.last_step]}
            progress = (1 + trial.last_step) / length
        else:
            reading.left_out["it failed" if trial.state.name == "FAIL" else "it has no result"] += 1
            continue
        measured = {SECONDS: trial.duration.total_seconds() / progress} if trial.duration else {}
        measured |= trial.user_attrs | values
        lacking = [each.name for each in objectives if not isinstance(measured.get(each.name), int | float)]
        if lacking:
            reading.left_out[f"it did not report {lacking[0]}"] += 1
            continue
        losses = [each.loss(measured[each.name]) for each in objectives]
        losses = [loss if math.isfinite(loss) else math.nan for loss in losses]
        reading.rows.append(Row(trial.params, losses, measured, progress=progress))
    return reading
