"""The TensorBoard tracker, which makes a run of each trial, with its parameters for the hparams view."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from besom.common.paths import typed_path
from besom.trackers.options import Text, TrackerOptions, TrackingContext
from besom.trackers.protocol import MetricPoint, TrackedRun, TrialEnd, as_text, numeric_metrics

_MAX_NAME_LENGTH = 120


class TensorboardTrack(TrackerOptions):
    """The keys of [track.tensorboard]."""

    dir: Text | None = Field(
        default=None,
        description="The folder for the event files. By default it is tracking/tensorboard in the sweep's folder.",
    )

    def arguments(self, context: TrackingContext) -> dict[str, Any]:
        """Return the whole path of the folder."""
        if self.dir is None:
            return {"dir": str(context.tracking_dir / "tensorboard")}
        return {"dir": str(context.source_dir / typed_path(self.dir))}


class TensorboardTracker:
    """Tracker that writes event files, with a folder for each trial under `dir`."""

    buffers = False

    def __init__(self, dir: str) -> None:
        self._folder = Path(dir)

    def open(self, run: TrackedRun) -> Any:
        """Start an event file with the trial's parameters and tags, and return its writer."""
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb
        from tensorboard.summary.writer.event_file_writer import EventFileWriter
        from tensorboard.util.tensor_util import make_tensor_proto

        safe_name = re.sub(r"[^A-Za-z0-9_.+-]", "_", run.name).lstrip(".")[:_MAX_NAME_LENGTH]
        writer = EventFileWriter(str(self._folder / run.shard / f"{safe_name}-{run.trial}"))
        params = {name: each if isinstance(each, int | float) else as_text(each) for name, each in run.params.items()}
        writer.add_event(Event(wall_time=run.start_time, summary=hparams_pb(params, run.trial, run.start_time)))
        for_text_plugin = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name="text"))
        tags = Summary.Value(tag="tags", metadata=for_text_plugin, tensor=make_tensor_proto(", ".join(run.tags)))
        writer.add_event(Event(wall_time=run.start_time, summary=Summary(value=[tags])))
        return writer

    def log(self, handle: Any, points: Sequence[MetricPoint], first: int) -> None:
        """Write the points' numbers as scalars."""
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.summary_pb2 import Summary

        for point in points:
            values = [Summary.Value(tag=name, simple_value=value) for name, value in numeric_metrics(point).items()]
            handle.add_event(Event(wall_time=point.time, step=round(point.step), summary=Summary(value=values)))
        handle.flush()

    def close(self, handle: Any, ending: TrialEnd | None) -> None:
        """Write the trial's status, if it is final, and close the file."""
        # TensorBoard keeps the first status that it reads, and a failed trial may yet be retried.
        if ending and ending.state in ("done", "stopped", "diverged"):
            handle.add_event(_session_end_event(ending))
        handle.close()


def _session_end_event(ending: TrialEnd) -> Any:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2

    status = api_pb2.STATUS_FAILURE if ending.state == "diverged" else api_pb2.STATUS_SUCCESS
    info = plugin_data_pb2.SessionEndInfo(status=status, end_time_secs=ending.time)
    about = metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(session_end_info=info))
    value = Summary.Value(tag=metadata.SESSION_END_INFO_TAG, metadata=about, tensor=metadata.NULL_TENSOR)
    return Event(wall_time=ending.time, summary=Summary(value=[value]))
