"""Kill anything, repeat the command: no finished trial is lost or run twice, and none stays running."""

import os
import signal
import subprocess
import sys
from collections import Counter

import psutil
import pytest

from besom.store.journal import read_events
from support import is_alive, wait_until

# Trials 4 and 5 wait, so that a test can strike while both workers are busy.
CODE = """
def train(config):
    note([config["a"], os.getpid()])
    besom.report(step=1, loss=config["a"] + 1)
    if config["a"] in (4, 5):
        wait_for("go")
    note(config["a"], "finished")
    besom.report(step=2, loss=config["a"])

if __name__ == "__main__":
    train(besom.trial().params)
"""
TARGETS = ['function = "train.py:train"', 'command = "python train.py"']


def start(project, target=TARGETS[0]):
    """Returns the controller, and the pids of the two waiting trials."""
    project.code(CODE)
    project.sweep(f"minimize = 'loss'\nparams.a = {list(range(10))}", target)
    controller = project.start_run()
    wait_until(lambda: len(project.calls()) == 6)
    return controller, [dict(project.calls())[a] for a in (4, 5)]


def kill(controller):
    controller.kill()
    controller.wait()


def assert_whole(project, restarted):
    assert [(trial.state, trial.score) for trial in project.results().trials] == [("done", a) for a in range(10)]
    assert sorted(project.calls("finished")) == list(range(10))
    assert Counter(a for a, _ in project.calls()) == Counter([*range(10), *restarted])
    assert [row["step"] for row in project.trials("--curves")] == [1, 2] * 10
    wait_until(lambda: not project.processes())


@pytest.mark.parametrize("target", TARGETS)
def test_trials_outlive_a_killed_controller_and_are_collected(project, target):
    controller, _ = start(project, target)
    kill(controller)
    assert "No controller is active" in project.besom("status", "sweep.toml").text
    project.touch("go")
    wait_until(lambda: project.states() == ["done"] * 6)
    project.run()
    assert_whole(project, restarted=[])


def test_trials_that_still_run_are_adopted(project):
    controller, _ = start(project)
    kill(controller)
    successor = project.start_run(workers=3)
    wait_until(lambda: project.states().count("done") == 8)
    project.touch("go")
    assert successor.wait() == 0
    assert_whole(project, restarted=[])


@pytest.mark.parametrize("target", TARGETS)
def test_a_trial_killed_with_the_controller_runs_again(project, target):
    controller, pids = start(project, target)
    kill(controller)
    os.kill(pids[0], signal.SIGKILL)
    wait_until(lambda: not is_alive(pids[0]))
    project.touch("go")
    project.run()
    assert_whole(project, restarted=[4])


def test_killing_every_process_leaves_none_running(project):
    controller, _ = start(project)
    processes = [psutil.Process(controller.pid), *psutil.Process(controller.pid).children(recursive=True)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in reversed(processes):
            process.send_signal(number)
    wait_until(lambda: not any(is_alive(process.pid) for process in processes))
    assert project.states() == ["done"] * 4 + ["queued"] * 2
    project.touch("go")
    project.run()
    assert_whole(project, restarted=[4, 5])


def test_a_run_survives_the_death_of_its_fork_server_and_of_a_supervisor(project):
    controller, pids = start(project)
    supervisor = psutil.Process(pids[0]).parent()
    supervisor.parent().kill()
    supervisor.kill()
    wait_until(lambda: len(project.calls()) == 7)
    project.touch("go")
    assert controller.wait() == 0
    assert_whole(project, restarted=[4])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, "cancel"])
def test_an_interruption_is_clean_and_resumable(project, stop):
    controller, pids = start(project)
    if stop == "cancel":
        assert "Stopped" in project.besom("cancel", "sweep.toml").out
    else:
        controller.send_signal(stop)
    output = controller.communicate()[0]
    assert controller.returncode == 130
    assert "Repeat the command" in output and "Traceback" not in output
    assert not any(map(is_alive, pids))
    assert project.states() == ["done"] * 4 + ["queued"] * 2
    project.touch("go")
    project.run()
    assert_whole(project, restarted=[4, 5])


def test_cancel_ends_trials_that_have_no_controller(project):
    controller, pids = start(project)
    kill(controller)
    project.besom("cancel", "sweep.toml")
    assert not any(map(is_alive, pids))
    assert "Nothing is running" in project.besom("cancel", "sweep.toml").out


def test_a_second_run_says_who_holds_the_sweep(project):
    controller, _ = start(project)
    assert f"already running (process {controller.pid} on" in project.run(expect=2).err
    project.touch("go")
    assert controller.wait() == 0
    assert_whole(project, restarted=[])


def test_a_detached_sweep_survives_logging_out(project):
    project.code(CODE)
    project.sweep(f"minimize = 'loss'\nparams.a = {list(range(10))}")
    script = f'"{sys.executable}" -m besom run sweep.toml --workers 2 --detach && kill -HUP 0'
    shell = subprocess.run(["sh", "-c", script], start_new_session=True, capture_output=True, text=True)
    assert shell.returncode == -signal.SIGHUP
    assert "besom status sweeps/sweep" in shell.stdout
    project.touch("go")
    wait_until(lambda: "10 done" in (project.folder / "controller.log").read_text())
    assert_whole(project, restarted=[])


def test_detach_reports_bad_input_before_it_returns(project):
    project.sweep("sampels = 3", "command = 'true'")
    assert "did you mean 'samples'" in project.refusal("--detach")


@pytest.mark.parametrize("share", [0.15, 0.33, 0.5, 0.71, 0.98])
def test_a_power_cut_that_takes_the_journals_end_repeats_nothing(project, share):
    project.code(CODE)
    project.touch("go")
    project.sweep(f"minimize = 'loss'\nparams.a = {list(range(10))}")
    project.run()
    (segment,) = (project.folder / "journal").glob("*.events")
    os.truncate(segment, int(segment.stat().st_size * share))
    project.run()
    assert_whole(project, restarted=[])
    assert sum(type(event).__name__ == "Ended" for event in read_events(segment.parent)) == 10
