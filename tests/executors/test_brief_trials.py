"""Sweeps of trials so brief that each worker is sent jobs ahead."""

import signal
from collections import Counter
from types import SimpleNamespace

import pytest

from besom.runner import job_queue
from besom.runner.channel import Free, Returned
from support import wait_until

TRIALS = 400
TRAIN = """
def train(config):
    note(config["n"])
    if config["n"] in config["slow"]:
        wait_for("go")
    if config["n"] == config["fatal"]:
        os.kill(os.getpid(), signal.SIGKILL)
    return config["n"]
"""


@pytest.fixture(params=["", "reuse_workers = true"], ids=["isolated", "reused"])
def write_sweep(request, project):
    def write(slow=(), fatal=-1):
        project.code(TRAIN)
        params = f"[params]\nn = {list(range(TRIALS))}\nslow = [{list(slow)}]\nfatal = {fatal}"
        project.sweep(f'minimize = "loss"\n{request.param}\n{params}')

    return write


def test_a_long_trial_holds_up_none_that_were_sent_behind_it(project, write_sweep):
    write_sweep(slow=[200])
    run = project.start_run()
    wait_until(lambda: len(project.calls()) == TRIALS and project.states().count("done") == TRIALS - 1)
    project.touch("go")
    assert run.wait() == 0
    assert sorted(project.calls()) == list(range(TRIALS))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_jobs_that_were_sent_ahead_run_once_after_a_stop(project, write_sweep, number):
    write_sweep(slow=[200, 210])
    run = project.start_run()
    wait_until(lambda: {200, 210} & set(project.calls()))
    run.send_signal(number)
    run.wait()
    project.touch("go")
    project.run()
    repeated = Counter(project.calls()) - Counter(range(TRIALS))
    assert repeated.total() <= (2 if number == signal.SIGINT else 0)  # Ctrl-C ends those that are running
    assert project.states() == ["done"] * TRIALS


def test_a_trial_that_kills_its_process_fails_alone(project, write_sweep):
    write_sweep(fatal=200)
    project.run(expect=1)
    assert sorted(project.calls()) == list(range(TRIALS))
    assert [trial.params["n"] for trial in project.results().trials if trial.state != "done"] == [200]


def test_a_supervisor_answers_in_bulk_and_returns_what_waits_behind_a_long_attempt(monkeypatch):
    sent, clock = [], SimpleNamespace(now=0.0)
    monkeypatch.setattr(job_queue, "time", SimpleNamespace(monotonic=lambda: clock.now))
    jobs = job_queue.JobQueue(SimpleNamespace(send=lambda *messages: sent.append(messages)))
    jobs.jobs.extend(SimpleNamespace(trial=name) for name in "abcdef")
    for _ in range(3):
        jobs.take()
        jobs.done(ran=True)
    assert sent == [(Free(True),) * 3]
    assert jobs.take().trial == "d"
    clock.now += jobs.poll() * 1.01
    jobs.poll()
    assert sent[1:] == [(Returned(["e", "f"]),)]
    assert not jobs.jobs
