"""results.cache makes reading faster, and never changes what is read."""

import shutil
from unittest.mock import patch

import pytest

import besom
from besom.analysis.listing import journal_checksums, plain_row, store
from support import STEPPER


@pytest.fixture
def cache(project):
    project.code(STEPPER)
    project.sweep('minimize = "loss"\nreps = 2\nparams.x = [1, 2.5]\nparams.deep = { a = [[1, true]], b = "é" }')
    project.run()
    return project.folder / "results.cache"


def rows(folder):
    results = besom.load(folder)
    return repr([list(map(plain_row, trials)) for trials in (results.trials, results.set_aside)]), repr(results.best)


def replayed_rows(cache):
    cache.unlink()
    return rows(cache.parent)


def test_trials_are_listed_without_a_replay(project, cache):
    with patch("besom.store.reading.replay", side_effect=AssertionError):
        assert len(project.results().trials) == 4


def test_it_gives_what_the_journal_gives(project, cache):
    project.run("x=[1,3]")
    assert len(project.results().set_aside) == 2
    assert rows(project.folder) == replayed_rows(cache)


def test_its_paths_follow_a_folder_that_was_moved(project, cache):
    moved = project.folder.rename(project.root / "moved")
    assert all(trial.checkpoint.is_relative_to(moved) for trial in besom.load(moved).trials)


def test_one_from_an_earlier_run_is_passed_over(project, cache):
    shutil.copy(cache, "earlier")
    project.run("x=[1,2.5,3]")
    shutil.copy("earlier", cache)
    assert len(project.results().trials) == 6


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data.replace(b"done", b"dome")]
)
def test_a_damaged_one_is_passed_over(project, cache, damage):
    cache.write_bytes(damage(cache.read_bytes()))
    assert rows(project.folder) == replayed_rows(cache)


@pytest.mark.parametrize(
    ("field", "value"), [("_dir", "/etc"), ("_dir", "trials/../.."), ("_checkpoint", ".."), ("_code", 9), ("_code", -9)]
)
def test_a_forged_one_is_passed_over(project, cache, field, value):
    trials = project.results().trials
    heading = trials[0]._heading
    setattr(trials[0], field, value)
    store(cache, heading, [trials], journal_checksums(sorted(project.folder.glob("journal/*.events"))))
    assert rows(project.folder) == replayed_rows(cache)


def test_it_does_not_hide_damage_in_the_journal(project, cache):
    (segment,) = project.folder.glob("journal/*.events")
    segment.write_bytes(segment.read_bytes().replace(b'"loss":2.0', b'"loss":0.0', 1))
    with pytest.raises(besom.BesomError, match="line"):
        project.results()


def test_a_value_that_it_cannot_hold_is_still_listed(project):
    project.code("def train(config): return 1.0")
    project.sweep('minimize = "loss"')
    project.run(f"x={2**70}")
    assert project.results().trials[0].params == {"x": 2**70}
