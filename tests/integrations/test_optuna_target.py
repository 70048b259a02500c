"""Unedited Optuna objectives as the target of a sweep."""

import subprocess

import optuna
import pytest

import besom

TARGET = 'optuna = "train.py:objective"'
X = "params.x = { min = 0.0, max = 1.0 }\n"
PRUNABLE = """
    import optuna

    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for epoch in range(9):
            trial.report(x + 1 / (epoch + 1), epoch)
            if trial.should_prune():
                trial.set_user_attr("pruned_at", epoch)
                raise optuna.TrialPruned()
        trial.set_user_attr("finished", True)
        return x + 1 / 9
"""


def test_suggestions_are_the_sweeps_values_and_only_they_are_recorded(project):
    project.code("""
        import copy, pickle, optuna

        def objective(trial):
            assert isinstance(trial, optuna.Trial) and copy.deepcopy(trial) is trial and pickle.dumps(trial)
            kind = trial.suggest_categorical("kind", ["a", "b"])
            size = trial.suggest_int("model.size", 1, 9) if kind == "a" else trial.suggest_float("rate", 0, 1)
            assert trial.suggest_categorical("kind", ["a", "b"]) == kind
            assert trial.suggest_categorical("layers", [(4,), (8, 8)]) == (8, 8)
            assert trial.suggest_categorical("reduce", [min, max]) is max
            trial.set_user_attr("number", trial.number)
            trial.set_user_attr("step", repr(trial.params.get("rate")))
            return size
    """)
    params = "kind = ['a', 'b', 'c']\nmodel.size = 3\nrate = 1\nlayers = { value = [8, 8] }\nreduce = 'max'"
    project.sweep(f"maximize = 'score'\n[params]\n{params}", TARGET)
    output = project.run(workers=1)
    shared = {"layers": [8, 8], "reduce": "max"}
    assert [(trial.params, trial.metrics, trial.step) for trial in project.results().trials] == [
        ({"kind": "a", "model.size": 3} | shared, {"score": 3, "number": 0, "user_attrs.step": "None"}, None),
        ({"kind": "b", "rate": 1.0} | shared, {"score": 1.0, "number": 1, "user_attrs.step": "1.0"}, None),
        ({"kind": "c", "rate": 1.0} | shared, {"score": 1.0, "number": 2, "user_attrs.step": "1.0"}, None),
    ]
    assert project.results().best.params == {"kind": "a", "model.size": 3} | shared
    assert "kind = 'c' is not among the values that the objective suggests" in output.text
    project.run()
    assert [trial.attempts for trial in project.results().trials] == [1, 1, 1]


def test_an_unknown_suggestion_is_drawn_recorded_and_reported(project):
    project.code("""
        def objective(trial):
            return trial.suggest_float("x", 0, 1) + trial.suggest_float("decay rate", 1e-4, 1, log=True)
    """)
    project.sweep(f"minimize = 'value'\nsamples = 3\nreps = 2\nsearch = 'random'\n{X}", TARGET)
    line = '"decay rate" = { min = 0.0001, max = 1.0, dist = "loguniform" }'
    assert project.run().text.count(line) == 1
    trials = project.results().trials
    assert all(trial.score == trial.params["x"] + trial.params["decay rate"] for trial in trials)
    assert len({trial.params["decay rate"] for trial in trials}) == 3
    project.run("--dir", "again")
    assert [trial.params for trial in besom.load("again").trials] == [trial.params for trial in trials]
    best = project.results().best
    project.besom("rerun", "sweep.toml", "x=0.0", "--reps", 1)
    assert besom.load("sweeps/sweep-rerun").best.params == best.params | {"x": 0.0}
    command = project.besom("rerun", "sweep.toml", "--print").out
    assert subprocess.check_output(command, shell=True, text=True) == f"{ {'value': best.score} }\n"


@pytest.mark.parametrize("method", ["median", "hyperband"])
def test_pruning_follows_the_schedule(project, method):
    project.code(PRUNABLE)
    schedule = f"schedule = {{ method = '{method}', max_step = 9 }}"
    project.sweep(f"minimize = 'value'\nsamples = 12\nsearch = 'random'\n{schedule}\n{X}", TARGET)
    assert "max_step" not in project.run(workers=1).text
    assert set(project.states()) == {"done", "stopped"}
    for trial in project.results().trials:
        if trial.state == "done":
            assert (trial.step, trial.metrics["finished"]) == (9, True)
        else:
            assert trial.metrics["pruned_at"] == trial.step - 1 == trial.stop["step"] - 1


