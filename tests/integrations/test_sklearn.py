"""BesomSearchCV beside the RandomizedSearchCV that it stands in for."""

import inspect
import pickle
import warnings
from contextlib import suppress

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, RandomizedSearchCV, cross_val_score
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import estimator_checks_generator

from besom.integrations.sklearn import BesomSearchCV

X, y = load_iris(return_X_y=True)


class Bowl(BaseEstimator):
    """Scores best at a = 0.3 and b = 40. Each fold has an offset of its own, and a above `limit` fails."""

    def __init__(self, a=0.3, b=40, limit=np.inf, anything=None):
        self.a = a
        self.b = b
        self.limit = limit
        self.anything = anything

    def fit(self, X, y=None):
        if self.a > self.limit:
            raise RuntimeError("a is too large")
        return self

    def score(self, X, y=None):
        return X.mean() - (self.a - 0.3) ** 2 - (self.b / 100 - 0.4) ** 2


BOWL = {"a": stats.uniform(-1, 2), "b": stats.randint(0, 100)}


def test_it_takes_the_same_arguments():
    ours, theirs = (
        [(each.name, each.kind, repr(each.default)) for each in inspect.signature(cls).parameters.values()]
        for cls in (BesomSearchCV, RandomizedSearchCV)
    )
    assert ours[:-1] == theirs


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("estimator", "name"), [(Ridge(), "alpha"), (LogisticRegression(), "C")])
def test_it_passes_the_estimator_checks_that_the_original_passes(estimator, name):
    def passed(cls, known=()):
        search = cls(estimator, {name: [0.1, 1.0]}, n_iter=2, cv=2, error_score="raise", random_state=0)
        names = set()
        for instance, check in estimator_checks_generator(search):
            check_name = getattr(check, "func", check).__name__
            if check_name not in known:
                with suppress(Exception):
                    check(instance)
                    names.add(check_name)
        return names

    ours = passed(BesomSearchCV)
    assert {"check_estimators_pickle", "check_fit_idempotent"} <= ours
    assert passed(RandomizedSearchCV, known=ours) == set()  # the original need not run those that ours passes


