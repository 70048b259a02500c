"""Mirrors, read back with each tracker's own library."""

import os
import signal
import socket

import pytest

from support import STEPPER, snapshot, wait_until
from wandb_runs import offline_runs

pytestmark = [pytest.mark.clusters, pytest.mark.usefixtures("offline")]

KEY = "0123456789abcdef" * 2 + "deadbeef"
SWEEP = """
minimize = "loss"
tags = ["first try"]
checkpoints.every = 4
params = { x = [1, 2], wait = 7, "net.sizes" = { value = [3, 4] }, "+odd (name)" = true }
"""
TRACK = "track = { wandb = { project = 'birds', entity = 'team' }, tensorboard = true, mlflow = true }"


def curve(trial):
    return [(step, pytest.approx(trial.params["x"] + 1 / step)) for step in range(1, 11)]


def check_wandb(project, trials):
    runs = {run.summary["besom/trial"]: run for run in offline_runs(project.folder).values()}
    assert len(runs) == len(offline_runs(project.folder)) == len(trials)
    for trial in trials:
        run, record = runs[trial.id], runs[trial.id].record
        assert [(row["step"], row["loss"]) for row in run.history] == curve(trial)
        assert [row["_step"] for row in run.history] == sorted({row["_step"] for row in run.history})
        assert record.resume, "or `wandb sync` would not append the second attempt"
        assert run.config.items() >= trial.params.items()
        assert (record.project, record.entity, record.run_group) == ("birds", "team", "sweep")
        assert (record.display_name, list(record.tags), run.summary["besom/state"]) == (trial.name, trial.tags, "done")


def check_tensorboard(project, trials):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.plugins.hparams import api_pb2, metadata

    for trial in trials:
        [folder] = project.folder.glob(f"tracking/tensorboard/000/*{trial.id}")
        events = EventAccumulator(str(folder)).Reload()
        assert [(each.step, each.value) for each in events.Scalars("loss")] == curve(trial)
        content = events.PluginTagToContent("hparams")
        hparams = metadata.parse_session_start_info_plugin_data(content[metadata.SESSION_START_INFO_TAG]).hparams
        assert (hparams["x"].number_value, hparams["net.sizes"].string_value) == (trial.params["x"], "[3, 4]")
        end = metadata.parse_session_end_info_plugin_data(content[metadata.SESSION_END_INFO_TAG])
        assert end.status == api_pb2.STATUS_SUCCESS
        assert events.Tensors("tags")[0].tensor_proto.string_val == [b"sweep, first try"]


def check_mlflow(project, trials):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{project.folder}/tracking/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("sweep").experiment_id], order_by=["params.x"])
    for trial, run in zip(trials, runs, strict=True):
        history = client.get_metric_history(run.info.run_id, "loss")
        assert sorted((each.step, each.value) for each in history) == curve(trial)
        assert run.data.params == {
            "x": f"{trial.params['x']}",
            "wait": "7",
            "net.sizes": "[3, 4]",
            "_odd _name_": "true",
        }
        assert (run.info.run_name, run.info.status) == (trial.name, "FINISHED")
        assert run.data.tags["besom.tag.first try"] == "first try"


@pytest.mark.newest
def test_each_tracker_has_one_whole_run_for_a_trial_that_was_killed_and_resumed(project, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    project.code(STEPPER.replace('wait_for("go")', 'note(os.getpid(), "pids"); wait_for("go")'))
    project.sweep(SWEEP + TRACK)
    process = project.start_run(workers=1)
    wait_until(lambda: project.calls("pids"))
    wait_until(lambda: sum(file.read_text().endswith(" 6") for file in project.folder.glob("tracking/*.sent")) == 2)
    wait_until(lambda: list(project.folder.glob("tracking/wandb/000/wandb/offline-run-*")))
    os.kill(project.calls("pids")[0], signal.SIGKILL)
    project.touch("go")
    process.communicate()
    project.run()
    trials = project.results().trials
    assert project.steps_run()[0] == [1, 2, 3, 4, 5, 6, 7, 5, 6, 7, 8, 9, 10]
    for check in (check_wandb, check_tensorboard, check_mlflow):
        check(project, trials)
    before = snapshot(project.folder / "tracking")
    project.run()
    assert snapshot(project.folder / "tracking") == before
    assert not [file for file, data in snapshot(project.folder).items() if KEY.encode() in data]


def test_a_tracker_that_hangs_or_fails_harms_no_trial_and_catches_up_later(project, monkeypatch):
    project.code(STEPPER)
    project.touch("blocked")
    monkeypatch.setenv("SOME_TOKEN", "blocked")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        uri = f"http://127.0.0.1:{mute.getsockname()[1]}"
        project.sweep(SWEEP + f"track = {{ mlflow.uri = '{uri}', patience = 0.5 }}")
        process = project.start_run()
        with mute.accept()[0]:
            project.touch("go")
            assert "the mlflow tracker is incomplete: it was given up" in process.communicate()[0]
    assert process.returncode == 0
    assert project.states() == ["done", "done"]
    project.sweep(SWEEP + "track.tensorboard.dir = 'blocked'")
    text = project.run().text
    assert "the tensorboard tracker is incomplete" in text
    assert "$SOME_TOKEN" in text
    (project.root / "blocked").unlink()
    (project.root / "blocked").symlink_to(project.folder / "tracking" / "tensorboard")
    (project.folder / "tracking" / "tensorboard").mkdir()
    assert "warning" not in project.run().text
    check_tensorboard(project, project.results().trials)


def test_a_server_that_is_down_is_named_at_once_and_any_sweep_name_makes_a_project(project):
    project.code("def train(config): return {'loss': 1}")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        track = f"track = {{ wandb = true, mlflow.uri = 'http://127.0.0.1:{closed.getsockname()[1]}', patience = 30 }}"
        project.sweep(f"name = 'try #2: wide'\nparams.x = 1\n{track}")
        text = project.run().text
    assert "Connection refused" in text
    assert [run.record.project for run in offline_runs(project.root / "sweeps").values()] == ["try -2- wide"]
