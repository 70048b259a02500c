"""Ask and tell, in memory, on the planner that sweeps use."""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from besom.binding.shapes import Shape
from besom.common.errors import InputError, Problems, suggest
from besom.common.garbage import uncollected
from besom.common.units import tidy
from besom.driver.custom_searcher import load_custom_searcher
from besom.engine.cell_search import run_coroutine
from besom.engine.planner import Planner
from besom.engine.preflight import check_configurations
from besom.runner.metrics import checked_step, plain_metrics
from besom.spec.foreign_keys import remedy_for_key
from besom.spec.resolve import resolve
from besom.spec.settings import read_settings
from besom.spec.source import Source
from besom.spec.targets import Program
from besom.state import events as e
from besom.state.attempts import Cause, Outcome, reached
from besom.state.endings import ended_event
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.store.folder import SweepFolder

if TYPE_CHECKING:
    from besom.api.results import Results

_KEYS = (
    *("minimize", "maximize", "search", "schedule", "seed", "samples", "budget", "stop_at", "axes", "where", "base"),
    *("reps", "aggregate", "score", "seed_param", "paired_seeds", "confirm"),
)


@dataclass(frozen=True)
class Job:
    """Train `params` from step `start` to step `until`. A job with a `start` above 0 continues earlier work."""

    trial: str
    params: dict[str, Any]
    start: float
    until: float | None
    rep: int
    seed: int
    parent: str | None  # whose state to begin from, if this trial has none of its own yet


def _replayed(events: list[e.Event], count: int) -> SweepState:
    state = SweepState()
    with uncollected():
        for event in events[:count]:
            state.apply(event)
    return state


class Optimizer:
    """Takes `params` and the keys of a sweep file that say what to search. Nothing is written to disk."""

    def __init__(self, params: Mapping[str, Any], **keys: Any) -> None:
        problems = Problems()
        for key in keys.keys() - set(_KEYS):
            problems.add(key, f"an Optimizer has no such key; {remedy_for_key(key) or suggest(key, _KEYS)}")
        problems.raise_any()
        source = Source.from_python(None, {"params": params, **keys}, {})
        settings, dropped = read_settings(source.table, problems)
        spec = resolve(source, settings, dropped, Program(), Shape(), problems)
        load_custom_searcher(spec, problems)
        if settings.time_budget:
            problems.add("budget.time", "an Optimizer keeps no time; stop asking when yours is up")
        check_configurations(spec, SweepFolder("."), None, problems)
        problems.raise_any()
        for warning in spec.warnings:
            warnings.warn(warning, stacklevel=2)
        self._spec, self._state = spec, SweepState()
        self._events: list[e.Event] = []
        self._planner = Planner(spec, self._state, self._events.append)
        self._planner.begin(time.time())
        self._out: dict[str, Job] = {}

    def ask(self) -> Job | None:
        """The next job. None if there is none: for good, once every job has been told."""
        planner = self._planner
        run_coroutine(planner.deliberate(work_wanted=True))
        if (trial := planner.pop_ready()) is None:
            return None
        checkpoint, schedule = trial.resume_from, self._spec.settings.schedule
        planner.record(e.Launched(trial.id, time.time(), checkpoint))
        until = tidy(trial.configuration.until or schedule.max_step or 0) if schedule else None
        params = self._spec.flat_values(planner.params_for(trial))
        start = checkpoint.step if checkpoint else 0
        job = self._out[trial.id] = Job(trial.id, params, start, until, trial.rep, trial.seed, trial.parent)
        return job

    def tell(
        self, job: Job, metrics: Mapping[str, Any] | None = None, /, *, step: float | None = None, **more: Any
    ) -> None:
        """The job's result. None or NaN says that it failed. With a `step` before `job.until`, the job stays out."""
        if not isinstance(job, Job) or self._out.get(job.trial) != job:
            raise InputError("this job has been told already, or is not from this optimizer; tell each job once")
        if metrics is not None and not isinstance(metrics, Mapping):
            raise InputError(f"metrics need names, as in tell(job, loss={metrics!r})")
        told = {**(metrics or {}), **more}
        if (inner := told.pop("step", None)) is not None:
            if step is not None and step != inner:
                raise InputError(f"the step is given twice, as {inner!r} and as {step!r}; give it once")
            step = inner
        values = plain_metrics(told, lambda message: warnings.warn(message, stacklevel=5))
        step = job.until if step is None else checked_step(step)
        for objective in self._spec.objectives:
            if not isinstance(values.get(objective.name, ""), int | float | None):
                remedy = f"it has {', '.join(map(repr, values))}" if values else "give None if the job failed"
                raise InputError(f"tell needs a number for the objective {objective.name!r}; {remedy}")
        trial = self._state.trials[job.trial]
        self._planner.record(e.Reported(trial.id, time.time(), step, values, saves=True))
        if job.until is None or reached(step, self._spec.settings.max_step):
            self._end(trial, "finished")
        elif reached(step, job.until):
            assert step is not None
            for old in trial.checkpoints:
                self._planner.record(e.CheckpointDropped(trial.id, old.path))
            self._planner.record(e.CheckpointSaved(trial.id, e.Checkpoint("", tidy(step))))
            self._end(trial, "obeyed")
        elif not all(
            abs(trial.curves[objective.name].values[-1]) <= sys.float_info.max for objective in self._spec.objectives
        ):
            self._end(trial, "finished")  # it has diverged, and so need not be taken further

    @property
    def results(self) -> Results:
        """What has been told so far, as a sweep's results. Later calls of `tell` do not change them."""
        from besom.api.results import Results

        return Results(partial(_replayed, self._events, len(self._events)), None)

    def _end(self, trial: Trial, cause: Cause) -> None:
        del self._out[trial.id]
        self._planner.record(ended_event(trial, Outcome(time.time(), cause), self._state.definition, 0, watched=True))
        self._planner.decide_without_model()
