"""The findings of sweeps that stop trials early, against what their trainings would truly have given."""

import re

import pytest
from schedule.simulation import Training, simulate

from besom.api.results import Results

UNIT = {"min": 0.0, "max": 1.0}
ASHA = {"method": "asha", "max_step": 27, "min_step": 1, "eta": 3}


def findings(simulation):
    found = Results(simulation.state, None).findings
    return " ".join(found.summary), {each.kind: each for each in found.advice}, found.importance


@pytest.mark.parametrize("saves", [True, False])
def test_the_savings_are_the_steps_that_were_not_trained(saves):
    simulation = simulate(Training(saves=saves), schedule=ASHA, samples=20, reps=2, search="random")
    summary, advice, _ = findings(simulation)
    trained = simulation.executor.steps_trained
    assert f"trained {trained:,g} steps in place of 1,080. That saved {1 - trained / 1080:.0%}" in summary
    assert "no sign that it cut a winner" in summary
    assert "stopping" not in advice


@pytest.mark.parametrize("sign", [1, -1])
def test_slow_starters_that_were_cut_are_pointed_out(sign):
    def loss(job, step):  # the lower x is, the worse the start and the better the end
        return sign * (job.params["x"] + 3 * (1 - job.params["x"]) / step)

    objective = {"minimize" if sign > 0 else "maximize": "loss"}
    simulation = simulate(Training(loss), schedule=ASHA, samples=40, search="random", **objective)
    summary, advice, _ = findings(simulation)
    assert "no sign" not in summary
    named = simulation.state.trials[re.search(r"--trial (\w+)", advice["stopping"].edit)[1]]
    assert named.state == "stopped"
    true_winner = min(simulation.trials(), key=lambda trial: trial.configuration.params["x"])
    assert true_winner.state == "stopped"


def test_stopped_trials_tell_what_mattered_and_where_the_range_ends():
    training = Training(lambda job, step: 1 / step - 5 * job.params["x"] + job.params["y"] / 1000)
    params = {"x": {"min": 2.0, "max": 3.0}, "y": UNIT}
    search = {"method": "quasirandom", "start": [{"x": 2.99, "y": 0.5}]}
    simulation = simulate(training, params=params, schedule=ASHA, samples=30, search=search)
    summary, advice, importance = findings(simulation)
    assert len(simulation.trials("done")) < 8
    assert (importance.n, importance.step) == (30, 1)
    assert importance.shares["x"] > 0.95
    assert "What mattered to loss at step 1: x" in summary
    assert "top of its range" in advice["edge"].text
    assert "irrelevant" not in advice


def test_nothing_is_said_of_stopping_without_it():
    for schedule in (None, {"method": "pbt", "max_step": 8, "interval": 2}):
        summary, advice, _ = findings(simulate(Training(last=8), schedule=schedule, samples=6, search="random"))
        assert "stop" not in summary
        assert "stopping" not in advice
