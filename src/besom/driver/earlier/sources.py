"""Reading each source that `learn_from` names, and saying what can be used of it."""

from __future__ import annotations

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from besom.common.errors import BesomError, InputError, Problems, nearest
from besom.common.paths import typed_path
from besom.common.units import counted
from besom.driver.earlier.rows import Reading, to_results
from besom.driver.earlier.studies import JOURNAL_SUFFIXES, SQLITE_SUFFIXES, open_study, read_study
from besom.driver.earlier.sweeps import read_sweep
from besom.driver.earlier.tables import DELIMITERS, read_csv, read_frame
from besom.engine.earlier_results import place
from besom.spec.files import MOST_BYTES
from besom.spec.source import Source
from besom.spec.sweep import Spec
from besom.state.events import Imported
from besom.state.sweep_state import SweepState
from besom.store.folder import SweepFolder
from besom.store.reading import read_state

_STORAGE = re.compile(
    rf"(.*?(?:{'|'.join(map(re.escape, SQLITE_SUFFIXES + JOURNAL_SUFFIXES))}))(?::(.+))?", re.I | re.S
)
_CELLS_TRIED = 100


class _SourceMissing(InputError):
    """Nothing is at the place that a source names."""

    remark = "it is gone"


class _ObjectiveReplaced(_SourceMissing):
    """The sweep's own earlier versions lack its objective, and its folder no longer says what theirs was."""

    remark = "its earlier versions had another objective"


@dataclass
class SourceSummary:
    """What a sweep can use of one source. `plan --json` lists these.

    Attributes:
        source: Its name, as in `learn_from`.
        used: How many of its results the searcher learns from.
        left_out: How many it cannot use, by reason.
        remarks: What else to know of how it was read.
    """

    source: str
    used: int
    left_out: dict[str, int] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        """Return it in words: a line with the count, and one for each reason and remark."""
        total = self.used + sum(self.left_out.values())
        head = f"{self.source}: {self.used:,} of {counted(total, 'result')} can be used"
        return [
            head,
            *(f"  {count:,} not: {reason}" for reason, count in self.left_out.items()),
            *(f"  {each}" for each in self.remarks),
        ]


def read_earlier_results(spec: Spec, folder: SweepFolder | None, problems: Problems) -> list[SourceSummary]:
    """Fill `spec.earlier` from the sweep's sources. One that is gone is taken from the sweep's own journal.

    Args:
        spec: The sweep. It gains a warning for each source of which nothing can be used.
        folder: Its folder, which need not exist; None for an Optimizer.
        problems: Collects the sources that cannot be read.
    """
    summaries = []
    earlier = []
    for name in dict.fromkeys(spec.settings.learn_from):
        try:
            imported, reading = _import(name, spec, folder)
        except (BesomError, OSError) as error:
            cause = error.problems[0][1] if isinstance(error, InputError) else getattr(error, "strerror", None) or error
            problems.add("learn_from", f"{name}: {cause}")
            continue
        summary = _summarise(imported, reading, spec)
        summaries.append(summary)
        earlier.append(imported)
        if not summary.used:
            reasons = "; ".join([*summary.left_out, *summary.remarks]) or "it has no results"
            spec.warnings.append(f"learn_from: nothing of {name} can be used: {reasons}")
        elif folder is None:  # an Optimizer has no plan to show the summary in
            spec.warnings += [f"learn_from: {name}: {each}" for each in _worth_a_warning(imported, reading, summary)]
    spec.earlier = earlier
    return summaries


def _worth_a_warning(imported: Imported, reading: Reading, summary: SourceSummary) -> list[str]:
    """Return the doubts about a source's direction, and the reasons if most of its results have no place here."""
    unplaced = Counter(summary.left_out) - reading.left_out
    if unplaced.total() <= summary.used:
        return reading.doubts
    share = f"only {summary.used:,} of {counted(len(imported.results), 'result')} can be used"
    return [*reading.doubts, f"{share}; for the others, {', or '.join(unplaced)}"]


