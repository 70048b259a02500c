"""Errors that a user can mend, and a collector that reports them all at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

MOST_PROBLEMS_SHOWN = 50


class BesomError(Exception):
    """Something that besom cannot do. Its message is complete without a traceback."""


class InputError(BesomError, ValueError):
    """Bad input, found before anything ran. It is a BesomError and a ValueError.

    Args:
        message: What is wrong, and what to do about it.
        key: The key of the sweep, or the flag, that is wrong.
        source: The file that it stands in.

    Attributes:
        problems: A key and a message for each thing that is wrong.
        source: The file that they stand in.
    """

    def __init__(self, message: str, key: str = "", source: str = "") -> None:
        super().__init__(message)
        self.problems = [(key, message)]
        self.source = source

    def __str__(self) -> str:
        lines = [": ".join(filter(None, (self.source, *problem))) for problem in self.problems[:MOST_PROBLEMS_SHOWN]]
        if len(self.problems) > MOST_PROBLEMS_SHOWN:
            lines.append(f"... and {len(self.problems) - MOST_PROBLEMS_SHOWN} more")
        return "\n".join(lines)


class Problems:
    """Gathers the distinct problems of one input."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], None] = {}

    def __len__(self) -> int:
        return len(self._found)

    def add(self, key: str, message: str) -> None:
        """Note a problem with a key."""
        self._found[key, message] = None

    @contextmanager
    def at(self, key: str = "") -> Iterator[None]:
        """Collect an InputError raised in the block; problems that name no key get this one."""
        try:
            yield
        except InputError as error:
            for inner, message in error.problems:
                self.add(": ".join(filter(None, (error.source, inner or key))), message)

    def raise_any(self) -> None:
        """Raise one InputError with all the problems, if there are any."""
        if self._found:
            error = InputError("")
            error.problems = list(self._found)
            raise error


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Name the file in an InputError raised in the block."""
    try:
        yield
    except InputError as error:
        error.source = error.source or source
        raise


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the known name that is most like `name`, if any is alike enough."""
    import difflib

    folded = {option.casefold(): option for option in known}
    matches = difflib.get_close_matches(name[:200].casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a remedy for an unknown name: the nearest known one, or else the list of them."""
    options = list(known)
    if match := nearest(name, options):
        return f"did you mean {match!r}?"
    if not options:
        return "remove it"
    return "use one of: " + ", ".join(options[:40]) + (", ..." if len(options) > 40 else "")


def brief(value: object, width: int = 60) -> str:
    """Return a value's repr, cut short enough for a message."""
    text = repr(value)
    return text if len(text) <= width else text[: width - 3] + "..."
