"""The layout of a sweep folder, and its format version."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from besom.common.errors import InputError
from besom.common.paths import typed_path
from besom.store.files import publish, read_from, sync

if TYPE_CHECKING:
    from besom.state.trials import Trial

#: The newest format that this release reads. A folder begins in format 1, which earlier releases open too, and gets
#: a later one only when it comes to hold something that they would misread.
FORMAT = 4
_FIRST_FORMAT = 1
MARKER = "besom.json"


def segments_in(journal: Path) -> list[Path]:
    """Return the segments of the journal in a folder, in order."""
    segments = sorted(journal.glob("[0-9]*.events"))
    for segment in segments:
        if not segment.is_file():
            raise InputError("it is not a regular file; restore the journal from a backup", source=str(segment))
    return segments


class SweepFolder:
    """The paths in a sweep's folder, which need not exist yet."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = typed_path(root).resolve()
        self.journal = self.root / "journal"
        self.database = self.root / "results.db"
        self.listing = self.root / "results.cache"
        self.report = self.root / "report.html"
        self.snapshot = self.root / "snapshot"
        self.controller_log = self.root / "controller.log"

    def exists(self) -> bool:
        """Return whether a sweep is here. Raises InputError for one that this release cannot read."""
        return self._read_format() is not None

    def _read_format(self) -> int | None:
        marker = self.root / MARKER
        try:
            found = msgspec.json.decode(read_from(marker).removeprefix(b"\xef\xbb\xbf"))["format"]
            newer = found > FORMAT
            found = int(found)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise InputError(f"cannot be read ({error.strerror}); check its permissions", source=str(marker)) from None
        except (msgspec.DecodeError, ValueError, LookupError, TypeError, RecursionError, OverflowError):
            message = f'is damaged; if this release wrote the folder, its whole content is {{"format": {FORMAT}}}'
            raise InputError(message, source=str(marker)) from None
        if newer:
            message = f"written by a newer besom (folder format {found}; this one reads up to {FORMAT}); upgrade besom"
            raise InputError(message, source=str(self.root))
        return found

    def require(self) -> None:
        """Raise InputError unless a sweep is here."""
        if not self.exists():
            inside = sorted(marker.parent for marker in self.root.glob(f"*/{MARKER}"))
            remedy = f"did you mean {inside[0]}?" if inside else "name a folder that `besom run` wrote, or its file"
            raise InputError(f"no sweep has run here; {remedy}", source=str(self.root))

    def create(self) -> None:
        """Make it a sweep folder, if it is none yet. Raises InputError if it cannot be one."""
        taken = [name for name in ("journal", "attempts", "trials", "results.db") if (self.root / name).exists()]
        found = self.exists()
        if taken and not found:
            message = f"holds {taken[0]!r} but no {MARKER}, so it is no sweep folder; choose another with --dir"
            raise InputError(message, source=str(self.root))
        try:
            if not found:
                self.root.mkdir(parents=True, exist_ok=True)
                self._write_marker(_FIRST_FORMAT)
            self.journal.mkdir(exist_ok=True)
        except OSError as error:
            message = f"cannot be made a sweep folder ({error.strerror}); choose another with --dir"
            raise InputError(message, source=str(self.root)) from None

    def raise_format(self, format: int) -> None:
        """Give the folder at least this format, before something is stored that an earlier release would misread."""
        if (self._read_format() or _FIRST_FORMAT) < format:
            self._write_marker(format)
        sync(self.root)

    def _write_marker(self, format: int) -> None:
        publish(self.root / MARKER, b'{"format": %d}\n' % format)

    def segments(self) -> list[Path]:
        """Return the journal's segments, in order."""
        return segments_in(self.journal)

    def trial_dir(self, trial: Trial) -> Path:
        """Return the trial's own folder."""
        return self.root / trial.path

    def mark_trial_files_changed(self) -> None:
        """Tell the readers that stay open, through `trial_files_stamp`, of a change for which there is no event."""
        with suppress(OSError):
            os.utime(self.root / "trials", follow_symlinks=False)  # which works on a full disk too

    def trial_files_stamp(self) -> int | None:
        """Return a number that changes with `mark_trial_files_changed`, and seldom otherwise."""
        try:
            return (self.root / "trials").lstat().st_mtime_ns
        except OSError:
            return None

    def attempt_file(self, trial: Trial) -> str:
        """The report file of the trial's latest attempt. It is outside the trial's folder, which is the user's."""
        return f"{self.root}/attempts/{trial.shard}/{trial.id}.{trial.launches}.jsonl"
