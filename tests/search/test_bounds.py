import math
import sqlite3
from contextlib import closing

import pytest

import besom
from besom.spec.bounds import read_bounds

SQUARE = {"x": besom.uniform(0, 1), "y": besom.uniform(0, 1)}


def run(measure, params=SQUARE, **keys):
    optimizer = besom.Optimizer(params, minimize="loss", **keys)
    while job := optimizer.ask():
        optimizer.tell(job, **measure(job))
    return optimizer.results


def slower_is_better(job):
    """The best feasible loss under latency <= 5 is 0.7."""
    x, y = job.params["x"], job.params["y"]
    return {"loss": 1 - x + (y - 0.6) ** 2 + 1 / (job.until or math.inf), "latency": 2 + 10 * x}


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("latency_ms<=20", ["latency_ms <= 20"]),
        (" 0.9 < val/top-1 acc ", ["val/top-1 acc > 0.9"]),
        ("-1e-3 <= drift <= 1e-3", ["drift >= -0.001", "drift <= 0.001"]),
        ("a < 1 and b >= 2", ["a < 1", "b >= 2"]),
    ],
)
def test_bounds_are_read_as_people_write_them(text, read):
    assert list(map(str, read_bounds([text]))) == read


@pytest.mark.parametrize(
    "text",
    [
        "latency",
        "a == 1",
        "a <= b",
        "a <= 20ms",
        "a + b < 1",
        "a < 1 or b < 1",
        "1 < 2",
        "a < nan",
        "2 < a < 1",
        "a =< 1",
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(besom.InputError, match=r"require: .*; "):
        besom.Optimizer(SQUARE, minimize="loss", require=text)


def test_the_search_closes_in_on_the_bound_and_no_infeasible_configuration_wins():
    results = run(slower_is_better, samples=25, require="latency <= 5")
    assert results.best.score == pytest.approx(0.7, abs=0.01)
    assert [trial.feasible for trial in results.trials] == [trial.metrics["latency"] <= 5 for trial in results.trials]
    feasible = [each.feasible for each in results.ranking]
    assert feasible == sorted(feasible, reverse=True)
    assert min(each.score for each in results.ranking) < 0.6


@pytest.mark.parametrize("search", ["tpe", "cmaes"])
def test_other_searchers_are_steered_too(search):
    results = run(slower_is_better, samples=70, require="latency <= 5", search=search)
    assert sum(trial.params["x"] < 0.45 for trial in results.trials[-20:]) >= 14
    assert results.best.feasible


def test_a_small_feasible_corner_is_found_from_outside():
    def measure(job):
        return {"loss": job.params["x"], "accuracy": job.params["x"] * job.params["y"]}

    assert run(measure, samples=14, require="accuracy >= 0.9").best.score < 0.96


def test_with_nothing_feasible_there_is_no_winner_and_the_nearest_is_named():
    results = run(slower_is_better, {"x": [0.9, 0.2, 0.5], "y": 0.6}, require="latency <= 1", stop_at=5.0)
    assert (results.best, results.winners) == (None, [])
    assert [each.params["x"] for each in results.ranking] == [0.2, 0.5, 0.9]
    assert "Nothing is feasible where x = 0.2. The nearest is " in results.findings.summary[0]
    assert "latency = 4 (it needs <= 1)" in results.findings.summary[0]


def test_a_bound_holds_for_the_aggregate_of_the_reps_and_nan_breaks_it():
    latencies = {0: [1, 8], 1: [4, 8], 2: [1, math.nan], 3: [0.1, 0.1]}

    def measure(job):
        return {"loss": -job.params["x"] % 3, "latency": latencies[job.params["x"]][job.rep]}

    results = run(measure, {"x": [0, 1, 2, 3]}, reps=2, require="0.1 <= latency <= 5")
    assert {each.params["x"]: each.feasible for each in results.ranking} == {0: True, 1: False, 2: False, 3: True}


def test_only_feasible_leaders_are_confirmed_or_on_a_front():
    results = run(
        slower_is_better, samples=8, search="quasirandom", require="latency <= 7", confirm={"top": 8, "reps": 2}
    )
    confirmations = [trial for trial in results.trials if trial.confirmation]
    assert confirmations
    assert all(trial.metrics["latency"] <= 7 for trial in confirmations)
    front = run(slower_is_better, samples=12, maximize="latency", require="latency <= 7").winners
    assert front
    assert all(each.score["latency"] <= 7 for each in front)


@pytest.mark.parametrize("method", ["auto", "asha", "hyperband", "bohb", "median"])
def test_a_schedule_stops_what_cannot_become_feasible(method):
    results = run(slower_is_better, samples=40, require="latency <= 5", schedule={"method": method, "max_step": 9})
    assert results.best.state == "complete"
    assert results.best.score < 0.95 + 1 / 9
    assert sum(trial.state == "done" and not trial.feasible for trial in results.trials) <= 4


def test_a_bound_that_training_comes_to_keep_stops_nothing():
    def measure(job):
        return {"loss": job.params["x"], "accuracy": job.until / 9 * (0.5 + job.params["x"])}

    results = run(measure, samples=30, require="accuracy >= 0.7", schedule={"method": "asha", "max_step": 9})
    assert not any("breaks" in trial.stop["reason"] for trial in results.trials if trial.stop)
    assert results.best.params["x"] >= 0.2


def test_tell_refuses_a_result_without_the_bounded_metric_unless_it_failed():
    optimizer = besom.Optimizer(SQUARE, minimize="loss", require="latency <= 5")
    job = optimizer.ask()
    with pytest.raises(besom.InputError, match="tell needs a number for 'latency', which `require` names"):
        optimizer.tell(job, loss=1.0)
    optimizer.tell(job, loss=None)


def test_a_finished_sweep_takes_a_bound_and_every_output_shows_it(project):
    project.code("""
        def train(config):
            note(1)
            besom.report(step=1, loss=1 / config["width"], memory=config["width"])
            besom.report(step=2, loss=2 / config["width"], memory=100)
            return {"latency": config["width"] / 2}
    """)
    project.sweep("minimize = 'loss'\nscore = 'best'\nsamples = 3\nparams.width = { choice = [2, 4, 8] }")
    project.run()
    assert "feasible" not in project.besom("results", "sweep.toml", "--format", "csv").out
    assert (
        "2 of 3 fully trained configurations kept"
        in project.run("--set", 'require=["latency <= 2", "memory < 9"]').text
    )
    assert len(project.calls()) == 3
    assert [each["params"] for each in project.besom("best", "sweep.toml", "--json").json()] == [{"width": 4}]
    assert [row["params"]["width"] for row in project.trials("--where", "not feasible")] == [8]
    assert "infeasible" in project.besom("results", "sweep.toml").out
    assert list(project.results().to_pandas().sort_values("width")["feasible"]) == [True, True, False]
    with closing(sqlite3.connect(project.folder / "results.db")) as database:
        assert database.execute("SELECT width FROM results WHERE NOT feasible").fetchall() == [(8,)]

    assert "Nothing is feasible. The nearest is" in project.run("--set", "require=latency < 1").text
    best = project.besom("best", "sweep.toml", "--json")
    assert best.json() == []
    assert "latency = 1 (it needs < 1), at width = 2" in best.err
    assert "Nothing is feasible" in project.besom("status", "sweep.toml").text
    assert "no configuration is feasible" in project.besom("rerun", "sweep.toml", expect=2).err


@pytest.mark.parametrize("keys", ["require = 'latncy < 5'", "cost = 'latncy'\nbudget.cost = 10"])
def test_a_metric_that_no_trial_reports_halts_the_sweep(project, keys):
    project.code("def train(config): return {'loss': 1, 'latency': 2}")
    project.sweep(f"minimize = 'loss'\nsamples = 50\nsearch = 'random'\nparams.x = {{ min = 0.0, max = 1.0 }}\n{keys}")
    text = project.run(workers=1, expect=1).text
    assert "Halted: 3 trials finished without a number for 'latncy'" in text
    assert "did you mean 'latency'?" in text
    assert len(project.states()) == 3


@pytest.mark.parametrize("method", ["hyperband", "auto"])
def test_a_bound_that_every_training_breaks_late_does_not_have_them_all_finished(method):
    def measure(job):
        return {"loss": job.params["x"], "gap": job.until}

    schedule = {"method": method, "max_step": 9}
    results = run(measure, search="random", budget={"steps": 50}, schedule=schedule, require="gap <= 5")
    assert sum(trial.step for trial in results.trials) <= 50 + 5 * 9
    assert results.best.state == "stopped"
    complete = sum(each.state == "complete" for each in results.ranking)
    assert results.findings.summary[:2] == [
        f"0 of {complete} fully trained configurations kept gap <= 5.",
        "The winner is feasible only as far as it was trained, and may not be after a full training.",
    ]
