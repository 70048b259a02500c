"""`key=value` from the command line."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from besom.binding.encoder import ValueEncoder
from besom.common.errors import InputError, brief
from besom.common.hashing import canonical, exact_text
from besom.common.trees import MISSING, is_within, lookup
from besom.space.expansion import Layout, Member
from besom.space.parameters import Parameter, Setting

_WORDS = {"none": None, "null": None, "true": True, "false": False}


def split_overrides(arguments: Sequence[str]) -> dict[str, str]:
    """Return the text of each `key=value` by its key."""
    for argument in arguments:
        if not re.match(r"[^=]+=", argument):
            raise InputError(f"{brief(argument)} is not of the form key=value; write it with no spaces, as in lr=0.01")
    return {path.strip(): text for path, _, text in (argument.partition("=") for argument in arguments)}


def parse_value(text: str, kinds: set[str]) -> Any:
    """Return what the text would be in a sweep file, or else the text. `kinds` are the target's types there."""
    value = _parse(text.strip())
    if "str" in kinds and kinds <= {"str", "none"} and not isinstance(value, str | list | dict):
        return None if value is None and "none" in kinds else text
    if isinstance(value, list) and kinds & {"list", "tuple"} and not any(isinstance(item, list) for item in value):
        return {"value": value}
    return value


def _as_toml(text: str) -> Any:
    return tomllib.loads(f"value = {text}")["value"]


def _parse(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for parse in (_as_toml, json.loads):
        with suppress(ValueError, RecursionError):
            value = parse(text)
            return text if hasattr(value, "isoformat") or " #" in text or "\n" in text else ValueEncoder()(value)
    if re.fullmatch(r"[-+]?(\.\d+|\d+\.)(e[-+]?\d+)?", text):
        return float(text)
    if re.fullmatch(r"\[[^\[\]{}]*\]", text):  # [adam,sgd], as it is once a shell has taken the quotes
        return [_parse(item.strip()) for item in text[1:-1].split(",") if item.strip()]
    if text.startswith(("[", "{")):
        raise InputError(f"cannot read {brief(text)}; write it as in a TOML file, or put it in quotes if it is text")
    return text


def refuse_bare_list(path: str, value: Any, known: Sequence[Any]) -> None:
    """Refuse lr=0.01,0.1, which Hydra reads as two values. Here it would be one text, unlike the `known` values."""
    if not isinstance(value, str) or "," not in value or any(isinstance(each, str) and "," in each for each in known):
        return
    if any(not isinstance(each, str) or each in value.split(",") for each in known if each is not None):
        raise InputError(
            f"{brief(value)} would be passed as one text; for several values write '{path}=[{value}]', "
            f"and for that text, '{path}=\"{value}\"'"
        )


def apply_override(layout: Layout, path: str, override: Parameter) -> None:
    """Replace a parameter or, if an axis sets it, keep the members that match."""
    for axis, members in layout.axes.items():
        if any(_owner(member, path) for member in members):
            for text_of in (exact_text, canonical):  # 1.0 picks a member with 1 only if none has 1.0
                narrowed = (_narrow(member, path, override, layout, text_of) for member in members)
                if kept := [member for member in narrowed if member is not None]:
                    break
            if not kept:
                have = {brief(value): None for member in members for value in _values(member, path)}
                raise InputError(f"no member of axes.{axis} has that value; use one of: {', '.join(have)}")
            layout.axes[axis] = kept
            return
    for members in layout.axes.values():
        members[:] = [{own: p for own, p in member.items() if not is_within(own, path)} for member in members]
    layout.params = {own: p for own, p in layout.params.items() if own == path or not is_within(own, path)}
    layout.overrides[path] = layout.params[path] = _keeping_condition(override, layout.params.get(path))


def _keeping_condition(override: Parameter, old: Parameter | None) -> Parameter:
    when = old.settings[0].when if old and len({setting.when for setting in old.settings}) == 1 else None
    settings = tuple(Setting(s.key, s.value, s.expression, s.distribution, s.when or when) for s in override.settings)
    return Parameter(settings, override.listed or bool(old and old.listed))


def _value(setting: Setting, owner: str, path: str) -> Any:
    return lookup({"": setting.value}, path[len(owner) :]) if path != owner else setting.value


def _owner(member: Member, path: str) -> str | None:
    """The member's path that sets this one, itself or inside a table."""
    holds = (own for own, parameter in member.items() if is_within(path, own) and own != path)
    inside = (own for own in holds if any(_value(s, own, path) is not MISSING for s in member[own].settings))
    return path if path in member else next(inside, None)


def _values(member: Member, path: str) -> list[Any]:
    owner = _owner(member, path)
    values = [_value(setting, owner, path) for setting in member[owner].settings] if owner else []
    return [value for value in values if value is not MISSING]


def _narrow(
    member: Member, path: str, override: Parameter, layout: Layout, text_of: Callable[[Any], str]
) -> Mapping[str, Parameter] | None:
    if _owner(member, path) is None:
        member = {**{own: p for own, p in layout.params.items() if own == path}, **member}
    if (owner := _owner(member, path)) is None:
        return None
    if owner == path and any(setting.value is MISSING for setting in member[path].settings):
        return {**member, path: _keeping_condition(override, member[path])}  # searched or derived there
    wanted = {text_of(setting.value) for setting in override.settings if setting.value is not MISSING}
    values = ((setting, _value(setting, owner, path)) for setting in member[owner].settings)
    settings = tuple(setting for setting, value in values if value is not MISSING and text_of(value) in wanted)
    return {**member, owner: Parameter(settings, member[owner].listed)} if settings else None
