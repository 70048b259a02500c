"""The W&B tracker, which makes a run of each trial."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from besom.trackers.options import Text, TrackerOptions, TrackingContext
from besom.trackers.protocol import MetricPoint, TrackedRun, TrialEnd

_MAX_TAG_LENGTH = 64
_INVALID_IN_PROJECT = re.compile(r"[/\\#?%:]")


class WandbTrack(TrackerOptions):
    """The keys of [track.wandb]."""

    project: Text | None = Field(
        default=None, description="The project. By default it is WANDB_PROJECT, or the sweep's name."
    )
    entity: Text | None = Field(default=None, description="The user or team. By default it is the account's.")
    group: Text | None = Field(default=None, description="The group of runs. By default it is the sweep's name.")
    mode: Literal["offline", "online"] = Field(
        default="offline",
        description="Whether runs are uploaded at once. Offline runs go to tracking/wandb in the sweep's folder.",
    )

    def arguments(self, context: TrackingContext) -> dict[str, Any]:
        """Return the keys, over the project and the entity of a W&B sweep file, and the folder for the runs."""
        return {**context.labels, **self.given(), "dir": str(context.tracking_dir / "wandb")}


class WandbTracker:
    """Tracker that writes W&B runs.

    Args:
        dir: The folder for the runs' files.
        **options: Passed on to `wandb.init`. They include `mode`.
    """

    buffers = True

    def __init__(self, dir: str, **options: Any) -> None:
        self._folder = Path(dir)
        self._options = options
        os.environ["WANDB_MODE"] = options["mode"]
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        for name in ("WANDB_SWEEP_ID", "WANDB_SWEEP_PARAM_PATH", "WANDB_SERVICE"):  # those of whatever started besom
            os.environ.pop(name, None)

    def open(self, run: TrackedRun) -> Any:
        """Begin or resume the trial's run, and return it."""
        import wandb

        # This process's output, machine and code say nothing about the trial.
        settings = wandb.Settings(
            console="off",
            silent=True,
            disable_git=True,
            x_disable_stats=True,
            x_disable_meta=True,
            x_save_requirements=False,
        )
        project = os.environ.get("WANDB_PROJECT") or _INVALID_IN_PROJECT.sub("-", run.sweep)
        folder = self._folder / run.shard
        folder.mkdir(parents=True, exist_ok=True)
        handle = wandb.init(
            **{"group": run.sweep, "project": project, **self._options},
            id=f"{run.id}-m",  # a wandb script's own run has the plain id
            dir=str(folder),
            name=run.name,
            tags=[tag[:_MAX_TAG_LENGTH] for tag in run.tags if tag],
            config=run.params,
            resume="allow",  # offline too, where it makes `wandb sync` append
            reinit="create_new",
            settings=settings,
        )
        # W&B's own step must be whole and must rise, which a trial's need not.
        handle.define_metric("*", step_metric="step")
        handle.summary["besom/trial"] = run.trial
        return handle

    def log(self, handle: Any, points: Sequence[MetricPoint], first: int) -> None:
        """Log each point as a row of the run's history."""
        for number, point in enumerate(points, first):
            handle.log({**point.metrics, "step": point.step, "_timestamp": point.time}, step=number, commit=True)

    def close(self, handle: Any, ending: TrialEnd | None) -> None:
        """Write the summary, if the trial has ended, and finish the run."""
        if ending:
            handle.summary.update({**ending.metrics, "besom/state": ending.state})
        failed = ending is not None and ending.state == "failed"
        handle.finish(exit_code=1 if failed else 0)
