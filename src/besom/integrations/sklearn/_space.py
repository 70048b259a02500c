"""scikit-learn's `param_distributions` as the parameters of an Optimizer.

The Optimizer sees only indices and quantiles, so an estimator gets the user's own objects, of whatever type.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

_TAIL = 0.001  # of a distribution, left out at each end: an end may be infinite, or a value that estimators refuse
_MOST_LISTED = 200  # values of a discrete distribution
_NUMBERS_DRAWN = 200  # from a distribution that can only be sampled
_OBJECTS_DRAWN = 32
_BRANCH = "branch"


class _Parameter(NamedTuple):
    table: dict[str, Any]
    value_of: Callable[[Any], Any]


class SearchSpace:
    """One dict of distributions, or several of which each candidate takes one.

    Args:
        param_distributions: As `RandomizedSearchCV` takes them.
        rng: Draws from the distributions that have no quantile function.

    Attributes:
        params: The parameters for an Optimizer.

    Raises:
        ValueError: A list is empty.
    """

    def __init__(self, param_distributions: Any, rng: np.random.RandomState) -> None:
        branches = [param_distributions] if isinstance(param_distributions, Mapping) else list(param_distributions)
        if not branches:
            raise ValueError("param_distributions is an empty list; give a dict of distributions, or several")
        self.params: dict[str, Any] = {}
        if len(branches) > 1:
            self.params[_BRANCH] = {"choice": list(range(len(branches)))}
        self._branches: list[dict[str, tuple[str, _Parameter]]] = []
        for index, distributions in enumerate(branches):
            branch = {}
            for name, distribution in sorted(distributions.items()):
                key = f"p{len(self.params):04d}"
                parameter = _parameter(name, distribution, rng)
                branch[name] = (key, parameter)
                self.params[key] = parameter.table | ({"when": f"{_BRANCH} == {index}"} if len(branches) > 1 else {})
            self._branches.append(branch)

    def candidate(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return the estimator's parameters for a job's."""
        branch = self._branches[params.get(_BRANCH, 0)]
        return {name: parameter.value_of(params[key]) for name, (key, parameter) in branch.items()}


def _parameter(name: str, distribution: Any, rng: np.random.RandomState) -> _Parameter:
    if not hasattr(distribution, "rvs"):
        values = list(distribution)
        if not values:
            raise ValueError(f"the list of values for {name!r} is empty; add one, or leave the parameter out")
        return _listed(values)
    if not hasattr(distribution, "ppf"):
        drawn = [distribution.rvs(random_state=rng) for _ in range(_NUMBERS_DRAWN)]
        return _listed(drawn if all(map(_is_number, drawn)) else drawn[:_OBJECTS_DRAWN])
    quantiles = {"min": _TAIL, "max": 1 - _TAIL}
    if not hasattr(distribution, "pmf"):
        return _Parameter(quantiles, lambda share: float(distribution.ppf(share)))
    if getattr(getattr(distribution, "dist", None), "name", "") == "randint":
        low, high = distribution.support()
        return _Parameter({"min": int(low), "max": int(high)}, int)
    low, high = distribution.ppf([_TAIL, 1 - _TAIL])
    if high - low >= _MOST_LISTED or low % 1 or hasattr(getattr(distribution, "dist", distribution), "xk"):
        return _Parameter(quantiles, lambda share: _whole_as_int(float(distribution.ppf(share))))
    whole = list(range(int(low), int(high) + 1))
    return _Parameter({"choice": whole, "weights": distribution.pmf(whole).tolist(), "ordered": True}, int)


def _listed(values: Sequence[Any]) -> _Parameter:
    """Numbers are put in order, so that the searcher can tell which are near one another."""
    if not all(map(_is_number, values)):
        return _Parameter({"choice": list(range(len(values)))}, values.__getitem__)
    # To scikit-learn 1 is a count and 1.0 a share, so they are not the same value.
    distinct = sorted({(isinstance(value, float), value): value for value in values}.values())
    return _Parameter({"min": 0, "max": len(distinct) - 1}, distinct.__getitem__)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def _whole_as_int(number: float) -> float:
    return int(number) if number.is_integer() else number
