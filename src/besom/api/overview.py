"""Several sweeps at once: listing them, and comparing their results."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from besom.api.results import find_folder, load
from besom.common.errors import BesomError, InputError
from besom.common.paths import typed_path
from besom.store.folder import MARKER, SweepFolder

if TYPE_CHECKING:
    from besom.analysis.listing import TrialResult
    from besom.state.sweep_state import SweepState

_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")


def ls(folder: str | os.PathLike[str] = ".") -> list[dict[str, Any]]:
    """List the sweeps beneath a folder, the most recently active first. None of their code is run.

    Args:
        folder: Where to look. Hidden folders are passed over.

    Returns:
        What `besom ls --json` prints: for each sweep its `name`, `dir`, `state`, `counts`, `planned`, `best`, `bytes`,
        `bytes_exact`, `updated` and `error`.

    Raises:
        InputError: There is no such folder.

    Example:
        ```python
        running = [sweep["dir"] for sweep in besom.ls("sweeps") if sweep["state"] == "running"]
        ```
    """
    top = typed_path(folder)
    if not os.path.isdir(top):
        raise InputError("there is no such folder; name one that holds sweeps", source=str(top))
    folders = {each.root: each for each in map(SweepFolder, _sweeps_beneath(top))}
    return sorted(map(_describe, folders.values()), key=lambda row: (-(row["updated"] or 0), row["dir"]))


def _sweeps_beneath(top: Path) -> Iterator[Path]:
    """Follow only links to a sweep, and those named `sweeps`, which often lead to a larger disk."""
    pending = [top]
    seen = set()
    while pending:
        path = pending.pop()
        if os.path.isfile(path / MARKER) and os.path.lexists(path / "journal"):
            yield path
            continue
        if path is not top and os.path.islink(path) and path.name != "sweeps":
            continue
        if (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        try:
            with os.scandir(path) as entries:
                names = [entry.name for entry in entries if entry.is_symlink() or entry.is_dir()]
        except OSError:
            continue
        pending += [path / name for name in names if not name.startswith(".") and name not in _NOT_SEARCHED]


def _describe(folder: SweepFolder) -> dict[str, Any]:
    from besom.analysis.ranking import has_result, ranking, winners
    from besom.store.disk_usage import disk_usage
    from besom.store.lease import live_holder
    from besom.store.reading import read_state, waiting_additions
    from besom.terminal.text import STATES

    usage = disk_usage(folder.root)
    row: dict[str, Any] = {
        "name": folder.root.name,
        "dir": str(folder.root),
        "state": "unreadable",
        "counts": dict.fromkeys(STATES, 0),
        "planned": None,
        "best": None,
        "bytes": usage.size,
        "bytes_exact": usage.is_exact,
        "updated": None,
        "error": None,
    }
    try:
        folder.require()
        state = read_state(folder)
        has_controller = live_holder(folder.journal) is not None
        has_additions = waiting_additions(folder, state) > 0
    except (BesomError, OSError) as error:  # one such folder must not hide the others
        return row | {"error": str(error)}
    definition = state.definition
    leaders = winners(ranking(state), definition)
    if leaders and has_result(leaders[0]):
        row["best"] = {
            each.name: value for each, value in zip(definition.objectives, leaders[0].score.values, strict=True)
        }
    times = (trial.end.time if trial.end else trial.launched or 0.0 for trial in state.trials.values())
    return row | {
        "name": definition.name or folder.root.name,
        "state": _state_of(state, has_controller, has_additions),
        "counts": {name: state.counts[name] for name in STATES},
        "planned": definition.planned,
        "updated": max([state.began, *times]) or None,
    }


def _state_of(state: SweepState, has_controller: bool, has_additions: bool) -> str:
    if has_controller or state.counts["running"]:
        return "running"
    if any(trial.waiting for trial in state.trials.values()):
        return "queued"
    if state.counts["queued"] or state.counts["paused"] or has_additions or not state.trials:
        return "unfinished"
    if state.halted:
        return "halted"
    # A search may have ended before its plan for a good reason, such as a budget, which the journal does not record.
    return "ended" if state.counts.total() < (state.definition.planned or 0) else "finished"


def sweep_labels(folders: Sequence[SweepFolder]) -> list[str]:
    """Return a name for each sweep: that of its folder, with as many parents as tell them all apart.

    Raises:
        InputError: A sweep is given twice.
    """
    roots = [folder.root for folder in folders]
    for root in roots:
        if roots.count(root) > 1:
            raise InputError("this sweep is given twice; name it once", source=str(root))
    length = 1
    while len({root.parts[-length:] for root in roots}) < len(roots):
        length += 1
    return [str(Path(*root.parts[-length:])) for root in roots]


def joint_table(
    trials: Sequence[tuple[str, TrialResult]], chosen: dict[str, str] | None = None
) -> tuple[list[str], list[list[Any]]]:
    """Return a header and rows for trials of several sweeps, each given with its sweep's label."""
    from besom.analysis.tabular import flat_table

    # A parameter called seed needs a column of its own unless it is the trial's seed in every sweep.
    is_own_seed = all(trial.params.get("seed", trial.seed) == trial.seed for _, trial in trials)
    header, rows = flat_table(
        [trial for _, trial in trials], "seed" if is_own_seed else None, chosen, reserved=["sweep"]
    )
    return ["sweep", *header], [[label, *row] for (label, _), row in zip(trials, rows, strict=True)]


def compare(*dirs: str | os.PathLike[str]) -> Any:
    """Return the trials of several sweeps as one table.

    Args:
        *dirs: Each sweep's folder, or its sweep file.

    Returns:
        A pandas DataFrame with the columns of `besom results DIR DIR --format csv`, of which the first is `sweep`.

    Raises:
        InputError: One of them is no sweep.
        BesomError: pandas is not installed.

    Example:
        ```python
        besom.compare("sweeps/monday", "sweeps/friday").groupby("sweep")["val_loss"].min()
        ```
    """
    try:
        import pandas
    except ImportError:
        raise BesomError("compare needs pandas; run `pip install pandas`") from None
    folders = list(map(find_folder, dirs))
    labelled = zip(sweep_labels(folders), folders, strict=True)
    header, rows = joint_table([(label, trial) for label, folder in labelled for trial in load(folder.root).trials])
    return pandas.DataFrame(rows, columns=header)
