"""`besom clean`: deleting the checkpoints and files that a sweep no longer needs.

It takes no lease and writes no event, so it works beside a controller. Each item is first renamed into one folder, so a
checkpoint is whole or absent whenever the process is killed. A run checks a checkpoint before it resumes from it.
"""

from __future__ import annotations

import errno
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from besom.analysis.cleaning import dispensable_trials
from besom.common.errors import BesomError
from besom.state.trials import Trial
from besom.store.attempt_files import next_file
from besom.store.checkpoints import FOLDER
from besom.store.derived import mark_stale
from besom.store.folder import SweepFolder
from besom.store.lease import live_holder
from besom.store.reading import read_state

TRASH = ".cleaning"
# Logs, the configs that besom wrote, and W&B's offline run, which holds results that may not have been uploaded.
_RECORDS = re.compile(r"attempt-\d+(\.rank-\d+)?\.log|config\.(json|toml|ya?ml)|wandb|wandb-(config|args)\.\w+")


@dataclass(frozen=True)
class Removal:
    """The files and folders that may be deleted from one trial's folder."""

    trial: Trial
    paths: list[Path]


@dataclass(frozen=True)
class CleaningPlan:
    """What a cleaning would do.

    Attributes:
        removals: What to delete.
        linked: How many trials are left alone, because a link leads to their folders.
        has_objective: Whether the sweep has winners and losers at all.
    """

    removals: list[Removal]
    linked: int
    has_objective: bool


def plan_cleaning(folder: SweepFolder) -> CleaningPlan:
    """Find what may be deleted now. Nothing is changed."""
    was_running = live_holder(folder.journal) is not None
    state = read_state(folder)
    is_running = was_running or live_holder(folder.journal) is not None
    removals = []
    linked = 0
    for trial in dispensable_trials(state, is_running):
        trial_dir = folder.trial_dir(trial)
        if not _is_free_of_links(trial_dir):
            linked += 1
            continue
        try:
            names = [name for name in os.listdir(trial_dir) if not _RECORDS.fullmatch(name)]
        except (FileNotFoundError, NotADirectoryError):
            continue
        # Checkpoints go first, so that no trial resumes with only some of its other files.
        names.sort(key=lambda name: (name != FOLDER, name))
        if names:
            removals.append(Removal(trial, [trial_dir / name for name in names]))
    return CleaningPlan(removals, linked, has_objective=bool(state.definition.objectives))


def _is_free_of_links(path: Path) -> bool:
    return os.path.realpath(path) == str(path)


def clean(folder: SweepFolder, agreed: Iterable[Path] | None = None) -> list[Path]:
    """Delete what may be deleted now, and what an earlier cleaning left behind. Return the deleted paths.

    Args:
        folder: The sweep's folder.
        agreed: The paths that the user has agreed to. The sweep may have come to need some of them since.

    Raises:
        BesomError: Something cannot be deleted.
    """
    allowed = None if agreed is None else set(agreed)
    trash = folder.root / TRASH
    if trash.is_symlink() or trash.is_file():
        trash.unlink()
    deleted = []
    faults = []
    for removal in plan_cleaning(folder).removals:
        for path in removal.paths:
            if allowed is not None and path not in allowed:
                continue
            try:
                deleted += _move_to_trash(path, trash, removal.trial, folder)
            except OSError as error:
                faults.append(f"{path} ({error.strerror})")
                break
    if deleted or trash.exists():  # the report and the live page name checkpoints
        mark_stale(folder.report)
        folder.mark_trial_files_changed()
    shutil.rmtree(trash, ignore_errors=True)  # which removes links, and follows none
    if _holds_anything(trash):
        faults.append(f"{trash} (it is in use, or holds something that is not yours to delete)")
    if faults:
        more = f", nor {len(faults) - 1:,} more" if faults[1:] else ""
        raise BesomError(f"cannot delete {faults[0]}{more}; mend that, and repeat the command")
    return deleted


def _move_to_trash(path: Path, trash: Path, trial: Trial, folder: SweepFolder) -> list[Path]:
    """Return the path in a list if it was moved, and an empty list if it is gone or in use again."""
    has_begun_again = os.path.exists(next_file(folder.attempt_file(trial)))
    if has_begun_again or not _is_free_of_links(path.parent):
        return []
    try:
        trash.mkdir(exist_ok=True)
        path.rename(trash / os.urandom(8).hex())
    except FileNotFoundError:  # the controller, or another cleaning, was first
        return []
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EXDEV):
            raise
        # A disk that is too full even for a rename is when cleaning is needed most.
        _delete_in_place(path)
    return [path]


def _delete_in_place(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def _holds_anything(trash: Path) -> bool:
    with suppress(FileNotFoundError):
        return bool(os.listdir(trash))
    return False
