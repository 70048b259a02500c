"""JSON as besom's files hold it. It stays valid JSON: infinity is written 1e999, and NaN 0e999.

JSON cannot hold the bytes of a file name that is not UTF-8. They are written as private-use characters, in a text that
begins with a space.
"""

from __future__ import annotations

import math
from typing import Any

import msgspec

from besom.state.attempts import CorrectedOutcome, Outcome, Report

_NAN = b"0e999"
_CONTAINERS = (dict, list, tuple)
_TO_PRIVATE_USE = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}  # for Python's surrogate escapes
_FROM_PRIVATE_USE = {stand_in: escape for escape, stand_in in _TO_PRIVATE_USE.items()}
_ESCAPED_PREFIX = b" "
_DISPLAY_ONLY = (Report, Outcome, CorrectedOutcome)  # their text names no file to open, and has to be fit to print
_encode = msgspec.json.Encoder().encode


def encode(value: Any) -> bytes:
    """Return a value as JSON that `Decoder` reads back, even with NaN, infinities and file names that are not UTF-8."""
    try:
        text = _encode(value)
        if b"null" not in text or not _has_non_finite([msgspec.to_builtins(value)]):
            return text
    except UnicodeEncodeError:
        if not isinstance(value, _DISPLAY_ONLY):
            return _ESCAPED_PREFIX + _encode(_encodable(_translated(msgspec.to_builtins(value), _TO_PRIVATE_USE), 0))
    return _encode(_encodable(msgspec.to_builtins(value), 0))


def _has_non_finite(value: Any) -> bool:
    """Whether it holds NaN or infinity, which msgspec writes as null."""
    for item in value.values() if type(value) is dict else value:
        kind = type(item)
        if kind is float:
            if not math.isfinite(item):
                return True
        elif kind in _CONTAINERS and _has_non_finite(item):
            return True
    return False


def _encodable(value: Any, depth: int) -> Any:
    if isinstance(value, dict):
        return {_encodable(key, depth): _encodable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encodable(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value) and depth > 1:  # a record's own fields take null
        if math.isnan(value):
            return msgspec.Raw(_NAN)
        return msgspec.Raw(b"1e999" if value > 0 else b"-1e999")
    if isinstance(value, str) and not value.isascii():
        return value.encode(errors="replace").decode()  # lone surrogates
    return value


def _translated(value: Any, table: dict[int, int]) -> Any:
    if isinstance(value, dict):
        return {_translated(key, table): _translated(item, table) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_translated(item, table) for item in value]
    return value.translate(table) if isinstance(value, str) else value


def _float(text: str) -> float:
    return math.nan if text.encode() == _NAN else float(text)


class Decoder:
    """Reads what `encode` wrote, as a value of the type `kind`."""

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._decode_finite = msgspec.json.Decoder(kind).decode
        self._decode_non_finite = msgspec.json.Decoder(kind, float_hook=_float).decode

    def decode(self, data: bytes) -> Any:
        """Return the value of one line. Raises msgspec.DecodeError if the line is not of the type."""
        value = self._decode_non_finite(data) if b"e999" in data else self._decode_finite(data)
        if data[:1] == _ESCAPED_PREFIX:
            return msgspec.convert(
                _translated(msgspec.to_builtins(value), _FROM_PRIVATE_USE), self._kind, str_keys=True
            )
        return value
