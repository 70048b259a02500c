"""ASHA, Hyperband, BOHB and the median rule, against their papers."""

import math
from collections import Counter
from fractions import Fraction

import pytest
from schedule.simulation import Training, simulate

from besom.schedule.options import ScheduleOptions
from besom.schedule.rungs import brackets
from besom.state import events

FLAT = Training(lambda job, step: job.params["x"])


def last_steps(sweep):
    return {trial.configuration.params["x"]: trial.step for trial in sweep.trials()}


@pytest.mark.parametrize(
    ("keys", "steps"),
    [
        ({"method": "asha", "max_step": 27}, (1, 3, 9)),
        ({"method": "auto", "max_step": 52}, (2, 6, 17)),
        ({"method": "asha", "min_step": 2, "max_step": 19}, (2, 6, 18)),
        ({"method": "asha", "min_step": 0.25, "max_step": 3, "eta": 2}, (0.25, 0.5, 1, 2)),
        ({"method": "hyperband", "max_step": 19}, (1, 2, 6)),
        ({"method": "hyperband", "min_step": 1, "max_step": 243}, (1, 3, 9, 27, 81)),
        ({"method": "median", "min_step": 4, "interval": 2, "max_step": 10}, (4, 6, 8)),
        ({"method": "pbt", "interval": 0.1, "max_step": 0.4}, (0.1, 0.2, 0.3)),
    ],
)
def test_rungs(keys, steps):
    assert ScheduleOptions(**keys).method_options().rungs.steps == steps


@pytest.mark.parametrize("eta", [2, 3, 4, 5, 10])
@pytest.mark.parametrize("most", range(1, 8))
def test_brackets_follow_the_papers_formula(eta, most):
    end = eta**most
    found = brackets(ScheduleOptions(method="hyperband", min_step=1, max_step=end, eta=eta).method_options().rungs, eta)
    expected = [(math.ceil(Fraction((most + 1) * eta**s, s + 1)), end // eta**s) for s in range(most, -1, -1)]
    assert [(size, (*rungs.steps, end)[0]) for size, rungs in found] == expected


@pytest.mark.parametrize("workers", [1, 5])
def test_hyperband_trains_what_the_paper_says_for_81_steps(workers):
    schedule = {"method": "hyperband", "min_step": 1, "max_step": 81}
    sweep = simulate(FLAT, workers, schedule=schedule, samples=81 + 34 + 15 + 8 + 5, search="random")
    expected = [
        {1: 81, 3: 27, 9: 9, 27: 3, 81: 1},
        {3: 34, 9: 11, 27: 3, 81: 1},
        {9: 15, 27: 5, 81: 1},
        {27: 8, 81: 2},
        {81: 5},
    ]
    for group, sizes in enumerate(expected):
        members = sorted(
            (t.configuration.params["x"], t.step) for t in sweep.trials() if t.configuration.group == group
        )
        steps = [step for _, step in members]
        assert {rung: sum(step >= rung for step in steps) for rung in sizes} == sizes
        assert steps == sorted(steps, reverse=True)


def test_asha_that_stops_judges_by_those_seen_so_far():
    schedule = {"method": "asha", "max_step": 3, "promote": False}
    sweep = simulate(FLAT, params={"x": [5, 6, 4, 4.5, 7, 4.7, 1]}, schedule=schedule)
    assert last_steps(sweep) == {5: 3, 6: 1, 4: 3, 4.5: 3, 7: 1, 4.7: 1, 1: 3}
    assert not sweep.of(events.Held)


def test_asha_that_promotes_resumes_a_trial_once_enough_worse_ones_have_come():
    sweep = simulate(FLAT, params={"x": [1, 2, 3, 4, 5, 6, 7]}, schedule={"method": "asha", "max_step": 3})
    launches = [(job.params["x"], job.step) for job in sweep.executor.jobs]
    assert launches == [(1, None), (2, None), (3, None), (1, 1), (4, None), (5, None), (6, None), (2, 1), (7, None)]
    assert sweep.executor.steps_trained == 7 + 2 * 2


def test_asha_does_not_pause_a_trial_that_saves_nothing():
    sweep = simulate(Training(saves=False), 2, samples=12, search="random", schedule={"method": "asha", "max_step": 9})
    assert {trial.attempts for trial in sweep.trials()} == {1}
    assert sweep.trials("stopped")


def test_the_median_rule_waits_for_three_others():
    sweep = simulate(FLAT, params={"x": [1, 2, 9, 3, 2.4, 2.6]}, schedule={"method": "median", "max_step": 4})
    assert last_steps(sweep) == {1: 4, 2: 4, 9: 4, 3: 1, 2.4: 2, 2.6: 1}


def test_reps_that_must_start_again_repeat_a_bounded_share_of_their_work():
    schedule = {"method": "median", "interval": 1, "max_step": 40}
    sweep = simulate(Training(saves=False), params={"x": [0.3]}, reps=2, schedule=schedule)
    assert sweep.executor.steps_trained < 3 * 2 * 40


def test_bohb_learns_and_still_draws_a_share_at_random():
    sweep = simulate(schedule={"method": "bohb", "max_step": 9}, samples=90)
    distances = [abs(trial.configuration.params["x"] - 0.3) for trial in sweep.trials()[30:]]
    shares = Counter("near" if distance < 0.1 else "far" if distance > 0.3 else "" for distance in distances)
    assert shares["near"] >= 25  # chance would give 12
    assert shares["far"] >= 4
