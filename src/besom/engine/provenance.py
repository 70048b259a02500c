"""Which code a trial runs."""

from __future__ import annotations

import os
import platform
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import blake2b
from pathlib import Path

from msgspec.structs import replace

from besom.common.git import git
from besom.common.version import __version__
from besom.engine.sources.dependencies import LARGEST_HASHED, Dependencies
from besom.state.events import CodeSeen

_SOURCES = ("*.py", "*.pyx", "*.sh", "*.R", "*.jl", "*.c", "*.cc", "*.cpp", "*.h", "*.cu", "*.rs")
_SECONDS_PER_FILE = 0.002


class CodeTracker:
    """Identifies the user's code, and notices when it changes during a run.

    The revision is the git commit, if there is one, and a hash of the target's files and of uncommitted edits.

    Args:
        directory: Where git is asked.
        files: The target's own files.
        versions: The versions of the packages that the target uses.
        frozen: Whether trials run the code as it was imported, whatever becomes of its files.
        survey: Finds and hashes all the user's files that the target reads.
    """

    def __init__(
        self,
        directory: Path,
        files: Sequence[Path],
        versions: Mapping[str, str],
        frozen: bool,
        survey: Callable[[], Dependencies],
    ) -> None:
        self._directory = directory
        self._files = files
        self._frozen = frozen
        self._survey = survey
        self._next_check = 0.0
        self._versions = {**versions, "python": platform.python_version(), "besom": __version__}
        self._scan()

    def current(self) -> CodeSeen:
        """Return the code that a trial would run if it were launched now."""
        if not self._frozen and (_stamps(self._files) != self._stamps or self._has_an_import_changed()):
            self._scan()
        return self._seen

    def on_disk(self) -> CodeSeen:
        """Return the code with its files as they are now, even if trials run it as it was."""
        return replace(self._seen, files=self._survey().hashes)

    def _has_an_import_changed(self) -> bool:
        """Check the files that the target imports. They may be many, so this is not done for every brief trial."""
        if time.monotonic() < self._next_check:
            return False
        self._next_check = time.monotonic() + _SECONDS_PER_FILE * len(self._import_stamps)
        return _stamps(self._import_stamps) != self._import_stamps

    def _scan(self) -> None:
        self._stamps = _stamps(self._files)
        survey = self._survey()
        self._import_stamps = _stamps(file for file in survey.code if file not in self._stamps)
        commit = git(self._directory, "rev-parse", "HEAD").decode().strip()
        pathspecs = (f":(top){pattern}" for pattern in _SOURCES)
        edits = (
            git(self._directory, "diff", "--no-ext-diff", "--no-textconv", "HEAD", "--", *pathspecs) if commit else b""
        )
        revision = "+".join(filter(None, (commit, content_hash(self._files, edits))))
        self._seen = CodeSeen(revision=revision, versions=self._versions, files=survey.hashes, named_by=survey.named_by)


def content_hash(files: Iterable[Path], edits: bytes = b"") -> str:
    """Return the last part of a revision: a hash of the files and of git's diff, `edits`."""
    content = blake2b(edits, digest_size=4)
    for file, (_, size) in _stamps(files).items():
        content.update(file.read_bytes() if size < LARGEST_HASHED else b"%d" % size)
    return content.hexdigest()


def _stamps(files: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    """Return the modification time and the size of each file that can be read."""
    found = ((file, file.stat()) for file in files if os.access(file, os.R_OK))
    return {file: (status.st_mtime_ns, status.st_size) for file, status in found}
