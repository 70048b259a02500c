"""The `optuna.Trial` that an objective gets: its suggestions come from the sweep, and its pruning from the schedule."""

from __future__ import annotations

import re
import sys
import warnings
from typing import Any, Self

import optuna
from optuna.distributions import CategoricalDistribution, IntDistribution

from besom.binding.suggestions import choice_table, parameter_line, plain_choices, range_table
from besom.common.errors import InputError, brief
from besom.common.hashing import canonical, digest, exact_text
from besom.common.trees import MISSING, Tree, is_number, lookup
from besom.runner import context
from besom.runner.stop import Stop
from besom.state.attempts import Job, Suggestions

VALUE = "value"  # the metric of what an objective returns, unless the sweep calls that something else
_RESERVED = re.compile(rf"step|{VALUE}(_\d+)?")


class SweepTrial(optuna.Trial):  # type: ignore[misc]
    """A trial of a sweep, as the only trial of a study in memory. Optuna's own methods check every argument.

    Args:
        job: The attempt.
        params: The values that the sweep has chosen.

    Attributes:
        objectives: The sweep's objectives, in the order in which the function returns them.
        attribute_metrics: The user attributes, by the names of their metrics.
        is_stopped: Whether the schedule has stopped or paused the trial.
    """

    def __init__(self, job: Job, params: dict[str, Any]) -> None:
        assert job.optuna
        self.objectives = job.optuna.values
        self.attribute_metrics: dict[str, Any] = {}
        self.is_stopped = False
        self._job = job.optuna
        self._sweep_params = params
        self._answers: dict[str, Any] = {}
        self._unrecorded: Suggestions | None = Suggestions()
        self._step_offset = 0
        self._reported_steps: set[int] = set()
        maximized = {objective.name for objective in job.objectives if objective.maximize}
        study = new_study(["maximize" if name in maximized else "minimize" for name in self.objectives or [VALUE]])
        super().__init__(study, study.ask()._trial_id)

    def __deepcopy__(self, memo: Any) -> Self:
        """Return the trial itself. scikit-learn copies an estimator's callbacks, which must still speak for it."""
        return self

    @property
    def number(self) -> int:
        """The trial's number in the sweep, so that the files which objectives name after it do not collide."""
        return self._job.number

    def report(self, value: float, step: int) -> None:
        """Report the objective. Code that reports again once it is to be pruned ends here."""
        super().report(value, step)
        step = int(step)
        if step in self._reported_steps:  # Optuna keeps the first, and has warned
            return
        if not self._reported_steps and step == 0:
            self._step_offset = 1  # besom's steps measure training, so the first epoch ends at 1
        self._reported_steps.add(step)
        self.record_suggestions()
        try:
            context.report({next(iter(self.objectives), VALUE): float(value)}, step=step + self._step_offset)
        except Stop:
            if self.is_stopped:
                raise
            self.is_stopped = True

    def should_prune(self) -> bool:
        """Return whether the schedule stopped or paused the trial at its latest report."""
        return self.is_stopped

    def set_user_attr(self, key: str, value: Any) -> None:
        """Set a user attribute, and record it as a metric."""
        super().set_user_attr(key, value)
        name = f"user_attrs.{key}" if _RESERVED.fullmatch(str(key)) else str(key)
        self.attribute_metrics[name] = value
        self.record_suggestions()
        context.attached().annotate({name: value})

    def set_constraint(self, key: str, value: float) -> None:
        """Set a constraint, and record it as a metric."""
        super().set_constraint(key, value)
        name = f"constraints.{key}"
        context.attached().annotate({name: self.constraints[key]})
        remedy = f'it binds the search only with require = "{name} <= 0"'
        self._warn(name, f"the constraint {key!r} is recorded as the metric {name}; {remedy}")

    def rank_by_attributes(self, names: list[str]) -> None:
        """Make user attributes the last word on the objectives of their names, though `report` came after them."""
        context.attached().annotate({name: self.attribute_metrics[name] for name in names})
        if self._reported_steps:
            self._warn(
                VALUE,
                f"{names[0]} is a user attribute that differs from what the objective returns, but the values of "
                f'trial.report stand under that name too; to optimize what it returns, name "{VALUE}" instead',
            )

    def record_suggestions(self) -> None:
        """Record what has been asked for since the last call."""
        if self._unrecorded is not None:
            context.attached().annotate({}, self._unrecorded)
            self._unrecorded = None

    def _suggest(self, name: str, distribution: Any) -> Any:
        """Answer any `suggest_` method with the sweep's value, as Optuna answers with that of an enqueued trial."""
        if name in self._answers:
            return self._answers[name]
        given = lookup(self._sweep_params, name)
        is_choice = isinstance(distribution, CategoricalDistribution)
        if given is MISSING:
            answer = self._draw(name, distribution)
        elif is_choice:
            answer = _chosen(name, given, distribution.choices)
        else:
            answer = _number(name, given, distribution)
        is_inside = _holds(distribution, answer)
        recorded = answer
        if is_choice and is_inside:
            recorded = plain_choices(distribution.choices)[_index(answer, distribution.choices)]
        self._answers[name] = answer
        self._unrecorded = self._unrecorded or Suggestions()
        self._unrecorded.values[name] = recorded

        if given is MISSING and not distribution.single():
            self._warn(
                name,
                f"the objective suggests {name!r} where the sweep has no value for it, so that is drawn at random; "
                f"to search it, add this under [params]: {parameter_line(name, table_of(distribution))}",
            )
        elif not is_inside:
            self._warn(
                name,
                f"{name} = {brief(given)} is not among the values that the objective suggests; "
                "the sweep decides, so the objective gets it all the same",
            )
        if is_choice and not is_inside:
            distribution = CategoricalDistribution([*distribution.choices, answer])
        self._fixed_params[name] = answer
        with warnings.catch_warnings(action="ignore"):
            super()._suggest(name, distribution)
        return answer

    def _draw(self, name: str, distribution: Any) -> Any:
        sampler = optuna.samplers.RandomSampler(seed=digest("optuna", self._job.seed, name) >> 33)
        return sampler.sample_independent(self.study, self._get_latest_trial(), name, distribution)

    def _warn(self, name: str, warning: str) -> None:
        """Print a warning in the trial's log, and pass it to the run, which shows the first for each name."""
        print(f"besom warning: {warning}", file=sys.stderr)
        self._unrecorded = self._unrecorded or Suggestions()
        self._unrecorded.warnings[name] = warning
        self.record_suggestions()