@pytest.mark.parametrize(
    "keys",
    [
        {"return_train_score": True},
        {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro"},
        {"scoring": ["accuracy", "f1_macro"], "refit": False},
        {"scoring": lambda model, X, y: {"right": model.score(X, y), "one": 1}, "refit": "right"},
        {"refit": lambda results: int(np.argmin(results["param_C"])), "n_jobs": 2},
    ],
)
def test_over_a_whole_grid_it_gives_what_the_original_gives(keys):
    frame = pd.DataFrame(X, columns=list("abcd"))
    weights = np.linspace(0.5, 2, len(y))
    with joblib.parallel_config(backend="threading"):
        ours, theirs = (
            cls(SVC(), {"C": [0.01, 1, 0.1]}, n_iter=3, cv=GroupKFold(3), **keys).fit(
                frame, y, groups=np.arange(len(y)) % 7, sample_weight=weights
            )
            for cls in (BesomSearchCV, RandomizedSearchCV)
        )
    fitted = [name for name in vars(theirs) if name.endswith("_") and not name.startswith("_")]
    assert all(hasattr(ours, name) for name in fitted)
    tables = [pd.DataFrame(each.cv_results_).sort_values("param_C", ignore_index=True) for each in (ours, theirs)]
    pd.testing.assert_frame_equal(*(table.drop(columns=table.filter(like="_time")) for table in tables))
    for name in {"best_params_", "best_score_", "n_splits_", "multimetric_"} & set(fitted):
        assert getattr(ours, name) == getattr(theirs, name)
    if ours.refit:
        assert (ours.predict(frame) == theirs.predict(frame)).all()


def test_it_finds_more_than_random_draws_and_repeats_with_its_seed():
    ours, again, theirs = (
        cls(Bowl(), BOWL, n_iter=20, cv=2, random_state=0).fit(X)
        for cls in (BesomSearchCV, BesomSearchCV, RandomizedSearchCV)
    )
    assert ours.cv_results_["params"] == again.cv_results_["params"]
    assert ours.best_score_ > theirs.best_score_
    assert ours.best_params_ == pytest.approx({"a": 0.3, "b": 40}, rel=0.1)


class Sampled:
    def __init__(self, draw):
        self.draw = draw

    def rvs(self, random_state):
        return self.draw(random_state)


@pytest.mark.parametrize(
    ("distribution", "is_drawn_from_it"),
    [
        (stats.expon(scale=100), lambda value: type(value) is float and 0 < value < 1000),
        (stats.uniform(0, 1), lambda value: 0 < value < 1),
        (stats.randint(3, 50), lambda value: type(value) is int and 3 <= value < 50),
        (stats.poisson(20), lambda value: type(value) is int and 5 < value < 40),
        (stats.geom(1e-4), lambda value: type(value) is int and value > 0),
        (stats.rv_discrete(values=([0.5, 7], [0.5, 0.5])), lambda value: value in (0.5, 7)),
        (np.logspace(-3, 3, 7), lambda value: np.log10(value) % 1 == 0),
        ([None, (8, 8), {"min": 1}, np.nan, True, "a b"], lambda value: not isinstance(value, list)),
        (Sampled(lambda rng: 2 ** rng.randint(20)), lambda value: bin(value).count("1") == 1),
        (Sampled(lambda rng: (rng.randint(9),) * 2), lambda value: type(value) is tuple),
    ],
)
def test_values_come_from_their_distribution(distribution, is_drawn_from_it):
    search = BesomSearchCV(Bowl(), {"anything": distribution, "a": stats.norm()}, n_iter=7, cv=2, random_state=0).fit(X)
    values = [params["anything"] for params in search.cv_results_["params"]]
    assert all(map(is_drawn_from_it, values)) and len(set(map(repr, values))) > 1


def test_a_pipeline_with_a_list_of_dicts_in_nested_cross_validation():
    pipeline = Pipeline([("prepare", StandardScaler()), ("model", SVC())])
    reducer = PCA()
    spaces = [
        {"model__C": stats.loguniform(0.1, 100), "prepare": ["passthrough"]},
        {"model": [LogisticRegression()], "prepare": [reducer], "prepare__n_components": [1, 2, 3]},
    ]
    search = BesomSearchCV(pipeline, spaces, n_iter=6, cv=2, random_state=0)
    assert cross_val_score(search, X, y, cv=2).min() > 0.85
    fitted = pickle.loads(pickle.dumps(clone(search).fit(X, y)))
    assert {frozenset(params) for params in fitted.cv_results_["params"]} == set(map(frozenset, spaces))
    assert fitted.score(X, y) > 0.9 and not hasattr(reducer, "components_")


def test_it_needs_no_targets_and_routes_metadata():
    assert BesomSearchCV(KernelDensity(), {"bandwidth": stats.loguniform(0.1, 10)}, n_iter=3).fit(X).best_params_
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        ours, theirs = (
            cls(model, {"alpha": [1.0]}, n_iter=1, cv=GroupKFold(2)).fit(X, y, sample_weight=y + 1, groups=X[:, 0])
            for cls in (BesomSearchCV, RandomizedSearchCV)
        )
    assert ours.best_score_ == theirs.best_score_


def test_all_candidates_meet_the_same_folds():
    search = BesomSearchCV(Bowl(), {"anything": list("abcd")}, n_iter=4, cv=KFold(3, shuffle=True)).fit(X)
    assert len(set(search.cv_results_["split0_test_score"])) == 1


@pytest.mark.parametrize("schedule", [None, "asha"])
def test_failed_fits_are_warned_of_once_and_never_win(schedule):
    search = BesomSearchCV(Bowl(limit=-0.1), BOWL, n_iter=12, cv=3, random_state=0, schedule=schedule)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        search.fit(X)
    assert [each.category for each in caught].count(FitFailedWarning) == 1
    assert np.isnan(search.cv_results_["mean_test_score"][0]) and search.best_params_["a"] <= -0.1
    with pytest.raises(RuntimeError, match="a is too large"):
        search.set_params(error_score="raise").fit(X)
    with pytest.raises(ValueError, match=r"All the \d+ fits failed"):
        search.set_params(error_score=0, estimator__limit=-2).fit(X)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("schedule", ["auto", "median", "hyperband", {"method": "asha", "min_step": 2}])
def test_a_schedule_spares_the_later_folds_of_hopeless_candidates(schedule):
    search = BesomSearchCV(Bowl(), BOWL, n_iter=20, cv=6, random_state=0, schedule=schedule, return_train_score=True)
    results = search.fit(X).cv_results_
    scores = np.array([results[f"split{fold}_test_score"] for fold in range(6)]).T
    assert len(scores) == 20 and np.isfinite(scores).sum() <= 0.9 * scores.size
    assert (np.isnan(results["mean_test_score"]) == np.isnan(scores[:, -1])).all()
    assert np.isfinite(results["mean_fit_time"]).all()
    assert search.best_score_ == pytest.approx(cross_val_score(search.best_estimator_, X, cv=6).mean())
    assert search.best_score_ > X.mean() - 0.05


def test_a_refit_that_picks_a_stopped_candidate_is_warned_of():
    def first_nan(results):
        return int(np.argmax(results["mean_test_score"]))

    with pytest.warns(UserWarning, match="nanargmax"):
        BesomSearchCV(Bowl(), BOWL, n_iter=8, cv=3, random_state=0, schedule="asha", refit=first_nan).fit(X)


@pytest.mark.parametrize(("space", "size"), [({}, 1), ({"b": [1, 2]}, 2), ([{"b": stats.randint(0, 2)}, {}], 3)])
def test_a_small_space_is_searched_once(space, size):
    with pytest.warns(UserWarning, match=f"space of parameters {size} is smaller than n_iter=10"):
        assert len(BesomSearchCV(Bowl(), space).fit(X).cv_results_["params"]) == size


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"param_distributions": {"a": 1}}, TypeError, "'a' is not iterable or a distribution"),
        ({"param_distributions": BOWL | {"anything": []}}, ValueError, "values for 'anything' is empty"),
        ({"param_distributions": {"c": [1]}}, ValueError, "Invalid parameter 'c'"),
        ({"n_iter": 0}, ValueError, "'n_iter' parameter of BesomSearchCV"),
        ({"schedule": "pbt"}, ValueError, "a step is a fold"),
        ({"schedule": "ahsa"}, ValueError, "did you mean 'asha'"),
    ],
)
def test_bad_arguments_are_refused(keys, error, message):
    with pytest.raises(error, match=message):
        BesomSearchCV(Bowl(), BOWL).set_params(**keys).fit(X)
