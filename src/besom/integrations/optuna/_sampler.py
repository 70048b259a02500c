"""The sampler."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState
from pydantic import Field

from besom.common.errors import InputError, Problems, brief
from besom.common.hashing import digest, unit_hash
from besom.common.options import Table, read_keys
from besom.integrations.optuna._history import history_of
from besom.integrations.optuna._space import StudySpace, scale_of
from besom.search.options import SearchOptions
from besom.search.protocol import History, Proposal, Searcher
from besom.search.registry import DEFAULT_WITH_OBJECTIVE, SEARCHERS
from besom.space.cube import Cube, Floats

_STARTED = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL, TrialState.RUNNING)
_MOST_CANDIDATES = 1000
_FALLBACK_DRAWS = 200


class _SamplerKeys(Table):
    """Checks `search` as a sweep file's is checked, with the same messages."""

    search: SearchOptions = Field(default_factory=SearchOptions)


@dataclass
class _StudySearch:
    """What is kept of one study between trials. All of it can be worked out again, so nothing is stored."""

    tables: Any = None
    cube: Cube | None = None
    searcher: Searcher | None = None
    memo: Any = None
    proposed: dict[int, dict[str, float]] = field(default_factory=dict)  # coordinates, by running trial's number


class BesomSampler(optuna.samplers.BaseSampler):  # type: ignore[misc]
    """An Optuna sampler that chooses each trial's parameters with one of besom's searchers.

    It learns the space, with its conditions, from the study's trials, and keeps nothing in the study's storage. So it
    can take over a study that another sampler began.

    Args:
        seed: Makes a study that runs one trial at a time reproducible. By default each sampler draws its own.
        search: The searcher, as in a sweep: "auto", "bayes", "tpe", "cmaes", "quasirandom" or "random", or a table
            with a `method` and its options. "auto" means "bayes".

    Raises:
        InputError: `search` names no searcher that a study can use.

    Example:
        ```python
        study = optuna.create_study(sampler=BesomSampler(seed=0))
        study.optimize(objective, n_trials=100)
        ```
    """

    def __init__(self, seed: int | None = None, search: str | Mapping[str, Any] = "auto") -> None:
        self._seed = secrets.randbits(63) if seed is None else int(seed)
        self._options = _read_search(search)
        self._lock = threading.RLock()  # under `n_jobs`, each choice must know of those before it
        self._searches: dict[str, _StudySearch] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"_seed": self._seed, "_options": self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._seed = state["_seed"]
        self._options = state["_options"]
        self._lock = threading.RLock()
        self._searches = {}

    def infer_relative_search_space(self, study: Any, trial: Any) -> dict[str, Any]:
        """Return no space, so that each value is fitted to the distribution that the trial really asks for.

        Args:
            study: The study.
            trial: The trial that is about to ask.
        """
        return {}

    def sample_relative(self, study: Any, trial: Any, search_space: Mapping[str, Any]) -> dict[str, Any]:
        """Choose the values of a space that is known in advance.

        Args:
            study: The study.
            trial: The trial that they are for.
            search_space: The distributions by name.
        """
        if not search_space:
            return {}
        with self._lock:
            self._search_of(study).proposed[trial.number] = self._propose(study, trial, search_space)
        return {name: self.sample_independent(study, trial, name, each) for name, each in search_space.items()}

    def sample_independent(self, study: Any, trial: Any, param_name: str, param_distribution: Any) -> Any:
        """Return one value. A trial's first call chooses all of its values together.

        Args:
            study: The study.
            trial: The trial that asks.
            param_name: The parameter's name. One that no trial has asked for yet is drawn at random.
            param_distribution: Its distribution in this trial.
        """
        with self._lock:
            proposed = self._search_of(study).proposed
            if trial.number not in proposed:
                proposed[trial.number] = self._propose(study, trial, {})
            unit = proposed[trial.number].get(param_name)
        if unit is None:
            unit = unit_hash("random", self._seed, trial.number, param_name)
        return scale_of(param_distribution).value(unit)

    def after_trial(self, study: Any, trial: Any, state: Any, values: Any) -> None:
        """Forget what was chosen for a trial, which the study now holds.

        Args:
            study: The study.
            trial: The trial that has ended.
            state: How it ended.
            values: Its results.
        """
        with self._lock:
            self._search_of(study).proposed.pop(trial.number, None)

    def _search_of(self, study: Any) -> _StudySearch:
        return self._searches.setdefault(study.study_name, _StudySearch())

    def _propose(self, study: Any, trial: Any, required: Mapping[str, Any]) -> dict[str, float]:
        """Return a coordinate in [0, 1] for each parameter that the trial is expected to ask for."""
        options = self._options
        if len(study.directions) > 1 and options.learns and not options.plugin.multi_objective:
            raise InputError(f'{options.method} works on one objective; use search="auto" for several', "search")
        trials = [each for each in _trials_of(study) if each.number != trial.number]
        space = StudySpace(trials, required)
        names = list(space.dimensions)
        if not names:
            return {}
        if not options.learns:
            return dict(zip(names, options.points(names, self._seed).point(trial.number), strict=True))

        search = self._search_of(study)
        if search.tables != space.tables:
            search.tables = space.tables
            search.cube = space.cube()
            search.searcher = options.searcher(search.cube)
        assert search.cube and search.searcher
        history = history_of(trials, study.directions, space, search.proposed, search.memo)
        rng = np.random.default_rng(digest("search", self._seed, trial.number))
        proposal = search.searcher.propose(history, rng)
        assert isinstance(proposal, Proposal)
        search.memo = proposal.memo
        candidates = chain(islice(proposal.candidates, _MOST_CANDIDATES), search.cube.draw(_FALLBACK_DRAWS, rng))
        point = _first_new(candidates, search.cube, history)
        return {name: float(unit) for name, unit in zip(names, point, strict=True) if not np.isnan(unit)}


def _trials_of(study: Any) -> list[Any]:
    """Return the trials that have started.

    Under a HyperbandPruner, a sampler is handed a view of one bracket's trials. The searchers know how far each trial
    got, and so can learn from all brackets.
    """
    return study._storage.get_all_trials(study._study_id, deepcopy=False, states=_STARTED)  # type: ignore[no-any-return]


def _first_new(candidates: Iterable[Any], cube: Cube, history: History) -> Floats:
    """Return the first candidate that no trial has tried. If all have been, the searcher's favourite is repeated."""
    tried = np.nan_to_num(history.points, nan=-1.0)
    first = None
    for candidate in candidates:
        (point,) = cube.snap(np.array([candidate], float))
        if not (np.abs(tried - np.nan_to_num(point, nan=-1.0)) < 1e-12).all(axis=1).any():
            return point  # type: ignore[no-any-return]
        if first is None:
            first = point
    assert first is not None
    return first  # type: ignore[no-any-return]


def _read_search(search: Any) -> SearchOptions:
    table = dict(search) if isinstance(search, Mapping) else {"method": search}
    if table.get("method", "auto") == "auto":
        table["method"] = DEFAULT_WITH_OBJECTIVE
    usable = [name for name, plugin in SEARCHERS.items() if not plugin.ends_by_itself]
    if table["method"] not in usable:
        raise InputError(f"{brief(table['method'])} is no searcher for a study; use {', '.join(usable)}", "search")
    if "start" in table:
        raise InputError("a study has its own way to try values first; call study.enqueue_trial", "search.start")
    problems = Problems()
    keys, _ = read_keys(_SamplerKeys, {"search": table}, problems)
    problems.raise_any()
    return keys.search
