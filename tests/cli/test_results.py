"""Getting the answer out: rankings, exports, logs and results.db."""

import csv
import io
import re
import sqlite3
import statistics
from contextlib import closing

import pytest

from besom.cli.logs import read_logs
from besom.store.folder import SweepFolder
from support import wait_until

SCORES = {"steady": [0.3, 0.31, 0.32], "lucky": [0.01, 0.5, 0.6], "poor": [0.7, 0.8, 0.9], "spiky": [0.2, 0.2, 5.0]}


def query(project, sql):
    with closing(sqlite3.connect(project.folder / "results.db")) as database:
        return database.execute(sql).fetchall()


@pytest.mark.parametrize(
    ("aggregate", "order"),
    [("mean", ["steady", "lucky", "poor", "spiky"]), ("median", ["spiky", "steady", "lucky", "poor"])],
)
def test_reps_are_ranked_together_so_one_lucky_seed_does_not_win(project, aggregate, order):
    project.code(f"def train(config): return {SCORES}[config['kind']][besom.trial().rep]")
    project.sweep(f"minimize = 'loss'\nreps = 3\naggregate = '{aggregate}'\nparams.kind = {list(SCORES)}")
    project.run()
    ranking = project.results().ranking
    assert [(each.params["kind"], each.n) for each in ranking] == [(kind, 3) for kind in order]
    assert [each.score for each in ranking] == pytest.approx([getattr(statistics, aggregate)(SCORES[k]) for k in order])
    assert [each.spread for each in ranking] == pytest.approx([statistics.stdev(SCORES[kind]) for kind in order])
    table = project.besom("results", "sweep.toml").out
    assert re.findall(r"^[ ≈]?\d .* 3 +([a-z]+)", table, re.MULTILINE) == order


def test_a_diverged_rep_ranks_its_configuration_last(project):
    project.code("def train(config): return [config['a'], float('nan') if config['a'] == 1 else 9][besom.trial().rep]")
    project.sweep("minimize = 'loss'\nreps = 2\nparams.a = [1, 2]")
    project.run()
    assert [(each.params["a"], each.state) for each in project.results().ranking] == [(2, "complete"), (1, "diverged")]


@pytest.mark.parametrize(("rule", "winner", "score", "step"), [("last", "b", 0.8, 2), ("best", "a", 0.9, 1)])
def test_the_stated_rule_picks_the_report_and_is_printed(project, rule, winner, score, step):
    project.code("""
        def train(config):
            for step, accuracy in enumerate({"a": [0.9, 0.7], "b": [0.8, 0.8]}[config["kind"]], 1):
                besom.report(step=step, accuracy=accuracy)
    """)
    project.sweep(f"maximize = 'accuracy'\nscore = '{rule}'\nparams.kind = ['a', 'b']")
    assert f"highest accuracy ({rule} report" in project.run().text
    best = project.besom("best", "sweep.toml", "--json").json()[0]
    assert [best[key] for key in ("cell", "params", "score", "n", "step")] == [*[{"kind": winner}] * 2, score, 1, step]


def test_best_shows_the_pareto_front_of_two_objectives(project):
    points = {"dense": (1, 9), "sparse": (9, 1), "middle": (4, 4), "worse": (5, 5)}
    project.code(f"def train(config): a, b = {points}[config['kind']]; return {{'loss': a, 'sparsity': -b}}")
    project.sweep(f"minimize = 'loss'\nmaximize = 'sparsity'\nsamples = 4\nparams.kind.choice = {list(points)}")
    assert "Pareto front" in project.run().out
    front = project.besom("best", "sweep.toml", "--json").json()
    assert [each["params"]["kind"] for each in front] == ["dense", "middle", "sparse"]
    assert front[0]["score"] == {"loss": 1, "sparsity": -9}


