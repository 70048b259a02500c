"""The right configuration wins, and the right rows and values are shown."""

import csv
import io

import pytest

import besom

X = {"x": besom.uniform(0.1, 1.0)}


def test_a_culled_member_does_not_win_over_better_unfinished_ones():
    schedule = {"method": "pbt", "interval": 1, "max_step": 1000}
    optimizer = besom.Optimizer(X, minimize="loss", samples=4, schedule=schedule)
    for _ in range(14):
        job = optimizer.ask()
        optimizer.tell(job, loss=job.params["x"] + 10 / job.until)
    results = optimizer.results
    assert any(trial.state == "stopped" for trial in results.trials)
    assert results.best.state == "unfinished"
    assert results.best.score == min(trial.score for trial in results.trials if trial.score)
    assert results.ranking[0] == results.best


def test_equal_points_of_a_front_all_stay():
    table = {"a": (1, 3), "b": (1, 3), "c": (3, 1), "d": (3, 1), "worse": (3, 3)}
    optimizer = besom.Optimizer({"kind": besom.choice(list(table))}, minimize=["error", "latency"], samples=5)
    while job := optimizer.ask():
        optimizer.tell(job, dict(zip(["error", "latency"], table[job.params["kind"]], strict=True)))
    assert sorted(winner.params["kind"] for winner in optimizer.results.winners) == list("abcd")


def test_results_of_an_optimizer_stay_as_they_were_taken():
    optimizer = besom.Optimizer(X, minimize="loss", samples=3, search="random")
    taken = []
    for loss in (3, 2, 1):
        optimizer.tell(optimizer.ask(), loss=loss)
        taken.append(optimizer.results)
    assert [(len(each.trials), each.best.score) for each in taken] == [(1, 3), (2, 2), (3, 1)]


def test_a_step_among_the_metrics_is_the_step():
    schedule = {"method": "asha", "min_step": 3, "max_step": 9}
    optimizer = besom.Optimizer(X, minimize="loss", samples=1, schedule=schedule)
    job = optimizer.ask()
    optimizer.tell(job, {"step": 1, "loss": 0.5})
    assert [(trial.step, trial.metrics) for trial in optimizer.results.trials] == [(1, {"loss": 0.5})]
    with pytest.raises(besom.InputError, match="given twice"):
        optimizer.tell(job, {"step": 2, "loss": 0.5}, step=3)


def test_metrics_stand_beside_the_score_of_their_own_step(project):
    project.code("""
        def train(config):
            for step, loss, acc in ((1, 0.75, 0.333), (2, 0.125, 0.875), (3, 0.625, 0.555)):
                besom.report(step=step, loss=loss, acc=acc)
            besom.report(step=3, test=0.444)
    """)
    project.sweep('minimize = "loss"\nscore = "best"\nparams.x = [1]')
    project.run()
    for command in ("results", "best"):
        text = project.besom(command, "sweep.toml", "--columns", "acc,test").text
        assert "loss acc test (last) 1 0.125 0.875 0.444" in text
    assert "0.125" in project.besom("results", "sweep.toml", "--where", "acc > 0.8").text
    assert project.trials()[0]["metrics"]["acc"] == 0.555
    project.edit("params.x", 'columns = ["acc", "test"]\nparams.x')
    project.run()
    assert "<th>acc</th><th>test (last)</th>" in (project.folder / "report.html").read_text()


def test_a_name_with_a_slash_goes_in_quotes(project):
    project.code("""
        def train(config):
            return {"loss": 1.0, "val/loss": config["x"] / 10}
    """)
    project.sweep('minimize = "loss"\nparams.x = [1, 2]')
    project.run()
    assert [trial["params"] for trial in project.trials("--where", "metrics['val/loss'] > 0.15")] == [{"x": 2}]
    refusal = project.besom("results", "sweep.toml", "--where", "val/loss > 0.15", expect=2)
    assert "write val/loss as metrics['val/loss']" in refusal.text


def test_own_names_come_first_and_csv_keeps_its_rows(project):
    project.code("""
        def train(config):
            return {"loss": 1.0, "state": config["name"] * 2, "attempts": -ord(config["name"]), "text": "a\\r=1"}
    """)
    project.sweep('minimize = "loss"\nparams.name = ["a", "b"]')
    project.run()

    def names(*arguments):
        return [trial["params"]["name"] for trial in project.trials(*arguments)]

    assert names("--where", "name == 'a'") == names("--where", "params.name == 'a'") == ["a"]
    assert names("--where", "trial.name == 'name-b'") == names("--where", "state == 'bb'") == ["b"]
    assert names("--where", "trial.state == 'done'", "--sort", "metrics.attempts") == ["b", "a"]
    assert "trial.name" in project.besom("results", "sweep.toml", "--sort", "name").err

    out = project.besom("results", "sweep.toml", "--format", "csv", "--columns", "text=T").out
    rows = list(csv.DictReader(io.StringIO(out, newline="")))
    assert [(row["T"], row["loss"]) for row in rows] == [("a\r=1", "1.0")] * 2
    assert "params.name" not in rows[0]
    for arguments in (["results", "--format", "csv"], ["results", "--format", "json"], ["best", "--json"]):
        assert "did you mean 'text'" in project.besom(*arguments, "sweep.toml", "--columns", "txet", expect=2).text
