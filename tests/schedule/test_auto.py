import math

import numpy as np
import pytest
from schedule.simulation import Training, bowl, simulate
from scipy.optimize import approx_fprime

import besom
from besom.schedule.acquisition import log_ei_per_cost
from besom.schedule.curve_model import CurveModel, Observations, Posterior
from besom.schedule.curve_table import MAX_OBSERVATIONS, CurveTable
from besom.schedule.protocol import Run
from besom.schedule.rungs import Rungs
from besom.search.features import Features
from besom.state import events

AUTO = {"method": "auto", "max_step": 27}
SQUARE = {"x": besom.uniform(0, 1), "y": besom.uniform(0, 1)}


def finishes(loss, trainings, **keys):
    """The steps spent when each full training ended, and its loss."""
    optimizer, spent, found = besom.Optimizer(SQUARE, minimize="loss", schedule=AUTO, **keys), 0, []
    while spent < trainings * 27 and (job := optimizer.ask()):
        spent += job.until - job.start
        optimizer.tell(job, loss=loss(**job.params, step=job.until))
        found += [(spent, loss(**job.params, step=27))] * (job.until == 27)
    return found


def steady(x, y, step):
    return (x - 0.85) ** 2 + (y - 0.1) ** 2 + 1 / step - 1 / 27


def test_it_finishes_a_good_trial_early_with_no_budget_to_go_by():
    ((spent, loss), *_) = finishes(steady, 4)
    assert spent <= 3.2 * 27
    assert loss < 0.04  # one point in ten is that good


def test_it_learns_that_early_values_mislead():
    def slow_starters_win(x, y, step):
        best = 0.1 + 0.7 * math.log(step, 27)
        return (x - best) ** 2 + 0.1 * (y - 0.5) ** 2

    assert min(loss for _, loss in finishes(slow_starters_win, 10)) < 0.02  # the best at step 1 ends at 0.49


@pytest.mark.parametrize("first", [1.0, math.nan], ids=["tied", "NaN at first"])
def test_a_first_rung_that_says_nothing_does_not_stall_it(first):
    def loss(x, y, step):
        return (first if x < 0.7 else 1.0) if step == 1 else steady(x, y, step)

    assert min(loss for _, loss in finishes(loss, 8)) < 0.05


@pytest.mark.parametrize(("trainings", "workers"), [(1, 1), (1, 4), (1.5, 1), (3, 1), (3, 4), (6, 1), (6, 4)])
def test_it_finishes_the_best_within_a_budget(trainings, workers):
    sweep = simulate(workers=workers, schedule=AUTO, budget={"steps": trainings * 27})
    assert sweep.executor.steps_trained <= trainings * 27
    best = min(abs(trial.configuration.params["x"] - 0.3) for trial in sweep.trials())
    assert min(abs(trial.configuration.params["x"] - 0.3) for trial in sweep.trials("done")) <= best + 0.05


@pytest.mark.parametrize("workers", [1, 6])
def test_it_finishes_the_best_before_time_is_up(workers):
    sweep = simulate(workers=workers, schedule=AUTO, budget={"time": 60})
    assert sweep.executor.now() <= 60
    assert not sweep.trials("paused", "queued")
    assert min(abs(trial.configuration.params["x"] - 0.3) for trial in sweep.trials("done")) < 0.05


def test_it_only_stops_trials_that_save_nothing():
    sweep = simulate(Training(saves=False), 3, schedule=AUTO, samples=30)
    assert not sweep.of(events.Held)
    assert {trial.attempts for trial in sweep.trials()} == {1}
    assert len(sweep.trials("stopped")) >= 15


def test_it_takes_its_points_from_a_searcher_that_the_user_names():
    def points(**keys):
        sweep = simulate(Training(bowl, last=27), search="random", samples=25, **keys)
        return [trial.configuration.params for trial in sweep.trials()]

    assert points(schedule=AUTO) == points()


def test_the_model_sees_a_bounded_part_of_a_long_history_and_in_it_the_best():
    rng, curves = np.random.default_rng(0), CurveTable(Rungs((1, 3, 9), 27), 1)
    runs = []
    for number, x in enumerate(rng.random(3000)):
        steps = [1, 3, 9, 27][: rng.integers(1, 5)]
        status = "done" if len(steps) == 4 else "held"
        runs.append(Run(number, status, steps[-1], 0, steps, [x] * len(steps), True, None, (x,), {}))
    curves.update(runs)
    worst = max(runs, key=lambda run: run.point)
    rows = curves.rows_to_fit(worst)
    assert MAX_OBSERVATIONS - 4 < np.isfinite(curves.losses[rows]).sum() <= MAX_OBSERVATIONS
    assert {*np.nanargmin(curves.losses, axis=0), worst.number, 2999} <= set(rows)


def test_the_models_gradient_is_that_of_its_likelihood():
    rng, steps = np.random.default_rng(0), np.array([1.0, 3.0, 9.0])
    features = Features(rng.random((8, 3)), np.array([0, 1, 1]), rng.normal(size=(8, 4)))
    seen = Observations(features, np.r_[:8, :4, :2], np.repeat([0, 1, 2], [8, 4, 2]), rng.normal(size=14))
    settings = CurveModel.prior_hyperparameters(steps, features) / 2
    expected = approx_fprime(settings, lambda at: CurveModel(steps, seen, at).negative_log_likelihood()[0], 1e-6)
    assert CurveModel(steps, seen, settings).negative_log_likelihood()[1] == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_a_run_promises_more_if_it_is_better_cheaper_or_sooner_found_out():
    def promise(mean=0.5, revealed=0.3, to_end=20.0):
        posterior = Posterior(np.array([mean]), np.array([0.5]), np.array([revealed]))
        return log_ei_per_cost(posterior, 0.0, np.array([2.0]), np.array([to_end]))[0]

    assert min(promise(mean=0.4), promise(revealed=0.4), promise(to_end=15.0)) > promise()
