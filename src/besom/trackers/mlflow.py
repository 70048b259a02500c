"""An MLflow run for each trial."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any

from besom.trackers.protocol import MetricPoint, TrackedRun, Tracker, TrialEnd, as_text, numbers

_STATUSES = {"done": "FINISHED", "stopped": "KILLED", "failed": "FAILED", "diverged": "FAILED"}
_LONGEST_NAME, _LONGEST_VALUE = 240, 6000


def _name(name: str) -> str:
    """MLflow refuses other characters, and a name that is not a plain relative path."""
    parts = re.sub(r"[^\w./: -]", "_", name)[:_LONGEST_NAME].split("/")
    return "/".join(part if part.strip(".") and not part.startswith("..") else f"_{part}" for part in parts)


class _Mlflow:
    buffers = False

    def __init__(self, client: Any, experiment: str) -> None:
        self._client, self._experiment = client, experiment

    def open(self, run: TrackedRun) -> Any:
        from mlflow.entities import Param

        client = self._client
        if found := client.search_runs([self._experiment], f"tags.`besom.run` = '{run.id}'", max_results=1):
            handle, known = found[0].info.run_id, found[0].data.params
            client.update_run(handle, status="RUNNING")
        else:
            tags = {"besom.run": run.id, "besom.trial": run.trial, "besom.sweep": run.sweep}
            tags |= {_name(f"besom.tag.{tag}"): tag for tag in run.tags}
            handle, known = client.create_run(self._experiment, int(run.began * 1000), tags, run.name).info.run_id, {}
        params = {_name(name): as_text(value)[:_LONGEST_VALUE] for name, value in run.params.items()}
        client.log_batch(handle, params=[Param(name, text) for name, text in params.items() if name not in known])
        return handle

    def log(self, handle: Any, points: Sequence[MetricPoint], first: int) -> None:
        from mlflow.entities import Metric

        metrics = [
            Metric(_name(name), value, int(point.time * 1000), round(point.step))
            for point in points
            for name, value in numbers(point).items()
        ]
        self._client.log_batch(handle, metrics=metrics)

    def close(self, handle: Any, ending: TrialEnd | None) -> None:
        if ending:
            self._client.set_tag(handle, "besom.state", ending.state)
            self._client.set_terminated(handle, _STATUSES.get(ending.state, "SCHEDULED"), int(ending.time * 1000))


def connect(experiment: str, uri: str | None = None) -> Tracker:
    """Without a uri, MLflow takes it from its variable."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    # Its own retries take minutes, and would hide that the server is down. What fails is sent again anyway.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ["MLFLOW_ENABLE_ASYNC_LOGGING"] = "false"  # what is recorded as sent must have arrived
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    found = client.get_experiment_by_name(experiment)
    return _Mlflow(client, found.experiment_id if found else client.create_experiment(experiment))
