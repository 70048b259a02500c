"""A damaged or senseless sweep folder is read rightly, or refused with the place of the fault."""

import json
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import ANY
from zlib import crc32

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzz.caps import examples
from fuzz.mutations import changed_bytes, changed_trees, places
from support import REPOSITORY, Project

SOUND = REPOSITORY / "tests/store/formats/1/folder"
FIRST, SECOND = "journal/000001.events", "journal/000002.events"
LINES = [line for name in (FIRST, SECOND) for line in (SOUND / name).read_bytes().splitlines()]
EVENTS = [json.loads(line.split(b" ", 2)[2]) for line in LINES]
WORDS = sorted(
    {word for holder, key in places(EVENTS) for word in (key, holder[key]) if isinstance(word, str)}
    | {"parent", "origin", "confirms", "placements", "trial_placements", "aside", "returned", "waiting", "seed_param"}
)
ATTEMPT = "attempts/000/gzy4shf6.1.jsonl"
RECORDS = [json.loads(line) for line in (SOUND / ATTEMPT).read_bytes().splitlines() if line]
LAUNCHED = 1 + next(index for index, event in enumerate(EVENTS) if event["type"] == "launched")
READINGS = ["status", "results --all", "results --format json", "results --format csv", "results --curves", "logs"]
READINGS += ["best", "best --json", "report"]


def as_json(value):
    return json.dumps(value).replace("Infinity", "1e999").replace("NaN", "0e999").encode()


def journal_line(number, event):
    body = b"%d %b" % (number, as_json(event))
    return b"%08x %b\n" % (crc32(body), body)


def journal(events):
    """The files of a journal of these events, with right numbers and checksums."""
    return {FIRST: b"".join(journal_line(number, event) for number, event in enumerate(events)), SECOND: b""}


@contextmanager
def folder_with(files, sound=SOUND):
    with tempfile.TemporaryDirectory() as root:
        project = Project(root)
        shutil.copytree(sound, project.folder)
        for name, data in files.items():
            (project.folder / name).parent.mkdir(exist_ok=True)
            (project.folder / name).unlink(missing_ok=True)
            if isinstance(data, Path):
                (project.folder / name).symlink_to(data)
            else:
                (project.folder / name).write_bytes(data)
        yield project


def read(files, readings=tuple(READINGS), sound=SOUND):
    """The output of each command, none of which may end in a traceback."""
    with folder_with(files, sound) as project:
        outputs = [project.besom(*reading.split(), project.folder, expect=ANY) for reading in readings]
        return [output._replace(out=output.out.replace(str(project.folder), "DIR")) for output in outputs]


def assert_read_or_refused(outputs):
    for output in outputs:
        assert output.code == 0 or (output.code == 2 and "error: " in output.err and "sweep" in output.err), output


@examples(30)
@given(st.sampled_from([FIRST, SECOND]), st.data())
def test_damaged_bytes_are_never_passed_over(capped, name, data):
    sound = (SOUND / name).read_bytes()
    damaged = data.draw(changed_bytes(sound))
    [output] = capped(read, {name: damaged}, ["results --format json"])
    if output.code:
        assert output.code == 2 and ".events: line " in output.err
        return
    # What is accepted must be what a torn end would leave: the events up to the first line that has changed.
    lines = [line.rstrip(b"\r") for line in damaged.split(b"\n")]
    whole = next((index for index, line in enumerate(sound.splitlines()) if [line] != lines[index : index + 1]), None)
    kept = b"".join(sound.splitlines(keepends=True)[:whole])
    assert not set(sound.splitlines()[len(kept.splitlines()) :]) & set(lines)
    [torn] = capped(read, {name: kept}, ["results --format json"])
    assert [trial["id"] for trial in output.json()] == [trial["id"] for trial in torn.json()]


