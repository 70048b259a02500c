"""Copying an attempt's files between the sweep's folder and a node's scratch folder, in pieces of bounded size."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from besom.store.checkpoints import FOLDER
from besom.store.files import scratch_beside, sync

PIECE_BYTES = 8 << 20


class Chunk(NamedTuple):
    kind: Literal["folder", "create", "append", "rename"]
    path: str  # relative to the folder
    data: bytes  # for a rename, the new path


def apply(root: Path, piece: Chunk) -> None:
    path = root / piece.path
    if piece.kind == "folder":
        path.mkdir(parents=True, exist_ok=True)
        return
    if piece.kind == "rename":
        for file in files_in(path):
            sync(file)
        path.rename(root / os.fsdecode(piece.data))
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb" if piece.kind == "create" else "ab") as stream:
        stream.write(piece.data)


def batch(pieces: Iterator[Chunk]) -> list[Chunk]:
    """The next few; none at the end."""
    taken, size = [], 0
    while size < PIECE_BYTES and (piece := next(pieces, None)):
        taken.append(piece)
        size += len(piece.data) + 1000
    return taken


def files_in(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (path for name in names if (path := Path(parent, name)).is_file())


def outputs_of(trial_dir: Path) -> Iterator[Path]:
    """What a trial wrote for itself."""
    for file in files_in(trial_dir):
        first = file.relative_to(trial_dir).parts[0]
        if first != FOLDER and not (first.startswith("attempt-") and first.endswith(".log")):
            yield file


def whole(file: Path, path: str) -> Iterator[Chunk]:
    try:
        stream = file.open("rb")
    except FileNotFoundError:  # a running trial's temporary file
        return
    with stream:
        yield Chunk("create", path, stream.read(PIECE_BYTES))
        while data := stream.read(PIECE_BYTES):
            yield Chunk("append", path, data)


def tree(folder: Path, path: Path) -> Iterator[Chunk]:
    """With its empty folders, which a checkpoint's format may need."""
    for parent, _, _ in os.walk(folder):
        yield Chunk("folder", str(path / Path(parent).relative_to(folder)), b"")
    for file in files_in(folder):
        yield from whole(file, str(path / file.relative_to(folder)))


def copies(root: Path, files: Iterable[Path]) -> Iterator[Chunk]:
    for file in files:
        yield from whole(file, str(file.relative_to(root)))


class Outbox:
    """What a node has yet to send back of one attempt. No record leaves before the files that it speaks of."""

    def __init__(self, root: Path, trial_dir: Path, records: list[Path], logs: list[Path]) -> None:
        self._root, self._dir, self._records, self._logs = root, trial_dir, records, logs
        self._offsets = dict.fromkeys([*records, *logs], 0)
        self._stamps = {file: _stamp(file) for file in outputs_of(trial_dir)}
        self._sent = set(self._checkpoints())
        self._inherited = set(self._sent)

    def changes(self, last: bool) -> Iterator[Chunk]:
        records = [piece for file in self._records for piece in self._gained(file)]
        fresh = [folder for folder in self._checkpoints() if folder not in self._sent]
        for folder in fresh:
            yield from self._checkpoint(folder)
        if last or fresh or any(b'{"type":"outcome"' in piece.data for piece in records):
            yield from self._changed_outputs()
        for log in self._logs:
            yield from self._gained(log)
        yield from records

    def spent_checkpoints(self) -> list[Path]:
        """Those that have been sent, and that the trial did not start from."""
        return [folder for folder in self._sent - self._inherited if folder.exists()]

    def _checkpoints(self) -> list[Path]:
        return sorted((self._dir / FOLDER).glob("step-*"))

    def _checkpoint(self, folder: Path) -> Iterator[Chunk]:
        final = folder.relative_to(self._root)
        scratch = scratch_beside(final)
        yield from tree(folder, scratch)
        yield Chunk("rename", str(scratch), os.fsencode(final))
        self._sent.add(folder)

    def _changed_outputs(self) -> Iterator[Chunk]:
        for file in outputs_of(self._dir):
            if (stamp := _stamp(file)) != self._stamps.get(file):
                self._stamps[file] = stamp
                yield from copies(self._root, [file])

    def _gained(self, file: Path) -> Iterator[Chunk]:
        end = (_stamp(file) or (0, 0))[1]
        while self._offsets[file] < end:
            with file.open("rb") as stream:
                stream.seek(self._offsets[file])
                data = stream.read(PIECE_BYTES)
            if not data:  # the trial has truncated its log
                return
            self._offsets[file] += len(data)
            yield Chunk("append", str(file.relative_to(self._root)), data)


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime_ns, status.st_size
