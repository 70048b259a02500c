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

#: The columns before and after a trial's parameters and metrics.
LEADING = ("id", "name", "state", "rep", "seed", "step")
TRAILING = ("attempts", "parent", "seconds", "error", "aside", "revision", "dir")


def _to_builtin(value: Any) -> Any:
    """Turn a path, or one of numpy's numbers, into a value that JSON has."""
    return value.item() if hasattr(value, "item") else str(value)


_encode = msgspec.json.Encoder(enc_hook=_to_builtin).encode


def trailing_columns(has_bounds: bool) -> tuple[str, ...]:
    """Return the columns after the parameters and metrics. Only a sweep with bounds has `feasible`."""
    return ("feasible", *TRAILING) if has_bounds else TRAILING


def column_names(
    params: Iterable[str], metrics: Iterable[str], reserved: Iterable[str] = ()
) -> dict[tuple[str, str], str]:
    """Return the column's name for each ("params", name) and ("metrics", name).

    Each keeps its own name, unless that is taken, even in another case: then it is params.NAME or metrics.NAME.
    """
    taken = {*LEADING, *TRAILING, *reserved}
    names = {}
    for group, members in (("params", params), ("metrics", metrics)):
        for member in members:
            name = member if member.casefold() not in taken else f"{group}.{member}"
            while name.casefold() in taken:
                name += "_"
            taken.add(name.casefold())
            names[group, member] = name
    return names


def flat_table(
    trials: Sequence[TrialResult],
    seed_param: str | None,
    chosen: Mapping[str, str] | None = None,
    reserved: Iterable[str] = (),
) -> tuple[list[str], list[list[Any]]]:
    """Return a header, and a row for each trial.

    Args:
        trials: The trials.
        seed_param: The parameter that takes the seed. If it is called `seed`, it gets no second column.
        chosen: The parameters and metrics to keep, with their headers. By default all are kept.
        reserved: The headers of columns that the caller adds.
    """
    params = {name: None for trial in trials for name in trial.params if not name == seed_param == "seed"}
    metrics = {name: None for trial in trials for name in trial.metrics}
    last_columns = trailing_columns(has_bounds=any(trial._heading.has_bounds for trial in trials))
    columns = column_names(params, metrics, [*reserved, *last_columns])
    if chosen:
        columns = _chosen_columns(columns, chosen)
    leading = itemgetter(*LEADING)
    trailing = itemgetter(*last_columns)
    rows = [
        [*leading(row), *[row[group].get(name) for group, name in columns], *trailing(row)]
        for row in map(plain_row, trials)
    ]
    return [*LEADING, *columns.values(), *last_columns], rows


def _chosen_columns(columns: dict[tuple[str, str], str], chosen: Mapping[str, str]) -> dict[tuple[str, str], str]:
    kept = {}
    for name, header in chosen.items():
        for group in ("params", "metrics"):
            if usual_header := columns.get((group, name)):
                kept[group, name] = usual_header if header == name else header
    return kept


def _csv_cell(value: Any) -> Any:
    if isinstance(value, (bool, list, dict)):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value  # or a spreadsheet would run it
    return value


class _NewlineStream:
    """A stream that ends each line in a newline alone.

    The csv module quotes a carriage return only if its lines end in one, so they do until they get here.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, line: str) -> None:
        """Write one line."""
        self._stream.write(line.removesuffix("\r\n") + "\n")


def write_csv(header: Sequence[str], rows: Iterable[Iterable[Any]], stream: TextIO) -> None:
    """Write a table as CSV that is safe to open in a spreadsheet."""
    writer = csv.writer(_NewlineStream(stream), lineterminator="\r\n")
    writer.writerow(map(_csv_cell, header))
    writer.writerows(map(_csv_cell, row) for row in rows)


def _json(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:  # a lone surrogate, from an undecodable file name
        lenient = json.dumps(msgspec.to_builtins(value, enc_hook=_to_builtin), ensure_ascii=False).encode(
            errors="replace"
        )
        return _encode(json.loads(lenient))


def strict_json(value: Any) -> str:
    """Return JSON in ASCII, with null for NaN and infinity. A list has an item to a line."""
    if isinstance(value, list) and value:
        text = b"[\n%b\n]" % b",\n".join([msgspec.json.format(_json(item), indent=0) for item in value])
    else:
        text = msgspec.json.format(_json(value), indent=2)
    if text.isascii() and b"\x7f" not in text:
        return text.decode()
    return re.sub(r"[^\0-~]+", lambda found: json.dumps(found[0])[1:-1], text.decode())
