import json
import math
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from schedule.simulation import Simulation, Training, bowl, spec_of
from store.states import from_the_journal_alone, plain

import besom
from besom.engine.coroutines import run_coroutine
from besom.engine.planner import Planner
from besom.state import events
from besom.state.attempts import Objective
from besom.store import writing
from besom.store.folder import SweepFolder
from besom.store.reading import replay, replay_from_snapshot
from besom.store.snapshot.curves import ChunkReader
from besom.store.writing import FolderWriter


@pytest.fixture(autouse=True)
def often(monkeypatch):
    monkeypatch.setattr(writing, "SNAPSHOT_EVENTS", 25)
    monkeypatch.setattr(writing, "SNAPSHOT_EVENTS_PER_TRIAL", 0)
    monkeypatch.setattr(writing, "_NEGLIGIBLE_EVENTS", 0)


def store(folder, history):
    """As one controller would, with a commit after each event."""
    with FolderWriter(folder) as writer:
        for event in history:
            writer.state.apply(event)
            writer.append(event)
            writer.flush()


def eventful(method):
    def loss(job, step):
        if job.params["x"] > 0.9:
            raise RuntimeError("too large")
        return math.nan if job.params["x"] < 0.1 and step > 5 else bowl(job, step) + 0.01 * (step % 3)

    keys = {"samples": 7, "search": "random", "schedule": {"method": method, "max_step": 27}, "score": {"best": 2}}
    if method != "pbt":
        keys |= {"reps": 2, "confirm": {"top": 1, "reps": 1}}
    simulation = Simulation(Training(loss), workers=3).run(crash_at=90, **keys)
    simulation.executor.cut_power()
    simulation.run(**keys)
    return simulation.run(**keys | {"score": "last", "schedule": {"method": method, "max_step": 40}}).events


@pytest.mark.parametrize("method", ["asha", "pbt"])
def test_a_snapshot_and_the_later_events_give_the_journals_state_in_every_run(tmp_path, method):
    folder = SweepFolder(tmp_path)
    history = eventful(method)
    for start in range(0, len(history), 140):
        store(folder, history[start : start + 140])
        state, count, in_snapshot = replay_from_snapshot(folder)
        assert count - 27 <= in_snapshot < count
        assert plain(state) == plain(from_the_journal_alone(folder))


def one_trial(definition):
    return [
        events.Defined(0.0, definition),
        events.Configured(0, {}, {}),
        events.TrialAdded("a", 0, 0, 0, "a"),
        events.Launched("a", 0.0),
    ]


@settings(max_examples=25)
@given(
    stretches=st.lists(st.tuples(st.integers(0, 40), st.integers(1, 60)), min_size=1, max_size=4),
    window=st.integers(1, 3),
    rule=st.sampled_from(["last", "best"]),
)
def test_a_stored_curve_answers_as_a_whole_one_after_any_resumes(tmp_path_factory, stretches, window, rule):
    folder = SweepFolder(tmp_path_factory.mktemp("sweep"))
    objective = Objective("loss", window=window)
    store(folder, one_trial(events.Definition("", objectives=[objective], score=rule)))
    for attempt, (resumed_at, count) in enumerate(stretches):
        steps = range(resumed_at + 1, resumed_at + 1 + count)
        reports = [events.Reported("a", step, step, {"loss": (step * 7 + attempt) % 11}) for step in steps]
        store(folder, [events.Launched("a", 0.0, events.Checkpoint("c", resumed_at)), *reports])
    whole = from_the_journal_alone(folder).trials["a"].curves["loss"]
    questions = [
        lambda curve: (curve.length, curve.last_step, curve.last_value, curve.scored_step(objective, rule)),
        lambda curve: curve.score(Objective("loss", maximize=True), "best"),
        *(lambda curve, mark=mark: curve.score(objective, rule, mark) for mark in (None, 3, whole.last_step - 1, 999)),
        plain,
    ]
    for ask in questions:
        assert ask(replay(folder)[0].trials["a"].curves["loss"]) == ask(whole)