@st.composite
def senseless_events(draw):
    events = list(EVENTS)
    kind = draw(st.sampled_from(sorted({event["type"] for event in events})))
    index = draw(st.sampled_from([index for index, event in enumerate(events) if event["type"] == kind]))
    match draw(st.sampled_from(["change", "change", "change", "drop", "repeat", "move"])):
        case "change":
            events[index] = draw(changed_trees(events[index], WORDS))
        case "drop":
            del events[index]
        case way:
            events.insert(draw(st.integers(0, len(events) - 1)), events.pop(index) if way == "move" else events[index])
    return events[: draw(st.sampled_from([len(events), index + 1]))]


@examples(30)
@given(senseless_events().map(journal))
def test_senseless_events_with_right_checksums(capped, files):
    assert_read_or_refused(capped(read, files))


@pytest.mark.parametrize(
    "event",
    [
        {"type": "reported", "trial": "nobody", "time": 0, "step": 1, "metrics": {}},
        {"type": "held", "configuration": 99},
        {"type": "held", "configuration": -1},
        {"type": "configured", "configuration": 7, "cell": {}, "params": {}},
        {"type": "trial", "trial": "gzy4shf6", "configuration": 0, "rep": 0, "seed": 0, "name": "twice"},
        {"type": "trial", "trial": "../../..", "configuration": 0, "rep": 2, "seed": 0, "name": "x"},
        {"type": "saved", "trial": "gzy4shf6", "checkpoint": {"path": "../../elsewhere", "step": 1}},
        {"type": "saved", "trial": "gzy4shf6", "checkpoint": {"path": "/elsewhere", "step": 1}},
    ],
    ids=str,
)
def test_an_event_that_cannot_have_happened_is_refused_by_its_line(capped, event):
    [output] = capped(read, journal([*EVENTS[:LAUNCHED], event]), ["status"])
    assert output.code == 2 and f"000001.events: line {LAUNCHED + 1}" in output.err


@examples(25)
@given(
    changed_bytes((SOUND / ATTEMPT).read_bytes())
    | changed_trees(RECORDS, WORDS).map(lambda records: b"".join(as_json(record) + b"\n" for record in records))
)
def test_the_report_file_of_an_attempt_that_nobody_collected(capped, data):
    outputs = capped(read, journal(EVENTS[:LAUNCHED]) | {ATTEMPT: data}, READINGS[:-1])
    assert_read_or_refused(outputs)


ENDLESS = Path("/dev/zero")
DEEP = b"[" * 200_000 + b"]" * 200_000


def nested_params(depth):
    body = b'1 {"type":"configured","configuration":0,"cell":{},"params":%b1%b}' % (b'{"a":' * depth, b"}" * depth)
    lines = journal(EVENTS[:3])[FIRST].splitlines(keepends=True)
    return {FIRST: b"".join([lines[0], b"%08x %b\n" % (crc32(body), body), lines[2]]), SECOND: b""}


ODD_FILES = {
    "a deep marker": {"besom.json": DEEP},
    "a deep lease": {"journal/000002.lease": b'{"x": %b}' % DEEP},
    "a lease with no number": {"journal/0x.lease": b""},
    "an endless marker": {"besom.json": ENDLESS},
    "an endless lease": {"journal/000002.lease": ENDLESS},
    "an endless journal": {SECOND: ENDLESS},
    "an endless report file": journal(EVENTS[:LAUNCHED]) | {ATTEMPT: ENDLESS},
    "a searcher that is no name": journal([{**EVENTS[0], "definition": {"name": "x", "search": {"method": []}}}]),
    "deep params": nested_params(600),
    "deeper params": nested_params(200_000),
    "a line with no number": {SECOND: b"%08x x\n" % crc32(b"x")},
    "an event that is not UTF-8": {FIRST: b"%08x %b\n" % (crc32(bad := b'0 {"type":"code","revision":"\xff"}'), bad)},
    "a deep report": journal(EVENTS[:LAUNCHED]) | {ATTEMPT: b'{"type":"report","metrics":{"a":%b}}\n' % DEEP},
}


@pytest.mark.parametrize("name", ODD_FILES)
def test_odd_files(capped, name):
    assert_read_or_refused(capped(read, ODD_FILES[name]))
