"""Refusing a sweep that would take no end of time or memory to expand, before any of that is spent."""

from __future__ import annotations

from besom.binding.encoder import MOST_DEPTH, size_of
from besom.common.errors import InputError, brief
from besom.common.trees import Tree
from besom.space.expansion import MOST_CELLS, Layout, count_cells
from besom.spec.settings import Settings

MOST_PARAMETERS = 2_000
MOST_VALUES_IN_ALL = 100_000_000
MOST_DRAWN = 200_000  # over all cells; later points of a search are checked as they are drawn


def check_paths(layout: Layout, settings: Settings, overrides: Tree) -> None:
    """Refuse too many or too deep paths, since several checks compare each with every other."""
    paths = {path for path, _ in layout.entries()}
    if len(paths) > MOST_PARAMETERS:
        message = f"there are {len(paths):,} parameters, over the limit of {MOST_PARAMETERS:,}; move constants to base"
        raise InputError(message, "params")
    named = {"seed_param": [settings.seed_param or ""], "ignore": settings.ignore, "override": list(overrides)}
    for key, given in named.items():
        for path in given:
            if path.count(".") > MOST_DEPTH:
                raise InputError(f"{brief(path)} is nested over {MOST_DEPTH} levels deep; name a parameter", key)


def check_volume(layout: Layout, background: Tree, seed_path: str | None, samples: int) -> None:
    """Refuse too many values in all. `samples` are those of each cell that are built before anything runs."""
    largest: dict[str, int] = {}
    for path, setting in layout.settings():
        largest[path] = max(largest.get(path, 0), size_of(setting.value))
    cells = count_cells(layout, seed_path)
    size = size_of(background) + sum(largest.values())
    built = max(cells, min(cells * samples, MOST_DRAWN))
    if cells <= MOST_CELLS and built * size > MOST_VALUES_IN_ALL:  # too many cells have a message of their own
        raise InputError(
            f"{built:,} configurations of {size:,} values each are over the limit of {MOST_VALUES_IN_ALL:,} in all; "
            "plan fewer, or move large values to a file and pass its path",
            "params",
        )
