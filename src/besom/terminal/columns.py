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

_MAX_WIDTH = 24
_GAP = "  "


class Column:
    """One column of a table.

    Args:
        header: Its title.
        cells: The text of each row.
        essential: Whether it is narrowed, and never left out, if the table is too wide.
        numeric: Whether it is aligned to the right.
        spare: Whether it may be left out without a mention.
        whole: Whether its width follows its text, however long that is.
    """

    def __init__(
        self,
        header: str,
        cells: list[str],
        *,
        essential: bool = False,
        numeric: bool = True,
        spare: bool = False,
        whole: bool = False,
    ) -> None:
        self.header = header
        self.cells = cells
        self.essential = essential
        self.numeric = numeric
        self.spare = spare
        self.whole = whole

    @cached_property
    def width(self) -> int:
        """The width that it would like."""
        widest = max(map(_display_width, [self.header, *self.cells]))
        return widest if self.whole else min(widest, _MAX_WIDTH)

    def padded(self, width: int) -> list[str]:
        """Return the header and then the cells, each padded or cut to a width."""
        pad = str.rjust if self.numeric else str.ljust
        texts = []
        for text in [self.header, *self.cells]:
            room = width - _display_width(text)
            texts.append(pad(text, len(text) + room) if room >= 0 else set_cell_size(text, width - 1) + "…")
        return texts


def _display_width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


class _Lines:
    """Lines of text that Rich prints as they are, each in its own style."""

    def __init__(self, lines: list[str], styles: Sequence[str]) -> None:
        self._lines = lines
        self._styles = styles

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        for name, run in groupby(zip(self._styles, self._lines, strict=True), key=itemgetter(0)):
            style = console.get_style(name) if name else None
            yield Segment("\n".join(line for _, line in run), style)
            yield Segment.line()


def fitted(columns: Sequence[Column], width: int, styles: Sequence[str]) -> RenderableType:
    """Lay columns out as a table. Those that do not fit are left out, the last first, and named below it.

    Args:
        columns: The columns. Empty ones are dropped.
        width: The terminal's width.
        styles: The Rich style of each row.
    """
    kept = [column for column in columns if any(column.cells)]
    left_out = []
    for column in [column for column in reversed(kept) if not column.essential]:
        if _total_width([each.width for each in kept]) > width:
            kept.remove(column)
            left_out.append(column)
    widths = [column.width for column in kept]
    while _total_width(widths) > width and max(widths) > 1:
        widths[widths.index(max(widths))] -= 1
    padded = [column.padded(own_width) for column, own_width in zip(kept, widths, strict=True)]
    lines = [_GAP.join(row) for row in zip(*padded, strict=True)]
    table = _Lines(lines, ["bold", *styles] if lines else [])
    missed = [column.header for column in reversed(left_out) if not column.spare]
    if missed:
        return Group(table, Text(f"no room for {', '.join(missed)}; choose with `columns`", "dim"))
    return table


def _total_width(widths: list[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)
