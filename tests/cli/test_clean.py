"""`besom clean`."""

import io
import os
import shutil

import pytest

import besom.cli.clean
from besom.driver import clean as cleaning
from support import STEPPER, snapshot, wait_until

TRAIN = STEPPER.replace("    first =", "    (trial.dir / 'predictions').write_text('0' * 5000)\n    first =")


def with_files(project):
    return sorted(trial.params["x"] for trial in project.results().trials if (trial.dir / "predictions").exists())


def clean(project, *arguments, expect=0):
    return project.besom("clean", "sweep.toml", *arguments, expect=expect)


@pytest.fixture
def swept(project):
    project.code(TRAIN)
    project.sweep("minimize = 'loss'\nsamples = 3\nsearch = 'random'\nparams.x = { choice = [1, 2, 3] }")
    project.run()
    return project


def test_the_next_report_names_no_deleted_checkpoint(swept):
    report = swept.folder / "report.html"
    assert report.read_text().count("/checkpoints/step-") == 3
    clean(swept, "--yes")
    swept.run()
    assert report.read_text().count("/checkpoints/step-") == 1


def test_it_asks_and_then_deletes_only_the_losers_files(swept, monkeypatch):
    before = snapshot(swept.folder)
    for answer in ("", "n\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert "checkpoints, predictions" in clean(swept, expect=1).text
    assert len(swept.results().clean(dry_run=True)) == 4
    assert snapshot(swept.folder) == before
    size = swept.besom("status", "sweep.toml", "--json").json()["bytes"]

    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert "from 2 trials" in clean(swept).out.splitlines()[-1]
    after = snapshot(swept.folder)
    assert {path.name for path in before.keys() - after.keys()} == {"step", "predictions", ".report.html.stamp"}
    assert after.items() <= before.items()
    assert [trial.params["x"] for trial in swept.results().trials if trial.checkpoint] == with_files(swept) == [1]
    assert swept.besom("status", "sweep.toml", "--json").json()["bytes"] < size
    assert "nothing to delete" in clean(swept).text
    swept.run()
    assert len(swept.calls()) == 30


def test_what_has_become_the_winner_during_the_question_stays(swept, monkeypatch):
    def agree(question):
        swept.run("--maximize", "loss")
        return True

    monkeypatch.setattr(besom.cli.clean, "_agrees", agree)
    clean(swept)
    assert with_files(swept) == [1, 3]


def test_no_link_is_followed(swept):
    outside = swept.write("outside/checkpoints/precious", "data").parent.parent
    _, second, third = sorted(swept.results().trials, key=lambda trial: trial.score)
    shutil.rmtree(second.dir / "checkpoints")
    (second.dir / "checkpoints").symlink_to(outside / "checkpoints")
    (second.dir / "deep").mkdir()
    (second.dir / "deep/link").symlink_to(outside)
    shutil.rmtree(third.dir)
    third.dir.symlink_to(outside)
    (swept.folder / cleaning.TRASH).symlink_to(outside)
    before = snapshot(outside)
    assert "1 trial not cleaned" in clean(swept, "--yes").text
    assert snapshot(outside) == before
    assert os.listdir(second.dir) == ["attempt-1.log"]


def test_a_cleaning_that_is_cut_short_is_finished_by_the_next(swept, monkeypatch):
    def die(*arguments, **keys):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(cleaning.shutil, "rmtree", die)
        clean(swept, "--yes", expect=130)
    assert os.listdir(swept.folder / cleaning.TRASH)
    clean(swept, "--yes")
    assert not (swept.folder / cleaning.TRASH).exists()
    assert with_files(swept) == [1]


def test_a_running_sweep_keeps_what_it_may_need(project):
    project.code(TRAIN.replace('config.get("wait")', "(5 if (config['x'], trial.rep) == (0, 1) else 0)"))
    project.sweep("""
        minimize = "loss"
        samples = 3
        reps = 2
        search = "random"
        checkpoints.every = 1
        params.x = { choice = [0, 1, 2] }
    """)
    run = project.start_run()
    wait_until(lambda: len(project.calls()) == 55 and project.states().count("done") == 5)
    clean(project, "--yes")
    assert with_files(project) == [0, 0, 1, 1]
    project.touch("go")
    assert run.wait() == 0
    clean(project, "--yes")
    assert with_files(project) == [0, 0]


def test_a_trial_whose_checkpoint_was_deleted_starts_again(project):
    project.code(STEPPER.replace("        loss =", "        assert step < 5 or shared('go').exists()\n        loss ="))
    project.sweep("minimize = 'loss'\ncheckpoints.every = 1\nparams.x = 1")
    project.run(expect=1)
    clean(project, "--yes")
    project.touch("go")
    assert "starts again" in project.run("--retry-failed").text
    assert project.steps_run() == [[*range(1, 6), *range(1, 11)]]
    curve = project.besom("results", "sweep.toml", "--curves", "--format", "json").json()
    assert [point["step"] for point in curve] == list(range(1, 11))


def test_each_cell_keeps_its_winner_and_without_an_objective_nothing_has_lost(project):
    project.code(TRAIN)
    project.sweep("samples = 2\nparams.x = { choice = [1, 2] }\nparams.size = [1, 2]")
    project.run()
    assert "no objective" in clean(project, "--yes").text
    assert with_files(project) == [1, 1, 2, 2]
    project.run("--minimize", "loss")
    clean(project, "--yes")
    assert with_files(project) == [1, 1]
