"""Training on after `max_step` has been raised: the leaders continue, and the other old results count as stopped."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from operator import le

from besom.common.units import counted, tidy
from besom.schedule.options import ScheduleOptions
from besom.state.attempts import Objective, passed, reached
from besom.state.events import Allowed, Extended, Extension, Stopped
from besom.state.lengths import trained_no_further
from besom.state.scoring import aggregate, is_feasible, value_of
from besom.state.sweep_state import SweepState
from besom.state.trials import UNFINISHED, Configuration, Trial

#: The configurations that go on, by the number of their first rival and the old length.
_Leaders = dict[tuple[int, float], set[Configuration]]


class Extender:
    """Decides what becomes of the configurations that were trained in full under a lower `max_step`.

    Args:
        state: The sweep, which is only read.
        schedule: Its schedule.
        max_step_of: Returns the step at which a configuration's training ends now.
        rivals_of: Returns the configurations that its schedule compares it with, itself among them; none if it has no
            schedule to answer to.
    """

    def __init__(
        self,
        state: SweepState,
        schedule: ScheduleOptions,
        max_step_of: Callable[[Configuration], float | None],
        rivals_of: Callable[[Configuration], Sequence[Configuration]],
    ) -> None:
        self._state = state
        self._schedule = schedule
        self._max_step_of = max_step_of
        self._rivals_of = rivals_of

    def at_start(self) -> Extended | None:
        """Return the event for all that earlier runs have trained, or None if `max_step` has not changed for any."""
        configurations = [each for each in self._state.configurations if not each.aside]
        extensions = self._extensions(configurations, include_stalled=True)
        undone = [each.number for each in configurations if self._is_back_at_old_length(each)]
        return Extended(extensions, undone) if extensions or undone else None

    def after_end(self, trial: Trial) -> Extended | None:
        """Return the event for a trial that was running when `max_step` was raised, and has ended at the old one."""
        extensions = [] if trial.aside else self._extensions([trial.configuration], include_stalled=False)
        return Extended(extensions) if extensions else None

    def overlong_warning(self) -> str:
        """Return a warning if `max_step` has been lowered below what some trials have trained, and otherwise ""."""
        count = 0
        for trial in self._state.active_trials():
            if trial.state == "done" and trial.max_step:
                max_step = self._max_step_of(trial.configuration)
                count += passed(trial.max_step, max_step) and passed(trial.step, max_step)
        if not count:
            return ""
        return (
            f"schedule.max_step has been lowered, so {counted(count, 'trial')} trained for longer than new ones will, "
            "and the two kinds are ranked together; raise it again, or change `version`"
        )

    def _extensions(self, configurations: Iterable[Configuration], include_stalled: bool) -> list[Extension]:
        extensions = []
        leaders: _Leaders = {}
        for configuration in configurations:
            if short := self._short_trials(configuration, include_stalled):
                step = min(trial.scored_step(self._state.definition.objectives) or 0.0 for trial in short)
                old_length = min(step, *(trial.max_step or step for trial in short))
                decision = self._decide(configuration, step, old_length, leaders)
                extensions.append(Extension([trial.id for trial in short], tidy(step), decision))
        return extensions

    def _decide(
        self, configuration: Configuration, step: float, old_length: float, leaders: _Leaders
    ) -> Allowed | Stopped:
        """Decide whether a configuration that ended at `step` goes on. `leaders` keeps the rankings made so far."""
        to_the_end = Allowed(configuration.number, None)
        rivals = self._rivals_of(configuration)
        if rivals and (self._schedule.clones or self._schedule.judges_every_report):
            return Allowed(configuration.number, step)  # the schedule goes on from here, as from a rung
        if any(trial.status in UNFINISHED for trial in configuration.wanted_reps):
            return to_the_end  # its other reps are on their way there
        if configuration.confirms:
            return self._stop(configuration, step, "it goes on only if its original leads again")
        if not rivals:
            return to_the_end
        key = (rivals[0].number, old_length)
        if key not in leaders:
            leaders[key] = self._leaders(rivals, old_length)
        if configuration in leaders[key]:
            return to_the_end
        return self._stop(configuration, step, f"only the best {len(leaders[key])} there went on")

    def _short_trials(self, configuration: Configuration, include_stalled: bool) -> list[Trial]:
        """Return the reps that an earlier `max_step` ended. One that ended sooner by itself is done at any length.

        A stalled rep was continued and trained no further. Each run tries it again, since its code may have been
        mended, and a checkpoint makes that cheap.
        """
        definition = self._state.definition
        short = []
        for trial in configuration.wanted_reps:
            if trial.state != "done" or trial.max_step is None:
                continue
            step = trial.scored_step(definition.objectives)
            is_retried = include_stalled and bool(trial.checkpoints) and trained_no_further(trial, definition)
            if (reached(step, trial.max_step) or is_retried) and passed(self._max_step_of(configuration), step):
                short.append(trial)
        if not short or configuration.finish or configuration.is_pruned:
            return []
        return [] if any(trial.state == "diverged" for trial in configuration.trials) else short

    def _leaders(self, rivals: Sequence[Configuration], step: float) -> set[Configuration]:
        """Return the best 1 in eta of the configurations that have reached a step, by their scores there.

        Those that keep the bounds come first. Several objectives go by how many others dominate each.
        """
        definition = self._state.definition
        losses = {}
        for rival in rivals:
            values = [self._value_at(rival, step, objective) for objective in definition.objectives]
            if None not in values:
                losses[rival] = [
                    each.loss(value or 0.0) for each, value in zip(definition.objectives, values, strict=True)
                ]

        def order(rival: Configuration) -> tuple[float, ...]:
            own = losses[rival]
            others = losses.values() if len(own) > 1 else ()
            dominated_by = sum(other != own and all(map(le, other, own)) for other in others)
            return is_feasible(rival, definition) is False, dominated_by, *own, rival.number

        return set(sorted(losses, key=order)[: math.ceil(len(losses) / self._schedule.eta)])

    def _value_at(self, configuration: Configuration, step: float, objective: Objective) -> float | None:
        definition = self._state.definition
        reps = [trial for trial in configuration.wanted_reps if trial.state != "failed"]
        if not any(reached(trial.scored_step(definition.objectives), step) for trial in reps):
            return None
        values = [value_of(trial, objective, definition.score, step) for trial in reps]
        finite = [value for value in values if value is not None and math.isfinite(value)]
        if len(finite) < len(values) or any(trial.state == "diverged" for trial in reps):
            return None
        return aggregate(finite, definition.aggregate)

    def _stop(self, configuration: Configuration, step: float, why: str) -> Stopped:
        reason = f"it was trained to step {step:.10g} before max_step was raised, and {why}"
        value = self._value_at(configuration, step, self._state.definition.objectives[0])
        return Stopped(configuration.number, tidy(step), value, reason)

    def _is_back_at_old_length(self, configuration: Configuration) -> bool:
        """Return whether the raise has been taken back before any rival trained on, so that its old result holds."""
        old_length = configuration.extended_from
        if old_length is None or not reached(old_length, self._max_step_of(configuration)):
            return False
        rivals = self._rivals_of(configuration.confirms or configuration) or [configuration]
        trials = (trial for rival in rivals for trial in rival.reps)
        return not any(trial.status == "running" or passed(trial.step, old_length) for trial in trials)


def describe_extension(event: Extended, state: SweepState) -> list[str]:
    """Return what to tell the user of an event that has just been applied."""
    notes = []
    if event.undone:
        notes.append(f"schedule.max_step is as it was, so {counted(len(event.undone), 'configuration')} are done again")
    going_on = []
    stopped = 0
    for extension in event.extensions:
        if isinstance(extension.decision, Stopped):
            stopped += len(extension.trials)
        else:
            going_on += [state.trials[id] for id in extension.trials]
    if not event.extensions:
        return notes
    steps = ", ".join(f"{step:.10g}" for step in sorted({extension.step for extension in event.extensions})[:5])
    outcomes = []
    if resumed := sum(bool(trial.checkpoints) for trial in going_on):
        outcomes.append(f"{resumed:,} will go on from {'its checkpoint' if resumed == 1 else 'their checkpoints'}")
    if restarted := len(going_on) - resumed:
        outcomes.append(f"{restarted:,} will start again, having saved no checkpoint")
    if stopped:
        outcomes.append(f"{stopped:,} will count as stopped, and rank below the longer ones")
    total = counted(len(going_on) + stopped, "trial")
    notes.append(f"schedule.max_step has been raised. Of the {total} that ended at step {steps}, {'; '.join(outcomes)}")
    return notes
