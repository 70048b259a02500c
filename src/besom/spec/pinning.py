"""Narrowing a sweep to one configuration that has run, for `besom rerun`.

The values come from the journal, and not from the sweep file, which may have been edited or overridden since. The file
only says which values follow from those that the user overrides.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from besom.binding.coercion import rebind
from besom.binding.shapes import Shape
from besom.common.trees import MISSING, Tree, flatten, lookup, overlaps, with_value
from besom.search.options import SearchOptions
from besom.space.expansion import Layout, Member
from besom.space.parameters import Parameter, Setting
from besom.spec.settings import Settings

#: The keys that decide which trials there are, and so have no part in a rerun.
SEARCH_KEYS = ("samples", "schedule", "budget", "stop_at", "confirm", "where", "cost")


@dataclass(frozen=True, kw_only=True)
class Pinned:
    """A recorded configuration, and how to run it again.

    Attributes:
        params: Its parameters, nested, with base and defaults.
        cell: The values that told its cell from the others.
        searched: The values that a searcher chose.
        seed_param: The parameter that received the seed.
        seeds: The seed of each rep to run, by the rep's number. None stands for a new one.
        last_step: The step at which to end the training, if the program does not end it.
    """

    params: Tree
    cell: Tree
    searched: Tree
    seed_param: str | None
    seeds: Mapping[int, int | None]
    last_step: float | None

    def settings(self, settings: Settings) -> Settings:
        """Return the sweep's settings without its search and its schedule."""
        changes = {"search": SearchOptions(), "learn_from": [], "reps": 1, "seed_param": self.seed_param or ""}
        return settings.model_copy(update=dict.fromkeys(SEARCH_KEYS) | changes)

    def narrow(
        self, layout: Layout, base: Tree, shape: Shape, overridden: Collection[str], ignored: Collection[str]
    ) -> tuple[Layout, Tree]:
        """Return a layout and a base that give just this configuration, until the overrides are applied.

        Args:
            layout: The sweep's parameters and axes, as they are now written.
            base: Its base, as it is now.
            shape: The type of the target's config.
            overridden: The paths that the user overrides.
            ignored: The paths that do not affect results, which take their present values if none is recorded.
        """
        recorded = rebind(shape, self.params)
        parameters = dict(layout.params)
        for members in layout.axes.values():
            parameters |= max(members, key=self._agreement)
        parameters.pop(self.seed_param or "", None)
        written = {path: self._setting_used(path, parameter) for path, parameter in parameters.items()}
        followers = _followers(written, overridden)

        pinned_base = recorded
        settings = {}
        for path, setting in written.items():
            value = lookup(recorded, path)
            if path in followers:
                pinned_base = with_value(pinned_base, path, lookup(base, path))  # for when it is switched off
                was_drawn = setting.distribution is not None and path in self.searched
                settings[path] = Setting(setting.key, value, when=setting.when) if was_drawn else setting
            elif value is not MISSING:
                settings[path] = Setting(setting.key, value)
            elif path in ignored and setting.value is not MISSING and not setting.when:
                settings[path] = setting
        return Layout({path: Parameter((setting,)) for path, setting in settings.items()}), pinned_base

    def _setting_used(self, path: str, parameter: Parameter) -> Setting:
        return next((each for each in parameter.settings if self._is_in_cell(path, each)), parameter.settings[0])

    def _is_in_cell(self, path: str, setting: Setting) -> bool:
        if setting.value is MISSING:
            return bool(self.cell.get(path) == setting.describe())
        return flatten({path: setting.value}).items() <= self.cell.items()

    def _agreement(self, member: Member) -> int:
        """Return how well a member of an axis fits the configuration's cell."""
        total = 0
        for path, parameter in member.items():
            if any(self._is_in_cell(path, setting) for setting in parameter.settings):
                total += 1
            elif path not in self.cell or not parameter.settings[0].reads:  # a label may hold an expression's value
                total -= 1
        return total


def _followers(settings: Mapping[str, Setting], overridden: Collection[str]) -> set[str]:
    """Return the paths whose expressions or conditions read an overridden path, directly or through others."""
    changed = set(overridden)
    while True:
        found = {
            path
            for path, setting in settings.items()
            for name in setting.reads
            if any(overlaps(name, other) for other in changed)
        }
        if found <= changed:
            return changed - set(overridden)
        changed |= found
