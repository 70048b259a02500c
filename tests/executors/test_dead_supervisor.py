"""A supervisor that dies before it has claimed its job."""

import socket
from contextlib import closing
from types import SimpleNamespace

import pytest

from besom.executors.local.executor import LocalExecutor
from besom.executors.local.slots import Slots
from besom.runner.channel import Channel, Target
from besom.state.attempts import Job
from besom.store.attempt_files import claim
from besom.store.processes import this_process


@pytest.fixture
def job(tmp_path):
    return Job("t", "t", 1, 0, 0, {}, str(tmp_path), str(tmp_path / "t"), f"{tmp_path}/attempts/000/t.1.jsonl")


@pytest.fixture
def executor(tmp_path, monkeypatch):
    def dead_supervisor():
        ours, theirs = socket.socketpair()
        theirs.close()
        return Channel(ours)

    server = SimpleNamespace(new_supervisor=dead_supervisor, log_tail=lambda: "no memory", close=lambda: None)
    monkeypatch.setattr("besom.executors.local.executor.ForkServer", lambda *_: server)
    with closing(LocalExecutor(Target(), Slots([None], 1, []), str(tmp_path), str(tmp_path), {})) as executor:
        yield executor


def test_the_attempt_is_lost_and_can_never_start(executor, job):
    executor.start(job)
    (result,) = executor.poll(0)
    assert (result.outcome.cause, result.outcome.detail) == ("lost", "no memory")
    assert claim(job, this_process()) is None


def test_an_attempt_that_another_supervisor_has_claimed_goes_on(executor, job):
    claim(job, this_process()).close()
    executor.start(job)
    assert {result.outcome for result in executor.poll(0)} == {None}
    assert executor.free_slots == 0
