"""Columns of text, laid out to fit the terminal. Rich's own table takes a minute for 100,000 rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from operator import itemgetter

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.segment import Segment
from rich.text import Text

_WIDEST = 24
_GAP = "  "


class Column:
    def __init__(
        self, header: str, cells: list[str], *, essential: bool = False, numeric: bool = True, spare: bool = False
    ) -> None:
        """A `spare` one is not worth a mention if it is left out."""
        self.header, self.cells = header, cells
        self.essential, self.numeric, self.spare = essential, numeric, spare

    @cached_property
    def width(self) -> int:
        return min(max(map(_length, [self.header, *self.cells])), _WIDEST)

    def padded(self, width: int) -> list[str]:
        """The header, and then the cells."""
        pad = str.rjust if self.numeric else str.ljust
        return [
            pad(text, len(text) + room)
            if (room := width - _length(text)) >= 0
            else set_cell_size(text, width - 1) + "…"
            for text in [self.header, *self.cells]
        ]


def _length(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


class _Lines:
    def __init__(self, lines: list[str], styles: Sequence[str]) -> None:
        self._lines, self._styles = lines, styles

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for name, run in groupby(zip(self._styles, self._lines, strict=True), key=itemgetter(0)):
            style = console.get_style(name) if name else None
            yield Segment("\n".join(line for _, line in run), style)
            yield Segment.line()


def fitted(columns: Sequence[Column], width: int, styles: Sequence[str]) -> RenderableType:
    """Columns that do not fit are left out, the last first, and named below. `styles` has one for each row."""
    kept = [column for column in columns if any(column.cells)]
    left_out = []
    for column in [column for column in reversed(kept) if not column.essential]:
        if _across([each.width for each in kept]) > width:
            kept.remove(column)
            left_out.append(column)
    widths = [column.width for column in kept]
    while _across(widths) > width and max(widths) > 1:
        widths[widths.index(max(widths))] -= 1
    lines = list(map(_GAP.join, zip(*map(Column.padded, kept, widths), strict=True)))
    table = _Lines(lines, ["bold", *styles] if lines else [])
    if missed := [column.header for column in reversed(left_out) if not column.spare]:
        return Group(table, Text(f"no room for {', '.join(missed)}; choose with `columns`", "dim"))
    return table


def _across(widths: list[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)
