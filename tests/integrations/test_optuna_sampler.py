"""besom's searchers as an Optuna sampler."""

import math
import pickle
import statistics

import numpy as np
import optuna
import pytest

from besom import InputError
from besom.integrations.optuna import BesomSampler
from besom.integrations.optuna._history import history_of
from besom.integrations.optuna._space import StudySpace

optuna.logging.set_verbosity(optuna.logging.ERROR)


def study_of(objective, trials, search="auto", seed=0, **keys):
    study = optuna.create_study(sampler=BesomSampler(seed=seed, search=search), **keys)
    study.optimize(objective, n_trials=trials)
    return study


def bowl(trial):
    return (trial.suggest_float("x", -5, 5) - 1) ** 2 + math.log10(
        trial.suggest_float("a rate", 1e-4, 1e2, log=True)
    ) ** 2


def branching(trial):
    kind = trial.suggest_categorical("kind", ["flat", None, "deep"])
    if kind != "deep":
        return 1 + trial.suggest_float("x", 0, 1)
    layers = trial.suggest_int("layers", 1, 3)
    units = [trial.suggest_int(f"units_{layer}", 3, 43, step=2) for layer in range(layers)]
    return abs(layers - 2) / 2 + abs(units[0] - 11) / 100 + abs(units[-1] - 31) / 100


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_it_finds_an_optimum_that_random_draws_would_not(direction, sign):
    assert abs(study_of(lambda trial: sign * bowl(trial), 30, direction=direction).best_value) < 0.01


@pytest.mark.parametrize("search", ["bayes", "tpe", {"method": "cmaes", "population": 5}, "quasirandom", "random"])
def test_every_searcher_takes_a_conditional_space_and_repeats_with_its_seed(search):
    first, again, other = ([t.params for t in study_of(branching, 14, search, seed).trials] for seed in (0, 0, 1))
    assert first == again != other


def test_conditions_are_learnt_from_the_trials():
    space = StudySpace(study_of(branching, 60, "random").trials, {})
    cube = space.cube()
    for trial in study_of(branching, 20, "random", seed=1).trials:
        (snapped,) = cube.snap(np.array([space.point(trial)]))
        assert {name for name, unit in zip(space.dimensions, snapped, strict=True) if unit == unit} == set(trial.params)
    assert study_of(branching, 50).best_value <= 0.04


def test_a_range_may_follow_another_parameter():
    def objective(trial):
        low = 100 if trial.suggest_categorical("side", ["left", "right"]) == "right" else 0
        x = trial.suggest_float("x", low, low + 10)
        assert low <= x <= low + 10
        return abs(x - 103) if low else 3 + abs(x - 8)

    assert study_of(objective, 35).best_value < 0.05


def test_after_an_edit_it_searches_the_new_space_with_the_old_results():
    study = study_of(lambda trial: bowl(trial) + trial.suggest_float("dropped", 0, 1), 15)

    def edited(trial):
        return (trial.suggest_float("x", 2, 4) - 3) ** 2 + (trial.suggest_float("added", 0, 1) - 0.3) ** 2 - 1

    study.optimize(edited, n_trials=35)
    assert study.best_value < -0.999
    assert list(StudySpace(study.trials, {}).dimensions) == ["x", "added"]


def test_pruned_failed_enqueued_and_running_trials_are_all_history():
    study = optuna.create_study(direction="maximize", sampler=BesomSampler(seed=0))
    for x in (0.1, 0.2, 0.3, 0.4, 0.5):
        study.enqueue_trial({"x": x})
    done, pruned, unreported, failed, _ = trials = [study.ask() for _ in range(5)]
    assert [trial.suggest_float("x", 0, 1) for trial in trials] == [0.1, 0.2, 0.3, 0.4, 0.5]
    done.report(1.0, 9)
    study.tell(done, 2.0)
    pruned.report(0.5, 1)
    study.tell(pruned, state=optuna.trial.TrialState.PRUNED)
    study.tell(unreported, state=optuna.trial.TrialState.PRUNED)
    study.tell(failed, state=optuna.trial.TrialState.FAIL)
    history = history_of(study.trials, study.directions, StudySpace(study.trials, {}), {}, None)
    assert history.points[:, 0].tolist() == [0.1, 0.2, 0.3, 0.4, 0.5]
    assert history.losses[:, 0] == pytest.approx([-2, -0.5, math.inf, math.inf, math.nan], nan_ok=True)
    assert history.progress.tolist() == [1, 0.2, 1, 1, 1]


@pytest.mark.newest
def test_it_keeps_away_from_failures_and_broken_constraints_under_a_pruner():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        if x > 0.8:
            return math.nan
        trial.set_constraint("floor", 0.3 - x)
        for step in range(9):
            trial.report(x + 1 / (step + 1), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return x

    study = study_of(objective, 40, study_name="fixed", pruner=optuna.pruners.HyperbandPruner(max_resource=9))
    assert 0.3 <= study.best_value < 0.4
    assert 0.25 < statistics.median(trial.params["x"] for trial in study.trials[20:]) < 0.5


def test_several_objectives_give_a_front():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        away = 5 * abs(trial.suggest_float("y", 0, 1) - 0.7)
        return x + away, x - away

    front = study_of(objective, 30, directions=["minimize", "maximize"]).best_trials
    assert sum(abs(trial.params["y"] - 0.7) < 0.03 for trial in front) >= 6
    with pytest.raises(InputError, match="tpe works on one objective"):
        study_of(objective, 1, "tpe", directions=["minimize", "maximize"])


def test_trials_that_run_at_once_get_different_values():
    def objective(trial):
        return trial.suggest_int("a", 0, 3) + trial.suggest_int("b", 0, 3)

    study = study_of(objective, 5)
    waiting = [study.ask() for _ in range(11)]
    for trial in waiting:
        trial.suggest_int("a", 0, 3)
    for trial in waiting:
        study.tell(trial, objective(trial))
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 16
    study.optimize(objective, n_trials=8, n_jobs=3)
    assert {trial.state.name for trial in study.trials} == {"COMPLETE"}


def test_a_study_that_is_loaded_again_goes_on_from_its_results():
    keys = {"storage": optuna.storages.RDBStorage("sqlite:///:memory:"), "study_name": "study", "load_if_exists": True}
    first = study_of(bowl, 15, **keys)
    again = optuna.create_study(sampler=pickle.loads(pickle.dumps(first.sampler)), **keys)
    again.optimize(bowl, n_trials=15)
    assert len({tuple(trial.params.values()) for trial in again.trials}) == 30 and again.best_value < 0.01


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("ladder", "no searcher for a study; use random, quasirandom, bayes"),
        ({"start": [{}]}, "enqueue_trial"),
        ({"method": "cmaes", "population": "many"}, "search.population"),
        ({"method": "tpe", "sigma": 0.1}, "sigma is an option of cmaes"),
    ],
)
def test_a_search_that_a_study_cannot_use_is_refused(search, message):
    with pytest.raises(InputError, match=message):
        BesomSampler(search=search)