def _import(name: str, spec: Spec, folder: SweepFolder | None) -> tuple[Imported, Reading]:
    try:
        reading = _read(name, spec, folder)
    except _SourceMissing as missing:
        kept = read_state(folder).imported.get(name) if folder and folder.exists() else None
        if kept is None:
            raise
        if [(each.name, each.maximize) for each in kept.objectives] != [
            (each.name, each.maximize) for each in spec.objectives
        ]:
            raise InputError(
                f"{missing.remark}, and it was imported for another objective; restore it, or remove it here"
            ) from None
        return kept, Reading(remarks=[f"{missing.remark}, so the copy in this sweep's journal is used"])
    if reading.rows and not any(path in reading.names for path in spec.searched_paths):
        paths = ", ".join(spec.searched_paths[:10])
        raise InputError(f"it has none of the searched parameters, {paths}; give them these names in it")
    reading.remarks += [f"its {theirs} is taken for {path}" for path, theirs in reading.names.items() if theirs != path]
    return Imported(name, spec.objectives, to_results(reading, spec)), reading


def _read(name: str, spec: Spec, folder: SweepFolder | None) -> Reading:
    if spec.source.earlier_objects and name in spec.source.earlier_objects:
        return _read_object(spec.source.earlier_objects[name], spec, folder)
    location = name.removeprefix("sqlite:///")
    if "://" in location:
        raise InputError("only files are read; in Python, pass the study that optuna.load_study returns")
    path = spec.source.root / typed_path(location)
    suffix = path.suffix.lower()
    if os.path.isdir(path) or (folder and path.resolve() == folder.root):
        return _read_folder(SweepFolder(path), spec, folder)
    if storage := _STORAGE.fullmatch(location):
        file = _existing(spec.source.root / typed_path(storage[1]))
        if file.name == "results.db" and SweepFolder(file.parent).exists():
            return _read_folder(SweepFolder(file.parent), spec, folder)
        return read_study(open_study(file, storage[2]), spec)
    _existing(path)
    if suffix in DELIMITERS:
        return read_csv(path, spec)
    if suffix not in MOST_BYTES:
        raise InputError(
            "its name does not say how to read it; "
            "name a sweep's folder or file, a .csv or .tsv, or an Optuna .db or .log"
        )
    if folder and spec.source.label and path.resolve() == Path(spec.source.label).resolve():
        return _read_folder(folder, spec, folder)
    return _read_folder(SweepFolder(Source.from_file(path).folder()), spec, folder)


def _existing(path: Path) -> Path:
    if os.path.isfile(path):
        return path
    match = nearest(path.name, (item.name for item in path.parent.glob("*")))
    remedy = f"did you mean {match}?" if match else f"it is looked for at {os.path.normpath(path)}"
    raise _SourceMissing(f"there is no such file or folder; {remedy}")


def _read_folder(source: SweepFolder, spec: Spec, own: SweepFolder | None) -> Reading:
    if own and source.root == own.root:
        return _read_own(read_state(own) if own.exists() else SweepState(), spec)
    try:
        source.require()
    except InputError as error:
        raise _SourceMissing(error.problems[0][1]) from None
    return read_sweep(read_state(source), spec)


def _read_object(source: Any, spec: Spec, own: SweepFolder | None) -> Reading:
    if hasattr(type(source), "get_trials"):
        return read_study(source, spec)
    if hasattr(type(source), "itertuples"):
        return read_frame(source, spec)
    is_own = own is not None and source.dir == own.root
    return _read_own(source._state, spec) if is_own else read_sweep(source._state, spec)


def _read_own(state: SweepState, spec: Spec) -> Reading:
    try:
        return read_sweep(state, spec, is_own=True)
    except InputError as error:
        raise _ObjectiveReplaced(error.problems[0][1]) from None


def _summarise(imported: Imported, reading: Reading, spec: Spec) -> SourceSummary:
    """Count the results that some cell's space can hold."""
    spaces = {tuple(cell.dimensions.items()): cell for cell in spec.cells if cell.dimensions}
    cells = list(spaces.values())[:_CELLS_TRIED]
    left_out = Counter(reading.left_out)
    used = 0
    for result in imported.results:
        reasons = [point for cell in cells if isinstance(point := place(result, cell), str)]
        if len(reasons) < len(cells):
            used += 1
        elif reasons:
            left_out[reasons[0]] += 1
    known = {path for result in imported.results for path in result.params}
    lacking = [path for path in spec.searched_paths if path not in known]
    remarks = [*reading.remarks, f"it says nothing of {', '.join(lacking)}"] if lacking and used else reading.remarks
    return SourceSummary(imported.source, used, dict(left_out.most_common()), remarks)
