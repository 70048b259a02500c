"""Durations and sizes, as people write and read them."""

from __future__ import annotations

import re
from typing import TypeVar

from besom.common.errors import InputError, brief
from besom.common.trees import is_number

MaybeStep = TypeVar("MaybeStep", float, float | None)

_NUMBER = r"(\d{1,12}(?:\.\d{1,12})?)"
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    "ms": 0.001,
}
_SIZE_PREFIXES = "KMGT"


def parse_seconds(value: object) -> float:
    """Return the seconds in a number, "90m", "1h30m" or "01:30:00"."""
    text = str(value).strip().lower()
    seconds = 0.0
    if is_number(value) or re.fullmatch(_NUMBER, text):
        seconds = float(text)
    elif clock := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,6}):(\d\d?):(\d\d)", text):
        seconds = sum(int(part or 0) * unit for part, unit in zip(clock.groups(), (86400, 3600, 60, 1), strict=True))
    elif re.fullmatch(rf"(?:{_NUMBER}\s*[a-z]+\s*){{1,5}}", text):
        parts = re.findall(rf"{_NUMBER}\s*([a-z]+)", text)
        if all(unit in _SECONDS for _, unit in parts):
            seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if not 0 < seconds < 1e10:
        raise InputError(f'{brief(value)} is not a length of time; write one such as "30s", "90m", "1h30m" or "2d"')
    return seconds


def parse_bytes(value: object) -> int:
    """Return the bytes in "8GB", "8G" or "8GiB", which all mean 8 × 1024³, as they do to Slurm."""
    match = re.fullmatch(rf"{_NUMBER}\s*([{_SIZE_PREFIXES}])I?B?", str(value).strip().upper())
    if not match or not float(match[1]):
        raise InputError(f'{brief(value)} is not a size; write one with its unit, such as "512MB" or "8GB"')
    return int(float(match[1]) * 1024 ** (_SIZE_PREFIXES.index(match[2]) + 1))


def show_seconds(seconds: float) -> str:
    """Return a duration as short text, such as "1h05m"."""
    if seconds < 60:
        return f"{seconds:.2g}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02d}s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02d}m" if hours < 48 else f"{hours // 24}d{hours % 24:02d}h"


def show_bytes(size: float) -> str:
    """Return a size as short text, such as "1.5GB"."""
    power = min(max((int(size).bit_length() - 1) // 10, 1), len(_SIZE_PREFIXES))
    return f"{size / 1024**power:.4g}{_SIZE_PREFIXES[power - 1]}B"


def tidy(step: MaybeStep) -> MaybeStep:
    """Return a whole step as an int."""
    return int(step) if step is not None and step == int(step) else step


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 trial" or "1,200 trials"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
