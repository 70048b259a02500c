"""`besom add`, `besom cancel DIR TRIAL` and `besom run --update`, as a user meets them, and the inbox beneath."""

import json
import os
import shutil

import pytest

import besom
from besom.driver import steer
from besom.state.requests import AddRequest
from besom.store.folder import SweepFolder
from besom.store.inbox import Inbox
from besom.store.writing import FolderWriter
from support import is_alive, snapshot, wait_until

TYPED = """
import dataclasses

@dataclasses.dataclass
class Config:
    x: float = 0.0
    name: str = "a"
    betas: tuple[float, float] = (0.9, 0.99)
    loaders: int = 1
    seed: int = 0

def train(config: Config):
    note([config.x, config.name, repr(config.betas)])
    if config.x == 2:
        wait_for("go")
    return config.x
"""


def folder_format(project):
    return json.loads((project.folder / "besom.json").read_text())["format"]


@pytest.fixture
def finished(project):
    project.code(TYPED)
    project.sweep("minimize = 'loss'\nparams.x = [1, 3]")
    project.run()
    return project


def test_with_no_controller_added_values_wait_and_then_arrive_with_their_types(finished):
    project = finished
    assert folder_format(project) == 1
    assert "waits for the next `besom run`" in project.besom("add", "sweep.toml", "name=007").out
    assert besom.add("sweep.toml", {"x": -1, "betas": (0.1, 0.2), "name": "$(x) 'y'"}) == []
    project.besom("add", "sweep.toml", "x=high")  # only a run knows the types
    assert "did you mean 'name'" in project.besom("add", "sweep.toml", "nme=b", expect=2).err
    assert folder_format(project) == 2
    for command in ("status", "plan"):
        assert "The next run takes 3 added configurations" in project.besom(command, "sweep.toml").out

    assert "a request was refused: x: the target expects a number" in project.run(workers=1).text
    assert project.calls()[2:] == [[1, "007", "(0.9, 0.99)"], [-1, "$(x) 'y'", "(0.1, 0.2)"]]
    assert project.results().trials[2].name == "x1_name-007"
    assert project.results().best.params["x"] == -1
    project.edit("[1, 3]", "[-1, 1, 3]")  # with another name, so it is not the added one
    project.run()
    assert len(project.calls()) == 5


def test_a_running_sweep_tells_the_sender_why_it_refuses_and_changes_nothing(project):
    project.code(TYPED)
    project.sweep("minimize = 'loss'\nwhere = 'x < 50'\nignore = ['loaders']\nparams.x = [1, 2]")
    run = project.start_run(workers=1)
    wait_until(lambda: len(project.calls()) == 2)
    done = project.results().trials[0].id
    journal = snapshot(project.folder / "journal")
    refusals = {
        "add sweep.toml y=1": "y: the sweep has no such parameter",
        "add sweep.toml x=[4,5]": "takes one value here",
        "add sweep.toml x={min=4,max=5}": "takes one value here",
        "add sweep.toml x=99": "`where` rejects",
        "add sweep.toml seed=3": "the sweep's own seeds",
        "add sweep.toml loaders=4": "loaders: it is in `ignore`",
        f"cancel sweep.toml x2 {done}": "has already ended as done",
        "cancel sweep.toml x2 x9": "there is no trial 'x9'",
        "run sweep.toml --update --set env.A=b": "env cannot change while the sweep runs",
        "run sweep.toml --update x=high": "expects a number",
        "run sweep.toml --update --debug": "neither --debug",
    }
    for line, message in refusals.items():
        assert message in project.besom(*line.split(), expect=2).text
    project.edit("return config.x", "return -config.x", "train.py")
    assert "train.py has changed" in project.run("--update", "--set", "version=2", expect=2).text
    assert snapshot(project.folder / "journal") == journal and folder_format(project) == 1

    project.edit("return -config.x", "return config.x", "train.py")
    assert besom.add("sweep.toml", {"x": 1}) == [done]
    besom.Sweep.from_file("sweep.toml").run(update=True, overrides={"x": [1, 2, 3]})
    project.touch("go")
    assert run.wait() == 0
    assert [x for x, _, _ in project.calls()] == [1, 2, 3]
    assert "no controller is running" in project.run("--update", expect=2).text


