"""Canonical text and stable hashes of plain values. Seeds and ids depend on them, so they never change."""

from __future__ import annotations

import json
import re
from _blake2 import blake2b  # hashlib's, without loading OpenSSL into every trial
from json.encoder import encode_basestring_ascii as _quoted
from typing import Any

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode
_WHOLE_FLOAT = re.compile(r"\.0\b|e\+")


def _whole_floats_as_ints(value: Any) -> Any:
    if isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, dict):
        return {key: _whole_floats_as_ints(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_whole_floats_as_ints, value))
    return value


def canonical(value: Any) -> str:
    """Return text that is equal for equal values: key order is ignored, 1 is 1.0, and true is not 1."""
    return _encode(_whole_floats_as_ints(value))


def exact_text(value: Any) -> str:
    """Return text as `canonical` does, but in which 1 is not 1.0. To scikit-learn, one is a count and one a share."""
    return _encode(value)


def canonical_of_text(text: str) -> str:
    """Return a value's `canonical` text, given its `exact_text`."""
    return canonical(json.loads(text)) if _WHOLE_FLOAT.search(text) else text


def fingerprint(text: str) -> int:
    """Return 128 bits that stand for a text: enough that no two texts will ever share them."""
    return int.from_bytes(blake2b(text.encode(), digest_size=16).digest())


def digest(*parts: Any) -> int:
    """Return 64 well-mixed bits that depend only on the parts."""
    # This gives canonical(parts), but is quicker for the usual parts.
    texts = []
    for part in parts:
        if type(part) is str:
            texts.append(_quoted(part))
        elif type(part) is int:
            texts.append(str(part))
        else:
            texts.append(canonical(part))
    text = f"[{','.join(texts)}]"
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())


def unit_hash(*parts: Any) -> float:
    """Return a uniform number in [0, 1) that depends only on the parts."""
    return (digest(*parts) >> 11) / 2**53
