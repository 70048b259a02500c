"""Steering a detached sweep on real Slurm, which has either no controller or one that is a job itself."""

import sqlite3
from contextlib import closing

import pytest

from cluster_fixtures import Place
from support import STEPPER, wait_until

pytestmark = pytest.mark.clusters


def test_with_no_controller_a_cancel_ends_the_jobs_and_an_added_configuration_waits(project, slurm):
    place = Place(project, "slurm", "slurm.poll = 1")
    project.code(STEPPER)
    place.sweep("minimize = 'loss'\nparams = { wait = 3, x = [1, 2, 3] }")
    place.run("--detach", workers=1)
    wait_until(lambda: len(project.calls()) == 3)
    first, second, third = (trial.id for trial in project.results().trials)
    assert "no controller is running" in project.run("--update", expect=2).text
    assert "waits for the next `besom run`" in project.besom("add", "sweep.toml", "x=0.5", "wait=0").out

    project.besom("cancel", "sweep.toml", third)
    assert len(slurm.jobs()) == 2
    project.besom("cancel", "sweep.toml", first, second)
    slurm.wait_until_idle()
    assert project.states() == ["stopped"] * 3
    with closing(sqlite3.connect(project.folder / "results.db")) as database:
        assert database.execute("SELECT state FROM trials").fetchall() == [("stopped",)] * 3

    place.run("--detach", workers=1)
    slurm.wait_until_idle()
    assert [(trial.state, trial.step) for trial in project.results().trials] == [
        ("stopped", 2),
        ("stopped", None),
        ("stopped", None),
        ("done", 10),
    ]
    assert project.steps_run() == [[1, 2, 3], list(range(1, 11))]


def test_a_controllers_job_keeps_an_update_when_it_is_requeued(project, slurm):
    place = Place(project, "slurm", "slurm.poll = 1")
    project.code(STEPPER)
    schedule = "schedule = { method = 'median', min_step = 4, max_step = 5 }"
    place.sweep(f"minimize = 'loss'\n{schedule}\nparams = {{ wait = 3, x = [1], size = 1 }}")
    job = place.run("--detach", workers=1).partition("The controller is Slurm job ")[2].split()[0]
    wait_until(lambda: len(project.calls()) == 3)
    project.besom("add", "sweep.toml", "size=2")
    project.edit("max_step = 5", "max_step = 10")
    assert "It has 2 workers now" in project.run("--update", workers=2).out  # it needs no --on
    wait_until(lambda: len(project.calls()) == 6)

    slurm.call("scontrol", "requeue", job)
    wait_until(lambda: job in slurm.jobs(states="PENDING"))
    slurm.call("scontrol", "update", f"jobid={job}", "starttime=now")
    wait_until(lambda: len(list(project.folder.glob("journal/*.events"))) == 3)
    project.touch("go")
    slurm.wait_until_idle()
    assert [(trial.state, trial.step) for trial in project.results().trials] == [("done", 10)] * 2
    # The first was launched for 5 steps. It began a sixth, since its code trains on, and was cut there.
    assert project.steps_run() == [[*range(1, 7), *range(6, 11)], list(range(1, 11))]
    assert not list(project.folder.glob("slurm/*/*/controller/sweep.json*"))
