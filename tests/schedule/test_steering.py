"""Adding, cancelling and updating while a sweep runs, on the simulated executor."""

import math
from collections import Counter

import pytest
from schedule.simulation import Simulation, Training, bowl, spec_of

from besom.analysis.ranking import ranking
from besom.driver.run import RunOptions, time_searched
from besom.engine.planner import Planner
from besom.state import events
from besom.state.requests import AddRequest, CancelRequest
from besom.state.scoring import Standing

METHODS = ["auto", "asha", "hyperband", "bohb", "median", "pbt"]
GRID = {"params": {"x": [0.1, 0.3, 0.5]}}
THREE_STEPS = Training(last=3)


def keys_for(method, **more):
    return {"schedule": {"method": method, "max_step": 9}, "samples": 8, "search": "random"} | more


def ids_of(training, workers, **keys):
    return [trial.id for trial in Simulation(training, workers).run(**keys).trials()]


def added(sweep):
    return [trial for trial in sweep.trials() if trial.configuration.added is not None]


@pytest.mark.parametrize("schedule", [None, {"method": "asha", "max_step": 3}], ids=["plain", "asha"])
def test_each_request_is_applied_once_wherever_the_controller_dies(schedule):
    keys = {"samples": 3, "search": "random", "reps": 2, "schedule": schedule}
    first = ids_of(THREE_STEPS, 2, **keys)[0]

    def steered():
        sweep = Simulation(THREE_STEPS, workers=2)
        sweep.inbox.send(AddRequest({"x": "1.5"}), at=1)
        sweep.inbox.send(CancelRequest([first]), at=1)
        sweep.inbox.send(AddRequest({"y": "1"}), at=1)
        sweep.send_update(at=2, **keys | {"samples": 4})
        return sweep

    def check(sweep):
        kinds = events.Configured | events.Cancelled | events.Defined | events.Allowed | events.Restored
        assert Counter(event.request for event in sweep.of(kinds) if event.request) == {
            "request-0": 1,
            "request-1": 1,
            "request-3": 1,
        }
        assert [bool(reply.refusal) for _, reply in sorted(sweep.inbox.replies.items())] == [False, False, True, False]
        assert [(trial.id, trial.state, trial.step) for trial in added(sweep)] == [
            (id, "done", 3) for id in sweep.inbox.replies["request-0"].trials
        ]
        assert len(added(sweep)) == 2 and len(sweep.trials()) == 10
        assert (sweep.state.trials[first].state, sweep.state.trials[first].attempts) == ("stopped", 1)

    whole = steered().run(**keys)
    check(whole)
    for event in range(len(whole.events)):
        sweep = steered().run(crash_at=event, **keys)
        assert sweep.ending.kind == "interrupted"
        is_updated = "request-3" in {each.request for each in sweep.of(events.Defined)}
        check(sweep.run(**keys | {"samples": 4 if is_updated else 3}))

    for reply in range(4):  # between the journal and each reply
        sweep = steered()
        sweep.inbox.dies_at_reply = reply
        assert sweep.run(**keys).ending.kind == "interrupted"
        check(sweep.run(**keys | {"samples": 4 if reply == 3 else 3}))


@pytest.mark.parametrize("method", METHODS)
def test_an_added_configuration_runs_next_to_its_end_on_top_of_samples(method):
    sweep = Simulation(workers=2)
    sweep.inbox.send(AddRequest({"x": "5.0"}), at=2)  # hopeless, and outside the range
    sweep.inbox.send(AddRequest({"x": "0.3"}), at=2)
    sweep.run(**keys_for(method))
    assert [(trial.configuration.params["x"], trial.state, trial.step) for trial in added(sweep)] == [
        (5.0, "done", 9),
        (0.3, "done", 9),
    ]
    launches = [event.trial for event in sweep.events if isinstance(event, events.Launched) and event.time >= 2]
    assert launches[:2] == [trial.id for trial in added(sweep)]
    assert sum(each.parent is None and each.added is None for each in sweep.state.configurations) == 8
    assert ranking(sweep.state)[0].configuration.params == {"x": 0.3}
    trained = sweep.executor.steps_trained
    assert len(added(sweep.run(**keys_for(method)))) == 2 and sweep.executor.steps_trained == trained


