"""Steering a sweep from Python, while it runs or between its runs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from besom.api.results import find_folder
from besom.common.errors import BesomError, InputError
from besom.driver import steer
from besom.driver.cancel import cancel as stop_sweep
from besom.spec.variants import encode_values


def add(dir: str | os.PathLike[str], params: Mapping[str, Any]) -> list[str]:
    """Run a configuration of your own next, as `besom add` does.

    It may lie outside the ranges, comes on top of `samples`, is never stopped early, and is ranked.

    Args:
        dir: The sweep's folder, or its sweep file.
        params: Its values, by dotted path. Those that are left out are the leader's.

    Returns:
        The ids of its trials. The list is empty if nothing is running, so that it waits for the next run.

    Raises:
        InputError: There is no sweep there, a name is no parameter, or a value cannot be used.

    Example:
        ```python
        besom.add("sweep.toml", {"lr": 3e-4})
        ```
    """
    objects: dict[str, Any] = {}
    values = encode_values(params, objects)
    if objects:
        name = type(next(iter(objects.values()))).__name__
        raise InputError(f"an object of type {name} cannot be sent to a run; give it as the sweep's results show it")
    return steer.add(find_folder(dir), values).trials


def cancel(dir: str | os.PathLike[str], trials: str | Iterable[str] | None = None) -> None:
    """End some trials for good, or else stop the sweep so that it can be resumed, as `besom cancel` does.

    Args:
        dir: The sweep's folder, or its sweep file.
        trials: One trial or several, each by its id, the start of that, or its name. They end as "stopped", and the
            sweep goes on. With None, the whole sweep stops.

    Raises:
        InputError: There is no sweep there, or a trial is unknown or has already ended. None is cancelled then.
        BesomError: The sweep has been asked to stop, and has not done so in time.

    Example:
        ```python
        running = [trial for trial in besom.load("sweep.toml").trials if trial.state == "running"]
        besom.cancel("sweep.toml", [trial.id for trial in running if trial.metrics.get("loss", 0) > 10])
        ```
    """
    folder = find_folder(dir)
    if trials is None:
        _, stopped = stop_sweep(folder)
        if not stopped:
            raise BesomError("the sweep has been asked to stop, and has not yet; see `besom status`")
    elif names := [trials] if isinstance(trials, str) else list(trials):
        steer.cancel_trials(folder, names)