def test_an_objective_that_never_asks_is_ended_at_its_next_report(project):
    project.code("""
        def objective(trial):
            x = trial.suggest_float("x", 0, 1)
            for epoch in range(1, 10):
                note([x, epoch])
                trial.report(x, epoch)
            return x
    """)
    project.sweep(
        "minimize = 'value'\nschedule = { method = 'asha', max_step = 9 }\nparams.x = [0, 0.1, 0.2, 0.3]", TARGET
    )
    project.run(workers=1)
    stopped = [trial for trial in project.results().trials if trial.state == "stopped"]
    assert stopped
    for trial in stopped:
        assert max(epoch for x, epoch in project.calls() if x == trial.params["x"]) == trial.step + 1


@pytest.mark.parametrize(("schedule", "limit"), [("", 0.5), ("schedule = { method = 'asha', max_step = 9 }", -1)])
def test_a_trial_that_prunes_itself_is_stopped_for_good(project, schedule, limit):
    project.code(f"""
        import optuna

        def objective(trial):
            x = trial.suggest_float("x", 0, 1)
            if x > 0.2:
                trial.report(-x, 0)
            if x > {limit}:
                raise optuna.TrialPruned("too large")
            return x
    """)
    project.sweep(f"minimize = 'value'\nsamples = 7\nreps = 2\n{schedule}\n{X}", TARGET)
    project.run()
    attempts = [trial.attempts for trial in project.results().trials]
    project.run()
    results = project.results()
    assert [trial.attempts for trial in results.trials] == attempts
    pruned = [trial for trial in results.trials if trial.params["x"] > limit]
    assert {trial.state for trial in pruned} == {"stopped"}
    assert "it raised TrialPruned: too large" in {trial.stop["reason"] for trial in pruned}
    assert limit < 0 or results.best.params["x"] <= limit


@pytest.mark.parametrize(
    ("objectives", "score"),
    [
        ("minimize = 'value_1'\nmaximize = 'value_0'", {"value_0": 1, "value_1": 2}),
        ("maximize = 'accuracy'\nminimize = 'flops'", {"accuracy": 1, "flops": 2}),
        ("minimize = 'size'", 3),
    ],
)
def test_a_tuple_is_several_objectives(project, objectives, score):
    project.code("def objective(trial):\n    trial.set_user_attr('size', 3)\n    return 1, 2")
    project.sweep(objectives, TARGET)
    assert ("are taken for accuracy, flops" in project.run().text) == ("flops" in objectives)
    assert project.results().trials[0].score == score


def test_a_user_attribute_that_is_the_objective_is_not_overwritten(project):
    def objective(trial):
        trial.set_user_attr("accuracy", trial.suggest_float("x", 0, 1))
        return -1.0

    results = besom.Sweep(optuna=objective, params={"x": [0.25, 0.5]}, maximize="accuracy").run()
    assert [trial.metrics for trial in results.trials] == [{"accuracy": x, "value": -1} for x in (0.25, 0.5)]


def test_a_wrong_value_or_result_fails_the_trial_and_says_why(project):
    project.code("""
        def objective(trial):
            return {1: None, 2: (1, 2)}[trial.suggest_int("n", 1, 2)]
    """)
    project.sweep("minimize = 'loss'\nparams.n = [1, 2, 1.5]", TARGET)
    project.run(expect=1)
    none, pair, fraction = (trial.error for trial in project.results().trials)
    assert "the objective returned None" in none
    assert "name value_0, value_1 in minimize" in pair
    assert "n is 1.5, but the objective suggests an integer; write n = { min = 1, max = 2 }" in fraction


def test_bad_targets_are_refused(project):
    project.code("def objective(trial, data): pass")
    project.sweep("", TARGET)
    assert "optuna: an objective takes the trial as its one argument" in project.refusal()
    project.sweep("function = 'train.py:objective'", TARGET)
    assert "an Optuna objective or a function, not both" in project.refusal()
    project.sweep("", "optuna = 'tune.py:objective'")
    assert "optuna: there is no file" in project.refusal()


def test_debug_runs_an_objective_here(project):
    seen = []
    sweep = besom.Sweep(optuna=lambda trial: seen.append(trial) or trial.suggest_int("n", 1, 2), params={"n": 2})
    sweep.run(debug=True)
    assert isinstance(seen[0], optuna.Trial) and seen[0].params == {"n": 2}