def new_study(directions: list[str]) -> Any:
    """Return a study in memory, which samples at random."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # or each trial's log would announce a new study
    study = optuna.create_study(directions=directions, sampler=optuna.samplers.RandomSampler())
    optuna.logging.set_verbosity(verbosity)
    study.stop = _refuse_to_stop
    return study


def _refuse_to_stop() -> None:
    print("besom warning: study.stop() does not end a sweep; set stop_at or a budget", file=sys.stderr)


def _chosen(name: str, given: Any, choices: tuple[Any, ...]) -> Any:
    """Return the choice that a value of the sweep stands for, or a new value itself if the choices are like it."""
    values = plain_choices(choices)
    (plain,) = plain_choices([given])
    for spelling in (exact_text, canonical):
        for choice, value in zip(choices, values, strict=True):
            if spelling(value) == spelling(plain):
                return choice
    if isinstance(given, list) and any(type(choice) is tuple for choice in choices):
        return tuple(given)
    if isinstance(given, str) and not all(isinstance(choice, str | int | float | None) for choice in choices):
        raise InputError(f"{name} is {brief(given)}, which names none of the objective's choices; use {brief(values)}")
    return given


def _number(name: str, given: Any, distribution: Any) -> float:
    is_int = isinstance(distribution, IntDistribution)
    if not is_number(given) or (is_int and given % 1):
        raise InputError(
            f"{name} is {brief(given)}, but the objective suggests {'an integer' if is_int else 'a number'}; "
            f"write {parameter_line(name, table_of(distribution))}"
        )
    return int(given) if is_int else float(given)


def _index(answer: Any, choices: tuple[Any, ...]) -> int:
    """Find a choice by identity, since True, 1 and 1.0 are equal."""
    return next((index for index, choice in enumerate(choices) if choice is answer), -1)


def _holds(distribution: Any, answer: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return _index(answer, distribution.choices) >= 0
    return bool(distribution._contains(answer))


def table_of(distribution: Any) -> Tree:
    """Return the parameter for one of Optuna's distributions."""
    if isinstance(distribution, CategoricalDistribution):
        return choice_table(plain_choices(distribution.choices))
    return range_table(
        low=distribution.low,
        high=distribution.high,
        step=distribution.step,
        log=distribution.log,
        is_int=isinstance(distribution, IntDistribution),
    )
