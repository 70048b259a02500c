"""What `hydra/sweeper=besom` does. The plug-in itself is `hydra_plugins.besom_sweeper`, and nothing here is public.

The sweep's target is a command: the application again, with one trial's overrides and a setting that says so. The
sweeper then runs that one job in its own process, where it sees what the task function returns.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

__all__: list[str] = []


def run(config: Any, context: Any, task: Callable[..., Any], overrides: list[str]) -> None:
    """Run the sweep that a multirun describes or, inside one of its trials, that trial's job.

    Args:
        config: The multirun's config.
        context: Hydra's config loader and callbacks.
        task: The application's task function.
        overrides: Those of the command line, less Hydra's own.
    """
    # Deferred, so that a trial does not load what only the sweep needs.
    if config.hydra.sweeper.get("trial"):
        from besom.integrations.hydra._job import run_job

        run_job(config, context, task, overrides)
    else:
        from besom.integrations.hydra._sweep import run_sweep

        run_sweep(config, context, overrides)