def test_a_stored_curve_knows_of_an_attempt_whose_reports_were_all_taken_back(tmp_path):
    folder = SweepFolder(tmp_path)
    reports = [events.Reported("a", step, step, {"loss": step}) for step in range(1, 23)]
    resumed = events.Launched("a", 0.0, events.Checkpoint("c", 21))
    store(folder, [*one_trial(events.Definition("")), *reports[:21], resumed, reports[21], *[resumed] * 25])
    assert plain(replay(folder)[0]) == plain(from_the_journal_alone(folder))


TRAIN = """
def train(config):
    note(1)
    for step in range(1, 31):
        besom.report(step=step, loss=config["x"] + 1 / step, other=step)
"""


def finished(project, values=(1, 2, 3)):
    project.code(TRAIN)
    project.sweep(f"minimize = 'loss'\nparams.x = {list(values)}")
    project.run()
    return SweepFolder(project.folder)


def answers(project):
    return [project.trials(), project.trials("--curves"), project.besom("best", "sweep.toml").out]


def change_a_score(file):
    score = msgspec.msgpack.encode(1 + 1 / 30)
    assert score in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(score, msgspec.msgpack.encode(99.0)))


def each_file_of_curves(harm):
    return lambda directory: [harm(file) for file in directory.glob("*.curves")]


HARMS = {
    "deleted": shutil.rmtree,
    "torn": lambda directory: (directory / "state").write_bytes((directory / "state").read_bytes()[:200]),
    "empty": lambda directory: (directory / "state").write_bytes(b""),
    "forged": lambda directory: change_a_score(directory / "state"),
    "curves deleted": each_file_of_curves(lambda file: file.unlink()),
    "curves torn": each_file_of_curves(lambda file: file.write_bytes(file.read_bytes()[:50])),
    "curves forged": each_file_of_curves(lambda file: file.write_bytes(bytes(file.stat().st_size))),
}


def test_no_harm_to_a_snapshot_changes_an_answer_and_the_sweep_goes_on(project):
    folder = finished(project)
    assert replay_from_snapshot(folder).in_snapshot
    assert json.loads((project.folder / "besom.json").read_text()) == {"format": 4}
    expected = answers(project)
    shutil.copytree(folder.snapshot, project.root / "intact")
    for name, harm in HARMS.items():
        shutil.copytree(project.root / "intact", folder.snapshot, dirs_exist_ok=True)
        harm(folder.snapshot)
        assert answers(project) == expected, name
    project.run("x=[1,2,3,4]")
    assert len(project.calls()) == 4
    assert plain(replay(folder)[0]) == plain(from_the_journal_alone(folder))

    later = answers(project)
    shutil.copytree(project.root / "intact", folder.snapshot, dirs_exist_ok=True)  # stale
    assert answers(project) == later


def test_a_snapshot_counts_only_while_the_journal_has_its_event(tmp_path):
    reports = [events.Reported("a", step, step, {"loss": step}) for step in range(1, 40)]
    folder = SweepFolder(tmp_path)
    store(folder, [*one_trial(events.Definition("")), *reports])
    (segment,) = folder.segments()
    lines = segment.read_bytes().splitlines(keepends=True)
    assert sum(b'"snapshot"' in line for line in lines) == 1
    # A controller that had lost its lease wrote the rest, and the next one began after the tenth event.
    (folder.journal / "000002.events").write_bytes(lines[10])
    assert replay_from_snapshot(folder)[1:] == (11, 0)
    (folder.journal / "000002.events").unlink()
    segment.write_bytes(b"".join(lines[:20]))
    assert replay_from_snapshot(folder)[1:] == (20, 0)


