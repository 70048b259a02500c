"""Whatever is in a file of `metrics_from`, its sound rows are read and the rest are passed over."""

import json
import struct
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from besom.runner.metric_files.follower import MetricFiles
from besom.runner.metric_files.tensorboard import _masked_crc
from besom.state.attempts import Job, Objective
from fuzz.caps import examples
from fuzz.mutations import changed_bytes, changed_trees

ROW = {"step": 2, "loss": 0.25, "val": {"accuracy": 0.9}, "note": "a, b"}
CSV = b'epoch,step,loss,note\n0,1,0.5,\n0,2,0.25,"a, b"\n1,3,NA,x\n'
EVENTS = "events.out.tfevents.1"


def message(field, data):
    """A short field of a protobuf message that holds bytes or another message."""
    return bytes([field << 3 | 2, len(data)]) + data


def event(step, value):
    return bytes([2 << 3, step]) + message(5, message(1, message(1, b"loss") + value))


def simple_value(number):
    return bytes([2 << 3 | 5]) + struct.pack("<f", number)


def tensor_value(number):
    tensor = bytes([1 << 3, 2]) + message(4, struct.pack("<d", number))
    return message(8, tensor) + message(9, message(1, message(1, b"scalars")))


def record(data):
    length = struct.pack("<Q", len(data))
    return length + struct.pack("<I", _masked_crc(length)) + data + struct.pack("<I", _masked_crc(data))


SOUND = {
    "metrics.csv": b"step,loss\n1,0.5\n2,0.25\n",
    "metrics.jsonl": b'{"step": 1, "loss": 0.5}\n{"step": 2, "loss": 0.25}\n',
    EVENTS: record(event(1, simple_value(0.5))) + record(event(2, tensor_value(0.25))),
}
SOUND_ROWS = [(1, {"loss": 0.5}), (2, {"loss": 0.25})]


def rows(name, data, chunk=1 << 16):
    """The step and metrics of each, from a file that is read while it grows."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, name)
        job = Job("id", "name", 1, 0, 0, {}, folder, folder, "", [Objective("loss")], metrics_from=[str(file)])
        files = MetricFiles(job)
        found = []
        for start in range(0, len(data), chunk):
            with file.open("ab") as stream:
                stream.write(data[start : start + chunk])
            found += files.read(lambda warning: None, has_ended=start == 0)  # which has it look for the file at once
        found += files.read(lambda warning: None, has_ended=True, is_complete=True)
        return [tuple(row) for row in found]


@examples(20)
@given(st.sampled_from(list(SOUND)), st.integers(1, 60))
def test_rows_arrive_whole_however_the_writes_are_cut(capped, name, chunk):
    assert capped(rows, name, SOUND[name], chunk) == SOUND_ROWS


@examples(100)
@given(changed_bytes(CSV), st.sampled_from([7, 1000]))
def test_changed_rows_of_a_table_do_not_harm_the_earlier(capped, changed, chunk):
    assert capped(rows, "metrics.csv", SOUND["metrics.csv"] + changed, chunk)[:2] == SOUND_ROWS


@examples(100)
@given(changed_bytes(CSV))
def test_a_changed_table_gives_rows_with_steps(capped, changed):
    assert all(isinstance(step, int | float) for step, _ in capped(rows, "metrics.csv", changed))


@examples(100)
@given(
    changed_bytes(json.dumps(ROW).encode()) | changed_trees(ROW, list(ROW)).map(lambda row: json.dumps(row).encode())
)
def test_a_changed_json_line_does_not_harm_the_next(capped, line):
    data = SOUND["metrics.jsonl"] + line + b'\n{"step": 9, "loss": 1}\n'
    assert capped(rows, "metrics.jsonl", data)[-1] == (9, {"loss": 1})


@examples(100)
@given(changed_bytes(event(1, simple_value(0.5))) | changed_bytes(event(1, tensor_value(0.5))))
def test_a_changed_event_with_a_right_checksum_does_not_harm_the_next(capped, changed):
    assert capped(rows, EVENTS, record(changed) + record(event(9, simple_value(1))))[-1] == (9, {"loss": 1})


@examples(50)
@given(changed_bytes(SOUND[EVENTS]))
def test_a_damaged_event_file_gives_no_false_value(capped, damaged):
    assert all(row in SOUND_ROWS for row in capped(rows, EVENTS, damaged))
