"""Text with {placeholders}, as in commands and trial names. Substitution is one pass, so values stay text."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from besom.common.errors import InputError, brief

_FIELD = r"[+~]{0,2}[^\W\d][\w.\-/@]*(?::[^\s{}'\",][^\s{}'\"]*|:,\w?)?"
_TOKEN = re.compile(rf"\$\{{[^{{}}]*\}}|\{{\{{(?P<escaped>{_FIELD})\}}\}}|\{{(?P<field>{_FIELD})\}}")
_HUGE_WIDTH = re.compile(r"\d{4}")

MOST_CHARACTERS = 2_000_000  # about the longest command line that Linux takes


class Placeholder(NamedTuple):
    """One {path:format} of a template."""

    path: str
    format: str

    def render(self, value: Any) -> str:
        """Format a value, or raise an InputError if the format does not fit it."""
        if not self.format or value is None:
            return as_text(value)
        try:
            is_text = isinstance(value, list | dict) or (isinstance(value, bool) and not self.format.endswith("d"))
            return format(as_text(value) if is_text else value, self.format)
        except (ValueError, TypeError, OverflowError) as error:
            message = f"{{{self.path}:{self.format}}} cannot format {brief(value)} ({error}); change the format"
            raise InputError(message) from None


def as_text(value: Any) -> str:
    """Return text as it is, and everything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def escaped(text: str) -> str:
    """Return the template that renders as this text."""
    return _TOKEN.sub(lambda token: f"{{{token[0]}}}" if token["field"] else token[0], text)


def within_limit(texts: Iterable[str]) -> list[str]:
    """Collect texts, and raise an InputError as soon as they are too long for a command line."""
    taken = []
    size = 0
    for text in texts:
        size += len(text) + 1
        if size > MOST_CHARACTERS:
            raise InputError(
                f"with the values put in, it is over {MOST_CHARACTERS:,} characters long; pass long values in a file"
            )
        taken.append(text)
    return taken


class Template:
    """Text with placeholders.

    Attributes:
        parts: Its literal texts and its placeholders, in order.
        paths: What the placeholders name.
    """

    def __init__(self, text: str) -> None:
        self.parts: list[str | Placeholder] = []
        end = 0
        for token in _TOKEN.finditer(text):
            self.parts.append(text[end : token.start()])
            if token["field"]:
                path, _, form = token["field"].partition(":")
                if _HUGE_WIDTH.search(form):
                    raise InputError(f"the format of {{{token['field'][:60]}}} is too wide; keep it under 1000")
                self.parts.append(Placeholder(path, form))
            else:
                self.parts.append(f"{{{token['escaped']}}}" if token["escaped"] else token[0])
            end = token.end()
        self.parts = [part for part in (*self.parts, text[end:]) if part]
        self.paths = [part.path for part in self.parts if isinstance(part, Placeholder)]

    def render(self, read: Callable[[str], Any]) -> str:
        """Fill the placeholders in. `read` gives the value at a path."""
        texts = (part if isinstance(part, str) else part.render(read(part.path)) for part in self.parts)
        return "".join(within_limit(texts))
