"""Ask and tell, in memory, on the planner that sweeps use."""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from besom.api.keys import OptimizerKeys
from besom.binding.shapes import Shape
from besom.common.errors import InputError, Problems, brief, suggest
from besom.common.garbage import uncollected
from besom.common.trees import is_number
from besom.common.units import tidy
from besom.driver.custom_searcher import load_custom_searcher
from besom.engine.coroutines import run_coroutine
from besom.engine.planner import Planner
from besom.engine.preflight import check_configurations
from besom.engine.steering import add_configuration
from besom.runner.metrics import checked_step, plain_metrics
from besom.spec.foreign_keys import remedy_for_key
from besom.spec.program import Program
from besom.spec.resolve import resolve
from besom.spec.settings import OPTIMIZER_KEYS, read_settings
from besom.spec.source import Source
from besom.spec.sweep import Spec
from besom.spec.variants import encode_values
from besom.state import events
from besom.state.attempts import Cause, Outcome, reached
from besom.state.endings import ended_event
from besom.state.measures import SECONDS, cost_of, inherited_cost
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.store.folder import SweepFolder

if TYPE_CHECKING:
    from besom.api.results import Results


@dataclass(frozen=True)
class Job:
    """A stretch of training that an Optimizer asks for.

    Attributes:
        trial: The trial's id. Keep its state under this, since a later job may continue it.
        params: The values to train with, by dotted path.
        start: The step to go on from. Above 0, the job continues earlier work.
        until: The step to train to. Without a schedule it is None, which means to the end.
        rep: Which of the configuration's reps this is, counted from 0.
        seed: The seed to train with.
        parent: The trial whose state to begin from, if this one has none of its own yet.
    """

    trial: str
    params: dict[str, Any]
    start: float
    until: float | None
    rep: int
    seed: int
    parent: str | None


