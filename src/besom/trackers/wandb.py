"""A W&B run for each trial."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from besom.trackers.protocol import MetricPoint, TrackedRun, Tracker, TrialEnd

_LONGEST_TAG = 64
_NOT_IN_A_PROJECT = re.compile(r"[/\\#?%:]")


class _Wandb:
    buffers = True

    def __init__(self, folder: Path, options: dict[str, Any]) -> None:
        self._folder, self._options = folder, options

    def open(self, run: TrackedRun) -> Any:
        import wandb

        # This process's output, machine and code say nothing about the trial.
        quiet = {"console": "off", "silent": True, "disable_git": True, "x_disable_stats": True, "x_disable_meta": True}
        project = os.environ.get("WANDB_PROJECT") or _NOT_IN_A_PROJECT.sub("-", run.sweep)
        (self._folder / run.shard).mkdir(parents=True, exist_ok=True)
        handle = wandb.init(
            **{"group": run.sweep, "project": project, **self._options},
            id=f"{run.id}-m",  # a wandb script's own run has the plain id
            dir=str(self._folder / run.shard),
            name=run.name,
            tags=[tag[:_LONGEST_TAG] for tag in run.tags if tag],
            config=run.params,
            resume="allow",  # offline too, where it makes `wandb sync` append
            reinit="create_new",
            settings=wandb.Settings(**quiet, x_save_requirements=False),
        )
        # W&B's own step must be whole and must rise, which a trial's need not.
        handle.define_metric("*", step_metric="step")
        handle.summary["besom/trial"] = run.trial
        return handle

    def log(self, handle: Any, points: Sequence[MetricPoint], first: int) -> None:
        for number, point in enumerate(points, first):
            handle.log({**point.metrics, "step": point.step, "_timestamp": point.time}, step=number, commit=True)

    def close(self, handle: Any, ending: TrialEnd | None) -> None:
        if ending:
            handle.summary.update({**ending.metrics, "besom/state": ending.state})
        handle.finish(exit_code=int(ending is not None and ending.state == "failed"))


def connect(dir: str, **options: Any) -> Tracker:
    os.environ["WANDB_MODE"] = options["mode"]
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    for name in ("WANDB_SWEEP_ID", "WANDB_SWEEP_PARAM_PATH", "WANDB_SERVICE"):  # those of whatever started besom
        os.environ.pop(name, None)
    return _Wandb(Path(dir), options)