def test_everything_exports_while_the_sweep_runs(project):
    project.code("""
        def train(config):
            print("started")
            besom.report(step=1, loss=config["model"]["a"])
            if config["model"]["a"] == 2:
                wait_for("go")
                print("went on")
    """)
    project.sweep("minimize = 'loss'\nparams.model.a = [1, 2]")
    run = project.start_run()
    expected = [("done", 1, 1), ("running", 2, 2)]
    view = 'SELECT state, "model.a", loss FROM results'
    wait_until(lambda: (project.folder / "results.db").exists() and query(project, view) == expected)

    rows = project.trials()
    assert [(row["state"], row["params"]["model.a"], row["metrics"]["loss"]) for row in rows] == expected
    assert rows[0].keys() >= {"id", "name", "rep", "seed", "step", "attempts", "parent", "dir"}
    table = csv.DictReader(io.StringIO(project.besom("results", "sweep.toml", "--format", "csv").out))
    assert [(row["state"], int(row["model.a"]), int(row["loss"])) for row in table] == expected
    curves = csv.DictReader(io.StringIO(project.besom("results", "sweep.toml", "--curves").out))
    assert [(row["metric"], row["step"], float(row["value"])) for row in curves] == [("loss", "1", 1), ("loss", "1", 2)]
    status = project.besom("status", "sweep.toml").text
    assert "1 done, 1 running" in status and f"process {run.pid}" in status and rows[1]["id"] in status

    follower = project.start("logs", "sweep.toml", rows[1]["id"][:6], "--follow")
    assert [follower.stdout.readline() for _ in range(2)][1] == "started\n"
    project.touch("go")
    assert (follower.stdout.read(), follower.wait(), run.wait()) == ("went on\n", 0, 0)


def test_the_databases_tables(project):
    project.code("def train(config): [besom.report(step=step, loss=config['a'] / step) for step in (1, 2)]")
    project.sweep("minimize = 'loss'\nparams = { a = [2, 4], sizes.value = [1, 2] }")
    project.run()
    project.run("a=4")
    assert query(project, "SELECT name, state, step, score, aside IS NULL FROM trials ORDER BY number") == [
        ("a2", "done", 2, 1.0, 0),
        ("a4", "done", 2, 2.0, 1),
    ]
    of_a4 = "trial = (SELECT id FROM trials WHERE name = 'a4')"
    assert query(project, f"SELECT name, value FROM params WHERE {of_a4}") == [("a", 4), ("sizes", "[1, 2]")]
    assert query(project, f"SELECT step, value FROM metrics WHERE {of_a4}") == [(1, 4.0), (2, 2.0)]
    assert query(project, "SELECT a, loss FROM results") == [(4, 2.0)]


def test_users_text_stays_text_in_sql_spreadsheets_and_paths(project):
    project.code("""def train(config): return {'a"; DROP TABLE trials; --': 1, "state": "mine"}""")
    project.sweep("""trial_name = '../../{cell}'\nparams = { cell = "=1+1", "it's" = "x" }""")
    project.run()
    assert query(project, """SELECT "a""; DROP TABLE trials; --", "it's", "metrics.state", state FROM results""") == [
        (1, "x", "mine", "done")
    ]
    (row,) = csv.DictReader(io.StringIO(project.besom("results", "sweep.toml", "--format", "csv").out))
    assert row["cell"] == "'=1+1"
    assert project.results().trials[0].dir.resolve().parent == project.folder / "trials" / "000"


def test_an_empty_log_may_be_removed_while_logs_are_shown(project):
    project.code("def train(config): return 1.0")
    project.sweep("minimize = 'loss'\nparams.x = 1")
    project.run()
    shown = read_logs(SweepFolder(project.folder), wanted=None, lines=None, follow=False)
    assert "attempt 1, done" in next(shown)
    (project.results().trials[0].dir / "attempt-1.log").unlink()
    assert list(shown) == []


def test_logs_by_name_and_without_one(project):
    project.code("def train(config): print(*range(50), sep='\\n'); assert config['a'] != 1, 'broken'")
    project.sweep("params.a = [1, 2]")
    project.run(expect=1)
    assert project.besom("logs", "sweep.toml", "a2", "--tail", 2).out.endswith("<==\n48\n49\n")
    assert project.besom("logs", "sweep.toml").out.rstrip().endswith("AssertionError: broken")
    assert "there is no trial 'a3'" in project.besom("logs", "sweep.toml", "a3", expect=2).err
