"""The search methods that a sweep can name. A new one needs its module and an entry in `SEARCHERS`."""

from __future__ import annotations

from dataclasses import dataclass

from besom.common.registry import Plugin


@dataclass(frozen=True, kw_only=True)
class SearcherPlugin(Plugin):
    """A search method, and the traits by which the rest of besom treats it.

    Args:
        options: The path of its keys' model, a subclass of `SearcherOptions`. By default it takes only `start`.
        learns: Whether results decide its points. If so, the implementation is a `Searcher`, built for each cell as
            `Class(cube, **options)`. If not, it is a `PointSequence`, built as `Class(paths, seed, **options)`.
        multi_objective: Whether it can learn from several objectives. One that does not learn takes any number.
        builds_own_space: Whether it turns a fixed value into the values to try, with that one in the middle. More
            samples would then find nothing more, and a space smaller than `samples` is no mistake.
        ends_by_itself: Whether it may finish a cell before `samples` configurations have run.
        needs_final_losses: Whether every trial must run to its end, which rules out a schedule.
        yields_to_schedule: Whether a schedule with a model of its own may choose the points in its place.
        guided: Whether it models bounds, costs and earlier results, from `History.guidance`. Any other is given worse
            losses for the configurations that break a bound.
        tie_break_option: The option that names a parameter whose smaller value wins a tie in the ranking.
    """

    options: str = "besom.search.method_options:StartOptions"
    learns: bool = True
    multi_objective: bool = False
    builds_own_space: bool = False
    ends_by_itself: bool = False
    needs_final_losses: bool = False
    yields_to_schedule: bool = False
    guided: bool = False
    tie_break_option: str | None = None


SEARCHERS: dict[str, SearcherPlugin] = {
    "random": SearcherPlugin(
        summary="Draws each point independently of the others.",
        implementation="besom.search.sequences:RandomPoints",
        learns=False,
    ),
    "quasirandom": SearcherPlugin(
        summary="Spreads the points evenly over the space.",
        implementation="besom.search.sequences:quasirandom_points",
        options="besom.search.method_options:QuasirandomOptions",
        learns=False,
    ),
    "bayes": SearcherPlugin(
        summary="Tries next where a Gaussian process expects the most improvement.",
        implementation="besom.search.bayes:Bayes",
        multi_objective=True,
        yields_to_schedule=True,
        guided=True,
    ),
    "tpe": SearcherPlugin(
        summary="Tries next where good configurations are dense and the others are not.",
        implementation="besom.search.tpe:Tpe",
    ),
    "cmaes": SearcherPlugin(
        summary="Moves a Gaussian towards the best points of each generation.",
        implementation="besom.search.cmaes:CmaEs",
        options="besom.search.method_options:CmaEsOptions",
    ),
    "ladder": SearcherPlugin(
        summary="Multiplies one parameter, such as the learning rate, until that does harm.",
        implementation="besom.search.ladder:Ladder",
        options="besom.search.ladder_options:LadderOptions",
        builds_own_space=True,
        ends_by_itself=True,
        needs_final_losses=True,
        tie_break_option="param",
    ),
}

#: What `search = "auto"` means with an objective and without one, unless a schedule asks for another method.
DEFAULT_WITH_OBJECTIVE = "bayes"
DEFAULT_WITHOUT_OBJECTIVE = "quasirandom"

#: Stands for "auto" until it is resolved to one of `SEARCHERS`.
AUTO = SearcherPlugin(
    summary=f"Means {DEFAULT_WITH_OBJECTIVE} with an objective, and {DEFAULT_WITHOUT_OBJECTIVE} without one.",
    implementation=SEARCHERS[DEFAULT_WITH_OBJECTIVE].implementation,
)

#: Stands for any searcher of the user's. The driver loads its class.
CUSTOM = SearcherPlugin(
    summary='Runs a searcher of your own, named as "file.py:Class".',
    implementation="besom.search.protocol:Searcher",
    options="besom.search.method_options:CustomOptions",
    multi_objective=True,
    ends_by_itself=True,
)


def searcher_plugin(method: str | None) -> SearcherPlugin:
    """Return the entry for a method's name.

    A name that is not registered counts as a custom searcher, so any sweep folder can be read.

    Args:
        method: The name, or None for the default, as in the dumped options of a sweep that searches nothing.
    """
    if method is None or method == "auto":
        return AUTO
    return SEARCHERS.get(str(method), CUSTOM)  # a folder from someone else may hold anything there
