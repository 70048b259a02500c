"""What holds for all schedules, on the simulated executor."""

import math
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from schedule.simulation import Simulation, Training, bowl, simulate

from besom.state import events

METHODS = ["auto", "asha", "hyperband", "bohb", "median", "pbt"]
STOPPING = METHODS[:-1]
every_method = pytest.mark.parametrize("method", METHODS)


def wavy(job, step):
    """Curves that cross, and differ between reps."""
    return bowl(job, step) + 0.1 * math.sin(50 * job.params["x"] + step + job.rep)


def keys_for(method, samples=12, **more):
    return {"schedule": {"method": method, "max_step": 9}, "samples": samples} | more


def decisions(sweep):
    return sweep.of(events.Configured | events.Allowed | events.Held | events.Stopped)


@st.composite
def sweeps(draw, method):
    end, stride, first = draw(st.sampled_from([(9, 1, None), (10, 1, 2), (4, 3, 1), (3, 0.25, 0.25), (2, 0.238, 0.25)]))
    schedule = {"method": method, "max_step": end} | ({"min_step": first} if first else {})
    if method not in ("median", "pbt"):
        schedule["eta"] = draw(st.sampled_from([1.5, 2, 3, 4]))
    if method == "asha" and draw(st.booleans()):
        schedule["promote"] = draw(st.booleans())
    keys = {"schedule": schedule, "samples": draw(st.integers(2, 18)), "seed": draw(st.integers(0, 99))}
    keys["search"] = draw(st.sampled_from(["random", "auto"])) if method in ("auto", "bohb") else "random"
    keys["score"] = draw(st.sampled_from(["last", "best"]))
    if trainings := draw(st.sampled_from([None, None, 0.5, 2, 5])):
        keys["budget"] = {"steps": trainings * end}
    if method != "pbt":
        keys["reps"] = draw(st.integers(1, 3))
    saves = draw(st.sampled_from([True, False, lambda job: job.params["x"] < 0.5]))
    return keys, Training(wavy, saves, stride, seconds=lambda job: 1 + job.params["x"] + job.rep / 3)


@every_method
@settings(max_examples=30)
@given(data=st.data(), workers=st.integers(1, 4), crashes=st.lists(st.integers(0, 250), max_size=2), cut=st.booleans())
def test_it_ends_with_nothing_paused_and_a_full_training(method, data, workers, crashes, cut):
    keys, training = data.draw(sweeps(method))
    sweep = Simulation(training, workers, planning_seconds=data.draw(st.sampled_from([0, 1.5])))
    for event in sorted(crashes):
        sweep.run(crash_at=event, **keys)
        if cut:
            sweep.executor.cut_power()
    sweep.run(**keys)
    assert {trial.state for trial in sweep.trials()} <= {"done", "stopped"}
    assert max(trial.step for trial in sweep.trials("done")) >= keys["schedule"]["max_step"]
    assert all(len({trial.state for trial in each.reps}) == 1 for each in sweep.state.configurations)
    assert max(Counter(stop.configuration for stop in sweep.of(events.Stopped)).values(), default=1) == 1
    before = decisions(sweep)
    assert decisions(sweep.run(**keys)) == before


@every_method
@pytest.mark.parametrize("cut", [False, True], ids=["controller killed", "power cut"])
def test_a_sweep_that_crashes_makes_the_same_decisions_once_each(method, cut):
    keys = keys_for(method, samples=18 if method == "auto" else 8)
    whole, broken = simulate(Training(wavy), **keys), Simulation(Training(wavy))
    reports = [index for index, event in enumerate(whole.events) if isinstance(event, events.Reported)]
    for event in reports[1 :: 11 if cut else 3]:
        assert broken.run(crash_at=event, crash_in=events.Reported, **keys).ending.kind == "interrupted"
        if cut:
            broken.executor.cut_power()
    broken.run(**keys)
    assert broken.of(events.Configured | events.Stopped) == whole.of(events.Configured | events.Stopped)
    assert Counter(map(repr, broken.of(events.Allowed))) == Counter(map(repr, whole.of(events.Allowed)))
    assert [list(trial.curves["loss"].steps) for trial in broken.trials()] == [
        list(trial.curves["loss"].steps) for trial in whole.trials()
    ]


@every_method
def test_each_stop_records_its_rung_value_and_cutoff(method):
    sweep = simulate(Training(lambda job, step: -bowl(job, step)), 2, **keys_for(method, 20, maximize="acc"))
    assert len(sweep.of(events.Stopped)) >= 5
    for stop in sweep.of(events.Stopped):
        x = sweep.state.configurations[stop.configuration].params["x"]
        assert stop.value == pytest.approx(-((x - 0.3) ** 2) - 1 / (1 + stop.step))
        value, rung, cutoff = map(
            float, re.match(r"acc was (\S+) at rung (\S+); the cutoff was (\S+),", stop.reason).groups()
        )
        assert (value, rung) == (pytest.approx(stop.value, rel=1e-5), stop.step)
        assert value <= cutoff


