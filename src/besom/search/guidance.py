"""What is known of a cell beside its losses: its bounds, its costs and budget, and earlier results."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from besom.search.features import Encode, Encoder
from besom.search.measurements import Measurements
from besom.search.metric_model import HyperparameterCache, MetricModel
from besom.search.protocol import History
from besom.search.transfer import EarlierModel, Transfer
from besom.space.cube import Cube, Floats
from besom.state.events import Bound

_SURE_FROM = 4  # known costs; with fewer, the model's doubt is mostly its prior
_CHANCE_TO_FINISH = 0.95
_FIRST_COST_EXPONENT = 1.5
_LAST_COST_EXPONENT = 0.5


@dataclass
class Guide:
    """What a cell's guidance is made from, and what it keeps from one proposal to the next.

    Attributes:
        cube: The searched parameters.
        bounds: The limits that a configuration has to keep.
        cost: The metric that says what a training costs, or "".
        earlier: Groups of earlier results.
    """

    cube: Cube
    bounds: Sequence[Bound] = ()
    cost: str = ""
    earlier: Sequence[Measurements] = ()
    caches: dict[tuple[str, int], HyperparameterCache] = field(default_factory=lambda: defaultdict(HyperparameterCache))

    @cached_property
    def encode(self) -> Encode:
        """Turns the cube's points into features."""
        return Encoder(self.cube)

    @cached_property
    def earlier_models(self) -> list[EarlierModel]:
        """A model of each group of earlier results."""
        return [EarlierModel(results, self.encode) for results in self.earlier]


class Guidance:
    """A cell's bounds, costs and earlier results at one moment. Models are fitted when they are first asked.

    Args:
        guide: What stays the same throughout the cell's search.
        results: Its results so far.
        cost_left: The most that one more training may cost.
        share_spent: How much of the budget, or of `samples`, has been used; from 0 to 1.
    """

    def __init__(
        self, guide: Guide, results: Measurements, cost_left: float = math.inf, share_spent: float = 0.0
    ) -> None:
        self._guide = guide
        self._results = results
        self._cost_left = cost_left
        self._share_spent = share_spent

    @property
    def excess(self) -> Floats | None:
        """How far each configuration is beyond the bounds, or None if there are none."""
        return self._results.excess if self._guide.bounds else None

    @property
    def weighs_points(self) -> bool:
        """Whether `log_weight` tells points apart."""
        return bool(self._bound_models or self._cost_model)

    @property
    def limits_cost(self) -> bool:
        """Whether a budget limits what one more training may cost."""
        return self._cost_left < math.inf

    @property
    def has_earlier_results(self) -> bool:
        """Whether there are any, trusted or not."""
        return bool(self._guide.earlier)

    def trusted_histories(self) -> list[History]:
        """Return the groups of earlier results that the cell's own do not speak against."""
        return [model.results.history for model in self._transfer.trusted] if self._transfer else []

    def starts(self) -> Floats:
        """Return the points that earlier results suggest to begin with, in order of preference."""
        return self._transfer.starts() if self._transfer else np.empty((0, len(self._guide.cube)))

    def log_weight(self, points: Floats) -> Floats:
        """Return what to add to the logarithm of an acquisition function.

        It is the probability of keeping the bounds (Gardner et al., 2014) and of finishing within the budget, over the
        cost. The cost's exponent falls as the budget is spent, so that the search starts cheap (Lee et al., 2020).
        """
        weight = self.log_chance_feasible(points)
        model = self._cost_model
        if model is None:
            return weight
        log_cost, deviation = model.predict_cautiously(points)
        exponent = _FIRST_COST_EXPONENT + (_LAST_COST_EXPONENT - _FIRST_COST_EXPONENT) * self._share_spent
        weight -= exponent * (log_cost + deviation)  # one dear surprise undoes many cheap ones
        if self.limits_cost:
            weight += model.log_chance_within(self._cost_left, (log_cost, deviation))
        return weight

    def log_chance_feasible(self, points: Floats) -> Floats:
        """Return the log probability that a full training at each point keeps every bound."""
        log_chance = np.zeros(len(points))
        for bound, model in self._bound_models:
            log_chance += model.log_chance_within(bound.limit, model.predict(points))
        return log_chance

    def is_likely_feasible(self, points: Floats) -> NDArray[np.bool_]:
        """Tell which points more likely keep the bounds than not."""
        return self.log_chance_feasible(points) >= math.log(0.5)

    def expected_cost(self, points: Floats) -> Floats | None:
        """Return the cost of a full training at each point, or None while no cost is known."""
        model = self._cost_model
        return model.value_of(model.predict(points)[0]).clip(min=0.0) if model else None

    def is_affordable(self, points: Floats) -> NDArray[np.bool_]:
        """Tell at which points a training can be expected to finish within the budget."""
        model = self._cost_model
        if model is None or not self.limits_cost:
            return np.full(len(points), self._cost_left > 0)
        chance = _CHANCE_TO_FINISH if model.count >= _SURE_FROM else 0.5
        return model.log_chance_within(self._cost_left, model.predict_cautiously(points)) >= math.log(chance) - 1e-6

    @cached_property
    def _transfer(self) -> Transfer | None:
        guide = self._guide
        if not guide.earlier:
            return None
        return Transfer(guide.earlier_models, self._results.history, guide.cube, guide.encode)

    @cached_property
    def _cost_model(self) -> MetricModel | None:
        name = self._guide.cost
        return self._model_of(name, sign=1) if name and (self._results.metrics[name] > 0).any() else None

    @cached_property
    def _bound_models(self) -> list[tuple[Bound, MetricModel]]:
        models = ((bound, self._model_of(bound.metric, bound.sign)) for bound in self._guide.bounds)
        return [(bound, model) for bound, model in models if model]

    def _model_of(self, metric: str, sign: int) -> MetricModel | None:
        history = self._results.history
        values = self._results.metrics[metric]
        if not np.isfinite(values).any():
            return None
        known = ~np.isnan(values)
        return MetricModel(
            encode=self._guide.encode,
            points=history.points[known],
            values=values[known],
            progress=history.progress[known],
            cache=self._guide.caches[metric, sign],
            sign=sign,
        )
