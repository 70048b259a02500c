"""The rows of a CSV file or of JSON lines, which a program may append to or write anew."""

from __future__ import annotations

import csv
import io
import json
import os
from array import array
from collections.abc import Iterator
from typing import Any, BinaryIO

from besom.common.errors import brief
from besom.common.trees import is_number
from besom.runner.metric_files.rows import Row, Warn
from besom.runner.metrics import parse_number

#: The first of these that a file has is its step.
STEP_NAMES = ("step", "global_step", "_step", "epoch")
_EMPTY_CELLS = ("", "NA")  # Keras writes NA for an epoch without validation
_DELIMITERS = ",\t;"
_LANDMARK_BYTES = 512


class TextFileReader:
    """Follows a file with a row on each line.

    Lightning writes its whole file again whenever a column is added, and other programs do so after each epoch. So a
    hash of each row is kept, and only the rows that differ from those read before are new.

    Args:
        path: The file.
        warn: Takes a message for the trial's log.
    """

    _landmarks: tuple[bytes, bytes]

    def __init__(self, path: str, warn: Warn) -> None:
        self._path = path
        self._warn = warn
        self._hashes = array("q")
        self._inherited_names: set[str] | None = None  # the columns, while all rows read are an earlier attempt's
        self._stamp = (0, 0, 0)
        self._step_names: dict[str, str] = {}  # as the file spells them
        self._rewind()

    def skip_existing(self) -> None:
        """Pass over what the file holds now."""
        warn, self._warn = self._warn, lambda message: None
        for _ in self.read(is_complete=True):
            pass
        self._warn = warn
        self._open_row = ""
        self._inherited_names = set(self._header)

    def read(self, is_complete: bool = False) -> Iterator[Row]:
        """Yield the new rows. A line without its end waits for the next call, unless the file is complete."""
        with open(self._path, "rb") as file:
            status = os.fstat(file.fileno())
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns)
            if stamp == self._stamp and not is_complete:
                return
            is_replaced = stamp != self._stamp and (stamp[0] != self._stamp[0] or stamp[1] <= self._stamp[1])
            self._stamp = stamp
            if is_replaced or self._landmarks_in(file) != self._landmarks:
                self._rewind()
            file.seek(self._offset)
            data = file.read()
            if not is_complete:
                data = data[: data.rfind(b"\n") + 1]
            self._offset += len(data)
            self._landmarks = self._landmarks_in(file)
        for line in io.StringIO(data.decode("utf-8-sig", errors="replace"), newline="\n"):
            values = self._parse(line)
            if values and self._is_new(values):
                yield self._row_of(values)

    def _rewind(self) -> None:
        self._offset = 0
        self._landmarks = (b"", b"")
        self._position = 0  # in the hashes
        self._is_json = False
        self._header: list[str] = []
        self._delimiter = ","
        self._open_row = ""  # whose quoted cell goes on in the next line

    def _landmarks_in(self, file: BinaryIO) -> tuple[bytes, bytes]:
        """Return the first and the last bytes of what has been read, by which a rewritten file is noticed."""
        length = min(self._offset, _LANDMARK_BYTES)
        return os.pread(file.fileno(), length, 0), os.pread(file.fileno(), length, self._offset - length)

    def _is_new(self, values: dict[str, Any]) -> bool:
        if self._position == 0 and self._inherited_names is not None:
            has_gained_a_column = bool(self._inherited_names) and self._inherited_names < set(self._header)
            if not has_gained_a_column:  # the program has started over, and may well repeat the same values
                del self._hashes[:]
        self._inherited_names = None
        digest = hash(frozenset((name, _comparable(value)) for name, value in values.items()))
        position = self._position
        self._position += 1
        if position < len(self._hashes) and self._hashes[position] == digest:
            return False
        del self._hashes[position:]
        self._hashes.append(digest)
        return True

    def _row_of(self, values: dict[str, Any]) -> Row:
        self._step_names |= {name.lower(): name for name in values if name.lower() in STEP_NAMES}
        step_name = next((self._step_names[name] for name in STEP_NAMES if name in self._step_names), "step")
        return Row(values.pop(step_name, None), values)

    def _parse(self, line: str) -> dict[str, Any]:
        """Return a line's values, without the empty ones."""
        is_comment = line.startswith("#") and not any(mark in line for mark in _DELIMITERS)  # numpy's header has a #
        if not self._open_row and (is_comment or not line.strip()):
            return {}
        self._is_json |= not self._header and line.lstrip().startswith("{")
        try:
            return _json_values(line) if self._is_json else self._csv_values(line)
        except (ValueError, RecursionError, csv.Error) as error:
            self._warn(f"the line {brief(line.strip())} of {self._path} is left out: {error}")
            return {}

    def _csv_values(self, line: str) -> dict[str, Any]:
        text = self._open_row + line
        self._open_row = ""
        if not self._header:
            self._delimiter = max(_DELIMITERS, key=text.count)
        try:
            cells = next(csv.reader([text], delimiter=self._delimiter, skipinitialspace=True, strict=True))
        except csv.Error as error:
            if "unexpected end of data" not in str(error):
                raise
            self._open_row = text
            return {}
        cells = [cell.strip() for cell in cells]
        values = [parse_number(cell) for cell in cells]
        repeats_a_name = not set(self._header).isdisjoint(filter(None, cells))
        if not self._header or (repeats_a_name and not any(map(is_number, values))):
            self._header = [cells[0].lstrip("# "), *cells[1:]]
            return {}
        if len(cells) != len(self._header):
            raise ValueError(f"it has {len(cells)} cells, and the header has {len(self._header)}")
        pairs = zip(self._header, values, strict=True)
        return {name: value for name, value in pairs if name and value not in _EMPTY_CELLS}


def _json_values(line: str) -> dict[str, Any]:
    values = json.loads(line)
    if not isinstance(values, dict):
        raise ValueError("it is no JSON object")
    present = {name: value for name, value in values.items() if value is not None}
    return {name: parse_number(value) if isinstance(value, str) else value for name, value in present.items()}


def _comparable(value: Any) -> str:
    """pandas writes 1 as 1.0 once its column has an empty cell."""
    return repr(value).removesuffix(".0")
