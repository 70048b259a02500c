"""Copying a winner's checkpoint out of the sweep."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

from besom.analysis.rows import ConfigurationResult
from besom.analysis.tabular import strict_json
from besom.common.errors import InputError, reading
from besom.common.paths import typed_path
from besom.state.events import Checkpoint
from besom.store.checkpoints import damage, sync_files
from besom.store.files import exchange, scratch_beside, sync

MANIFEST = "hyperparameters.json"


def export(
    winner: ConfigurationResult, sweep_dir: Path, folder: str | os.PathLike[str], saved: Checkpoint | None = None
) -> Path:
    """Write a winner's checkpoint, if it has one, and a manifest. An earlier export stays until this one is whole.

    Args:
        winner: The configuration to export.
        sweep_dir: The sweep's folder.
        folder: Where to write. It must be new, empty or an earlier export.
        saved: The journal's record of the winner's checkpoint, against which the files are checked.

    Returns:
        The whole path of `folder`.

    Raises:
        InputError: If the checkpoint is broken, or the folder cannot be replaced. Nothing has then been changed.
    """
    target = typed_path(folder).resolve()
    with reading(str(target)):
        if saved and (fault := damage(sweep_dir / saved.path, saved)):
            raise InputError(
                f"nothing was changed, since the winner's checkpoint {sweep_dir / saved.path} is broken ({fault}); "
                "restore it from a backup, or train that configuration again"
            )
        if winner.checkpoint and not winner.checkpoint.resolve().is_relative_to(sweep_dir):
            raise InputError(f"the checkpoint {winner.checkpoint} lies outside the sweep's folder; copy it by hand")
        if any(target.is_relative_to(sweep_dir / name) for name in ("trials", "journal", "attempts")):
            raise InputError("that is inside the sweep's own files; choose another folder")
        if Path.cwd().is_relative_to(target):
            raise InputError("an export replaces its folder, and this shell is in it; run it from outside")
        _finish_swap(target)
        has_model = winner.checkpoint is not None and any(winner.checkpoint.glob("*"))
        if _files_of_earlier_export(target) - {MANIFEST} and not has_model:
            raise InputError("it holds an earlier model, and the winner has no checkpoint to replace it; name another")
        staging = scratch_beside(target)
        try:
            _assemble(winner, sweep_dir, staging, saved)
            _swap(target, staging)
        except OSError as error:
            raise InputError(f"the export failed, and nothing was changed: {error}") from None
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            _finish_swap(target)
    return target


def _files_of_earlier_export(target: Path) -> set[str]:
    try:
        if not target.exists() or not any(target.iterdir()):
            return set()
        return {MANIFEST, *json.loads((target / MANIFEST).read_bytes())["besom"]["files"]}
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError("it exists, and besom did not write it; name a new folder, or remove this one") from None


def _copy(source: Path, target: Path, sweep_dir: Path) -> None:
    """A link that leads out of the sweep stays a link: a folder from someone else may name any of one's files."""
    real = Path(os.path.realpath(source))
    if not real.is_relative_to(sweep_dir):
        target.symlink_to(real)
    elif source.is_dir():
        if source.parent.resolve().is_relative_to(real):
            raise OSError(f"{source} links to a folder that holds it")
        target.mkdir()
        for item in source.iterdir():
            _copy(item, target / item.name, sweep_dir)
    else:
        shutil.copy2(source, target)


def _assemble(winner: ConfigurationResult, sweep_dir: Path, staging: Path, saved: Checkpoint | None) -> None:
    """Build the whole export in the new folder `staging`."""
    staging.mkdir(parents=True)
    if winner.checkpoint:
        for item in winner.checkpoint.iterdir():
            _copy(item, staging / item.name, sweep_dir)
    if saved and (fault := damage(staging, saved)):
        raise OSError(f"the copy of the checkpoint is broken ({fault})")
    if os.path.lexists(staging / MANIFEST):  # the checkpoint's own
        (staging / MANIFEST).rename(staging / f"checkpoint-{MANIFEST}")
    manifest = {name: getattr(winner, name) for name in ("params", "cell", "score", "step", "schedule")}
    manifest |= {"trial": winner.trials[0], "besom": {"files": sorted(os.listdir(staging))}}
    (staging / MANIFEST).write_text(strict_json(manifest) + "\n", encoding="utf-8")
    sync_files(staging)


def _spare_of(target: Path) -> Path:
    """Where the other export is during a swap. The name is fixed, so that a swap that was cut short can be finished."""
    return target.with_name(f".{target.name}.besom-swap")


def _swap(target: Path, staging: Path) -> None:
    """Put `staging` in the target's place, and leave the earlier export at the spare path."""
    if not target.exists():
        staging.rename(target)
        return
    spare = _spare_of(target)
    staging.rename(spare)
    if not exchange(spare, target):
        spare.rename(staging)
        target.rename(spare)
        staging.rename(target)
    sync(target.parent)


def _finish_swap(target: Path) -> None:
    """Put back an export that nothing has replaced. Otherwise delete it, less the files that the user added."""
    spare = _spare_of(target)
    if not spare.exists():
        return
    if not target.exists():
        spare.rename(target)
        return
    exported = _files_of_earlier_export(spare)
    for item in list(spare.iterdir()):
        if item.name not in exported and not os.path.lexists(target / item.name):
            item.rename(target / item.name)
    discarded = spare.rename(scratch_beside(target))
    shutil.rmtree(discarded, ignore_errors=True)
