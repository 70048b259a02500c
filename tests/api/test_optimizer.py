"""The contract of ask and tell."""

import math

import numpy as np
import pytest
from search.driving import bowl, unit_params

import besom

X = unit_params("x")


def test_a_job_has_flat_params_and_no_end_without_a_schedule():
    params = {"model": {"width": besom.integer(8, 8), "half": besom.expr("model.width // 2")}, "epochs": 3}
    job = besom.Optimizer(params, minimize="loss").ask()
    assert job.params == {"model.width": 8, "model.half": 4, "epochs": 3}
    assert (job.start, job.until, job.rep, job.parent) == (0, None, 0, None)


def test_results_hold_what_was_told_in_any_order_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    optimizer = besom.Optimizer(X, minimize="val/loss", samples=5)
    jobs = [optimizer.ask() for _ in range(5)]
    assert optimizer.ask() is None
    assert optimizer.results.best is None
    for job, loss in zip(reversed(jobs), [np.float32(2), 1, math.nan, None, 3.0], strict=True):
        optimizer.tell(job, {"val/loss": loss}, note="kept")
    results = optimizer.results
    assert (results.best.params, results.best.score) == (jobs[3].params, 1)
    assert [trial.state for trial in results.trials] == ["done", "diverged", "diverged", "done", "done"]
    assert results.trials[0].metrics["note"] == "kept"
    assert optimizer.ask() is None
    assert not list(tmp_path.iterdir())


def test_each_cell_gets_its_samples_and_each_configuration_its_reps():
    optimizer, jobs = besom.Optimizer({**X, "width": [1, 2]}, minimize="loss", samples=6, reps=2), []
    while job := optimizer.ask():
        jobs.append(job)
        optimizer.tell(job, loss=bowl(job.params) + job.rep)
    assert len({job.trial for job in jobs}) == 2 * 6 * 2
    assert len({(job.rep, job.seed) for job in jobs}) == 2
    winners = optimizer.results.winners
    assert [(winner.cell, winner.n) for winner in winners] == [({"width": 1}, 2), ({"width": 2}, 2)]
    assert winners[0].score == pytest.approx(bowl(winners[0].params) + 0.5)


def test_stop_at_ends_the_asking():
    optimizer = besom.Optimizer(X, minimize="loss", stop_at=0.1)
    optimizer.tell(optimizer.ask(), loss=0.2)
    optimizer.tell(optimizer.ask(), loss=0.1)
    assert optimizer.ask() is None


def test_under_a_schedule_each_job_starts_where_the_last_ended():
    schedule = {"method": "asha", "max_step": 9, "min_step": 1}
    optimizer, reached = besom.Optimizer(X, minimize="loss", schedule=schedule, samples=12), {}
    while job := optimizer.ask():
        assert job.start == reached.get(job.trial, 0) < job.until
        reached[job.trial] = job.until
        optimizer.tell(job, loss=bowl(job.params) + 1 / job.until)
    assert len(reached) == 12
    assert (min(reached.values()), max(reached.values())) == (1, 9)


def test_a_job_stays_out_until_its_last_step_is_told():
    optimizer = besom.Optimizer(X, minimize="loss", schedule={"method": "asha", "max_step": 9, "min_step": 3})
    job = optimizer.ask()
    for step in (1, 2, 3):
        optimizer.tell(job, step=step, loss=1 / step)
    with pytest.raises(besom.InputError, match="told already"):
        optimizer.tell(job, step=4, loss=0.0)


@pytest.mark.parametrize(
    ("positional", "named", "message"),
    [
        ((0.3,), {}, r"metrics need names"),
        ((), {"los": 0.3}, r"objective 'loss'; it has 'los'"),
        ((), {}, r"give None if the job failed"),
        ((), {"loss": "low"}, r"needs a number"),
    ],
)
def test_a_refused_tell_can_be_put_right(positional, named, message):
    optimizer = besom.Optimizer(X, minimize="loss")
    job = optimizer.ask()
    with pytest.raises(besom.InputError, match=message):
        optimizer.tell(job, *positional, **named)
    optimizer.tell(job, loss=0.3)
    assert optimizer.results.best.score == 0.3


def test_only_a_job_that_is_out_can_be_told():
    optimizer, other = (besom.Optimizer(X, minimize="loss", search="random", seed=seed) for seed in (0, 1))
    job = optimizer.ask()
    optimizer.tell(job, loss=1.0)
    for wrong in (job, other.ask()):
        with pytest.raises(besom.InputError, match="tell each job once"):
            optimizer.tell(wrong, loss=0.0)
    assert optimizer.results.best.score == 1.0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"minimise": "loss"}, "minimize"),
        ({"search": "bayes"}, "needs an objective"),
        ({"minimize": "loss", "search": "bayse"}, "bayes"),
        ({"minimize": "loss", "search": {"method": "bayes", "sigma": 0.1}}, "an option of cmaes"),
        ({"minimize": "loss", "search": {"method": "cmaes", "population": 2}}, "population"),
        ({"minimize": "loss", "search": {"start": {"x": 2.0}}}, "not in its range"),
        ({"minimize": "loss", "search": {"start": {"y": 0.5}}}, "unknown parameter 'y'"),
        ({"minimize": ["a", "b"], "search": "cmaes"}, "one objective"),
        ({"minimize": "loss", "budget": {"time": "1h"}}, "keeps no time"),
        ({"minimize": "loss", "where": "x > 2"}, "rejects every point"),
    ],
)
def test_bad_keys_are_refused_at_once(keys, message):
    with pytest.raises(besom.InputError, match=message):
        besom.Optimizer(X, **keys)