class Optimizer:
    """besom's searchers and schedules, for those who run their trials themselves. Nothing is written to disk.

    Args:
        params: The parameters, as in a sweep.
        **keys: The keys of a sweep file that say what to search, such as `minimize`, `search` and `schedule`.

    Raises:
        InputError: A key is unknown, or has a value that cannot be used.

    Example:
        ```python
        optimizer = besom.Optimizer({"x": besom.uniform(-1, 1)}, minimize="loss", samples=20)
        while job := optimizer.ask():
            optimizer.tell(job, loss=job.params["x"] ** 2)
        print(optimizer.results.best.params)
        ```
    """

    def __init__(self, params: Mapping[str, Any], **keys: Unpack[OptimizerKeys]) -> None:
        self._spec = _read_spec(params, keys)
        for warning in self._spec.warnings:
            warnings.warn(warning, stacklevel=2)
        self._state = SweepState()
        self._events: list[events.Event] = []
        self._open_jobs: dict[str, Job] = {}
        self._earlier_costs: dict[str, dict[str, float]] = {}  # by the trial of each open job
        self._planner = Planner(self._spec, self._state, self._events.append)
        self._planner.begin(time.time())

    def ask(self) -> Job | None:
        """Ask for work. Several jobs may be out at once.

        Returns:
            The next job, or None if there is none now. That is final once every job has been told.
        """
        run_coroutine(self._planner.plan(work_wanted=True))
        trial = self._planner.pop_ready()
        if trial is None:
            return None
        checkpoint = trial.resume_from
        changed_params = self._planner.changed_params(trial)
        self._planner.record(events.Launched(trial.id, time.time(), checkpoint, params=changed_params))
        start = checkpoint.step if checkpoint else 0
        schedule = self._planner.schedule_of(trial.configuration)
        job = Job(
            trial=trial.id,
            params=self._planner.spec_for(trial).flat_values(self._planner.params_for(trial)),
            start=start,
            until=schedule.end_of_job(start, trial.configuration.until) if schedule else None,
            rep=trial.rep,
            seed=trial.seed,
            parent=trial.parent,
        )
        self._open_jobs[trial.id] = job
        self._earlier_costs[trial.id] = self._costs_before(trial)
        return job

    def add(self, params: Mapping[str, Any]) -> None:
        """Have a configuration of your own asked for next.

        It may lie outside the ranges, comes on top of `samples`, is never stopped early, and is ranked.

        Args:
            params: Its values, by dotted path. Those that are left out are the leader's.

        Raises:
            InputError: A name is no parameter, or a value cannot be used.
        """
        from besom.driver.steer import leading_trial

        values = encode_values(params, self._spec.source.objects)
        add_configuration(self._planner, values, like=leading_trial(self._state))

    def tell(
        self, job: Job, metrics: Mapping[str, Any] | None = None, /, *, step: float | None = None, **more: Any
    ) -> None:
        """Give a job's result.

        Args:
            job: What `ask` returned.
            metrics: The metrics by name, among them every objective. None or NaN as an objective says that it failed.
                The metric that `cost` names, and `seconds`, are those of this job alone, from `job.start` on.
            step: The step that they were measured at, by default `job.until`. After an earlier step the job stays out.
            **more: Further metrics, as keywords.

        Raises:
            InputError: The job has been told already, or an objective, the cost or a bounded metric is missing.
        """
        if not isinstance(job, Job) or self._open_jobs.get(job.trial) != job:
            raise InputError("this job has been told already, or is not from this optimizer; tell each job once")
        step, values = self._read_report(metrics, step, more)
        if step is None:
            step = job.until
        trial = self._state.trials[job.trial]
        is_last = job.until is None or reached(step, self._planner.max_step_of(trial.configuration))
        self._check_measured_metrics(trial, values, is_last)
        values |= self._running_totals(trial, values)
        self._planner.record(events.Reported(trial.id, time.time(), step, values, saves=True))
        if is_last:
            self._end(trial, "finished")
        elif step is not None and reached(step, trial.configuration.until):
            self._pause(trial, step)
        elif self._has_diverged(trial):
            self._end(trial, "finished")

    @property
    def results(self) -> Results:
        """What has been told so far, as a sweep's results. Later calls of `tell` do not change them."""
        from besom.api.results import Results

        return Results(partial(_replay, self._events, len(self._events)), None)

    def _read_report(
        self, metrics: Mapping[str, Any] | None, step: float | None, more: Mapping[str, Any]
    ) -> tuple[float | None, dict[str, Any]]:
        """Check the arguments of `tell`, and return the step and the metrics."""
        if metrics is not None and not isinstance(metrics, Mapping):
            raise InputError(f"metrics need names, as in tell(job, loss={metrics!r})")
        told = {**(metrics or {}), **more}
        step_among_metrics = told.pop("step", None)
        if step_among_metrics is not None:
            if step is not None and step != step_among_metrics:
                raise InputError(f"the step is given twice, as {step_among_metrics!r} and as {step!r}; give it once")
            step = step_among_metrics
        values = plain_metrics(told, lambda message: warnings.warn(message, stacklevel=6))
        if step is not None:
            step = checked_step(step)
        for objective in self._spec.objectives:
            if not isinstance(values.get(objective.name, ""), int | float | None):
                remedy = f"it has {', '.join(map(repr, values))}" if values else "give None if the job failed"
                raise InputError(f"tell needs a number for the objective {objective.name!r}; {remedy}")
        return step, values

    def _costs_before(self, trial: Trial) -> dict[str, float]:
        """Return the running totals that a trial's next job goes on from, since each job is told only its own cost."""
        totals = {}
        for name in self._spec.measured_metrics:
            if name in (SECONDS, self._spec.settings.cost):
                totals[name] = inherited_cost(trial, name) + (cost_of(trial, name) or 0.0)
        return totals

    def _running_totals(self, trial: Trial, values: Mapping[str, Any]) -> dict[str, float]:
        """Return the costs among a job's metrics, each with that of the trial's earlier jobs added."""
        totals = {}
        for name, earlier in self._earlier_costs[trial.id].items():
            if is_number(values.get(name)):
                totals[name] = earlier + values[name]
                if name in trial.curves and totals[name] < trial.curves[name].values[-1] * (1 - 1e-9):
                    raise InputError(f"{name} has fallen within a job; tell the job's total so far, from job.start on")
        return totals

    def _check_measured_metrics(self, trial: Trial, values: Mapping[str, Any], is_last: bool) -> None:
        """Refuse a cost that is none, and a last report that leaves a bound or the cost unknown."""
        losses = [values[objective.name] for objective in self._spec.objectives]
        has_failed = not all(loss is not None and abs(loss) <= sys.float_info.max for loss in losses)
        metric = self._spec.settings.cost or ""
        if metric in values and not _is_cost(values[metric], may_be_unknown=has_failed or not is_last):
            raise InputError(f"the cost {metric!r} must be a number from 0 up, not {brief(values[metric])}")
        if has_failed or not is_last:
            return
        for name in self._spec.measured_metrics:
            if name == SECONDS or name in trial.curves or isinstance(values.get(name, ""), int | float | None):
                continue
            key = "cost" if name == metric else "require"
            told = f"it is {brief(values[name])}" if name in values else f"it has {', '.join(map(repr, values))}"
            raise InputError(f"tell needs a number for {name!r}, which `{key}` names; {told}")

    def _has_diverged(self, trial: Trial) -> bool:
        latest = [trial.curves[objective.name].values[-1] for objective in self._spec.objectives]
        return not all(abs(value) <= sys.float_info.max for value in latest)

    def _pause(self, trial: Trial, step: float) -> None:
        """The user keeps the trial's state, so a checkpoint without files stands for it."""
        for old in trial.checkpoints:
            self._planner.record(events.CheckpointDropped(trial.id, old.path))
        self._planner.record(events.CheckpointSaved(trial.id, events.Checkpoint("", tidy(step))))
        self._end(trial, "obeyed")

    def _end(self, trial: Trial, cause: Cause) -> None:
        del self._open_jobs[trial.id]
        del self._earlier_costs[trial.id]
        outcome = Outcome(time.time(), cause)
        self._planner.record(ended_event(trial, outcome, self._state.definition, retries=0, watched=True))
        self._planner.judge_without_model()


