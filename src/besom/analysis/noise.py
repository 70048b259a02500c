"""A sweep's intervals and ties, from what all its reps say about the noise."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from besom.analysis.axes import axes_of, values_at
from besom.analysis.ranking import Ranked, has_result
from besom.analysis.uncertainty import Comparison, Interval, around, compare, interval
from besom.state.events import Definition
from besom.state.scoring import Standing, aggregate, value_of
from besom.state.trials import Configuration

_MIN_POOLED = 4  # configurations; fewer say too little about whether their noise is alike
_MAX_FEATURES = 20
_MAX_LABELS = 30
_OUT_OF_REACH = 100  # far beyond what noise that differs tenfold could explain


class _Estimate(NamedTuple):
    """The margin of error of a configuration's mean, and whether a seed moves it together with its like."""

    margin: float
    shares_luck: bool


class NoiseModel:
    """The 95% intervals of a sweep's scores, and the comparisons that go with them. Each is computed when first asked.

    Args:
        ranked: All of the sweep's configurations.
        definition: The sweep.
    """

    def __init__(self, ranked: Sequence[Ranked], definition: Definition) -> None:
        self._ranked = ranked
        self._definition = definition
        self._estimates: dict[int, dict[Configuration, _Estimate]] = {}

    def interval(self, ranked: Ranked, objective: int = 0) -> Interval | None:
        """Return the interval of the objective with this index, or None with one rep."""
        score = ranked.score
        if score.n < 2 or not score.values:
            return None
        how = self._definition.aggregate
        if estimate := self._estimate(ranked, objective):
            return around(score.values[objective], estimate.margin, score.n, how)
        return interval(score.values[objective], score.spreads[objective], score.n, how)

    def compare(self, ranked: Ranked, best: Ranked) -> Comparison | None:
        """Compare a configuration with the best, if both have several finished reps and there is one objective."""
        if ranked.score.survivor or best.score.survivor or len(self._definition.objectives) != 1:
            return None
        if ranked.score.n < 2 or best.score.n < 2 or not has_result(ranked):
            return None
        ours = self._finished(ranked.configuration)
        theirs = self._finished(best.configuration)
        alone = compare(ours, theirs)
        if alone is None:
            return None
        if self._has_blown_up(ranked, best):
            return alone._replace(is_out_of_reach=True)
        our_estimate = self._estimate(ranked, 0)
        their_estimate = self._estimate(best, 0)
        if not (our_estimate and their_estimate):
            return alone
        # Banerjee's interval for a difference, which holds whatever the ratio of the two variances.
        margin = math.hypot(our_estimate.margin, their_estimate.margin)
        # Luck that both share cancels in pairs, and not in the margins.
        shares_luck = alone.paired and (our_estimate.shares_luck or their_estimate.shares_luck)
        if shares_luck and alone.interval[1] - alone.interval[0] < 2 * margin:
            return alone
        difference = aggregate(list(ours.values()), "mean") - aggregate(list(theirs.values()), "mean")
        return Comparison((difference - margin, difference + margin), paired=False, pooled=True)

    def is_tied(self, ranked: Ranked, best: Ranked) -> bool | None:
        """Whether a configuration cannot be told from the best; None if the noise is unknown."""
        comparison = self.compare(ranked, best)
        return comparison.tied if comparison else None

    def _has_blown_up(self, ranked: Ranked, best: Ranked) -> bool:
        """Whether all reps are far worse than the best. Losses of 1e85 and 1e87 would tie with it by their spread."""
        bounds = self.interval(best)
        if bounds is None:
            return False
        objective = self._definition.objectives[0]
        nearest = min(map(objective.loss, self._finished(ranked.configuration).values()))
        # The score itself is a yardstick too, since the best's few reps may agree by chance.
        yardstick = max(bounds[1] - bounds[0], abs(best.score.values[0]))
        return 0 < _OUT_OF_REACH * yardstick < nearest - objective.loss(best.score.values[0])

    def _finished(self, configuration: Configuration, objective: int = 0) -> dict[int, float]:
        """Return the scores of a configuration's finished reps, by seed."""
        metric = self._definition.objectives[objective]
        done = (each for each in configuration.reps if each.state == "done")
        return {each.seed: value_of(each, metric, self._definition.score) or 0.0 for each in done}

    def _estimate(self, ranked: Ranked, objective: int) -> _Estimate | None:
        if objective not in self._estimates:
            pools: dict[Hashable, list[Ranked]] = {}
            for each in self._ranked:
                score = each.score
                if score.n > 1 and score.standing <= Standing.STOPPED and math.isfinite(score.spreads[objective]):
                    pools.setdefault(_pool_of(each), []).append(each)
            large = (pool for pool in pools.values() if len(pool) >= _MIN_POOLED)
            found = [self._moderate(pool, objective) for pool in large]
            self._estimates[objective] = {key: value for each in found for key, value in each.items()}
        return self._estimates[objective].get(ranked.configuration)

    def _moderate(self, pool: list[Ranked], objective: int) -> dict[Configuration, _Estimate]:
        import numpy as np

        from besom.analysis.moderation import Samples, moderate

        configurations = [each.configuration for each in pool]
        axes = axes_of(configurations, self._definition)
        axes = [axis for axis in axes if axis.numeric or len(axis.levels) <= _MAX_LABELS][:_MAX_FEATURES]
        features = [list(map(axis.to_unit, values_at(configurations, axis.path))) for axis in axes]
        features.append([each.score.values[objective] for each in pool])
        samples = Samples(
            spreads=np.array([each.score.spreads[objective] for each in pool]),
            counts=np.array([each.score.n for each in pool]),
            features=np.nan_to_num(np.array(features).T, nan=-1),  # an absent parameter lies below its range
            is_label=[*(not axis.numeric for axis in axes), False],
            residuals=np.array(self._residuals(configurations, objective)),
        )
        margins, shares_luck = moderate(samples)
        return {
            configuration: _Estimate(margin, shares)
            for configuration, margin, shares in zip(
                configurations, margins.tolist(), shares_luck.tolist(), strict=True
            )
            if math.isfinite(margin)
        }

    def _residuals(self, configurations: list[Configuration], objective: int) -> list[list[float]]:
        """Return each one's reps less their mean, on the most usual set of seeds; NaN for one that ran on others."""
        scores = [self._counted(each, objective) for each in configurations]
        usual = Counter(tuple(sorted(each)) for each in scores).most_common(1)[0][0]
        rows = []
        for by_seed in scores:
            values = [by_seed.get(seed, math.nan) for seed in usual]
            mean = aggregate(values, "mean")
            rows.append([value - mean for value in values])
        return rows

    def _counted(self, configuration: Configuration, objective: int) -> dict[int, float]:
        """Return the scores by seed that a configuration's own is the aggregate of."""
        stopped = [each for each in configuration.reps if each.state == "stopped" and not each.cancelled]
        if not (stopped and configuration.stop):
            return self._finished(configuration, objective)
        metric = self._definition.objectives[objective]
        step = configuration.stop.step
        scores = {each.seed: value_of(each, metric, self._definition.score, step) for each in configuration.reps}
        return {seed: score for seed, score in scores.items() if score is not None and math.isfinite(score)}


def _pool_of(ranked: Ranked) -> Hashable:
    """Noise is shared among scores from the same step, and from the same seeds: confirmations have their own."""
    configuration = ranked.configuration
    if ranked.score.standing is not Standing.STOPPED:
        return bool(configuration.confirms)
    return ("stopped", configuration.stop.step) if configuration.stop else configuration