def test_a_trial_that_outlived_its_controller_is_cancelled_for_good(project):
    project.code("""
        def train(config):
            note(os.getpid())
            for step in range(1, config["steps"] + 1):
                besom.report(step=step, loss=1)
                time.sleep(0.01)
    """)
    project.sweep("minimize = 'loss'\nparams.steps = [1_000_000, 1]")
    run = project.start_run(workers=1)
    wait_until(project.calls)
    run.kill()
    run.wait()
    stuck = project.results().trials[0]
    besom.cancel(project.folder, stuck.id[:7])
    wait_until(lambda: not is_alive(project.calls()[0]))
    assert project.results().trials[0].stop["reason"] == "it was cancelled"
    project.besom("cancel", "sweep.toml", stuck.id)

    project.run("--retry-failed")
    assert [(trial.state, trial.attempts) for trial in project.results().trials] == [("stopped", 1), ("done", 1)]


def test_a_cancel_holds_although_a_controller_has_seen_the_trial_killed_meanwhile(project):
    project.code("""
        def train(config):
            note(config["x"])
            if config["x"] == 2:
                request = json.dumps({"type": "cancel", "trials": [besom.trial().id]})
                shared("cancel").write_text(request)
                os.kill(os.getpid(), signal.SIGKILL)
            if config["x"] == 3:
                inbox = pathlib.Path("sweeps/sweep/inbox")
                shared("cancel").rename(inbox / "1.request")
                while not (inbox / "1.reply").exists():
                    time.sleep(0.01)
            return 0
    """)
    project.sweep("minimize = 'loss'\nparams.x = [1, 2, 3]")
    project.run(workers=1)
    project.run()
    assert [trial.params["x"] for trial in project.results().trials if trial.state == "stopped"] == [2]
    assert project.calls() == [1, 2, 3]


def test_a_request_that_no_controller_takes_is_withdrawn(finished, monkeypatch):
    monkeypatch.setattr(steer, "_PATIENCE_SECONDS", 0)
    with FolderWriter(SweepFolder(finished.folder)):  # as a run of a release that has no inbox
        assert "takes no requests" in finished.besom("add", "sweep.toml", "x=5", expect=1).text
    assert not os.listdir(finished.folder / "inbox")


def test_spoilt_requests_are_refused_and_a_linked_inbox_is_not_followed(finished, tmp_path_factory):
    inbox = finished.folder / "inbox"
    (inbox / "1.request").write_bytes(b'{"type": "add", "values": [\xff')
    (inbox / "2.request").write_text('{"type": "cancel", "trials": ["nobody"]}')
    (inbox / "3.request").write_text('{"type": "update", "run": "1", "sweep": {"saved_run": "", "fixed_keys": {}}}')
    (inbox / "4.request").mkdir()
    os.mkfifo(inbox / "5.request")
    Inbox(finished.folder).send(AddRequest({"x": "5"}, like="nobody"))
    assert finished.states() == ["done"] * 2
    assert finished.run().text.count("a request was refused") == 6
    assert "refused" not in finished.run().text

    elsewhere = tmp_path_factory.mktemp("elsewhere")
    shutil.rmtree(inbox)
    inbox.symlink_to(elsewhere)
    assert "is a link" in finished.besom("add", "sweep.toml", "x=5", expect=2).err
    assert not os.listdir(elsewhere)


def test_an_optimizer_asks_for_an_added_configuration_next():
    params = {"x": besom.uniform(0, 1), "y": besom.uniform(0, 1)}
    optimizer = besom.Optimizer(params, minimize="loss", samples=3, schedule={"method": "asha", "max_step": 9})
    first = optimizer.ask()
    optimizer.tell(first, loss=1.0)
    optimizer.add({"x": 7})
    with pytest.raises(besom.InputError, match="no such parameter"):
        optimizer.add({"z": 1})
    job = optimizer.ask()
    assert (job.params, job.start, job.until) == (first.params | {"x": 7}, 0, 9)
    optimizer.tell(job, loss=0.0)
    while job := optimizer.ask():
        optimizer.tell(job, loss=1.0)
    assert (len(optimizer.results.trials), optimizer.results.best.params["x"]) == (4, 7)


def test_an_optuna_objective_gets_added_values_unless_it_has_pruned_them(project):
    project.code("""
        import optuna
        def objective(trial):
            if (x := trial.suggest_int("x", 1, 9)) == 2:
                raise optuna.TrialPruned
            return x
    """)
    project.sweep("minimize = 'value'\nparams.x = [1, 2]", "optuna = 'train.py:objective'")
    project.run()
    for x in (2, 5):
        besom.add("sweep.toml", {"x": x})
    assert "which its own code stopped" in project.run().text
    assert [(trial.score, trial.attempts) for trial in project.results().trials] == [(1, 1), (None, 1), (5, 1)]
