"""The trials as users get them, and a stored copy of that list, which is many times faster to read than the journal."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from besom import __version__
from besom.state.events import Checkpoint
from besom.store.checkpoints import whole_path
from besom.store.files import publish, read_from
from besom.store.folder import SweepFolder

ScoreValue = float | dict[str, float | None] | None

_RULES = 2  # raise it when the same journal comes to give other records, so that stored ones are passed over
_READ_BYTES = 1 << 20
_FIELDS = (
    *("id", "name", "state", "params", "rep", "seed", "step", "metrics", "attempts", "parent", "dir", "cell", "score"),
    *("checkpoint", "seconds", "error", "stop", "aside", "confirmation", "tags", "revision", "versions"),
)


class ListingHeader(Struct):
    """What the trials of a list share."""

    seed_param: str | None
    began: float  # the latest run
    warning: str
    tags: list[str]
    codes: list[tuple[str | None, dict[str, str]]]  # revisions, with their libraries' versions
    root: str | None = None


class TrialResult(Struct, array_like=True, gc=False):
    id: str
    name: str
    state: str
    params: dict[str, Any]
    rep: int
    seed: int
    step: float | int | None
    metrics: dict[str, Any]  # the latest value of each
    attempts: int
    parent: str | None
    cell: dict[str, Any]
    score: ScoreValue
    seconds: float
    error: str | None
    stop: dict[str, Any] | None  # step, value and reason
    aside: str | None
    confirmation: bool
    _dir: str
    _checkpoint: Checkpoint | None
    _code: int
    _heading: Any = None

    @property
    def dir(self) -> Path | None:
        return Path(self._heading.root, self._dir) if self._heading.root else None

    @property
    def checkpoint(self) -> Path | None:
        return (
            whole_path(Path(self._heading.root), self._checkpoint) if self._heading.root and self._checkpoint else None
        )

    @property
    def tags(self) -> list[str]:
        return list(self._heading.tags)

    @property
    def revision(self) -> str | None:
        return self._heading.codes[self._code][0]  # type: ignore[no-any-return]

    @property
    def versions(self) -> dict[str, str]:
        return dict(self._heading.codes[self._code][1])

    def __repr__(self) -> str:
        return f"TrialResult({', '.join(f'{name}={getattr(self, name)!r}' for name in _FIELDS[:-3])})"


def plain_row(trial: TrialResult) -> dict[str, Any]:
    """Its public fields, with paths as text."""
    heading = trial._heading
    checkpoint = trial._checkpoint and trial.checkpoint
    values = (
        *(trial.id, trial.name, trial.state, trial.params, trial.rep, trial.seed, trial.step, trial.metrics),
        *(trial.attempts, trial.parent, heading.root and f"{heading.root}/{trial._dir}", trial.cell, trial.score),
        *(checkpoint and str(checkpoint), trial.seconds, trial.error, trial.stop),
        *(trial.aside, trial.confirmation, heading.tags, *heading.codes[trial._code]),
    )
    return dict(zip(_FIELDS, values, strict=True))


class Listing(Struct):
    heading: ListingHeader
    trials: list[TrialResult]

    def __post_init__(self) -> None:
        for trial in self.trials:
            trial._heading = self.heading


class _Stored(Struct):
    release: str
    journal: list[tuple[str, int]]  # the checksum of each segment
    checksum: int
    parts: list[bytes]  # lists of trials, then the heading


def _release() -> str:
    return " ".join((__version__, str(_RULES), *TrialResult.__struct_fields__))


def _checksum(parts: Iterable[bytes]) -> int:
    total = 0
    for part in parts:
        total = crc32(part, total)
    return total


def _checksum_of(file: Path) -> int:
    with file.open("rb") as stream:
        return _checksum(iter(lambda: stream.read(_READ_BYTES), b""))


def pack(heading: ListingHeader, batches: Iterable[list[TrialResult]], segments: list[Path]) -> bytes | None:
    """None if some value cannot be stored, such as an integer beyond 64 bits."""
    try:
        parts = [*map(msgspec.msgpack.encode, batches), msgspec.msgpack.encode(heading)]
    except (OverflowError, UnicodeError):
        return None
    journal = [(segment.name, _checksum_of(segment)) for segment in segments]
    return msgspec.msgpack.encode(_Stored(_release(), journal, _checksum(parts), parts))


def store(folder: SweepFolder, packed: bytes) -> None:
    publish(folder.listing, packed, durable=False)


def _is_sound(heading: ListingHeader, trials: list[TrialResult]) -> bool:
    """Whoever sent the folder can have made the checksums fit, so it is held to what replay would allow."""
    paths = "\0".join([trial._dir for trial in trials])  # a Checkpoint checks its own
    parts = f"\0{paths}\0".replace("/", "\0")  # an absolute path begins with an empty one
    inside = "\0\0" not in parts and "\0..\0" not in parts
    return inside and {trial._code for trial in trials} <= set(range(len(heading.codes)))


def stored(folder: SweepFolder, segments: Mapping[Path, bytes]) -> Listing | None:
    """If it is whole, and was made from exactly these segments by this release."""
    journal = [(segment.name, crc32(content)) for segment, content in segments.items()]
    try:
        found = msgspec.msgpack.decode(read_from(folder.listing), type=_Stored)
        if (found.release, found.journal, found.checksum) != (_release(), journal, _checksum(found.parts)):
            return None
        heading, decoder = (
            msgspec.msgpack.decode(found.parts[-1], type=ListingHeader),
            msgspec.msgpack.Decoder(list[TrialResult]),
        )
        trials = [trial for part in found.parts[:-1] for trial in decoder.decode(part)]
    except (OSError, ValueError, msgspec.DecodeError, RecursionError, IndexError):
        return None
    if not _is_sound(heading, trials):
        return None
    heading.root = str(folder.root)
    return Listing(heading, trials)
