"""A drop-in for the wandb module, in which besom runs the sweeps: `from besom import wandb`.

`sweep`, `agent` and `login` are besom's. Every other attribute is the real client's, which the `wandb` extra installs.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

from besom.common.releases import require_release

if TYPE_CHECKING:
    from besom.api.results import Results

__all__ = ["agent", "login", "sweep"]


def sweep(
    sweep: Mapping[str, Any] | Callable[[], Mapping[str, Any]], entity: str | None = None, project: str | None = None
) -> str:
    """Check a W&B sweep configuration, and register it for `agent`. No server is contacted.

    Args:
        sweep: The configuration, with `method` and `parameters`, or a function that returns it.
        entity: The W&B entity that the trials' runs belong to.
        project: The W&B project that the trials' runs belong to.

    Returns:
        The sweep's id, which names its folder. `agent` accepts it in this process.

    Raises:
        InputError: The configuration is not a valid W&B sweep.

    Example:
        ```python
        from besom import wandb

        config = {
            "method": "bayes",
            "metric": {"name": "loss"},
            "parameters": {"lr": {"distribution": "log_uniform_values", "min": 1e-4, "max": 1}},
        }
        sweep_id = wandb.sweep(config, project="birds")
        ```
    """
    from besom.api.wandb_agent import register

    return register(sweep() if callable(sweep) else sweep, {"entity": entity, "project": project})


def agent(
    sweep_id: str,
    function: Callable[[], object] | None = None,
    entity: str | None = None,
    project: str | None = None,
    count: int | None = None,
    **flags: Any,
) -> Results:
    """Run those trials of a W&B sweep that are missing from its folder.

    Args:
        sweep_id: The id that `sweep` returned.
        function: What a trial runs. It takes no arguments, calls `wandb.init`, and reads `wandb.config`. Without it,
            trials run the configuration's `program` or `command`.
        entity: The W&B entity that the trials' runs belong to.
        project: The W&B project that the trials' runs belong to.
        count: How many trials this call adds to those that the script's earlier calls asked for. Trials that have
            already finished count too, so running the script again repeats none.
        **flags: The arguments of `Sweep.run`. On this machine `workers` is 1 by default, as for W&B's agent.

    Returns:
        The sweep's results.

    Raises:
        InputError: The id is unknown, `count` is not a whole number above 0, or the sweep is refused.

    Example:
        ```python
        def train():
            wandb.init()
            wandb.log({"loss": (wandb.config.lr - 0.01) ** 2})


        results = wandb.agent(sweep_id, train, count=20, workers=4)
        ```
    """
    from besom.api.wandb_agent import run

    return run(sweep_id, function, {"entity": entity, "project": project}, count, flags)


def login(*arguments: Any, **keys: Any) -> bool:
    """Log in to W&B, but only if `WANDB_MODE` is `online` or `shared`. Offline runs need no account.

    Args:
        *arguments: Passed to the real `wandb.login`.
        **keys: Passed to the real `wandb.login`.

    Returns:
        Whether the client is logged in. It is False if no login was tried.

    Example:
        ```python
        from besom import wandb

        wandb.login()  # does nothing while the runs are offline
        ```
    """
    if os.environ.get("WANDB_MODE") not in ("online", "shared"):
        return False
    return bool(_client().login(*arguments, **keys))


@cache
def _client() -> Any:
    require_release("wandb")
    return importlib.import_module("wandb")


def _unpickled() -> ModuleType:
    """Return this module, for a pickled function that uses it. `function.pickle` stores this name.

    It imports the client in the fork server, so that the trials need not each do so.
    """
    _client()
    return sys.modules[__name__]


class _ForwardingModule(ModuleType):
    """A module that looks up the client's attributes at each use, as wandb.init rebinds `config`, `log` and `run`."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        return getattr(_client(), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, ()

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or name in vars(self):
            super().__setattr__(name, value)
        else:
            setattr(_client(), name, value)


sys.modules[__name__].__class__ = _ForwardingModule
