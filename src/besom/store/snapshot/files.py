"""Writing a snapshot, and believing one only if the journal vouches for it.

A snapshot's file names the place in the journal of a `Snapshotted` event, which holds its hash. That covers the hash of
each chunk of its curves. So a snapshot that is torn, forged or from another folder is passed over, and a stale one is
merely an earlier state.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from typing import NamedTuple

import msgspec
from msgspec import Struct

from besom.common.errors import InputError
from besom.common.garbage import uncollected
from besom.state.curves import Curve
from besom.state.events import Snapshotted
from besom.state.sweep_state import SweepState
from besom.store.files import publish, read_from
from besom.store.folder import SweepFolder
from besom.store.journal import Position, event_at
from besom.store.snapshot.curves import ChunkReader, ChunkWriter, LongCurve, curves_file
from besom.store.snapshot.encoding import RELEASE, decode_state, encode_state

STATE_FILE = "state"


class _Content(Struct):
    """What the journal's hash is of."""

    release: str
    segments: dict[str, int]  # the sizes of the journal's files, whose events it stands for
    curves: dict[int, int]  # the bytes that it needs of each epoch's file of chunks
    state: bytes


class _File(Struct):
    segment: str
    offset: int
    content: bytes


class Snapshot(NamedTuple):
    """A state, and the place of the event that vouches for it. It holds the events before that one."""

    state: SweepState
    position: Position


def read_snapshot(folder: SweepFolder, replay_first: Callable[[int], SweepState]) -> Snapshot | None:
    """Return the folder's snapshot, or None if it has none that can be believed.

    Args:
        folder: The sweep's folder.
        replay_first: Returns the state after so many of the journal's events, for a curve whose chunks are not whole.
    """
    try:
        file = msgspec.msgpack.decode(read_from(folder.snapshot / STATE_FILE), type=_File)
        found = event_at(folder.journal, file.segment, file.offset)
        if found is None or found[0] != Snapshotted(sha256(file.content).hexdigest()):
            return None
        _, position = found
        content = msgspec.msgpack.decode(file.content, type=_Content)
        sizes = {folder.journal / name: size for name, size in content.segments.items()}
        sizes |= {curves_file(folder.snapshot, epoch): size for epoch, size in content.curves.items()}
        if content.release != RELEASE or any(os.path.getsize(path) < size for path, size in sizes.items()):
            return None
        replayed = cache(lambda: replay_first(position.number))
        chunks = ChunkReader(folder.snapshot, lambda trial, metric: replayed().trials[trial].curves[metric])
        with uncollected():
            return Snapshot(decode_state(content.state, chunks), position)
    except (OSError, InputError, ValueError, LookupError, RecursionError, msgspec.DecodeError):
        return None


class SnapshotWriter:
    """Writes the snapshots of one controller.

    Args:
        folder: The sweep's folder.
        epoch: That of the controller's lease.
    """

    def __init__(self, folder: SweepFolder, epoch: int) -> None:
        self._folder = folder
        self._epoch = epoch
        self._records: dict[Curve, LongCurve] = {}

    def write(self, state: SweepState, vouch: Callable[[Snapshotted], tuple[str, int]]) -> None:
        """Save a state, unless the disk or one of its values forbids that. The sweep can do without.

        Args:
            state: The state after all of the journal's events.
            vouch: Writes an event to the journal, durably, and returns its segment and offset.
        """
        try:
            content, needed = self._encode(state)
        except (OSError, OverflowError, UnicodeError):
            return
        segment, offset = vouch(Snapshotted(sha256(content).hexdigest()))
        directory = self._folder.snapshot
        with suppress(OSError):
            publish(directory / STATE_FILE, msgspec.msgpack.encode(_File(segment, offset, content)), durable=False)
            kept = {curves_file(directory, epoch) for epoch in needed}
            for path in directory.glob("[0-9]*.curves"):
                if path < curves_file(directory, self._epoch) and path not in kept:
                    path.unlink()

    def _encode(self, state: SweepState) -> tuple[bytes, dict[int, int]]:
        """Write the new chunks. Return the snapshot's content, and the bytes that it needs of each epoch's file."""
        folder = self._folder
        folder.snapshot.mkdir(exist_ok=True)
        if folder.snapshot.is_symlink():  # in a folder from someone else, it could lead anywhere
            raise NotADirectoryError
        sizes = {int(path.stem): path.stat().st_size for path in folder.snapshot.glob("[0-9]" * 6 + ".curves")}
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(curves_file(folder.snapshot, self._epoch), flags, 0o666), "ab") as file, uncollected():
            chunks = ChunkWriter(file, self._epoch, state.definition, self._records, sizes)
            encoded = encode_state(state, chunks)
            file.flush()
            os.fsync(file.fileno())
        self._records = chunks.records
        for curve in self._records:
            curve.saved = curve.length
        needed: dict[int, int] = {}
        for record in self._records.values():
            for chunk in record.chunks:
                needed[chunk.epoch] = max(needed.get(chunk.epoch, 0), chunk.end)
        segments = {segment.name: segment.stat().st_size for segment in folder.segments()}
        return msgspec.msgpack.encode(_Content(RELEASE, segments, needed, encoded)), needed
