"""The text of a starter sweep file. Each commented line works once its # is removed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import tomli_w

from besom.common.trees import MISSING
from besom.space.parameters import MARKERS
from besom.spec.starter.drafting import SEED, Block, Line
from besom.spec.starter.guesses import objective

SAMPLES = 20

_BARE_KEY = re.compile(r"[\w-]+", re.ASCII)
_LONGEST_VALUE = 200
_WIDEST_ALIGNED = 72
_PARAMS_HINT = "# Each value of a list is compared, and a range is tuned. A field that is left out keeps its default."
_EXAMPLES = ['# lr = { min = 1e-4, max = 1e-2, dist = "loguniform" }', "# width = [64, 128]"]

Row = tuple[str, str]  # a line, and its comment


def starter_text(function: str, blocks: list[Block], metrics: list[str], typed: bool, schema: str) -> str:
    """Return the text of a first sweep file.

    Args:
        function: The reference by which the file names the function.
        blocks: [params], and the members of the axes.
        metrics: Those that the function seems to report.
        typed: Whether the function's config is annotated.
        schema: The name of the JSON schema's file, which lies beside it.
    """
    lines = [line for block in blocks if block.active for line in block.lines]
    searches = any(line.swept and isinstance(line.suggestion, dict) for line in lines)
    head = [(f"function = {_toml(function)}", ""), _objective(metrics)]
    head.append((f"{'' if searches else '# '}samples = {SAMPLES}", "configurations tried for the ranges, in each cell"))
    head.append(("# reps = 3", "seeds for each configuration"))
    if not typed and any(line.path == SEED for line in lines):
        head.append((f'seed_param = "{SEED}"', ""))
    parts = [[f"#:schema ./{schema}", *_aligned(head)], ["[params]", _PARAMS_HINT, *_aligned(_rows(blocks[0]))]]
    if not typed and not blocks[0].lines:
        parts[-1] += _EXAMPLES
    for before, block in pairwise(blocks):
        hint = [] if before.axis == block.axis else [f"# Switch on further members to compare kinds of {block.axis}."]
        rows = [(f"[[axes.{_name(block.axis)}]]", ""), *_rows(block)]
        parts.append([*hint, *_aligned(rows if block.active else [(f"# {text}", note) for text, note in rows])])
    return "\n\n".join(map("\n".join, parts)) + "\n"


def _objective(metrics: list[str]) -> Row:
    found = objective(metrics)
    direction, name = found or ("minimize", next(iter(metrics), "val_loss"))
    others = ", ".join(metric for metric in metrics[:6] if metric != name and metric.isprintable())
    if found:
        return f"{direction} = {_toml(name)}", f"it also reports {others}" if others else ""
    return f"# {direction} = {_toml(name)}", "or maximize: the metric to rank and search by"


def _rows(block: Block) -> list[Row]:
    return [row for line in block.lines for row in _row(line, block.active)]


def _row(line: Line, active: bool) -> Iterator[Row]:
    key = _key(line.path)
    default = _setting(line.default)
    note = f"default {default}".replace('{ expr = "None" }', "None") if default else ""
    if line.required:
        note = "required"
    if line.path == SEED and line.shape.kind in ("int", "any"):
        yield f"# {SEED} = [0, 1, 2]", "by default, one for each rep"
    elif line.swept:
        yield f"{key} = {_suggestion(line.suggestion)}", note
    elif line.value is not MISSING:
        yield f"{key} = {_setting(line.value) or _setting(None)}", "required; this is a guess" if line.required else ""
    elif line.suggestion and active:
        yield f"# {key} = {_suggestion(line.suggestion)}", note
    elif default:
        yield f"{'# ' if active else ''}{key} = {default}", ""
    elif active:
        yield f"# {key} keeps its default", ""


def _aligned(rows: list[Row]) -> list[str]:
    width = max((len(text) for text, note in rows if note and len(text) <= _WIDEST_ALIGNED), default=0)
    return [f"{text:<{width}}  # {note}" if note else text for text, note in rows]


def _name(name: str) -> str:
    return name if _BARE_KEY.fullmatch(name) else _toml(name)


def _key(path: str) -> str:
    """Quoted whole where a part would make its group read as a parameter, as in "clip.min"."""
    parts = path.split(".")
    return ".".join(map(_name, parts)) if MARKERS.isdisjoint(parts[1:]) else _toml(path)


def _suggestion(suggestion: Any) -> str:
    if isinstance(suggestion, list):
        return f"[{', '.join(filter(None, map(_setting, suggestion)))}]"
    return _toml(suggestion)


def _setting(value: Any) -> str:
    """One value, so written that it makes no cells; nothing if a file cannot hold it."""
    if value is None:
        return '{ expr = "None" }'
    try:
        text = _toml({"value": value} if isinstance(value, list | dict) else value)
    except TypeError:
        return ""
    return text if len(text) <= _LONGEST_VALUE else ""


def _toml(value: Any) -> str:
    """On one line, where tomli_w would spread lists and tables over several."""
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_name(name)} = {_toml(item)}' for name, item in value.items())} }}" if value else "{}"
    if value != value or (isinstance(value, str) and re.fullmatch(r"<.+>|\{.+: .+\}", value, re.DOTALL)):
        raise TypeError("NaN, or the label of a Python object")
    if isinstance(value, float) and 0 < abs(value) < 0.01:
        short = f"{value:.5e}"
        if float(short) == value:
            return re.sub(r"\.?0*e-0?", "e-", short)
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")
