import math
from collections import Counter

import numpy as np
import pytest
from schedule.simulation import Simulation, Training, bowl, simulate, spec_of

from besom.schedule.mutation import mutate
from besom.state.events import Stopped

KEYS = {"schedule": {"method": "pbt", "interval": 2, "max_step": 10}, "samples": 8}


def clones(sweep):
    return [(trial, sweep.state.trials[trial.parent]) for trial in sweep.trials() if trial.parent]


@pytest.mark.parametrize("workers", [1, 3, 8])
def test_the_worst_quarter_give_way_to_clones_of_the_best(workers):
    sweep = simulate(workers=workers, **KEYS)
    assert Counter(stop.step for stop in sweep.of(Stopped)) == {2: 2, 4: 2, 6: 2, 8: 2}
    assert len(sweep.trials("done")) == 8
    assert sweep.executor.steps_trained == 8 * 10
    founders = sorted(sweep.trials()[:8], key=lambda trial: abs(trial.configuration.params["x"] - 0.3))
    assert {trial for trial in founders if trial.step == 2} == set(founders[-2:])
    assert {parent for _, parent in clones(sweep)[:2]} <= set(founders[:2])


def test_a_clone_goes_on_from_its_parents_checkpoint_though_each_trial_keeps_only_one():
    sweep = simulate(Training(seconds=lambda job: 1 + 20 * job.params["x"]), 3, checkpoints={"keep": 1}, **KEYS)
    assert len(clones(sweep)) == 8
    for clone, parent in clones(sweep):
        job = next(job for job in sweep.executor.jobs if job.trial == clone.id)
        assert f"{parent.path}/checkpoints/step-{job.step}-" in job.checkpoint
        assert clone.curves["loss"].steps[0] == job.step + 1
    assert len(sweep.executor.checkpoints) == len(sweep.trials())


def test_members_that_diverge_or_fail_are_replaced_and_are_never_parents():
    def loss(job, step):
        if job.params["x"] > 0.8:
            raise ValueError
        return math.nan if job.params["x"] > 0.45 else bowl(job, step)

    sweep = simulate(Training(loss), 2, **KEYS)
    assert sweep.trials("failed")
    assert sweep.trials("diverged")
    assert len([trial for trial in sweep.trials() if trial.step and trial.step > 8]) >= 7
    assert max(parent.configuration.params["x"] for _, parent in clones(sweep)) <= 0.45


def test_a_member_without_a_checkpoint_is_never_a_parent():
    sweep = simulate(Training(saves=lambda job: abs(job.params["x"] - 0.3) > 0.15), 2, **KEYS)
    assert any(not trial.saves for trial in sweep.trials()[:8])
    assert {parent.saves for _, parent in clones(sweep)} == {True}


def test_a_population_that_saves_nothing_is_told_so():
    sweep = simulate(Training(saves=False), **KEYS)
    assert len(sweep.trials("done")) == 8
    assert "it needs checkpoints" in sweep.ending.notes[0]


def test_frozen_parameters_are_inherited():
    unit = {"min": 0.0, "max": 1.0}
    keys = KEYS | {"schedule": KEYS["schedule"] | {"frozen": ["model"]}}
    for clone, parent in clones(simulate(params={"x": unit, "model": {"width": unit}}, **keys)):
        assert clone.configuration.params["model"] == parent.configuration.params["model"]
        assert clone.configuration.params["x"] != parent.configuration.params["x"]


def test_mutations_obey_where():
    sweep = simulate(where="x > 0.35", **KEYS)
    assert min(clone.configuration.params["x"] for clone, _ in clones(sweep)) > 0.35


def test_reports_that_fall_short_of_the_interval_still_give_a_generation_in_each():
    schedule = {"method": "pbt", "interval": 0.25, "max_step": 2}
    sweep = simulate(Training(stride=0.238), schedule=schedule, samples=4)
    assert [round(stop.step / 0.238) for stop in sweep.of(Stopped)] == [2, 3, 4, 5, 6, 7, 8]


@pytest.mark.parametrize("rung", [2, 8])
def test_a_generation_that_a_crash_cuts_in_two_is_not_judged_again(rung):
    events = simulate(**KEYS).events
    first = next(index for index, event in enumerate(events) if isinstance(event, Stopped) and event.step == rung)
    for event in range(first, first + 12):
        sweep = Simulation().run(crash_at=event, **KEYS).run(**KEYS)
        assert Counter(stop.step for stop in sweep.of(Stopped))[rung] == 2
        assert len(sweep.trials("done")) == 8


@pytest.mark.parametrize(
    ("law", "allowed"),
    [
        ({"min": 5e-6, "max": 5e-5, "dist": "loguniform"}, lambda v: type(v) is float and 5e-6 <= v <= 5e-5),
        ({"min": -1.0, "max": 1.0}, lambda v: type(v) is float and -1 <= v <= 1),
        ({"min": 0.9, "max": 0.99}, lambda v: type(v) is float and 0.9 <= v <= 0.99),
        ({"min": 0, "max": 3}, lambda v: type(v) is int and 0 <= v <= 3),
        ({"min": 8, "max": 512, "dist": "logint", "quantum": 8}, lambda v: type(v) is int and v in range(8, 513, 8)),
        ({"choice": [16, 32, 64]}, lambda v: type(v) is int and v in (16, 32, 64)),
        ({"choice": ["adam", "sgd", "lion"]}, lambda v: v in ("adam", "sgd", "lion")),
        ({"choice": [True, False]}, lambda v: type(v) is bool),
    ],
)
def test_a_thousand_mutations_stay_in_range_and_keep_their_type(law, allowed):
    distribution = spec_of(params={"x": law}, samples=2).cells[0].dimensions["x"]
    rng, values = np.random.default_rng(0), [distribution.value(1.0)]
    for _ in range(1000):
        values.append(mutate(distribution, values[-1], rng))
    assert [value for value in values if not allowed(value)] == []
    assert len(set(values)) >= min(distribution.size or 20, 20)
