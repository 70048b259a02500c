"""The MLflow tracker, which makes a run of each trial."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from besom.common.errors import InputError
from besom.trackers.options import Text, TrackerOptions, TrackingContext
from besom.trackers.protocol import MetricPoint, TrackedRun, TrialEnd, as_text, numeric_metrics

_URI_VARIABLE = "MLFLOW_TRACKING_URI"
_STATUSES = {"done": "FINISHED", "stopped": "KILLED", "failed": "FAILED", "diverged": "FAILED"}
_MAX_NAME_LENGTH = 240
_MAX_VALUE_LENGTH = 6000


def _without_password(uri: str) -> str:
    if re.search(r"//[^/@]*:[^/]*@", uri):
        raise InputError(f"it holds a password; remove the key, and put the address in {_URI_VARIABLE}")
    return uri


class MlflowTrack(TrackerOptions):
    """The keys of [track.mlflow]."""

    uri: Annotated[Text, AfterValidator(_without_password)] | None = Field(
        default=None,
        description="The tracking server. By default it is MLFLOW_TRACKING_URI, or SQLite in the sweep's folder.",
    )
    experiment: Text | None = Field(default=None, description="The experiment. By default it is the sweep's name.")

    def arguments(self, context: TrackingContext) -> dict[str, Any]:
        """Return the experiment and, unless MLflow can take it from its variable, the URI."""
        defaults = {"experiment": context.sweep_name}
        if not context.env.get(_URI_VARIABLE):
            defaults["uri"] = f"sqlite:///{context.tracking_dir / 'mlflow.db'}"
        return defaults | self.given()

    def address_from(self, env: Mapping[str, str]) -> str:
        """Return MLflow's variable, unless `uri` overrides it."""
        return "" if self.uri else env.get(_URI_VARIABLE, "")


def _valid_name(name: str) -> str:
    """MLflow refuses other characters, and a name that is not a plain relative path."""
    parts = re.sub(r"[^\w./: -]", "_", name)[:_MAX_NAME_LENGTH].split("/")
    return "/".join(part if part.strip(".") and not part.startswith("..") else f"_{part}" for part in parts)


class MlflowTracker:
    """Tracker that writes to an MLflow experiment.

    Args:
        experiment: The experiment's name. It is created if it is missing.
        uri: The tracking server. Without one, MLflow takes it from its variable.
    """

    buffers = False

    def __init__(self, experiment: str, uri: str | None = None) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        # Its own retries take minutes, and would hide that the server is down. What fails is sent again anyway.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        os.environ["MLFLOW_ENABLE_ASYNC_LOGGING"] = "false"  # what is recorded as sent must have arrived
        from mlflow import MlflowClient

        self._client: Any = MlflowClient(uri)
        found = self._client.get_experiment_by_name(experiment)
        self._experiment_id = found.experiment_id if found else self._client.create_experiment(experiment)

    def open(self, run: TrackedRun) -> Any:
        """Find or create the trial's run, log its parameters, and return MLflow's id for it."""
        from mlflow.entities import Param

        client = self._client
        found = client.search_runs([self._experiment_id], f"tags.`besom.run` = '{run.id}'", max_results=1)
        if found:
            run_id = found[0].info.run_id
            logged = found[0].data.params
            client.update_run(run_id, status="RUNNING")
        else:
            tags = {"besom.run": run.id, "besom.trial": run.trial, "besom.sweep": run.sweep}
            tags |= {_valid_name(f"besom.tag.{tag}"): tag for tag in run.tags}
            run_id = client.create_run(self._experiment_id, int(run.start_time * 1000), tags, run.name).info.run_id
            logged = {}
        params = {_valid_name(name): as_text(value)[:_MAX_VALUE_LENGTH] for name, value in run.params.items()}
        client.log_batch(run_id, params=[Param(name, text) for name, text in params.items() if name not in logged])
        return run_id

    def log(self, handle: Any, points: Sequence[MetricPoint], first: int) -> None:
        """Log the points' numbers in one batch."""
        from mlflow.entities import Metric

        metrics = [
            Metric(_valid_name(name), value, int(point.time * 1000), round(point.step))
            for point in points
            for name, value in numeric_metrics(point).items()
        ]
        self._client.log_batch(handle, metrics=metrics)

    def close(self, handle: Any, ending: TrialEnd | None) -> None:
        """Give the run its status, if the trial has ended."""
        if ending:
            self._client.set_tag(handle, "besom.state", ending.state)
            self._client.set_terminated(handle, _STATUSES.get(ending.state, "SCHEDULED"), int(ending.time * 1000))
