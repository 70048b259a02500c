import copy
import pickle
import tempfile

import pytest
from store.states import from_the_journal_alone, plain
from store.test_snapshots import eventful

from besom.state import events
from besom.state.attempts import Objective
from besom.state.paging import is_paged_out
from besom.store import pager, writing
from besom.store.folder import SweepFolder
from besom.store.writing import FolderWriter


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(writing, "CONFIGURATIONS_IN_MEMORY", 1)
    monkeypatch.setattr(pager, "MOST_INLINE", 100)


def feed(writer, history):
    for event in history:
        writer.state.apply(event)
        writer.append(event)
        writer.flush()


@pytest.mark.parametrize("method", ["asha", "pbt"])
def test_trials_that_are_paged_out_read_the_same_and_can_go_on(tmp_path, method):
    folder = SweepFolder(tmp_path)
    with FolderWriter(folder) as writer:
        ever_paged_out = set()
        for event in eventful(method):
            feed(writer, [event])
            ever_paged_out.update(filter(is_paged_out, writer.state.trials.values()))
    assert ever_paged_out
    assert plain(writer.state) == plain(from_the_journal_alone(folder))


def finished_trials(values):
    yield events.Defined(0.0, events.Definition("", objectives=[Objective("loss")]))
    for number, value in enumerate(values):
        yield events.Configured(number, {}, {"x": value}, {"x": value})
        yield events.TrialAdded(f"t{number}", number, 0, 0, "name")
        yield events.Launched(f"t{number}", 1.0)
        yield events.Reported(f"t{number}", 2.0, 1, {"loss": number}, returned=True)
        yield events.Ended(f"t{number}", 3.0, "finished", "done")


CHANGES = {
    "a renamed objective": [events.Defined(4.0, events.Definition("", objectives=[Objective("e")]))],
    "another rep": [events.TrialAdded("new", 0, 1, 1, "name")],
    "a new start": [events.Requeued("t0", True, from_start=True)],
    "another attempt": [events.Launched("t0", 5.0, events.Checkpoint("c", 1)), events.Reported("t0", 6.0, 2, {"a": 1})],
    "a checkpoint": [events.CheckpointSaved("t0", events.Checkpoint("c", 1))],
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_event_changes_a_trial_that_is_paged_out_as_any_other(tmp_path, change):
    folder = SweepFolder(tmp_path)
    with FolderWriter(folder) as writer:
        feed(writer, finished_trials([0.5, "text", None, 1]))
        assert is_paged_out(writer.state.trials["t0"])
        feed(writer, CHANGES[change])
    assert plain(writer.state) == plain(from_the_journal_alone(folder))


def test_what_cannot_be_paged_out_stays_in_memory(tmp_path, monkeypatch):
    with FolderWriter(SweepFolder(tmp_path / "large")) as writer:
        feed(writer, finished_trials([2**70, 1, 2, 3, 4]))
    assert [is_paged_out(each) for each in writer.state.configurations[:2]] == [False, True]
    assert writer.state.configurations[0].params == {"x": 2**70}

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with FolderWriter(SweepFolder(tmp_path / "no room")) as writer:
        feed(writer, finished_trials(range(5)))
    assert [trial.metrics["loss"] for trial in writer.state.trials.values() if not is_paged_out(trial)] == [*range(5)]


def test_a_state_that_is_paged_out_can_be_copied(tmp_path):
    with FolderWriter(SweepFolder(tmp_path)) as writer:
        feed(writer, finished_trials(range(5)))
    assert plain(pickle.loads(pickle.dumps(writer.state))) == plain(copy.deepcopy(writer.state)) == plain(writer.state)


def test_a_sweep_that_is_paged_out_resumes_after_edits_with_the_same_results(project, monkeypatch):
    monkeypatch.setattr("besom.store.reading._EVENTS_BETWEEN_TRIMS", 1)
    project.code("def train(config): note(config); return config['x']")
    project.sweep("minimize = 'loss'\nsearch = 'random'\nsamples = 12\nparams.x = { min = 0.0, max = 1.0 }")
    project.run()
    project.run("--samples", 14, "--set", "reps=2")
    assert len(project.calls()) == 28
    out = project.run("--samples", 14, "--set", "reps=2", "--set", "minimize=error").out
    assert len(project.calls()) == 28
    assert f"x={min(call['x'] for call in project.calls()):.6g}" in out