def test_a_definition_that_is_repeated_is_no_change_with_a_snapshot_or_without(tmp_path):
    folder = SweepFolder(tmp_path)
    definition = events.Definition("", score="LAST".lower(), cost_budget=30)
    for _ in range(2):
        store(folder, [events.Defined(0.0, definition)] * 30)
        assert replay(folder)[0].changes == from_the_journal_alone(folder).changes == 1
        assert plain(replay(folder)[0]) == plain(from_the_journal_alone(folder))


def test_damage_after_a_snapshot_is_named_by_its_line(tmp_path):
    folder = SweepFolder(tmp_path)
    store(folder, [*one_trial(events.Definition("")), *[events.Reported("a", 1, 1, {"loss": 1})] * 30])
    (segment,) = folder.segments()
    lines = segment.read_bytes().splitlines(keepends=True)
    lines[30] = lines[30].replace(b"loss", b"lost")
    segment.write_bytes(b"".join(lines))
    with pytest.raises(besom.InputError, match="line 31: the journal is damaged here"):
        replay(folder)


def test_a_value_that_a_snapshot_cannot_hold_only_means_that_there_is_none(tmp_path):
    folder = SweepFolder(tmp_path)
    store(folder, [*one_trial(events.Definition("")), *[events.Reported("a", 1, 1, {"n": 2**70})] * 60])
    state, count, in_snapshot = replay_from_snapshot(folder)
    assert (state.trials["a"].metrics, count, in_snapshot) == ({"n": 2**70}, 64, 0)


def test_only_the_curves_that_are_asked_for_are_read_and_nothing_is_rebuilt_without_a_change(project, monkeypatch):
    finished(project)
    read = []
    original = ChunkReader.read
    monkeypatch.setattr(ChunkReader, "read", lambda self, *what: read.append(what[:2]) or original(self, *what))
    files = [project.folder / "results.db", project.folder / "report.html"]
    before = [file.stat().st_mtime_ns for file in files]
    project.besom("status", "sweep.toml")
    project.besom("best", "sweep.toml", "--json")
    assert read == []
    project.run()
    assert {metric for _, metric in read} <= {"loss"}
    assert [file.stat().st_mtime_ns for file in files] == before
    read.clear()
    project.trials("--curves", "--where", "x == 2")
    assert len({trial for trial, _ in read}) == 1


@pytest.mark.parametrize("method", ["asha", "auto", "hyperband", "median", "plateau"])
def test_a_schedule_reads_curves_only_if_something_is_left_to_decide(tmp_path, monkeypatch, method):
    keys = {"samples": 4, "search": "random", "schedule": {"method": method, "max_step": 270}}
    folder = SweepFolder(tmp_path)
    store(folder, Simulation(Training(bowl)).run(**keys).events)
    read = []
    original = ChunkReader.read
    monkeypatch.setattr(ChunkReader, "read", lambda self, *what: read.append(what[:2]) or original(self, *what))

    def next_trial(**changes):
        planner = Planner(spec_of(**keys | changes), replay(folder)[0], lambda event: None)
        read.clear()  # of the curves that grew after the snapshot
        planner.begin(0.0)
        run_coroutine(planner.plan(work_wanted=True))
        return planner.pop_ready()

    assert next_trial() is None
    assert read == []
    assert next_trial(samples=5)
    assert read


def database(project):
    with closing(sqlite3.connect(project.folder / "results.db")) as connection:
        tables = ("results", "trials", "params", "metrics")
        return [sorted(map(repr, connection.execute(f"SELECT * FROM {table}"))) for table in tables]


def test_a_results_db_that_is_brought_up_to_date_is_the_same_as_a_new_one(project):
    finished(project)
    for flags in (["x=[1,2,3,4]"], ["x=[1,2,3,4]", "--set", "score={last=3}"], ["x=[2,5]"]):
        project.run(*flags)
        updated = database(project)
        with closing(sqlite3.connect(project.folder / "results.db")) as connection, connection:
            connection.execute("DELETE FROM metrics")
        (project.folder / "report.html").unlink()
        project.run(*flags)
        assert database(project) == updated
        assert (project.folder / "report.html").exists()
