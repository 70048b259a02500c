"""What the readers of all formats have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

Warn = Callable[[str], None]


class Row(NamedTuple):
    """The values that a program logged together, and their step if the file gives one."""

    step: Any
    metrics: dict[str, Any]


class FileReader(Protocol):
    """Reads one file while it grows."""

    def skip_existing(self) -> None:
        """Pass over what the file holds now, which an earlier attempt wrote."""

    def read(self, is_complete: bool = False) -> Iterator[Row]:
        """Yield the new rows. `is_complete` says that the program has ended well, so nothing is half written."""
