"""Values and facts as short, safe text for a terminal."""

from __future__ import annotations

import math
import re
import shlex
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from besom.binding.templates import as_text

#: A trial's states, in the order in which they are shown.
STATES = ("done", "stopped", "diverged", "failed", "running", "paused", "queued")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Return text with its control characters spelt out, since users' text must not drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str) -> None:
    """Print progress or a warning to standard error, which may have closed with its terminal."""
    try:
        print(printable(text), file=sys.stderr, flush=True)
    except OSError:
        return


def short_text(value: Any, digits: int = 4) -> str:
    """Return a value as one printable line, with a float rounded to `digits` significant digits."""
    if isinstance(value, float):
        is_large = math.isfinite(value) and 10**digits <= abs(value) < 1e7
        return f"{value:.0f}" if is_large else f"{value:.{digits}g}"
    return printable(as_text(value)).replace("\n", "\\n").replace("\t", " ")


def assignments(values: Mapping[str, Any], digits: int = 6) -> str:
    """Return values as "name=value name=value"."""
    return " ".join(f"{short_text(name)}={short_text(value, digits)}" for name, value in values.items())


def counts_text(counts: Counter[str]) -> str:
    """Return the numbers of trials by state, such as "3 done, 1 failed"."""
    return ", ".join(f"{counts[state]:,} {state}" for state in STATES if counts[state] > 0) or "no trials"


def shown_path(path: Path) -> str:
    """Return a path as short as it can be, and ready to paste into a shell."""
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def open_end(budget: object) -> str:
    """Return the words for what ends a search that has no number of samples."""
    return "until the budget is spent" if budget else "until stopped"