def test_adding_what_the_sweep_has_repeats_no_step():
    keys = {"params": {"x": [0.3, 0.4, 0.5, 0.9]}, "schedule": {"method": "asha", "max_step": 9}}
    sweep = Simulation().run(**keys)
    worst = sweep.trials()[-1]
    assert (worst.state, worst.step) == ("stopped", 1)
    trained = sweep.executor.steps_trained
    sweep.inbox.send(AddRequest({"x": "0.9"}))
    sweep.inbox.send(AddRequest({"x": "0.3"}))
    sweep.run(**keys)
    assert (sweep.state.trials[worst.id].state, sweep.executor.steps_trained) == ("done", trained + 8)
    assert "does not run again" in sweep.inbox.replies["request-1"].lines[0]

    keys["params"] = {"x": [0.3, 0.4]}
    sweep.inbox.send(AddRequest({"x": "0.9"}))
    for _ in range(2):
        assert [trial.configuration.params["x"] for trial in sweep.run(**keys).trials()] == [0.3, 0.4, 0.9]
    assert sweep.executor.steps_trained == trained + 8


def test_an_added_configuration_outlasts_its_range_but_not_a_change_of_what_it_left_out():
    def keys(high, width):
        return {
            "params": {"x": {"min": 0.0, "max": high}, "y": {"min": 0.0, "max": high}, "width": width},
            "samples": 2,
        }

    sweep = Simulation(THREE_STEPS).run(**keys(1.0, 8))
    like = sweep.trials()[1]
    sweep.inbox.send(AddRequest({"x": "0.3"}, like.id))
    sweep.run(**keys(1.0, 8))
    assert added(sweep)[0].configuration.params == like.configuration.params | {"x": 0.3}
    assert len(added(sweep.run(**keys(0.001, 8)))) == 1
    assert len(added(sweep.run(**keys(1.0, 8), reps=2))) == 2
    assert not added(sweep.run(**keys(1.0, 16)))
    assert [trial.attempts for trial in added(sweep.run(**keys(1.0, 8)))] == [1]


