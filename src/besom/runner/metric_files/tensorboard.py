"""The scalars in a TensorBoard event file, read without TensorFlow or protobuf.

The file is a series of TFRecords, each of which holds an `Event`. Field numbers are those of TensorBoard's
event.proto, summary.proto and tensor.proto.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from functools import cache
from typing import Any

from besom.runner.metric_files.rows import Row, Warn

_HEADER = struct.Struct("<QI")  # the data's length, and the checksum of that length
_CHECKSUM = struct.Struct("<I")
_LARGEST_READ = 1 << 16  # a longer record holds images or a graph

_EVENT_STEP, _EVENT_SUMMARY = 2, 5
_SUMMARY_VALUE = 1
_VALUE_TAG, _VALUE_SIMPLE, _VALUE_TENSOR, _VALUE_METADATA = 1, 2, 8, 9
_METADATA_PLUGIN = 1
_PLUGIN_NAME = 1
_TENSOR_DTYPE, _TENSOR_CONTENT = 1, 4
#: By dtype: the layout of one element, and the field that holds it if `tensor_content` does not.
_DTYPES = {1: ("<f", 5), 2: ("<d", 6), 3: ("<i", 7), 9: ("<q", 10)}


class EventFileReader:
    """Follows an event file, which only ever grows.

    Args:
        path: The file.
        warn: Takes a message for the trial's log.
    """

    def __init__(self, path: str, warn: Warn) -> None:
        self._path = path
        self._warn = warn
        self._offset = 0

    def skip_existing(self) -> None:
        """Pass over what the file holds now."""
        self._offset = os.path.getsize(self._path)

    def read(self, is_complete: bool = False) -> Iterator[Row]:
        """Yield the scalars of each new event. A record that is half written waits for the next call."""
        with open(self._path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size < self._offset:  # a writer took the same name again
                self._offset = 0
            while self._offset + _HEADER.size <= size:
                file.seek(self._offset)
                header = file.read(_HEADER.size)
                length, checksum = _HEADER.unpack(header)
                end = self._offset + _HEADER.size + length + _CHECKSUM.size
                if checksum != _masked_crc(header[:8]) or end > size:
                    break
                self._offset = end
                if length <= _LARGEST_READ and (row := self._row_of(file.read(length), file.read(_CHECKSUM.size))):
                    yield row
        if is_complete and self._offset < size:
            self._warn(f"{self._path} is cut short or damaged at byte {self._offset:,}, and the rest is left out")

    def _row_of(self, data: bytes, checksum: bytes) -> Row | None:
        try:
            if _CHECKSUM.pack(_masked_crc(data)) != checksum:
                raise ValueError("its checksum is wrong")
            event = dict(_fields(data))
            values = (value for number, value in _fields(event.get(_EVENT_SUMMARY, b"")) if number == _SUMMARY_VALUE)
            metrics = dict(filter(None, map(_named_scalar, values)))
            return Row(_signed(event.get(_EVENT_STEP, 0)), metrics) if metrics else None
        except (ValueError, TypeError, IndexError, AttributeError, struct.error) as error:
            self._warn(f"a record of {self._path} is left out: {error}")
            return None


def _named_scalar(data: bytes) -> tuple[str, float] | None:
    """Return the tag and the number of a summary's value, or None if it is no scalar."""
    value = dict(_fields(data))
    tag = value.get(_VALUE_TAG, b"").decode(errors="replace")
    if _VALUE_SIMPLE in value:
        return tag, _unpack("<f", value[_VALUE_SIMPLE])
    plugin = dict(_fields(value.get(_VALUE_METADATA, b""))).get(_METADATA_PLUGIN, b"")
    tensor = dict(_fields(value.get(_VALUE_TENSOR, b"")))
    if dict(_fields(plugin)).get(_PLUGIN_NAME, b"scalars") != b"scalars" or tensor.get(_TENSOR_DTYPE) not in _DTYPES:
        return None
    layout, own_field = _DTYPES[tensor[_TENSOR_DTYPE]]
    content = tensor.get(_TENSOR_CONTENT) or tensor.get(own_field, b"")
    if content and _TENSOR_CONTENT not in tensor and layout in ("<i", "<q"):
        return tag, _signed(_varint(content, 0)[0])
    return (tag, _unpack(layout, content)) if len(content) == struct.calcsize(layout) else None


def _unpack(layout: str, data: bytes) -> float:
    """A 32-bit float is given with the fewest digits that tell it from others, so that 0.3 stays 0.3."""
    number: float = struct.unpack(layout, data)[0]
    if layout == "<f" and abs(number) < 1e38:
        shortened = (float(f"{number:.{digits}g}") for digits in (6, 7, 8))
        return next((each for each in shortened if struct.pack(layout, each) == data), number)
    return number


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    """Yield the number and the value of each field of a protobuf message. Only varints are decoded."""
    position = 0
    while position < len(data):
        key, position = _varint(data, position)
        number, wire_type = divmod(key, 8)
        if wire_type == 0:
            value, position = _varint(data, position)
            yield number, value
            continue
        if wire_type == 2:
            length, position = _varint(data, position)
        elif wire_type in (1, 5):
            length = 8 if wire_type == 1 else 4
        else:
            raise ValueError("it is no protobuf message")
        yield number, data[position : position + length]
        position += length


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """Return the number that begins at a position, and the position after it."""
    number = 0
    for index, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return number, position + index + 1
    raise ValueError("a number in it has no end")


def _signed(number: int) -> int:
    return number - 2**64 if number >= 2**63 else number


def _masked_crc(data: bytes) -> int:
    """Return the CRC-32C, rotated and offset as TFRecords store it."""
    table = _crc_table()
    crc = 0xFFFFFFFF
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


@cache
def _crc_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [(entry >> 1) ^ (0x82F63B78 if entry & 1 else 0) for entry in table]
    return table
