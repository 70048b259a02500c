"""Running the leaders again on fresh seeds."""

import random

import pytest

import besom
from support import STEPPER

# x = 1 is lucky on the search's seed, and x = 2 is truly best.
CODE = """
def train(config):
    trial = besom.trial()
    note([config["x"], trial.seed])
    return 0 if config["x"] == 1 and trial.rep == 0 else abs(config["x"] - 2) + 1 + trial.rep / 100
"""
SWEEP = "minimize = 'loss'\nsamples = 5\nsearch = 'random'\nparams = { cell = ['a', 'b'], x = { min = 1, max = 5 } }\n"


def test_the_fresh_score_replaces_the_lucky_one_and_nothing_runs_twice(project):
    project.code(CODE)
    project.sweep(SWEEP)
    project.run()
    assert (project.results().best.params["x"], project.results().best.score) == (1, 0)
    assert "on 5 fresh seeds. In the search it was 1." in project.run("--confirm").text
    search, fresh = project.calls()[:10], project.calls()[10:]
    assert sorted(x for x, _ in fresh) == [1] * 10 + [2] * 10 + [3] * 10
    assert len({seed for _, seed in fresh}) == 5 and {seed for _, seed in fresh}.isdisjoint(seed for _, seed in search)
    for flags in (["--confirm"], []):
        project.run(*flags)
        winners = project.besom("best", "sweep.toml", "--json").json()
        assert [(w["params"]["x"], w["n"], w["state"]) for w in winners] == [(2, 5, "confirmed")] * 2
        assert (winners[0]["score"], len(project.calls())) == (pytest.approx(1.03), 40)
    assert sum(trial["confirmation"] for trial in project.trials()) == 30


def test_confirmations_grow_and_follow_their_originals_through_edits(project):
    project.code(CODE)
    project.sweep(SWEEP + "confirm = { top = 1, reps = 2 }")
    project.run("--confirm")
    assert len(project.calls()) == 10 + 4
    project.edit("reps = 2", "reps = 3")
    project.run()
    assert len(project.calls()) == 10 + 6
    project.edit("min = 1", "min = 2")
    assert "8 trials set aside" in project.run().text
    assert [(each.params["x"], each.n) for each in project.results().winners] == [(2, 3)] * 2


def test_under_a_schedule_leaders_start_anew_and_run_to_the_end(project):
    project.code(STEPPER)
    keys = "samples = 6\nconfirm = { top = 1, reps = 2 }\nschedule = { method = 'asha', max_step = 10 }"
    project.sweep(f"minimize = 'loss'\nsearch = 'random'\n{keys}\nparams.x = {{ min = 0.0, max = 1.0 }}")
    project.run()
    assert [trial.step for trial in project.results().trials if trial.confirmation] == [10, 10]
    assert project.steps_run()[-2:] == [list(range(1, 11))] * 2
    assert set(project.states()) <= {"done", "stopped"}


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [("", "needs an objective"), ("minimize = 'a'\nschedule = { method = 'pbt', max_step = 9 }", "remove confirm")],
)
def test_what_cannot_be_confirmed(project, keys, remedy):
    project.sweep(f"samples = 4\nparams.x = {{ min = 0, max = 9 }}\n{keys}", "command = 'true {x}'")
    assert remedy in project.refusal("--confirm")


def test_confirmed_intervals_cover_the_truth_and_pick_the_best_more_often():
    covered = picked = picked_by_one = 0
    for seed in range(300):
        rng = random.Random(seed)
        truth = [rng.gauss(0, 1) for _ in range(8)]
        optimizer = besom.Optimizer(
            {"x": besom.choice(range(8))}, minimize="y", search="random", samples=8, confirm=True
        )
        while job := optimizer.ask():
            optimizer.tell(job, y=truth[job.params["x"]] + rng.gauss(0, 1))
        found = optimizer.results
        true = truth[found.best.params["x"]]
        covered += found.best.interval[0] <= true <= found.best.interval[1]
        picked += true == min(truth)
        picked_by_one += truth[min(found.trials[:8], key=lambda trial: trial.score).params["x"]] == min(truth)
    assert 0.92 <= covered / 300 <= 0.98
    assert picked > 1.25 * picked_by_one


def test_a_failed_rep_does_not_dethrone_a_leader_and_a_stale_confirmation_does_not_crown_one(project):
    project.code("def train(c): assert besom.trial().rep != 2; return {'loss': c['x'], 'other': -c['x']}")
    project.sweep("minimize = 'loss'\nsamples = 5\nsearch = 'random'\nparams.x = { min = 1, max = 5 }")
    project.run("--confirm", expect=1)
    best = project.results().best
    assert (best.params, best.state, best.n) == ({"x": 1}, "confirmed", 4)
    project.run("--minimize", "other", expect=1)
    assert project.results().best.params == {"x": 5}
