"""From a config's shape to the lines of a sweep file: one for each field, and an axis for each union of classes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from besom.binding.coercion import pick_member
from besom.binding.shapes import Shape
from besom.binding.tags import TYPE_KEY
from besom.common.trees import MISSING, Tree, join, overlaps
from besom.spec.starter.guesses import ends_of, is_usually_tuned, placeholders, suggestions

SEED = "seed"

#: The paths at which the target refuses a flat configuration; "" stands for the whole of it.
Refused = Callable[[Tree], list[str]]


@dataclass
class Line:
    """One field of the config, as a line of the file.

    Attributes:
        path: Its dotted path.
        shape: Its type.
        default: The target's default for it.
        required: Whether the target has no default for it.
        value: The value that the file has to give it.
        suggestion: A range or a list to try for it.
        swept: Whether the suggestion is switched on.
    """

    path: str
    shape: Shape = field(default_factory=Shape)
    default: Any = MISSING
    required: bool = False
    value: Any = MISSING
    suggestion: Any = None
    swept: bool = False

    @property
    def name(self) -> str:
        """The last part of its path."""
        return self.path.rpartition(".")[2]


@dataclass
class Block:
    """[params], or one member of an axis."""

    axis: str = ""
    active: bool = True
    lines: list[Line] = field(default_factory=list)

    @property
    def values(self) -> Tree:
        """The values that its lines have to give, by path."""
        return {line.path: line.value for line in self.lines if line.value is not MISSING}


def draft(shape: Shape, refused: Refused) -> list[Block]:
    """Return [params] and then the members of the axes, with only those values that the target takes."""
    blocks = [Block()]
    blocks[0].lines = list(_lines(Line("", shape), blocks))
    for block in sorted(blocks, key=lambda block: not block.active):
        _fill_required(block, blocks, refused)
    for block in blocks:
        _suggest(block, _values_around(block, blocks), refused)
    open_lines = [line for block in blocks if block.active for line in block.lines if line.suggestion]
    if not any(line.swept for line in open_lines):  # then the likeliest, so that the file is a sweep as it stands
        ranges = [line for line in open_lines if isinstance(line.suggestion, dict)]
        lists = [line for line in open_lines if line.shape.kind != "bool"]
        for line in ranges[:2] or lists[:1]:
            line.swept = True
    return blocks


def _lines(line: Line, blocks: list[Block] | None) -> Iterator[Line]:
    """Axes are added to `blocks`. They cannot nest, so within one a union stays with one member."""
    shape = line.shape
    default = line.default
    if shape.kind == "record" and default is not None:
        for name, inner in shape.fields.items():
            own = next(iter(inner.default), MISSING)
            own = default.get(name, own) if isinstance(default, dict) else own
            required = inner.required and own is MISSING
            guess = placeholders(name, inner.shape)[0] if required else MISSING
            yield from _lines(Line(join(line.path, name), inner.shape, own, required, guess), blocks)
        return
    records = [part for part in shape.parts if part.kind == "record"] if shape.kind == "union" else []
    current = pick_member(records, default) if records and isinstance(default, dict) else None
    if not records or (current is None and default not in (None, MISSING)):
        yield line
        return
    if current is None and default is not None:
        current = records[0]
    members = [current, *(record for record in records if record is not current)]
    if blocks is None or len(members) == 1:
        yield from _member_lines(line, current, current, records)
    else:
        for member in members:
            lines = _member_lines(line, member, current, records)
            blocks.append(Block(axis=line.path or "config", active=member is current, lines=lines))


def _member_lines(union: Line, member: Shape | None, current: Shape | None, records: list[Shape]) -> list[Line]:
    if member is None:
        return [Line(union.path, value=None)]
    name, value = _tag(member, records)
    tag = Line(join(union.path, name), value=value)
    lines = _lines(Line(union.path, member, union.default if member is current else MISSING), None)
    is_default = member is current and len(records) == 1 and isinstance(union.default, dict)
    return list(lines) if is_default else [tag, *(line for line in lines if line.path != tag.path)]


def _tag(member: Shape, records: list[Shape]) -> tuple[str, Any]:
    """The field and value that tell it from the others."""
    others = [record.fields for record in records if record is not member]
    for name, own in member.fields.items():
        if own.shape.kind == "literal" and others:
            value = own.shape.options[0]
            theirs = [fields[name].shape.options if name in fields else [] for fields in others]
            if all(options and value not in options for options in theirs):
                return name, value
    return TYPE_KEY, member.name


def _values_around(block: Block, blocks: list[Block]) -> Tree:
    beside = [other for other in blocks if other.active and other.axis != block.axis]
    return dict(chain.from_iterable(each.values.items() for each in (*beside, block)))


def _fill_required(block: Block, blocks: list[Block], refused: Refused) -> None:
    """Moves on from each guess that the target refuses, and back to the first if it takes none."""
    required = [(line, placeholders(line.name, line.shape)) for line in block.lines if line.required]
    for turn in range(1, 1 + max((len(guesses) for _, guesses in required), default=0)):
        paths = refused(_values_around(block, blocks))
        for line, guesses in required:
            if any(not path or overlaps(line.path, path) for path in paths):
                line.value = guesses[turn] if turn < len(guesses) else guesses[0]


def _suggest(block: Block, values: Tree, refused: Refused) -> None:
    anyway = set(refused(values))

    def takes(line: Line, value: Any) -> bool:
        return anyway.issuperset(refused(values | {line.path: value}))

    for line in block.lines:
        if line.path == SEED or not (line.required or line.value is MISSING):
            continue
        usual = is_usually_tuned(line.name)
        for suggestion in suggestions(line.name, line.shape, line.value if line.required else line.default):
            if isinstance(suggestion, list):
                taken = [value for value in suggestion if takes(line, value)]
                line.suggestion = taken if len(taken) > 1 else None
                continue
            ends = ends_of(suggestion)
            if len(set(ends)) > 1 and all(takes(line, end) for end in ends):
                line.suggestion = suggestion
                line.swept = usual
                break