def _is_cost(value: Any, may_be_unknown: bool) -> bool:
    if value is None or (is_number(value) and not abs(value) <= sys.float_info.max):
        return may_be_unknown
    return is_number(value) and value >= 0


def _read_spec(params: Mapping[str, Any], keys: Mapping[str, Any]) -> Spec:
    problems = Problems()
    for key in keys.keys() - set(OPTIMIZER_KEYS):
        problems.add(key, f"an Optimizer has no such key; {remedy_for_key(key) or suggest(key, OPTIMIZER_KEYS)}")
    problems.raise_any()
    source = Source.from_python(None, {"params": params, **keys}, {})
    settings, dropped = read_settings(source.table, problems)
    spec = resolve(source, settings, dropped, Program(), Shape(), problems)
    load_custom_searcher(spec, problems)
    if settings.time_budget:
        problems.add("budget.time", "an Optimizer keeps no time; stop asking when yours is up")
    if not settings.schedule and any(objective.window > 1 for objective in spec.objectives):
        spec.warnings.append(
            "score: its window has no effect, since without a schedule a job is told only once; "
            "tell the mean of the reports, or set a schedule and tell each step"
        )
    check_configurations(spec, SweepFolder("."), None, problems)
    problems.raise_any()
    if settings.learn_from and spec.searched_paths:
        from besom.driver.earlier.sources import read_earlier_results

        read_earlier_results(spec, None, problems)
        problems.raise_any()
    return spec


def _replay(history: list[events.Event], count: int) -> SweepState:
    state = SweepState()
    with uncollected():
        for event in history[:count]:
            state.apply(event)
    return state
