"""Whatever a command prints, what is recorded is what it reported, and the rest is passed over."""

import json
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from besom.runner.output import Lines, OutputReader
from besom.state.attempts import Job, Objective
from besom.store.attempt_files import AttemptReader, RecordWriter
from fuzz.caps import examples
from fuzz.mutations import changed_bytes, changed_trees

REPORT = {"step": 3, "loss": 0.41, "val": {"accuracy": 0.9}, "note": "nan .5", "sizes": [1, 2]}
LINE = b"besom: " + json.dumps(REPORT).encode()
PATTERNS = {"step": r"epoch (\d+)", "loss": r"loss=(\S+)"}
LAST = b'\nbesom: {"step": 9, "loss": 1}\n'


def reports(output, patterns=None, chunk=1 << 16):
    """The step and metrics of each, as they are read back from the attempt's file."""
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/attempt.jsonl"
        job = Job("id", "name", 1, 0, 0, {}, folder, folder, file, [Objective("loss")], patterns=patterns or {})
        writer = RecordWriter(file, create=True)
        lines = Lines(OutputReader(job, writer, lambda warning: None).take)
        for start in range(0, len(output) + chunk, chunk):
            lines.feed(output[start : start + chunk])
        writer.close()
        return [(report.step, report.metrics) for report in AttemptReader(file).read()]


@examples(80)
@given(
    st.dictionaries(
        st.text(min_size=1).filter(lambda name: name not in ("step", "checkpoint")),
        st.floats(allow_nan=False) | st.integers(-(2**63), 2**63) | st.text() | st.booleans(),
        min_size=1,
    ),
    st.booleans(),
    st.integers(1, 50),
)
def test_a_report_arrives_whole_however_it_is_cut(capped, metrics, ascii_only, chunk):
    line = "besom: " + json.dumps(metrics, ensure_ascii=ascii_only)
    assert capped(reports, line.encode(), None, chunk) == [(1, metrics)]


@examples(150)
@given(
    changed_bytes(LINE)
    | changed_bytes(b"epoch 3: loss=tensor(0.41),")
    | changed_trees(REPORT, [*REPORT, "checkpoint"]).map(lambda report: b"besom: " + json.dumps(report).encode())
)
def test_a_changed_line_does_not_harm_the_next(capped, line):
    assert capped(reports, line + LAST, PATTERNS)[-1] == (9, {"loss": 1})


HUGE = {
    "no end": lambda: b'besom: {"loss": "' + b"x" * 50_000_000,
    "brackets": lambda: b'besom: {"loss": ' + b"[" * 400_000 + b"]" * 400_000 + b"}",
    "tables": lambda: b"besom: " + b'{"a":' * 900 + b"1" + b"}" * 900,
    "long names": lambda: b'besom: {"%b": {%b}}' % (b"a" * 400_000, b",".join(b'"%d":1' % n for n in range(50_000))),
    "quotes": lambda: b'besom: {"' + b'\\"' * 400_000,
    "digits": lambda: b'besom: {"loss": ' + b"9" * 900_000 + b"}",
    "digits for a pattern": lambda: b"epoch " + b"9" * 4000 + b" loss=" + b"9" * 90_000,
    "prefixes": lambda: b"besom:" * 150_000,
    "spaces": lambda: b"besom: " + b" " * 900_000,
    "colours": lambda: b"besom:" + b"\x1b[1;" * 200_000,
    "a long checkpoint": lambda: b'besom: {"checkpoint": "' + b"a/" * 400_000 + b'"}',
}


def last_after(name):
    return reports(HUGE[name]() + LAST, PATTERNS)[-1]


@pytest.mark.parametrize("name", HUGE)
def test_a_huge_line_does_not_harm_the_next(capped, name):
    assert capped(last_after, name) == (9, {"loss": 1})
