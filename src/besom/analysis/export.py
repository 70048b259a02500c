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
    """Write the checkpoint's files, if there is one, and the manifest. An earlier export stays until this is whole.

    `saved` is the journal's record of the winner's checkpoint.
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
        fresh = scratch_beside(target)
        try:
            _assemble(winner, sweep_dir, fresh, saved)
            _swap(target, fresh)
        except OSError as error:
            raise InputError(f"the export failed, and nothing was changed: {error}") from None
        finally:
            shutil.rmtree(fresh, ignore_errors=True)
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


def _assemble(winner: ConfigurationResult, sweep_dir: Path, fresh: Path, saved: Checkpoint | None) -> None:
    fresh.mkdir(parents=True)
    for item in winner.checkpoint.iterdir() if winner.checkpoint else ():
        _copy(item, fresh / item.name, sweep_dir)
    if saved and (fault := damage(fresh, saved)):
        raise OSError(f"the copy of the checkpoint is broken ({fault})")
    if os.path.lexists(fresh / MANIFEST):  # the checkpoint's own
        (fresh / MANIFEST).rename(fresh / f"checkpoint-{MANIFEST}")
    facts = {name: getattr(winner, name) for name in ("params", "cell", "score", "step", "schedule")}
    facts |= {"trial": winner.trials[0], "besom": {"files": sorted(os.listdir(fresh))}}
    (fresh / MANIFEST).write_text(strict_json(facts) + "\n", encoding="utf-8")
    sync_files(fresh)


def _spare_of(target: Path) -> Path:
    """Where the other export is during a swap. The name is fixed, so that a swap that was cut short can be finished."""
    return target.with_name(f".{target.name}.besom-swap")


def _swap(target: Path, fresh: Path) -> None:
    if not target.exists():
        fresh.rename(target)
        return
    spare = _spare_of(target)
    fresh.rename(spare)
    if not exchange(spare, target):
        spare.rename(fresh)
        target.rename(spare)
        fresh.rename(target)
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
    shutil.rmtree(spare.rename(scratch_beside(target)), ignore_errors=True)
