"""Hyperparameter sweeps that never lose or repeat finished work.

Names load on first use, so that `import besom` costs a trial next to nothing.
"""

import os as _os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from besom.common.version import __version__ as __version__

__all__ = [
    "BesomError",
    "InputError",
    "NoProposal",
    "Optimizer",
    "Proposal",
    "Results",
    "Stop",
    "Sweep",
    "add",
    "beta",
    "cancel",
    "choice",
    "compare",
    "expr",
    "grid",
    "integer",
    "load",
    "logint",
    "lognormal",
    "loguniform",
    "ls",
    "normal",
    "report",
    "trial",
    "uniform",
    "value",
]
_HOMES = {
    **dict.fromkeys(__all__, "api.helpers"),
    **dict.fromkeys(("Stop", "report", "trial"), "runner.context"),
    **dict.fromkeys(("BesomError", "InputError"), "common.errors"),
    **dict.fromkeys(("NoProposal", "Proposal"), "search.protocol"),
    **dict.fromkeys(("Results", "load"), "api.results"),
    **dict.fromkeys(("compare", "ls"), "api.overview"),
    **dict.fromkeys(("add", "cancel"), "api.steering"),
    "Optimizer": "api.optimizer",
    "Sweep": "api.sweep",
}

if TYPE_CHECKING:
    from besom import evo as evo
    from besom.api.helpers import (
        beta,
        choice,
        expr,
        grid,
        integer,
        logint,
        lognormal,
        loguniform,
        normal,
        uniform,
        value,
    )
    from besom.api.optimizer import Optimizer
    from besom.api.overview import compare, ls
    from besom.api.results import Results, load
    from besom.api.steering import add, cancel
    from besom.api.sweep import Sweep
    from besom.common.errors import BesomError, InputError
    from besom.runner.context import Stop, report, trial
    from besom.search.protocol import NoProposal, Proposal
else:

    def __getattr__(name: str) -> Any:
        if name == "evo":
            return import_module("besom.evo")
        if name not in _HOMES:
            raise AttributeError(f"module 'besom' has no attribute {name!r}")
        found = globals()[name] = getattr(import_module(f"besom.{_HOMES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return [*__all__, "__version__", "evo"]

    if "BESOM_ATTEMPT" in _os.environ:  # this is a trial, and a signal may come before its first report
        import_module("besom.runner.signals").listen_in_command(_os.environ["BESOM_ATTEMPT"])
