"""What to try for a field, and what to optimise, going by names, types and defaults."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from besom.binding.shapes import Shape
from besom.common.trees import is_number

_RATE = r"(?<!min)(?<!final)(?<!end)(^|_)(lr|learning_?rate)(_init)?$"
_DECAY = r"(^|_)(weight_?decay|wd|l2)$"
_DROPOUT = r"dropout"
_MOMENTUM = r"(^|_)momentum$"
#: They say how long or where a training runs, or what the data are, so other values are no improvement.
_NOT_TUNED = re.compile(
    r"(^|_)(epochs?|steps?|iters?|iterations|every|interval|freq|workers|jobs|threads|gpus?|devices?|port|rank|seed|"
    r"state|classes|labels|vocab|verbose|verbosity|debug|log|save|overwrite|resume|timeout|id|index|fold|split)($|_)"
)
_USUAL_VALUES: dict[str, float | str] = {
    r"(^|_)(dir|path|root|folder)$": ".",
    _RATE: 1e-3,
    _DECAY: 1e-4,
    _DROPOUT: 0.1,
    _MOMENTUM: 0.9,
    r"batch": 32,
    r"epochs|steps|iter": 10,
    r"width|hidden|dim|units": 64,
    r"depth|layers": 2,
}
_PLACEHOLDERS: dict[str, list[Any]] = {
    "any": [1],
    "int": [1, 2, 8, 64, 1000, 0],
    "float": [1.0, 0.5, 0.01, 10.0, 0.0],
    "bool": [False, True],
    "str": ["text"],
    "path": ["."],
    "none": [None],
    "dict": [{}],
}
_DIRECTIONS = {
    "minimize": {"loss", "error", "err", "mse", "rmse", "mae", "nll", "perplexity", "ppl", "wer", "regret"},
    "maximize": {"accuracy", "acc", "f1", "auc", "auroc", "reward", "score", "bleu", "iou", "r2"},
}
_HELD_OUT = {"val", "valid", "validation", "eval", "dev"}


def is_usually_tuned(name: str) -> bool:
    """Whether a field's name is that of a learning rate, a weight decay, a dropout or a momentum."""
    return any(re.search(pattern, name.lower()) for pattern in (_RATE, _DECAY, _DROPOUT, _MOMENTUM))


def _members(shape: Shape) -> list[Shape]:
    return shape.parts if shape.kind == "union" else [shape]


def placeholders(name: str, shape: Shape) -> list[Any]:
    """Return values for a field that has no default, the likeliest first."""
    found: list[Any] = []
    for member in _members(shape):
        for pattern, usual in _USUAL_VALUES.items():
            if re.search(pattern, name.lower()) and member.kind in ("any", type(usual).__name__):
                found.append(usual)
        if member.kind == "record":
            fields = member.fields.items()
            found.append({own: placeholders(own, field.shape)[0] for own, field in fields if field.required})
        elif member.kind in ("list", "tuple"):
            found.append([placeholders(name, part)[0] for part in member.parts])
        else:
            found += member.options or _PLACEHOLDERS.get(member.kind, [None])
    return found


def suggestions(name: str, shape: Shape, centre: Any) -> Iterator[Any]:
    """Yield ranges and lists as a file holds them, the widest first. `centre` is the default, or a guess at one."""
    name = name.lower()
    kinds = {member.kind for member in _members(shape)}
    if _NOT_TUNED.search(name) and not is_usually_tuned(name):
        return
    if kinds <= {"literal", "enum", "bool", "none"}:
        yield [value for member in _members(shape) for value in placeholders(name, member)]
    elif not is_number(centre) or not 0 <= centre < 1e15:
        return
    elif is_usually_tuned(name) and "int" in kinds and not centre:  # config.get("dropout", 0)
        yield from _ranges(name, 0.0)
    elif "float" in kinds or isinstance(centre, float):
        yield from _ranges(name, float(centre))
    elif centre:
        yield list(dict.fromkeys([max(centre // 2, 1), centre, centre * 2]))


def _ranges(name: str, centre: float) -> Iterator[Any]:
    if re.search(_DROPOUT, name) and centre < 1:
        widest = (1 + centre) / 2 if centre >= 0.5 else 0.5
        for high in (widest, 0.3, centre):
            yield _range(0, high)
    elif re.search(_MOMENTUM, name) and not centre:
        yield _range(0, 0.95)
    elif re.search(_DECAY, name) and not centre:
        yield {"choice": [0.0, _range(1e-6, 1e-2, dist="loguniform")]}
    elif 0.75 < centre < 1 and not re.search(_RATE, name):  # such as a discount: what matters is how far it is from 1
        yield _range(1 - 3 * (1 - centre), 1 - (1 - centre) / 3)
        yield _range(centre, 1 - (1 - centre) / 3)
        yield _range(1 - 3 * (1 - centre), centre)
    elif centre:
        for factor in (10, 3) if is_usually_tuned(name) else (3,):
            high = min(centre * factor, (1 + centre) / 2) if centre < 1 else centre * factor  # it may be a share
            yield _range(centre / factor, high, dist="loguniform")
        yield _range(centre / 3, centre, dist="loguniform")
        yield _range(centre, centre * 3, dist="loguniform")


def _range(low: float, high: float, **more: str) -> dict[str, Any]:
    def rounded(number: float) -> float:
        return round(1 - float(f"{1 - number:.2g}"), 15) if 0.9 < number < 1 else float(f"{number:.2g}")

    return {"min": rounded(low), "max": rounded(high), **more}


def objective(metrics: Iterable[str]) -> tuple[str, str] | None:
    """Return the direction and name of the likeliest objective: one on held-out data, and else the first."""
    found = []
    for name in metrics:
        words = set(re.split(r"[^a-z\d]+", name.lower()))
        if direction := next((way for way, known in _DIRECTIONS.items() if words & known), None):
            found.append((words.isdisjoint(_HELD_OUT), "train" in words, direction, name))
    return min(found, key=lambda each: each[:2])[2:] if found else None


def ends_of(suggestion: Any) -> list[Any]:
    """Return the values by which to judge whether the target takes all of a range."""
    if not isinstance(suggestion, dict):
        return [suggestion]
    if "choice" in suggestion:
        return [end for option in suggestion["choice"] for end in ends_of(option)]
    return [suggestion["min"], suggestion["max"]]