@pytest.mark.parametrize("method", STOPPING)
@pytest.mark.parametrize("saves", [True, False])
def test_it_finds_the_best_of_a_grid_in_far_fewer_steps(method, saves):
    grid = [(7 * index % 17) / 10 for index in range(1, 18)]
    schedule = {"method": method, "max_step": 27}
    sweep = simulate(Training(saves=saves), 2, params={"x": grid}, schedule=schedule)
    assert len(sweep.trials()) == len(grid)
    assert 0.3 in [trial.configuration.params["x"] for trial in sweep.trials("done")]
    assert sweep.executor.steps_trained < 0.65 * 27 * len(grid)


@pytest.mark.parametrize("method", STOPPING)
@pytest.mark.parametrize(("saves", "workers"), [(True, 1), (False, 1), (False, 2), (True, 3)])
def test_reps_are_judged_on_their_mean_and_stop_together(method, saves, workers):
    def loss(job, step):  # either rep alone would rank the configurations wrongly
        return bowl(job, step) + (-1) ** job.rep * 10 * job.params["x"]

    grid = [0.5, 0.3, 0.9, 0.0, 1.0, 0.7, 0.8, 0.6, 1.1]
    schedule = {"method": method, "max_step": 9}
    sweep = simulate(Training(loss, saves), workers, params={"x": grid}, reps=2, schedule=schedule)
    assert [trial.configuration.params["x"] for trial in sweep.trials("done")].count(0.3) == 2
    assert sweep.of(events.Stopped)
    for stop in sweep.of(events.Stopped):
        configuration = sweep.state.configurations[stop.configuration]
        assert [(trial.state, trial.step) for trial in configuration.reps] == [("stopped", stop.step)] * 2
        assert stop.value == pytest.approx((configuration.params["x"] - 0.3) ** 2 + 1 / (1 + stop.step))


@every_method
@pytest.mark.parametrize("poison", [math.nan, math.inf, -math.inf, None])
def test_a_value_that_is_no_number_never_goes_on_and_spoils_no_cutoff(method, poison):
    training = Training(lambda job, step: poison if job.params["x"] > 0.6 else bowl(job, step))
    sweep = simulate(training, 2, **keys_for(method, 16, search="quasirandom"))
    assert {trial.state for trial in sweep.trials() if trial.configuration.params["x"] > 0.6} == {"diverged"}
    continued = {sweep.state.configurations[event.configuration].params["x"] for event in sweep.of(events.Allowed)}
    assert max(continued) <= 0.6
    assert min(abs(trial.configuration.params["x"] - 0.3) for trial in sweep.trials("done")) < 0.1
    assert not [stop.reason for stop in sweep.of(events.Stopped) if re.search(r"\b(nan|inf)\b", stop.reason)]


@every_method
def test_a_leader_that_fails_late_leaves_another_to_finish(method):
    def loss(job, step):
        if abs(job.params["x"] - 0.3) < 0.05 and step > 4:
            raise MemoryError
        return bowl(job, step)

    sweep = simulate(Training(loss), 2, **keys_for(method, 16, search="quasirandom"))
    assert sweep.trials("failed")
    assert sweep.trials("done")
    assert not sweep.trials("paused")


@every_method
def test_a_budget_of_steps_is_overrun_by_less_than_a_training(method):
    keys = keys_for(method, 8 if method == "pbt" else 500, budget={"steps": 45}, search="random")
    assert 45 - 9 <= simulate(workers=3, **keys).executor.steps_trained < 45 + 9


@every_method
@pytest.mark.parametrize("then", [*STOPPING, None])
def test_a_sweep_goes_on_under_another_schedule(method, then):
    sweep = Simulation(Training(wavy, last=9), 2).run(crash_at=90, **keys_for(method, search="random"))
    assert sweep.ending.kind == "interrupted"
    schedule = {"schedule": {"method": then, "max_step": 8, "min_step": 2}} if then else {}
    sweep.run(samples=12, search="random", **schedule)
    assert {trial.state for trial in sweep.trials()} <= {"done", "stopped"}
    assert sweep.trials("done")


def test_each_cell_has_a_schedule_of_its_own():
    training = Training(lambda job, step: bowl(job, step) + job.params["offset"])
    params = {"x": {"min": 0.0, "max": 1.0}, "offset": [0, 10]}
    sweep = simulate(training, 3, **keys_for("asha", params=params, search="random"))
    assert {trial.configuration.params["offset"] for trial in sweep.trials("done")} == {0, 10}


def test_a_max_step_that_no_trial_reaches_is_pointed_out():
    assert (
        "no trial got beyond step 5, but schedule.max_step is 9"
        in simulate(Training(last=5), **keys_for("asha")).ending.notes[0]
    )
    assert not simulate(**keys_for("asha")).ending.notes
