"""A TensorBoard run for each trial, with its parameters for the hparams view."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2, summary_v2
from tensorboard.summary.writer.event_file_writer import EventFileWriter
from tensorboard.util.tensor_util import make_tensor_proto

from besom.trackers.protocol import MetricPoint, TrackedRun, Tracker, TrialEnd, as_text, numbers


class _Tensorboard:
    buffers = False

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def open(self, run: TrackedRun) -> Any:
        name = re.sub(r"[^A-Za-z0-9_.+-]", "_", run.name).lstrip(".")[:120]
        writer = EventFileWriter(str(self._folder / run.shard / f"{name}-{run.trial}"))
        params = {name: each if isinstance(each, int | float) else as_text(each) for name, each in run.params.items()}
        writer.add_event(Event(wall_time=run.began, summary=summary_v2.hparams_pb(params, run.trial, run.began)))
        text = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name="text"))
        tags = Summary.Value(tag="tags", metadata=text, tensor=make_tensor_proto(", ".join(run.tags)))
        writer.add_event(Event(wall_time=run.began, summary=Summary(value=[tags])))
        return writer

    def log(self, handle: Any, points: Sequence[MetricPoint], first: int) -> None:
        for point in points:
            values = [Summary.Value(tag=name, simple_value=value) for name, value in numbers(point).items()]
            handle.add_event(Event(wall_time=point.time, step=round(point.step), summary=Summary(value=values)))
        handle.flush()

    def close(self, handle: Any, ending: TrialEnd | None) -> None:
        # TensorBoard keeps the first status that it reads, and a failed trial may yet be retried.
        if ending and ending.state in ("done", "stopped", "diverged"):
            status = api_pb2.STATUS_FAILURE if ending.state == "diverged" else api_pb2.STATUS_SUCCESS
            info = plugin_data_pb2.SessionEndInfo(status=status, end_time_secs=ending.time)
            about = metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(session_end_info=info))
            value = Summary.Value(tag=metadata.SESSION_END_INFO_TAG, metadata=about, tensor=metadata.NULL_TENSOR)
            handle.add_event(Event(wall_time=ending.time, summary=Summary(value=[value])))
        handle.close()


def connect(dir: str) -> Tracker:
    return _Tensorboard(Path(dir))
