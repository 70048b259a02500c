"""Copies of a project's code, for jobs that start after it was edited, or on a node that cannot see it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path

from besom.common.errors import BesomError
from besom.common.git import git
from besom.common.units import show_bytes
from besom.store.files import scratch_beside
from besom.store.folder import MARKER

MOST_BYTES = 100 << 20
MOST_FILES = 20_000
CODE_SUFFIXES = frozenset({".py", ".pyx", ".sh", ".bash", ".r", ".jl", ".lua", ".js", ".rb", ".pl"})
SOURCE_SUFFIXES = CODE_SUFFIXES | {".toml", ".yaml", ".yml", ".gin", ".cfg", ".ini"}
_MOST_VISITED = 200_000


class ProjectTooLargeError(BesomError):
    """A project has too many files, or too large ones, to be copied."""


@dataclass
class Project:
    """The files of a user's project.

    Attributes:
        top: Its folder.
        files: The size of each file, by its path within that folder.
    """

    top: Path
    files: dict[Path, int] = field(default_factory=dict)

    @property
    def sources(self) -> list[Path]:
        """The files that hold code or settings."""
        return [file for file in self.files if file.suffix.lower() in SOURCE_SUFFIXES]

    def check_size(self, files: Sequence[Path]) -> None:
        """Raise a ProjectTooLargeError if these of its files are too much to copy."""
        size = sum(self.files[file] for file in files)
        if size > MOST_BYTES or len(files) > MOST_FILES:
            raise ProjectTooLargeError(
                f"{self.top} holds {len(files):,} such files, of {show_bytes(size)}, "
                f"and the limit is {MOST_FILES:,}, of {show_bytes(MOST_BYTES)}"
            )


def find_project(root: Path, named: Sequence[Path]) -> Project:
    """Return the git repository around a sweep, less what it ignores; or else the folder with its file and target.

    Args:
        root: The folder in which trials start.
        named: The files that the target is known to be in.
    """
    root = root.resolve()
    named = [file.resolve() for file in named]
    repository = os.fsdecode(git(root, "rev-parse", "--show-toplevel")).rstrip("\n")
    if repository and all(file.is_relative_to(repository) for file in named):
        top = Path(repository)
        listed = git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split(b"\0")
        paths = [top / os.fsdecode(name) for name in listed if name]
        if any(path.is_relative_to(root) for path in paths):  # or the sweep lies in a folder that git ignores
            return _measure(top, [*paths, *named])
    top = Path(os.path.commonpath([root, *(file.parent for file in named)]))
    return _measure(top, list(_walk(top)))


def _is_left_out(folder: Path) -> bool:
    is_sweep_or_environment = any((folder / name).exists() for name in (MARKER, "pyvenv.cfg", "conda-meta"))
    return is_sweep_or_environment or folder.name.startswith(".") or folder.name in ("__pycache__", "node_modules")


def _walk(top: Path) -> Iterator[Path]:
    visited = 0
    for folder, inner, names in os.walk(top):
        inner[:] = [name for name in inner if not _is_left_out(Path(folder, name))]
        visited += len(names) + len(inner)
        if visited > _MOST_VISITED:
            raise ProjectTooLargeError(f"{top} holds over {_MOST_VISITED:,} files")
        yield from (Path(folder, name) for name in names)


def _measure(top: Path, paths: Sequence[Path]) -> Project:
    project = Project(top)
    kept = {top: True}

    def is_kept(folder: Path) -> bool:
        if folder not in kept:
            kept[folder] = is_kept(folder.parent) and not _is_left_out(folder)
        return kept[folder]

    for path in sorted(paths):
        if is_kept(path.parent) and path.is_file() and os.access(path, os.R_OK):
            project.files[path.relative_to(top)] = path.stat().st_size
    return project


def take_snapshot(project: Project, parent: Path) -> Path:
    """Copy the source files, and link all that lies beside them, so that paths from `__file__` still find data.

    Args:
        project: What to copy.
        parent: The folder that holds the copies, each under a hash of its contents.

    Returns:
        The copy's folder.
    """
    sources = project.sources
    project.check_size(sources)
    folders = {Path(), *(folder for file in sources for folder in file.parents)}
    beside = (folder / name for folder in folders for name in os.listdir(project.top / folder))
    links = sorted(path for path in set(beside) - folders - set(sources) if path.name != "__pycache__")
    links = [path for path in links if not parent.is_relative_to(project.top / path)]  # which would be a loop
    content = blake2b(repr(links).encode(errors="replace"), digest_size=5)
    for file in sources:
        content.update(os.fsencode(file) + b"\0" + (project.top / file).read_bytes())
    copy = parent / content.hexdigest()
    if not copy.exists():
        scratch = scratch_beside(copy)
        for folder in sorted(folders):
            (scratch / folder).mkdir(parents=True)
        for file in sources:
            shutil.copy(project.top / file, scratch / file)
        for path in links:
            (scratch / path).symlink_to(project.top / path)
        scratch.rename(copy)
    return copy
