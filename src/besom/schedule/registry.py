"""The schedules that `schedule.method` can name. A new one needs its module and an entry here."""

from __future__ import annotations

from dataclasses import dataclass

from besom.common.registry import Plugin
from besom.search.registry import DEFAULT_WITH_OBJECTIVE


@dataclass(frozen=True, kw_only=True)
class SchedulePlugin(Plugin):
    """A schedule, and what the rest of besom has to know about it.

    Its class follows `schedule.protocol.Schedule`, and is called with a `ScheduleContext` and its options. Its options
    model is a subclass of `schedule.method_options.MethodOptions`.

    Args:
        default_search: The searcher that `search = "auto"` means beside it. By default, the same as without it.
        clones: Whether it starts trials from the checkpoints of others. Trials then save wherever they are judged.
        judges_as_logged: Whether it sees each report as it is. Otherwise it sees the best so far under score = "best".
        judges_every_report: Whether it judges each run on its own at every report, as `EveryReportSchedule` does.
        multi_objective: Whether it can judge by several objectives.
    """

    default_search: str = DEFAULT_WITH_OBJECTIVE
    clones: bool = False
    judges_as_logged: bool = False
    judges_every_report: bool = False
    multi_objective: bool = False


SCHEDULES: dict[str, SchedulePlugin] = {
    "auto": SchedulePlugin(
        summary="A model of the learning curves picks the paused or new trial that is worth most for its cost.",
        implementation="besom.schedule.auto:Auto",
        options="besom.schedule.builtin_options:AutoOptions",
        multi_objective=True,
    ),
    "asha": SchedulePlugin(
        summary="Asynchronous successive halving: at each rung, only the best 1 in eta go on.",
        implementation="besom.schedule.asha:Asha",
        options="besom.schedule.builtin_options:AshaOptions",
        multi_objective=True,
    ),
    "hyperband": SchedulePlugin(
        summary="Brackets of successive halving, from many short trials to a few full ones.",
        implementation="besom.schedule.hyperband:Hyperband",
        options="besom.schedule.builtin_options:HyperbandOptions",
    ),
    "bohb": SchedulePlugin(
        summary="Hyperband, with a searcher that learns from the longest trainings of which there are enough.",
        implementation="besom.schedule.bohb:Bohb",
        options="besom.schedule.builtin_options:HyperbandOptions",
        default_search="tpe",
    ),
    "median": SchedulePlugin(
        summary="A trial stops if it is worse than the median of the others at the same step.",
        implementation="besom.schedule.median:Median",
        options="besom.schedule.builtin_options:MedianOptions",
    ),
    "pbt": SchedulePlugin(
        summary="Population-based training: the worst trials give way to mutated clones of the best.",
        implementation="besom.schedule.pbt:Pbt",
        options="besom.schedule.builtin_options:PbtOptions",
        default_search="quasirandom",
        clones=True,
    ),
    "plateau": SchedulePlugin(
        summary="A trial is done once `patience` reports in a row have not improved on its best.",
        implementation="besom.schedule.plateau:Plateau",
        options="besom.schedule.plateau:PlateauOptions",
        judges_every_report=True,
    ),
}

_UNREGISTERED = SchedulePlugin(summary="", implementation="", options="besom.schedule.method_options:MethodOptions")


def schedule_traits(method: str | None) -> SchedulePlugin:
    """Return the entry of a method, or one with the default traits if there is none.

    A sweep folder may name no method, that of a W&B file, or one from a later release.
    """
    return SCHEDULES.get(method or "", _UNREGISTERED)
