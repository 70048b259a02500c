"""`besom report --serve` without a browser: who may do what, and what is sent."""

import json
import re
from http.client import HTTPConnection

import psutil
import pytest

from besom.dashboard.curves import CurveRequest, requested_curves
from besom.dashboard.live import LiveSweep
from besom.dashboard.page import to_json
from besom.store.folder import SweepFolder
from support import STEPPER, wait_until


class Client:
    def __init__(self, project):
        self.server = project.start("report", "sweep.toml", "--serve")
        self.port, self.token = re.search(r"localhost:(\d+)/\?token=(\S+)", self.server.stdout.readline()).groups()

    def ask(self, path, body=None, token=None, **headers):
        connection = HTTPConnection("127.0.0.1", int(self.port))
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
        with connection.getresponse() as answer:
            return answer.status, answer.read().decode()


def test_the_token_guards_actions_and_whole_logs_and_other_sites_get_nothing(project):
    project.sweep("params.x = [1]", "command = 'sh -c \"echo the start; seq {x} 100\"'")
    project.run()
    trial = project.results().trials[0]
    client = Client(project)
    ask = client.ask
    token = client.token

    status, page = ask("/")
    assert status == 200 and trial.id in page and token not in page
    assert ask("/", Host="example.invalid")[0] == ask("/", Host="localhost.example.invalid")[0] == 403
    assert [ask(path)[0] for path in ("/results.db", "/../sweep.toml", "/report.html", "/action")] == [404] * 4
    assert ask("/", {})[0] == 501
    listening = [each.laddr.ip for each in psutil.Process(client.server.pid).net_connections() if not each.raddr]
    assert listening == ["127.0.0.1"]

    log = f"/log?sweep=0&trial={trial.id}"
    tail = json.loads(ask(log)[1])["part"]
    assert tail["text"].split() == [str(number) for number in range(81, 101)] and tail["start"] > 0
    assert ask(f"{log}&attempt=1")[0] == ask(f"{log}&attempt=1", token="wrong")[0] == 403
    assert "the start" in ask(f"{log}&attempt=1", token=token)[1]
    assert "the start" not in ask(f"{log}&start=0")[1]
    assert [ask(f"{log}&attempt={bad}", token=token)[0] for bad in ("-1", "../1", "1&start=-5")] == [400] * 3
    (trial.dir / "attempt-1.log").unlink()
    (trial.dir / "attempt-1.log").symlink_to(project.write("private.txt", "my own secret"))
    assert "secret" not in ask(log)[1] + ask(f"{log}&attempt=1", token=token)[1]

    variant = {"action": "variant", "sweep": 0, "trial": trial.id, "values": {"x": "7"}}
    assert ask("/action", variant)[0] == ask(f"/action?token={token}", variant)[0] == 403
    assert ask("/action", variant, token, Origin="http://localhost:1")[0] == 403
    assert ask("/action", variant | {"sweep": 1}, token)[0] == 404
    assert ask("/action", {"action": "workers", "sweep": 0, "workers": 0}, token)[0] == 400
    assert "no controller is running" in ask("/action", {"action": "workers", "sweep": 0, "workers": 2}, token)[1]
    assert "no such parameter" in ask("/action", variant | {"values": {"y": "7"}}, token)[1]
    assert not list(project.folder.glob("inbox/*"))
    assert "waits for the next `besom run`" in ask("/action", variant, token)[1]
    project.run()
    assert [each.params["x"] for each in project.results().trials] == [1, 7]


@pytest.mark.parametrize("is_killed", [False, True], ids=["with a controller", "without"])
def test_only_what_is_new_is_sent(project, is_killed):
    project.code(STEPPER)
    project.sweep("minimize = 'loss'\nparams.wait = [0, 5]")
    run = project.start_run()
    wait_until(lambda: len(project.calls()) == 15 and project.states() == ["done", "running"])
    if is_killed:
        run.kill()
        run.wait()
    sweep = LiveSweep("", SweepFolder(project.folder))

    def changes(cursor):
        sweep.expire()
        sweep.refresh()
        return json.loads(to_json(sweep.changes(cursor)))

    def steps(update):
        return [(trial["fields"]["state"], trial["fields"]["step"]) for trial in update.get("trials", [])]

    wait_until(lambda: steps(changes("")) == [("done", 10), ("running", 4)])
    first = changes("")
    assert first["whole"] and first["summary"]["running"] != is_killed
    assert steps(changes(first["cursor"])) == []
    assert changes("earlier-1")["whole"]
    waiting = list(sweep.analysis.state.trials.values())[1]
    known = CurveRequest(waiting.id, count=4, seconds=waiting.curves["loss"].seconds[3])

    project.touch("go")
    wait_until(lambda: steps(changes(first["cursor"])) == [("done", 10)])
    later = changes(first["cursor"])
    assert not later["whole"] and "names" not in later["summary"]
    stale = CurveRequest(waiting.id, count=4, seconds=-1.0)
    curves = requested_curves(sweep.analysis.state.trials, "loss", [known, stale], most_points=100)["curves"]
    assert [curve[-2:] for curve in curves] == [(4, 10), (0, 10)]


def trial_records(sweep, cursor=""):
    sweep.expire()
    sweep.refresh()
    update = json.loads(to_json(sweep.changes(cursor)))
    return update.get("trials", []), update["cursor"]


def test_a_served_sweep_names_no_checkpoint_that_has_been_cleaned_away(project):
    project.code(STEPPER)
    project.sweep("minimize = 'loss'\nsamples = 2\nsearch = 'random'\nparams.x = { choice = [1, 2] }")
    project.run()
    sweep = LiveSweep("", SweepFolder(project.folder))
    trials, cursor = trial_records(sweep)
    assert ["checkpoint" in trial for trial in trials] == [True, True]
    project.besom("clean", "sweep.toml", "--yes")
    (loser,), _ = trial_records(sweep, cursor)
    assert loser["params"] == {"x": 2} and "checkpoint" not in loser


def test_a_trial_that_has_no_folder_is_shown_with_none(project):
    project.code("def train(config):\n    if config['x'] == 51:\n        print('hello')")
    project.sweep(f"params.x = {list(range(52))}")
    project.run()
    trials, _ = trial_records(LiveSweep("", SweepFolder(project.folder)))
    assert [trial["params"]["x"] for trial in trials if "dir" not in trial] == [50]
    assert (project.folder / "report.html").read_text().count("trials/000/") == 51