def test_an_added_leader_is_confirmed():
    keys = {"samples": 3, "search": "random", "confirm": {"top": 1, "reps": 2}}
    sweep = Simulation(THREE_STEPS).run(**keys)
    sweep.inbox.send(AddRequest({"x": "0.3"}))
    best = ranking(sweep.run(**keys).state)[0]
    assert (best.configuration.params, best.score.standing, best.score.n) == ({"x": 0.3}, Standing.CONFIRMED, 2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("share", [0.1, 0.4, 0.8])
def test_a_schedule_goes_on_without_cancelled_trials_and_never_resumes_them(method, share):
    keys = keys_for(method)
    whole = Simulation(workers=2).run(**keys)
    at = max(int(share * whole.executor.now()), 1)
    ids = [trial.id for trial in whole.trials() if trial.started < at + 1 and at < trial.end.time]
    sweep = Simulation(workers=2)
    sweep.inbox.send(CancelRequest(ids[:2]), at)
    sweep.run(**keys)
    cancelled = {trial.id for trial in sweep.trials() if trial.cancelled}
    assert cancelled or sweep.inbox.replies["request-0"].refusal
    assert {trial.state for trial in sweep.trials()} == {"done", "stopped"}
    assert all(sweep.state.trials[id].state == "stopped" for id in cancelled)
    sweep.run(**keys | {"schedule": {"method": method, "max_step": 18}})
    assert cancelled.isdisjoint(event.trial for event in sweep.of(events.Launched) if event.time > at + 1)
    assert ranking(sweep.state)[0].configuration.reps[0].step == 18


@pytest.mark.parametrize("schedule", [None, {"method": "asha", "max_step": 3}], ids=["plain", "asha"])
def test_a_cancelled_rep_does_not_count_and_the_others_go_on(schedule):
    keys = {"params": {"x": [0.3]}, "reps": 3, "schedule": schedule}
    ids = ids_of(THREE_STEPS, 2, **keys)
    sweep = Simulation(THREE_STEPS, workers=2)
    sweep.inbox.send(CancelRequest([ids[0]]), at=1)
    sweep.run(**keys)
    assert [trial.state for trial in sweep.trials()] == ["stopped", "done", "done"]
    score = ranking(sweep.state)[0].score
    assert (score.standing, score.n, score.values) == (Standing.PARTIAL, 2, (1 / 4,))


def test_a_cancelled_configuration_gets_no_more_reps_and_no_confirmation():
    ids = ids_of(THREE_STEPS, 3, **GRID)
    sweep = Simulation(THREE_STEPS, workers=3)
    sweep.inbox.send(CancelRequest([ids[1]]), at=1)
    sweep.run(**GRID).run(**GRID, reps=2, confirm={"reps": 2})
    assert Counter(trial.configuration.params["x"] for trial in sweep.trials()) == {0.1: 4, 0.3: 1, 0.5: 4}


def test_an_update_ends_only_the_running_trials_that_it_sets_aside():
    sweep = Simulation(Training(last=9), workers=3)
    sweep.send_update(at=2, params={"x": [0.3, 0.5, 0.7]})
    sweep.run(**GRID)
    assert [(trial.configuration.params["x"], trial.attempts, trial.step) for trial in sweep.state.trials.values()] == [
        (0.1, 1, 3),
        (0.3, 1, 9),
        (0.5, 1, 9),
        (0.7, 1, 9),
    ]
    assert "1 trial set aside" in " ".join(sweep.inbox.replies["request-0"].lines)


@pytest.mark.parametrize(
    ("method", "workers"), [(None, 1), (None, 4), ("asha", 1), ("asha", 4), ("hyperband", 4), ("auto", 2)]
)
def test_a_time_budget_leaves_room_for_the_confirmation(method, workers):
    schedule = {"method": method, "max_step": 9} if method else None
    training = Training(bowl, last=9, seconds=lambda job: 2 - abs(job.params["x"] - 0.3))  # the best are the slowest
    budget = 300 // workers + 140
    keys = {"search": "random", "schedule": schedule, "budget": {"time": budget}, "confirm": {"top": 2, "reps": 4}}
    sweep = Simulation(training, workers).run(**keys)
    assert sweep.ending.kind == "finished"
    assert 0.8 * budget < sweep.executor.now() <= budget
    assert [each.score.standing for each in ranking(sweep.state)[:2]] == [Standing.CONFIRMED] * 2


def test_a_confirmation_that_does_not_fit_ends_with_the_budget_and_goes_on_in_the_next_run():
    keys = {"samples": 3, "search": "random", "budget": {"time": 60}, "confirm": {"top": 2, "reps": 5}}
    sweep = Simulation(Training(last=9)).run(**keys)
    assert (sweep.ending.kind, sweep.executor.now() <= 60 + 10) == ("out of time", True)
    assert all(each.score.standing is not Standing.CONFIRMED for each in ranking(sweep.state))
    assert len(sweep.run(**keys).trials("done")) == 3 + 10


@pytest.mark.parametrize("search", ["bayes", "tpe", "cmaes"])
def test_a_searcher_sees_a_cancelled_trial_as_failed_and_an_added_one_if_it_is_in_range(search):
    keys = {"samples": 12, "search": search}
    sweep = Simulation(THREE_STEPS)
    sweep.inbox.send(CancelRequest(ids_of(THREE_STEPS, 1, **keys | {"samples": 1})), at=1)
    sweep.inbox.send(AddRequest({"x": "0.3"}), at=1)
    sweep.inbox.send(AddRequest({"x": "-4.0"}), at=1)
    assert +sweep.run(**keys).state.counts == {"done": 13, "stopped": 1}

    planner = Planner(spec_of(**keys), sweep.state, lambda event: None)
    planner.begin(0.0)
    losses = planner.recorder.searches[0]._history().losses[:, 0]
    assert (len(losses), losses.max(), losses.min()) == (13, math.inf, 1 / 4)


@pytest.mark.parametrize("search", ["random", "quasirandom"])
def test_an_addition_moves_no_point_of_a_search_that_does_not_learn(search):
    keys = {"samples": 5, "search": search}
    sweep = Simulation(THREE_STEPS)
    sweep.inbox.send(AddRequest({"x": "0.3"}), at=1)
    sweep.run(**keys | {"samples": 3}).run(**keys)
    assert [trial.id for trial in sweep.trials() if trial not in added(sweep)] == ids_of(THREE_STEPS, 1, **keys)


def test_asking_to_confirm_a_search_that_time_has_ended_does_not_search_again():
    keys = {"search": "random", "budget": {"time": 60}}
    sweep = Simulation(THREE_STEPS).run(**keys)
    count = len(sweep.trials())
    keys["confirm"] = {"top": 2, "reps": 2}
    searched = time_searched(spec_of(**keys), sweep.state, RunOptions(confirm=True))
    assert len(sweep.run(searched=searched, **keys).trials("done")) == count + 4
