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

STATES = ("done", "stopped", "diverged", "failed", "running", "paused", "queued")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Users' text must not drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str) -> None:
    """Progress and warnings go to standard error, which may have closed with its terminal."""
    try:
        print(printable(text), file=sys.stderr, flush=True)
    except OSError:
        return


def short(value: Any, digits: int = 4) -> str:
    if isinstance(value, float):
        whole = math.isfinite(value) and 10**digits <= abs(value) < 1e7
        return f"{value:.0f}" if whole else f"{value:.{digits}g}"
    return printable(as_text(value)).replace("\n", "\\n").replace("\t", " ")


def assignments(values: Mapping[str, Any], digits: int = 6) -> str:
    return " ".join(f"{short(name)}={short(value, digits)}" for name, value in values.items())


def counts_text(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[state]:,} {state}" for state in STATES if counts[state] > 0) or "no trials"


def shown_path(path: Path) -> str:
    """As short as it can be, and ready to paste into a shell."""
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def open_end(budget: object) -> str:
    """What ends a search that has no number of samples."""
    return "until the budget is spent" if budget else "until stopped"
