"""The search estimator."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import clone, is_classifier
from sklearn.metrics._scorer import _MultimetricScorer
from sklearn.model_selection import ParameterSampler, RandomizedSearchCV, check_cv
from sklearn.model_selection._validation import _fit_and_score, _insert_error_scores, _warn_or_raise_about_fit_failures
from sklearn.utils import check_random_state, indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import _check_method_params

from besom.api.optimizer import Optimizer
from besom.common.errors import InputError
from besom.integrations.sklearn._candidates import SCORE, Candidate, Fit, run_search
from besom.integrations.sklearn._space import SearchSpace

_FEWEST_ROUNDS = 4  # however many workers there are, so that there is something to learn from


class BesomSearchCV(RandomizedSearchCV):  # type: ignore[misc]
    """`RandomizedSearchCV` that learns: each candidate is chosen from the scores of those before it.

    It has the same arguments, attributes and methods, and one more argument, `schedule`.

    Args:
        estimator: The estimator or pipeline to tune.
        param_distributions: A dict from parameter names to scipy distributions or lists, or a list of such dicts.
        n_iter: The number of candidates. There are fewer if the space holds fewer.
        scoring: How to score a fit. With several scores, the search follows the one that `refit` names, or else the
            first.
        n_jobs: How many fits run at once. With more than there are folds, several candidates run at once.
        refit: Whether to fit the best candidate on all the data; or the score, or the function, that picks it.
        cv: The folds. They are drawn once, so that all candidates meet the same ones.
        verbose: From 1 it prints the size of the search, and from 2 each fit.
        pre_dispatch: How many fits are handed to workers ahead of time.
        random_state: Makes the search reproducible, for the same `n_jobs`.
        error_score: The score of a fit that fails, or "raise".
        return_train_score: Whether `cv_results_` has the scores on the training folds too.
        schedule: Stops hopeless candidates fold by fold. It is "auto", "asha", "median", "hyperband" or "bohb", or a
            dict with a `method` and its options, in which a step is a fold. A stopped candidate has NaN for its other
            folds and for its mean, and never wins.

    Example:
        ```python
        search = BesomSearchCV(SVC(), {"C": loguniform(1e-2, 1e3), "gamma": loguniform(1e-5, 1)}, n_iter=30)
        print(search.fit(X, y).best_params_)
        ```
    """

    _parameter_constraints = {**RandomizedSearchCV._parameter_constraints, "schedule": [str, dict, None]}

    def __init__(
        self,
        estimator: Any,
        param_distributions: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        schedule: str | dict[str, Any] | None = None,
    ) -> None:
        super().__init__(
            estimator,
            param_distributions,
            n_iter=n_iter,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            random_state=random_state,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.schedule = schedule

    # scikit-learn's own hook, `_run_search`, can only fit all the folds of a candidate, and gives up the whole search
    # if every fit of one batch fails. So `fit` is replaced, and built from the same helpers as the original.
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Run the search, and fit the best candidate on all the data.

        Args:
            X: The samples.
            y: Their targets, if the estimator takes any.
            **params: For the estimator's `fit`, the scorer and the splitter, such as `sample_weight` and `groups`.

        Returns:
            This search, fitted.
        """
        self._validate_params()
        if getattr(self, "_skl_callbacks", None):
            warnings.warn("BesomSearchCV does not call its own callbacks; set them on the estimator", stacklevel=2)
        scorers, refit_metric = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(_check_method_params(X, params=params))
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(splitter.split(X, y, **routed.splitter.split))
        if not splits:
            raise ValueError("No fits were performed, since `cv` gave no splits")

        candidates = self._search(X, y, splits, scorers, routed)
        fits = [fit for candidate in candidates for fit in candidate.fits]
        _warn_or_raise_about_fit_failures(fits, self.error_score)
        if callable(self.scoring):
            _insert_error_scores(fits, self.error_score)
        self.n_splits_ = len(splits)
        self.multimetric_ = isinstance(fits[0]["test_scores"], dict)
        if callable(self.scoring) and self.multimetric_:
            self._check_refit_for_multimetric(fits[0]["test_scores"])
            refit_metric = self.refit
        self.scorer_ = scorers._scorers if isinstance(scorers, _MultimetricScorer) else scorers
        results = self._results(candidates)

        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, refit_metric, results)
            self.best_params_ = results["params"][self.best_index_]
            if callable(self.refit) and len(candidates[self.best_index_].fits) < self.n_splits_:
                warnings.warn(
                    "refit chose a candidate that the schedule stopped, whose mean is NaN; use np.nanargmax there",
                    stacklevel=2,
                )
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{refit_metric}"][self.best_index_]
        if self.refit:
            self._refit(X, y, routed.estimator.fit)
        self.cv_results_ = results
        return self

    def _search(self, X: Any, y: Any, splits: list[Any], scorers: Any, routed: Any) -> list[Candidate]:
        count = len(ParameterSampler(self.param_distributions, self.n_iter))  # which also checks the distributions
        rng = check_random_state(self.random_state)
        space = SearchSpace(self.param_distributions, rng)
        folds = len(splits)
        optimizer = self._optimizer(space, seed=int(rng.randint(2**31 - 1)), folds=folds)
        if self.verbose > 0:
            at_most = "at most " if self.schedule else ""
            print(f"Fitting {folds} folds for each of {count} candidates, totalling {at_most}{count * folds} fits")
        fit_one = partial(
            delayed(_fit_and_score),
            scorer=scorers,
            fit_params=routed.estimator.fit,
            score_params=routed.scorer.score,
            return_train_score=self.return_train_score,
            return_times=True,
            error_score=self.error_score,
            verbose=self.verbose,
        )

        def task(candidate: Candidate, fold: int) -> Any:
            train, test = splits[fold]
            return fit_one(
                clone(self.estimator),
                X,
                y,
                train=train,
                test=test,
                parameters=candidate.params,
                split_progress=(fold, folds),
                candidate_progress=(candidate.number, count),
            )

        at_once = math.ceil(effective_n_jobs(self.n_jobs) / (1 if self.schedule else folds))
        with Parallel(n_jobs=self.n_jobs, pre_dispatch=self.pre_dispatch) as parallel:
            candidates = run_search(
                optimizer,
                space,
                fit_all=lambda work: parallel(task(*each) for each in work),
                score_of=self._score_of,
                folds=folds,
                at_once=max(min(at_once, self.n_iter // _FEWEST_ROUNDS), 1),
            )
        if len(candidates) < self.n_iter:
            warnings.warn(
                f"The total space of parameters {len(candidates)} is smaller than n_iter={self.n_iter}. "
                f"Running {len(candidates)} iterations.",
                stacklevel=3,
            )
        return candidates

    def _optimizer(self, space: SearchSpace, seed: int, folds: int) -> Optimizer:
        schedule = {"method": self.schedule} if isinstance(self.schedule, str) else self.schedule
        if schedule is not None:
            if schedule.get("method") in ("pbt", "plateau") or "max_step" in schedule:
                raise ValueError(
                    "schedule: a step is a fold, so there is no max_step to set, and no training to clone or to finish "
                    'early; use "auto", "asha", "median", "hyperband" or "bohb"'
                )
            schedule = schedule | {"max_step": folds} if folds > 1 else None
        try:
            with warnings.catch_warnings(action="ignore"):  # they speak of a sweep's keys
                return Optimizer(space.params, maximize=SCORE, samples=int(self.n_iter), seed=seed, schedule=schedule)
        except InputError as error:
            raise ValueError(str(error)) from None

    def _score_of(self, fit: Fit) -> float:
        scores = fit["test_scores"]
        if not isinstance(scores, dict):
            return float(scores)
        return float(scores[self.refit if isinstance(self.refit, str) and self.refit in scores else next(iter(scores))])

    def _results(self, candidates: list[Candidate]) -> Any:
        """Return `cv_results_`. A fold that a schedule spared has no score, and the mean time of the others."""
        fits = []
        for candidate in candidates:
            spared = {key: _nan_like(value) for key, value in candidate.fits[0].items()}
            for key in ("fit_time", "score_time"):
                spared[key] = np.mean([fit[key] for fit in candidate.fits])
            fits += candidate.fits + [spared] * (self.n_splits_ - len(candidate.fits))
        with warnings.catch_warnings():
            scores = (self._score_of(fit) for candidate in candidates for fit in candidate.fits)
            if self.schedule and all(map(math.isfinite, scores)):
                warnings.filterwarnings("ignore", "One or more of the .* non-finite")
            return self._format_results([candidate.params for candidate in candidates], self.n_splits_, fits)

    def _refit(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        # The parameters are cloned too, since they may be estimators that the caller still holds.
        estimator = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        began = time.perf_counter()
        data = (X,) if y is None else (X, y)
        estimator.fit(*data, **fit_params)
        self.refit_time_ = time.perf_counter() - began
        self.best_estimator_ = estimator
        if hasattr(estimator, "feature_names_in_"):
            self.feature_names_in_ = estimator.feature_names_in_


def _nan_like(value: Any) -> Any:
    return dict.fromkeys(value, np.nan) if isinstance(value, dict) else np.nan
