"""A tracker is one module and one entry."""

from pathlib import Path

import pytest

from besom.common.errors import Problems
from besom.driver.tracker_processes import _sent_file_name
from besom.trackers.options import read_track, track_model
from besom.trackers.registry import TRACKERS, TrackerPlugin


def test_a_registered_tracker_is_checked_started_and_sent_each_trial_once(project, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    entry = TrackerPlugin(
        summary="Write lines.",
        implementation="line_tracker:LineTracker",
        options="line_tracker:LineOptions",
        package="json",
    )
    monkeypatch.setitem(TRACKERS, "lines", entry)
    project.code("def train(config): return {'loss': config['x'] / 2}")
    project.sweep("params.x = [1, 3]\ntrack.lines.fil = 'a'")
    assert "track.lines.fil: unknown key; did you mean 'file'" in project.run(expect=2).err
    project.sweep("params.x = [1, 3]\ntrack.lines = true")
    project.run()
    project.run()
    lines = (project.folder / "tracking" / "lines.txt").read_text().splitlines()
    assert sorted(lines) == ["1 done", "1 {'loss': 0.5}", "3 done", "3 {'loss': 1.5}"]


def test_the_schema_takes_a_switch_or_a_table_for_each_tracker():
    properties = track_model().model_json_schema()["properties"]
    assert properties.keys() == {*TRACKERS, "patience"}
    assert all({"type": "boolean"} in properties[name]["anyOf"] for name in TRACKERS)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"wandb": True}, "wandb-3cf537bb.sent"),
        ({"wandb": {"project": "birds"}}, "wandb-6c758c47.sent"),
        ({"tensorboard": True}, "tensorboard-066cabda.sent"),
        ({"mlflow": True}, "mlflow-1709b842.sent"),
        ({"mlflow": {"uri": "sqlite:///a.db"}}, "mlflow-df123564.sent"),
    ],
)
def test_the_record_of_what_was_sent_keeps_its_name(table, expected):
    [(name, options)] = read_track(table, Problems()).chosen.items()
    assert _sent_file_name(name, options, {"MLFLOW_TRACKING_URI": "http://me:secret@localhost:5000"}) == expected
