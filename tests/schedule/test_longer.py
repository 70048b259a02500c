"""Raising max_step, and giving each cell its own, on the simulated executor."""

import pytest
from schedule.simulation import Simulation, Training, bowl, simulate, spec_of

import besom
from besom.analysis.ranking import ranking
from besom.state import events
from besom.state.requests import AddRequest
from besom.state.scoring import Standing

METHODS = ["auto", "asha", "hyperband", "bohb", "median", "pbt"]
every_method = pytest.mark.parametrize("method", METHODS)


def keys_for(method, max_step, **more):
    return {"schedule": {"method": method, "max_step": max_step}, "samples": 18, "search": "random"} | more


def overfits(job, step):
    """Every training is best at step 9, so an old result would beat any new one."""
    return bowl(job, step) + max(step - 9, 0)


def check_lengths(sweep, max_step):
    assert {trial.step for trial in sweep.trials("done")} == {max_step}
    assert {trial.state for trial in sweep.trials()} <= {"done", "stopped"}
    assert ranking(sweep.state)[0].configuration.reps[0].step == max_step


def steps_that_count(sweep):
    return sum((trial.step or 0) - (trial.origin.step if trial.origin else 0) for trial in sweep.trials())


@every_method
@pytest.mark.parametrize("longer", [13, 27])
def test_the_leaders_go_on_from_their_checkpoints_and_old_results_never_win(method, longer):
    sweep = simulate(Training(overfits), 2, **keys_for(method, 9))
    winner = ranking(sweep.state)[0].configuration.reps[0].id
    before = len(sweep.trials("done"))
    sweep.run(**keys_for(method, longer))
    check_lengths(sweep, longer)
    assert sweep.state.trials[winner].step > 9
    assert len(sweep.trials("done")) == (before if method == "pbt" else -(-before // 3))
    assert sweep.executor.steps_trained == steps_that_count(sweep)
    assert sum("max_step has been raised" in note for note in sweep.notes) == 1
    count = len(sweep.events)
    assert len(sweep.run(**keys_for(method, longer)).events) == count + 1
    check_lengths(sweep.run(**keys_for(method, 40)), 40)


@every_method
@pytest.mark.parametrize("at", [5, 17, 30])
def test_it_may_be_raised_while_trials_run(method, at):
    reps = 1 if method == "pbt" else 2
    sweep = Simulation(Training(overfits), workers=2)
    sweep.send_update(at, **keys_for(method, 27, reps=reps))
    sweep.run(**keys_for(method, 9, reps=reps))
    assert sweep.inbox.replies
    check_lengths(sweep, 27)
    assert sweep.executor.steps_trained == steps_that_count(sweep)


def test_a_crash_at_any_event_changes_nothing():
    def first_run():
        return simulate(Training(overfits), 2, **keys_for("median", 9, samples=6))

    keys = keys_for("median", 12, samples=6)
    whole = first_run()
    start = len(whole.events)
    whole.run(**keys)
    for event in range(start, len(whole.events)):
        sweep = first_run().run(crash_at=event, **keys).run(**keys)
        assert [(each.state, each.step) for each in sweep.trials()] == [
            (each.state, each.step) for each in whole.trials()
        ]
        assert len(sweep.of(events.Extended)) == 1


def test_a_raise_that_is_taken_back_at_once_leaves_the_old_results():
    sweep = simulate(**keys_for("median", 9))
    states = [trial.state for trial in sweep.trials()]
    trained = sweep.executor.steps_trained
    sweep.run(crash_at=0, crash_in=events.Launched, **keys_for("median", 90))
    assert sweep.of(events.Extended)
    assert [trial.state for trial in sweep.run(**keys_for("median", 9)).trials()] == states
    assert sweep.executor.steps_trained == trained
    assert "has been lowered" in sweep.run(**keys_for("median", 5)).notes[-1]


def test_leaders_without_checkpoints_start_again_and_those_that_end_by_themselves_stay():
    sweep = simulate(Training(saves=False), **keys_for("asha", 9)).run(**keys_for("asha", 27))
    check_lengths(sweep, 27)
    assert "will start again" in sweep.notes[0]
    sweep = simulate(Training(last=5), **keys_for("asha", 9)).run(**keys_for("asha", 27))
    assert not sweep.of(events.Extended)


def test_confirmations_and_added_configurations_reach_the_new_length_too():
    confirm = {"top": 2, "reps": 2}
    sweep = Simulation(Training(overfits), workers=2)
    sweep.inbox.send(AddRequest({"x": "2.0"}))
    sweep.run(**keys_for("median", 9, confirm=confirm))
    sweep.run(**keys_for("median", 12))
    check_lengths(sweep, 12)
    assert ranking(sweep.state)[0].score.standing is Standing.COMPLETE
    assert sweep.trials()[0].step == 12
    sweep.run(**keys_for("median", 12, confirm=confirm))
    check_lengths(sweep, 12)
    assert ranking(sweep.state)[0].score.standing is Standing.CONFIRMED
    assert sweep.executor.steps_trained == steps_that_count(sweep)


@every_method
def test_each_cell_may_have_its_own_length(method):
    def keys(expression):
        params = {"x": {"min": 0.0, "max": 1.0}, "epochs": [4, 9]}
        return keys_for(method, {"expr": expression}, params=params, samples=6)

    def lengths(sweep):
        return {(trial.configuration.params["epochs"], trial.step) for trial in sweep.trials("done")}

    sweep = simulate(workers=2, **keys("epochs"))
    assert lengths(sweep) == {(4, 4), (9, 9)}
    assert not sweep.ending.notes
    assert lengths(sweep.run(**keys("max(epochs, 6)"))) == {(4, 6), (9, 9)}
    assert sweep.executor.steps_trained == steps_that_count(sweep)


def test_in_a_grid_only_cells_of_one_length_compete():
    params = {"x": [0.3, 0.5, 0.9], "epochs": [3, 9]}
    sweep = simulate(params=params, schedule={"method": "asha", "max_step": {"expr": "epochs"}})
    assert sorted((trial.configuration.params["x"], trial.step) for trial in sweep.trials("done")) == [
        (0.3, 3),
        (0.3, 9),
    ]


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({"max_step": {"expr": "x"}}, "x differs within a cell"),
        ({"max_step": {"expr": "epoch"}}, "did you mean 'epochs'"),
        ({"max_step": {"expr": "epochs - 4"}}, "comes to 0 in a cell"),
        ({"max_step": {"expr": "epochs +"}}, "schedule"),
        ({"max_step": {"expr": "epochs"}, "min_step": 5}, "min_step is 5, beyond max_step = 4"),
        ({"max_step": {"min": 3}}, 'a table such as { expr = "epochs" }'),
        ({"max_step_expr": "epochs"}, "unknown key"),
    ],
)
def test_a_length_that_cannot_be_used_is_refused(schedule, message):
    with pytest.raises(besom.InputError) as refusal:
        spec_of(params={"x": {"min": 1.0, "max": 2.0}, "epochs": [4, 9]}, samples=2, schedule=schedule)
    assert message in str(refusal.value)
