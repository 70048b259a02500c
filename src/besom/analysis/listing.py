"""The trials as users get them, and a stored copy of that list, which is many times faster to read than the journal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from besom.common.version import __version__
from besom.state.events import Checkpoint
from besom.store.checkpoints import whole_path
from besom.store.files import read_from, replacing
from besom.store.folder import SweepFolder

ScoreValue = float | dict[str, float | None] | None

_CACHE_VERSION = 2  # raise it when the same journal comes to give other records, so that stored ones are passed over
_READ_BYTES = 1 << 20
_LENGTH_BYTES = 8
_REPR_FIELDS = (
    "id",
    "name",
    "state",
    "params",
    "rep",
    "seed",
    "step",
    "metrics",
    "attempts",
    "parent",
    "dir",
    "cell",
    "score",
    "checkpoint",
    "seconds",
    "error",
    "stop",
    "aside",
    "confirmation",
    "feasible",
)


class ListingHeader(Struct):
    """What the trials of a list share.

    Attributes:
        seed_param: The parameter that takes each trial's seed.
        began: When the latest run began.
        warning: A warning that the trials ran different code, or "".
        tags: The sweep's tags.
        codes: The revisions that trials ran, each with its libraries' versions. A trial holds an index into this.
        root: The sweep's folder, if it has one.
        has_bounds: Whether the sweep has `require`.
    """

    seed_param: str | None
    began: float
    warning: str
    tags: list[str]
    codes: list[tuple[str | None, dict[str, str]]]
    root: str | None = None
    has_bounds: bool = False


class TrialResult(Struct, array_like=True, gc=False):
    """One trial: a configuration under one seed, with what it reported.

    Attributes:
        id: The trial's id, which stays the same from run to run.
        name: A readable name, made from the values that vary.
        state: "queued", "running", "paused", "done", "stopped", "diverged" or "failed".
        params: Its parameters, by dotted path.
        rep: Which of its configuration's repetitions it is, from 0.
        seed: Its random seed.
        step: The latest step that it reported, or None if it gave none.
        metrics: The latest value of each metric.
        attempts: How many times it was started, resumed or retried.
        parent: The id of the trial that it was cloned from, if any.
        cell: The values that tell its cell from the others.
        score: The objective by the sweep's `score` rule, or None if it has no value. With several objectives, it is a
            dict by name.
        seconds: How long it ran, over all its attempts.
        error: Why it failed, if it did.
        stop: The "step", "value" and "reason" of the decision, if a schedule stopped it.
        aside: Why an edit of the sweep set it aside, or None if it counts.
        confirmation: Whether it repeats a leading configuration on a fresh seed.
        feasible: Whether its configuration keeps every bound of `require`, as it does if there is none. None if that
            is not known.

    Example:
        ```python
        for trial in besom.load("sweep.toml").trials:
            print(trial.name, trial.state, trial.score)
        ```
    """

    id: str
    name: str
    state: str
    params: dict[str, Any]
    rep: int
    seed: int
    step: float | int | None
    metrics: dict[str, Any]
    attempts: int
    parent: str | None
    cell: dict[str, Any]
    score: ScoreValue
    seconds: float
    error: str | None
    stop: dict[str, Any] | None
    aside: str | None
    confirmation: bool
    _dir: str
    _checkpoint: Checkpoint | None
    _code: int
    _heading: Any = None
    feasible: bool | None = True

    @property
    def dir(self) -> Path | None:
        """The trial's folder, or None if the sweep has no folder."""
        return Path(self._heading.root, self._dir) if self._heading.root else None

    @property
    def checkpoint(self) -> Path | None:
        """The checkpoint of the report that earned the score, if one was saved there and is whole."""
        if not (self._heading.root and self._checkpoint):
            return None
        return whole_path(Path(self._heading.root), self._checkpoint)

    @property
    def tags(self) -> list[str]:
        """The sweep's tags."""
        return list(self._heading.tags)

    @property
    def revision(self) -> str | None:
        """The git commit that it ran, with a hash of any uncommitted edits."""
        return self._heading.codes[self._code][0]  # type: ignore[no-any-return]

    @property
    def versions(self) -> dict[str, str]:
        """The versions of the libraries that its module imports, by name."""
        return dict(self._heading.codes[self._code][1])

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in _REPR_FIELDS)
        return f"TrialResult({fields})"


