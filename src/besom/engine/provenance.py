"""Which code a trial runs."""

from __future__ import annotations

import os
import platform
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import blake2b
from pathlib import Path

from besom.common.git import git
from besom.common.version import __version__
from besom.engine.sources.survey import LARGEST_HASHED, Survey
from besom.state.events import CodeSeen

_SOURCES = ("*.py", "*.pyx", "*.sh", "*.R", "*.jl", "*.c", "*.cc", "*.cpp", "*.h", "*.cu", "*.rs")
_SECONDS_A_FILE = 0.002


class CodeTracker:
    """The revision is the git commit, if there is one, and a hash of the target's files and of uncommitted edits."""

    def __init__(
        self,
        directory: Path,
        files: Sequence[Path],
        versions: Mapping[str, str],
        frozen: bool,
        survey: Callable[[], Survey],
    ) -> None:
        """`frozen` says that trials run the code as it was imported, whatever becomes of its files."""
        self._directory = directory
        self._files = files
        self._frozen = frozen
        self._survey = survey
        self._next_look = 0.0
        self._versions = {**versions, "python": platform.python_version(), "besom": __version__}
        self._look()

    def current(self) -> CodeSeen:
        if not self._frozen and (_stamps(self._files) != self._stamps or self._has_another_changed()):
            self._look()
        return self._seen

    def _has_another_changed(self) -> bool:
        """Of the files that the target imports. They may be many, so brief trials do not each pay for a look."""
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + _SECONDS_A_FILE * len(self._other_stamps)
        return _stamps(self._other_stamps) != self._other_stamps

    def _look(self) -> None:
        self._stamps = _stamps(self._files)
        survey = self._survey()
        self._other_stamps = _stamps(file for file in survey.code if file not in self._stamps)
        commit = git(self._directory, "rev-parse", "HEAD").decode().strip()
        tops = (f":(top){pattern}" for pattern in _SOURCES)
        edits = git(self._directory, "diff", "--no-ext-diff", "--no-textconv", "HEAD", "--", *tops) if commit else b""
        revision = "+".join(filter(None, (commit, content_hash(self._files, edits))))
        self._seen = CodeSeen(revision, self._versions, survey.hashes, survey.named_by)


def content_hash(files: Iterable[Path], edits: bytes = b"") -> str:
    """The last part of a revision."""
    content = blake2b(edits, digest_size=4)
    for file, (_, size) in _stamps(files).items():
        content.update(file.read_bytes() if size < LARGEST_HASHED else b"%d" % size)
    return content.hexdigest()


def _stamps(files: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    found = ((file, file.stat()) for file in files if os.access(file, os.R_OK))
    return {file: (status.st_mtime_ns, status.st_size) for file, status in found}
