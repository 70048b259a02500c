"""Checkpoints: folders that appear whole, by rename, and never change afterwards."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from besom.common.units import counted
from besom.state.attempts import Saved
from besom.store.files import exists_now, make_inside, scratch_beside, sync
from besom.store.outages import require_room, retry_io

if TYPE_CHECKING:
    from besom.state.events import Checkpoint

FOLDER = "checkpoints"


def publish_checkpoint(trial_dir: str, attempt: int, step: float, save: Callable[[Path], object]) -> Saved:
    """Have `save` fill a new folder, and give the folder its name once it is on disk.

    Args:
        trial_dir: The trial's folder.
        attempt: The number of the attempt.
        step: The step that is saved.
        save: The user's function, which is given an empty folder.

    Returns:
        The record to write to the attempt's report file.
    """
    parent = Path(trial_dir, FOLDER)
    name = f"step-{step:.10g}-attempt-{attempt}"
    while (parent / name).exists():
        name += "+"
    scratch = scratch_beside(parent / name)
    retry_io(require_room, trial_dir)  # beforehand, since `save` may not bear being called twice
    retry_io(make_inside, str(Path(trial_dir).parent), str(scratch))
    try:
        save(scratch)
        sizes = sync_files(scratch)
        retry_io(scratch.rename, parent / name)
    except Exception:
        # torch.save, for one, hides a full disk behind a RuntimeError, and deleting its files would make room again.
        require_room(trial_dir)
        raise
    finally:
        _delete(scratch)
    sync(parent)
    return Saved(step=step, name=name, files=len(sizes), sizes=tuple(sorted(sizes.items())))


def sync_files(folder: Path) -> dict[str, int]:
    """Force a folder's files to disk, and return their sizes."""
    sizes = _sizes_in(folder)
    for name in sizes:
        sync(folder / name)
    return sizes


def damage(folder: Path, saved: Checkpoint | Saved) -> str:
    """Return how a checkpoint's folder falls short of what was saved, as after a purge; "" if it is whole."""
    if not (exists_now(folder) and os.path.isdir(folder)):
        return "its folder is missing"
    found = _sizes_in(folder)
    for name, size in saved.sizes:
        if name not in found:
            return f"{name} is missing"
        if found[name] != size:
            return f"{name} has {counted(found[name], 'byte')}, and was saved with {size:,}"
    if len(found) < saved.files:  # all that an older record tells
        return f"it has {len(found)} of its {counted(saved.files, 'file')}"
    return ""


def whole_path(root: Path | None, checkpoint: Checkpoint | None) -> Path | None:
    """Return the folder of a checkpoint of the sweep at `root`, or None if it is damaged or there is none."""
    if root is None or checkpoint is None or damage(root / checkpoint.path, checkpoint):
        return None
    return root / checkpoint.path


def _sizes_in(root: Path) -> dict[str, int]:
    """Return the sizes of the regular files, by relative path. Not every way of copying keeps the other kinds."""
    sizes = {}
    for folder, _, names in os.walk(root):
        for name in names:
            path = os.path.join(folder, name)
            with suppress(OSError):  # it is being removed
                status = os.lstat(path)
                if stat.S_ISREG(status.st_mode):
                    sizes[os.path.relpath(path, root)] = status.st_size
    return sizes


def remove_checkpoint(root: Path, path: str) -> None:
    """Delete a checkpoint that the journal names, but nothing that is not one."""
    folder = root / path
    if folder.parent.name == FOLDER and folder.resolve().is_relative_to((root / "trials").resolve()):
        _delete(folder)


def remove_unfinished(trial_dir: str) -> None:
    """Delete what a crash during a save left."""
    for scratch in Path(trial_dir, FOLDER).glob(".step-*.tmp"):
        _delete(scratch)


def _delete(folder: Path) -> None:
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