def plain_row(trial: TrialResult) -> dict[str, Any]:
    """Return a trial's public fields, with paths as text. It avoids the properties, which are slow for many trials."""
    heading = trial._heading
    checkpoint = trial.checkpoint if trial._checkpoint else None
    revision, versions = heading.codes[trial._code]
    return {
        "id": trial.id,
        "name": trial.name,
        "state": trial.state,
        "params": trial.params,
        "rep": trial.rep,
        "seed": trial.seed,
        "step": trial.step,
        "metrics": trial.metrics,
        "attempts": trial.attempts,
        "parent": trial.parent,
        "dir": f"{heading.root}/{trial._dir}" if heading.root else None,
        "cell": trial.cell,
        "score": trial.score,
        "checkpoint": str(checkpoint) if checkpoint else None,
        "seconds": trial.seconds,
        "error": trial.error,
        "stop": trial.stop,
        "aside": trial.aside,
        "confirmation": trial.confirmation,
        "feasible": trial.feasible,
        "tags": heading.tags,
        "revision": revision,
        "versions": versions,
    }


class Listing(Struct):
    """A list of trials, with what they share."""

    heading: ListingHeader
    trials: list[TrialResult]

    def __post_init__(self) -> None:
        for trial in self.trials:
            trial._heading = self.heading


class _Trailer(Struct):
    """The last part of results.cache. Before it stand lists of trials, then the heading, each after its length."""

    release: str
    journal: list[tuple[str, int]]  # the checksum of each segment
    checksum: int  # of the other parts


def _release() -> str:
    return " ".join((__version__, str(_CACHE_VERSION), *TrialResult.__struct_fields__))


def _checksum(parts: Iterable[bytes | memoryview]) -> int:
    total = 0
    for part in parts:
        total = crc32(part, total)
    return total


def _file_checksum(file: Path) -> int:
    with file.open("rb") as stream:
        return _checksum(iter(lambda: stream.read(_READ_BYTES), b""))


def journal_checksums(segments: list[Path]) -> list[tuple[str, int]]:
    """Return the name and the checksum of each of the journal's files."""
    return [(segment.name, _file_checksum(segment)) for segment in segments]


def store(
    path: Path, heading: ListingHeader, batches: Iterable[list[TrialResult]], journal: list[tuple[str, int]]
) -> None:
    """Write results.cache a batch at a time, unless some value cannot be stored, such as an integer beyond 64 bits.

    Args:
        path: The file.
        heading: What the trials share. It is written after them, since making the batches may add to it.
        batches: The trials, some at a time.
        journal: The `journal_checksums` of the files that the trials come from.
    """
    checksum = 0
    with suppress(OverflowError, UnicodeError), replacing(path, durable=False) as scratch, scratch.open("wb") as file:
        for part in map(msgspec.msgpack.encode, chain(batches, [heading])):
            checksum = crc32(part, checksum)
            file.write(_length_prefixed(part))
        file.write(_length_prefixed(msgspec.msgpack.encode(_Trailer(_release(), journal, checksum))))


def _length_prefixed(part: bytes) -> bytes:
    return len(part).to_bytes(_LENGTH_BYTES) + part


def _split_parts(content: bytes) -> Iterator[memoryview]:
    rest = memoryview(content)
    while length := int.from_bytes(rest[:_LENGTH_BYTES]):
        end = _LENGTH_BYTES + length
        yield rest[_LENGTH_BYTES:end]
        rest = rest[end:]


def _is_safe(heading: ListingHeader, trials: list[TrialResult]) -> bool:
    """Whoever sent the folder can have made the checksums fit, so it is held to what replay would allow."""
    paths = "\0".join([trial._dir for trial in trials])  # a Checkpoint checks its own
    parts = f"\0{paths}\0".replace("/", "\0")  # an absolute path begins with an empty one
    inside = "\0\0" not in parts and "\0..\0" not in parts
    return inside and {trial._code for trial in trials} <= set(range(len(heading.codes)))


def stored(folder: SweepFolder, segments: Mapping[Path, bytes]) -> Listing | None:
    """Return the listing in results.cache, if it is whole and this release made it from exactly these segments.

    Args:
        folder: The sweep's folder.
        segments: The content of each of the journal's files.
    """
    journal = [(segment.name, crc32(content)) for segment, content in segments.items()]
    try:
        *parts, last = _split_parts(read_from(folder.listing))
        if msgspec.msgpack.decode(last, type=_Trailer) != _Trailer(_release(), journal, _checksum(parts)):
            return None
        heading = msgspec.msgpack.decode(parts[-1], type=ListingHeader)
        decoder = msgspec.msgpack.Decoder(list[TrialResult])
        trials = [trial for part in parts[:-1] for trial in decoder.decode(part)]
    except (OSError, ValueError, msgspec.DecodeError, RecursionError, IndexError):
        return None
    if not _is_safe(heading, trials):
        return None
    heading.root = str(folder.root)
    return Listing(heading, trials)
