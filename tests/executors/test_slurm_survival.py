"""Time limits, preemption, dead nodes and slow disks."""

import os
import signal
import subprocess

import psutil
import pytest

from besom.executors.slurm import commands, executor
from support import STEPPER, wait_until

pytestmark = pytest.mark.clusters
KEYS = "minimize = 'loss'\nslurm.poll = 1\nparams.wait = 5\n"
ALL_STEPS = list(range(1, 11))


def start_and_reach_step_5(project, slurm, *flags):
    run = project.start_run("--on", "slurm", *flags)
    wait_until(lambda: len(project.calls()) == 5)
    return run, slurm.jobs(states="RUNNING")[0]


def go_once_warned(project):
    wait_until(lambda: list(project.folder.glob("slurm/*/*/*/*.notice")))
    project.touch("go")


def assert_resumed(project, steps):
    wait_until(lambda: project.states() == ["done"])
    (trial,) = project.results().trials
    assert (trial.attempts, project.steps_run()) == (2, [steps])
    assert [row["step"] for row in project.trials("--curves")] == ALL_STEPS
    assert sorted(path.name for path in trial.dir.glob("*.log")) == ["attempt-1.log", "attempt-2.log"]


@pytest.mark.parametrize(
    ("warning", "target", "keys", "flags"),
    [
        ("USR2", "function = 'train.py:train'", "", []),
        ("USR2", "command = 'python train.py'", "", ["--detach"]),
        ("TERM", "function = 'train.py:train'", "reuse_workers = true", ["--detach"]),
        ("TERM", """command = "sh -c 'python train.py; echo done'" """, "reuse_workers = true", []),
    ],
)
def test_a_warned_job_saves_requeues_and_resumes_with_no_retry(project, slurm, warning, target, keys, flags):
    project.code(STEPPER)
    project.sweep(f"{KEYS}slurm.time = 2\n{keys}", target)
    run, job = start_and_reach_step_5(project, slurm, *flags)
    assert not list(project.folder.glob("slurm/*/*/*/*.notice"))
    slurm.call("scancel", f"--signal={warning}", job)
    go_once_warned(project)
    assert run.wait() == 0
    assert_resumed(project, ALL_STEPS)
    assert {id for (id,) in slurm.history("JobID")} == {job}


def test_preemption_by_a_higher_partition_which_sends_only_sigterm(project, slurm):
    project.code(STEPPER)
    project.sweep(KEYS)
    run, _ = start_and_reach_step_5(project, slurm)
    slurm.call("sbatch", "--partition=high", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true")
    go_once_warned(project)
    assert run.wait() == 0
    assert_resumed(project, ALL_STEPS)


def test_a_program_that_exits_with_0_on_sigterm_has_not_finished(project, slurm):
    project.write(
        "train.sh", 'trap "exit 0" TERM; echo 1 >> calls; until [ -e go ]; do sleep 0.1; done; echo 2 >> calls'
    )
    project.sweep("slurm.poll = 1", "command = 'sh train.sh'")
    run = project.start_run("--on", "slurm")
    wait_until(project.calls)
    slurm.call("scancel", "--signal=TERM", *slurm.jobs())
    wait_until(lambda: project.calls() == [1, 1])
    project.touch("go")
    assert run.wait() == 0
    assert project.calls() == [1, 1, 2]


@pytest.mark.parametrize("name", ["TERM", "USR2"])
def test_a_function_that_exits_from_a_handler_that_it_then_removes_has_not_finished(project, slurm, name):
    project.code(f"""
        def train(config):
            before = signal.signal(signal.SIG{name}, lambda *_: sys.exit())
            try:
                note(1)
                wait_for("go")
                note(2)
            finally:
                signal.signal(signal.SIG{name}, before)
    """)
    project.sweep("slurm.poll = 1")
    run = project.start_run("--on", "slurm")
    wait_until(project.calls)
    slurm.call("scancel", f"--signal={name}", *slurm.jobs())
    wait_until(lambda: project.calls() == [1, 1])
    project.touch("go")
    assert run.wait() == 0
    assert project.calls() == [1, 1, 2]


def test_requeues_are_bounded(project, slurm):
    project.code(STEPPER)
    project.sweep(f"{KEYS}slurm.max_requeues = 0")
    run, job = start_and_reach_step_5(project, slurm)
    slurm.call("scancel", "--signal=USR2", job)
    go_once_warned(project)
    assert run.wait() == 1
    assert "slurm.max_requeues" in project.results().trials[0].error


@pytest.mark.parametrize("flags", [[], ["--detach"]])
def test_a_dead_nodes_trial_resumes_from_its_checkpoint(project, slurm, flags):
    project.code(STEPPER)
    project.sweep(f"{KEYS}checkpoints.every = 2")
    run, _ = start_and_reach_step_5(project, slurm, *flags)
    (node,) = slurm.jobs("%N")
    daemon = int((slurm.folder / "run" / f"{node}.pid").read_text())
    log = str(slurm.folder / "log" / f"{node}.log")
    holders = [
        each
        for each in psutil.process_iter(["open_files"])
        if log in [file.path for file in each.info["open_files"] or []]
    ]
    victims = {process for holder in holders for process in [holder, *holder.children(recursive=True)]}
    assert daemon in [process.pid for process in victims]
    try:
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in victims:
                process.send_signal(number)
        slurm.call(
            "scontrol", "update", f"nodename={node}", "state=down", "reason=killed"
        )  # sooner than it would notice
        project.touch("go")
        assert run.wait() == 0
        assert_resumed(project, [*range(1, 6), *range(5, 11)])
    finally:
        subprocess.run(["slurmd", "-N", node], check=True)
        subprocess.run(["scontrol", "update", f"nodename={node}", "state=resume"], check=False)
        wait_until(lambda: slurm.call("sinfo", "--noheader", "--partition=low", "--format=%t") == "idle")


def test_a_vanished_job_is_told_from_a_finished_one(project, slurm):
    project.code("def train(config): note(config['a']); return 1")
    project.sweep("minimize = 'loss'\nslurm = { poll = 1, begin = 'now+1hour' }\nparams.a = [1, 2]")
    run = project.start_run("--on", "slurm")
    first, second = wait_until(lambda: sorted(slurm.jobs()))
    slurm.call("scancel", second)
    for job in wait_until(lambda: len(jobs := slurm.jobs()) == 2 and second not in jobs and jobs):
        slurm.call("scontrol", "update", f"jobid={job}", "starttime=now")
    assert run.wait() == 0
    assert sorted(project.calls()) == [1, 2] and first != second


def test_files_that_show_only_after_their_job_has_gone(project, slurm, monkeypatch):
    """The controller's host sees no report file until it has twice found the queue empty."""
    empty, queue, listdir, read = [], commands.Cluster.queue, os.listdir, executor.AttemptReader.read

    def counting_queue(cluster, folder):
        jobs = queue(cluster, folder)
        empty.extend([1] if project.calls() and not jobs else [])
        return jobs

    monkeypatch.setattr(commands.Cluster, "queue", counting_queue)
    monkeypatch.setattr(os, "listdir", lambda path: [] if "attempts" in str(path) and len(empty) < 2 else listdir(path))
    monkeypatch.setattr(executor.AttemptReader, "read", lambda self: read(self) if len(empty) >= 2 else [])
    project.code("def train(config): note(1); return 1")
    project.sweep("minimize = 'loss'\nslurm.poll = 1")
    project.run("--on", "slurm")
    assert (project.calls(), project.states()) == ([1], ["done"])
