"""Copying an attempt's files between the sweep's folder and a node's scratch folder, in chunks of bounded size."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from besom.store.checkpoints import FOLDER
from besom.store.files import scratch_beside, sync

CHUNK_BYTES = 8 << 20


class Chunk(NamedTuple):
    """One change to a mirrored folder.

    Attributes:
        kind: What to do at the path.
        path: Where, relative to the folder.
        data: The bytes to write, or for a rename the new path.
    """

    kind: Literal["folder", "create", "append", "rename"]
    path: str
    data: bytes


def apply(root: Path, chunk: Chunk) -> None:
    """Make a change in a folder."""
    path = root / chunk.path
    if chunk.kind == "folder":
        path.mkdir(parents=True, exist_ok=True)
        return
    if chunk.kind == "rename":
        for file in files_in(path):
            sync(file)
        path.rename(root / os.fsdecode(chunk.data))
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb" if chunk.kind == "create" else "ab") as stream:
        stream.write(chunk.data)


def next_batch(chunks: Iterator[Chunk]) -> list[Chunk]:
    """Take as many chunks as are worth one call. At the end there are none."""
    taken = []
    size = 0
    while size < CHUNK_BYTES and (chunk := next(chunks, None)):
        taken.append(chunk)
        size += len(chunk.data) + 1000
    return taken


def files_in(folder: Path) -> Iterator[Path]:
    """Yield the files beneath a folder."""
    for parent, _, names in os.walk(folder):
        paths = (Path(parent, name) for name in names)
        yield from filter(Path.is_file, paths)


def outputs_of(trial_dir: Path) -> Iterator[Path]:
    """Yield the files that a trial wrote for itself, which leaves out its checkpoints and logs."""
    for file in files_in(trial_dir):
        first = file.relative_to(trial_dir).parts[0]
        if first != FOLDER and not (first.startswith("attempt-") and first.endswith(".log")):
            yield file


def copy_file(file: Path, path: str) -> Iterator[Chunk]:
    """Yield the chunks that copy a file to a path."""
    try:
        stream = file.open("rb")
    except FileNotFoundError:  # a running trial's temporary file
        return
    with stream:
        yield Chunk("create", path, stream.read(CHUNK_BYTES))
        while data := stream.read(CHUNK_BYTES):
            yield Chunk("append", path, data)


def copy_tree(folder: Path, path: Path) -> Iterator[Chunk]:
    """Yield the chunks that copy a folder to a path, with the empty folders that a checkpoint's format may need."""
    for parent, _, _ in os.walk(folder):
        yield Chunk("folder", str(path / Path(parent).relative_to(folder)), b"")
    for file in files_in(folder):
        yield from copy_file(file, str(path / file.relative_to(folder)))


def copy_files(root: Path, files: Iterable[Path]) -> Iterator[Chunk]:
    """Yield the chunks that copy files to the same places in the other folder."""
    for file in files:
        yield from copy_file(file, str(file.relative_to(root)))


class Outbox:
    """What a node has yet to send back of one attempt. No record leaves before the files that it speaks of.

    Args:
        root: The scratch folder that stands for the sweep's.
        trial_dir: The trial's folder in it.
        records: The report files of the node's ranks.
        logs: Their logs.
    """

    def __init__(self, root: Path, trial_dir: Path, records: list[Path], logs: list[Path]) -> None:
        self._root = root
        self._trial_dir = trial_dir
        self._records = records
        self._logs = logs
        self._offsets = dict.fromkeys([*records, *logs], 0)
        self._stamps = {file: _stamp(file) for file in outputs_of(trial_dir)}
        self._sent = set(self._checkpoints())
        self._inherited = set(self._sent)

    def changes(self, last: bool) -> Iterator[Chunk]:
        """Yield what is new. The trial's own files go only with a checkpoint or an outcome, and the `last` time."""
        records = [chunk for file in self._records for chunk in self._appended(file)]
        fresh = [folder for folder in self._checkpoints() if folder not in self._sent]
        for folder in fresh:
            yield from self._checkpoint(folder)
        if last or fresh or any(b'{"type":"outcome"' in chunk.data for chunk in records):
            yield from self._changed_outputs()
        for log in self._logs:
            yield from self._appended(log)
        yield from records

    def sent_checkpoints(self) -> list[Path]:
        """Return the checkpoints that have been sent, except the one that the trial started from."""
        return [folder for folder in self._sent - self._inherited if folder.exists()]

    def _checkpoints(self) -> list[Path]:
        return sorted((self._trial_dir / FOLDER).glob("step-*"))

    def _checkpoint(self, folder: Path) -> Iterator[Chunk]:
        final = folder.relative_to(self._root)
        scratch = scratch_beside(final)
        yield from copy_tree(folder, scratch)
        yield Chunk("rename", str(scratch), os.fsencode(final))
        self._sent.add(folder)

    def _changed_outputs(self) -> Iterator[Chunk]:
        for file in outputs_of(self._trial_dir):
            stamp = _stamp(file)
            if stamp != self._stamps.get(file):
                self._stamps[file] = stamp
                yield from copy_files(self._root, [file])

    def _appended(self, file: Path) -> Iterator[Chunk]:
        _, end = _stamp(file) or (0, 0)
        while self._offsets[file] < end:
            with file.open("rb") as stream:
                stream.seek(self._offsets[file])
                data = stream.read(CHUNK_BYTES)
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
