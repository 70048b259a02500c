"""Results as flat tables, CSV and strict JSON."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, TextIO

import msgspec

from besom.analysis.listing import TrialResult, plain_row

LEADING = ("id", "name", "state", "rep", "seed", "step")
TRAILING = ("attempts", "parent", "seconds", "error", "aside", "revision", "dir")


def _simpler(value: Any) -> Any:
    """For a path, or one of numpy's numbers."""
    return value.item() if hasattr(value, "item") else str(value)


_encode = msgspec.json.Encoder(enc_hook=_simpler).encode


def column_names(params: Iterable[str], metrics: Iterable[str]) -> dict[tuple[str, str], str]:
    """Each keeps its own name, unless that is taken, even in another case: then it is params.NAME or metrics.NAME."""
    taken, names = {*LEADING, *TRAILING}, {}
    for group, members in (("params", params), ("metrics", metrics)):
        for member in members:
            name = member if member.casefold() not in taken else f"{group}.{member}"
            while name.casefold() in taken:
                name += "_"
            taken.add(name.casefold())
            names[group, member] = name
    return names


def flat_table(
    trials: Sequence[TrialResult], seed_param: str | None, chosen: Mapping[str, str] | None = None
) -> tuple[list[str], list[list[Any]]]:
    """The header, and a row for each trial. `chosen` has the parameters and metrics to keep, with their headers."""
    params = {name: None for trial in trials for name in trial.params if not name == seed_param == "seed"}
    columns = column_names(params, {name: None for trial in trials for name in trial.metrics})
    if chosen:
        columns = {
            (group, name): own if header == name else header
            for name, header in chosen.items()
            for group in ("params", "metrics")
            if (own := columns.get((group, name)))
        }
    leading, trailing = itemgetter(*LEADING), itemgetter(*TRAILING)
    rows = [
        [*leading(row), *[row[group].get(name) for group, name in columns], *trailing(row)]
        for row in map(plain_row, trials)
    ]
    return [*LEADING, *columns.values(), *TRAILING], rows


def _csv_cell(value: Any) -> Any:
    if isinstance(value, (bool, list, dict)):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value  # or a spreadsheet would run it
    return value


class _WithNewlines:
    """The csv module quotes a carriage return only if its lines end in one, so they do until they get here."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, line: str) -> None:
        self._stream.write(line.removesuffix("\r\n") + "\n")


def write_csv(header: Sequence[str], rows: Iterable[Iterable[Any]], stream: TextIO) -> None:
    writer = csv.writer(_WithNewlines(stream), lineterminator="\r\n")
    writer.writerow(map(_csv_cell, header))
    writer.writerows(map(_csv_cell, row) for row in rows)


def _json(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:  # a lone surrogate, from an undecodable file name
        lenient = json.dumps(msgspec.to_builtins(value, enc_hook=_simpler), ensure_ascii=False).encode(errors="replace")
        return _encode(json.loads(lenient))


def strict_json(value: Any) -> str:
    """In ASCII, with null for NaN and infinity. A list has an item to a line."""
    if isinstance(value, list) and value:
        text = b"[\n%b\n]" % b",\n".join([msgspec.json.format(_json(item), indent=0) for item in value])
    else:
        text = msgspec.json.format(_json(value), indent=2)
    if text.isascii() and b"\x7f" not in text:
        return text.decode()
    return re.sub(r"[^\0-~]+", lambda found: json.dumps(found[0])[1:-1], text.decode())
