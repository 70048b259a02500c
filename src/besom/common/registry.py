"""What the registries of searchers, schedules, executors and trackers have in common."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import Any


def import_name(path: str) -> Any:
    """Return what a path such as "package.module:Class" names, importing the module."""
    module, _, name = path.partition(":")
    return getattr(import_module(module), name)


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """An entry of a registry. Each registry has a subclass that adds the traits of its kind.

    The classes are named by paths, so that a run imports only the plug-ins that it uses.

    Args:
        summary: One sentence on what it is, for the JSON schema and the manual.
        implementation: The path of its class, as "module:Class".
        options: The path of the pydantic model of its keys, each of which has a description.
    """

    summary: str
    implementation: str
    options: str

    def load(self) -> Any:
        """Return its class."""
        return import_name(self.implementation)

    def options_model(self) -> Any:
        """Return the model of its keys."""
        return import_name(self.options)
