"""The smallest tracker: it appends a line to a file for each thing that it is given."""

from pydantic import Field

from besom.trackers.options import TrackerOptions


class LineOptions(TrackerOptions):
    file: str | None = Field(default=None, description="The file to write.")

    def arguments(self, context):
        return {"file": self.file or str(context.tracking_dir / "lines.txt")}


class LineTracker:
    buffers = False

    def __init__(self, file):
        self._file = file

    def open(self, run):
        return run.params["x"]

    def log(self, handle, points, first):
        for point in points:
            self._write(f"{handle} {point.metrics}")

    def close(self, handle, ending):
        self._write(f"{handle} {ending.state}")

    def _write(self, line):
        with open(self._file, "a") as file:
            print(line, file=file)
