"""The loop that asks an Optimizer for candidates, and tells it their scores fold by fold."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean
from typing import Any

from besom.api.optimizer import Job, Optimizer
from besom.integrations.sklearn._space import SearchSpace

SCORE = "score"

Fit = dict[str, Any]  # what scikit-learn gives for one fit: its scores, its times and its error


@dataclass
class Candidate:
    """One setting of the estimator's parameters, with its fits on the first folds, or on all."""

    number: int
    params: dict[str, Any]
    fits: list[Fit] = field(default_factory=list)


def run_search(
    optimizer: Optimizer,
    space: SearchSpace,
    fit_all: Callable[[Sequence[tuple[Candidate, int]]], Iterable[Fit]],
    score_of: Callable[[Fit], float],
    folds: int,
    at_once: int,
) -> list[Candidate]:
    """Run a search to its end, and return its candidates in the order in which they began.

    Args:
        optimizer: Maximizes `SCORE`. Under a schedule, a step is a fold.
        space: What its parameters stand for.
        fit_all: Fits candidates, each on the fold of the given index.
        score_of: Returns the score of a fit that did not fail.
        folds: The number of folds.
        at_once: How many candidates to fit together.
    """
    candidates: dict[str, Candidate] = {}
    while jobs := list(islice(iter(optimizer.ask, None), at_once)):
        work = []
        for job in jobs:
            if job.trial not in candidates:
                candidates[job.trial] = Candidate(len(candidates), space.candidate(job.params))
            candidate = candidates[job.trial]
            end = folds if job.until is None else min(math.ceil(job.until), folds)
            work += [(candidate, fold) for fold in range(len(candidate.fits), end)]
        for (candidate, _), fit in zip(work, fit_all(work), strict=True):
            candidate.fits.append(fit)
        for job in jobs:
            _tell(optimizer, job, candidates[job.trial], score_of)
    return list(candidates.values())


def _tell(optimizer: Optimizer, job: Job, candidate: Candidate, score_of: Callable[[Fit], float]) -> None:
    """All candidates meet the folds in the same order, so their means so far can be compared."""
    scores = [math.nan if fit["fit_error"] else score_of(fit) for fit in candidate.fits]
    optimizer.tell(job, {SCORE: fmean(scores) if all(map(math.isfinite, scores)) else None})
