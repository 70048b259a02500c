"""Whatever is written to a sweep's files reads back the same."""

import math
from typing import Any

import pytest

from besom.store import codec


@pytest.mark.parametrize(
    "value", [None, "null", 1, 0.5, [], [None], {"null": None}, {"metrics": {"a": math.nan, "b": [-math.inf, None]}}]
)
def test_a_value_reads_back(value):
    assert repr(codec.Decoder(Any).decode(codec.encode(value))) == repr(value)


@pytest.mark.parametrize("name", ["caf\udce9", "\U0010fee9"])
def test_a_file_name_reads_back_whatever_its_bytes(name):
    value = {"files": {name: [name, math.nan]}}
    assert repr(codec.Decoder(Any).decode(codec.encode(value))) == repr(value)
