"""OmegaConf in a base: its interpolations follow the swept values, as they would under Hydra."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from besom.binding.encoder import ValueEncoder
from besom.binding.tags import parts_of, recorded
from besom.common.errors import InputError
from besom.common.hashing import exact_text
from besom.common.trees import LiteralTable, Tree, is_within, join


def _is_dict_config(value: Any) -> bool:
    return type(value).__name__ == "DictConfig" and type(value).__module__.startswith("omegaconf")


def without_omegaconf(base: Any, prefix: str = "") -> tuple[Any, list[Interpolations]]:
    """Return the base with dicts in place of OmegaConf's tables, and the interpolations that those hold."""
    if _is_dict_config(base):
        from omegaconf import OmegaConf

        paths = list(_interpolated(OmegaConf.to_container(base, resolve=False), ""))
        return _resolved(base), [Interpolations(prefix, copy.deepcopy(base), paths)] if paths else []
    if type(base) is not dict or prefix.count(".") > 50:
        return base, []
    table = {}
    found = []
    for name, item in base.items():
        table[name], inner = without_omegaconf(item, join(prefix, str(name)))
        found += inner
    return table, found


def _interpolated(raw: Any, path: str) -> Iterator[str]:
    """Yield the paths of the values that hold an interpolation. A list is one value."""
    if isinstance(raw, dict) and all(isinstance(name, str) for name in raw):
        for name, item in raw.items():
            yield from _interpolated(item, join(path, name))
    elif "${" in repr(raw):
        yield path


def _resolved(config: Any) -> dict[Any, Any]:
    """What cannot be resolved until the sweep has set its values stays as it was written."""
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    written: Any = OmegaConf.to_container(config, resolve=False)
    table = {}
    for name in written:
        try:
            item = config[name]
            if OmegaConf.is_list(item):
                OmegaConf.to_container(item, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException:
            item = written[name]
        table[name] = _resolved(item) if OmegaConf.is_dict(item) else item
    return table


@dataclass
class Interpolations:
    """The interpolations of one OmegaConf table.

    Attributes:
        prefix: Where the table stands in the base.
        config: The table.
        paths: The values in it that hold an interpolation.
    """

    prefix: str
    config: Any
    paths: list[str]

    def changes(self, values: Tree, is_read_again: bool = False) -> Tree:
        """Return the interpolated values that differ from the base's, by path.

        Args:
            values: The swept values, by path.
            is_read_again: Whether the target reads its config through OmegaConf, so that a literal ${ stays escaped.

        Raises:
            InputError: An interpolation leads nowhere.
        """
        from omegaconf import OmegaConf, flag_override
        from omegaconf.errors import OmegaConfBaseException

        if any(is_within(self.prefix, path) for path in values):
            return {}
        start = len(self.prefix) + 1 if self.prefix else 0
        own = {path[start:]: value for path, value in values.items() if not start or is_within(path, self.prefix)}
        aliases = {path: alias for path in own for alias in self.paths if path.startswith(f"{alias}.")}
        config = copy.deepcopy(self.config)
        changes = {}
        path = ""
        try:
            with flag_override(config, ["readonly", "struct"], False):
                for path in sorted(own, key=lambda path: (path in aliases, path)):
                    if path in aliases:
                        _replace_alias_by_copy(config, aliases[path])
                    value = _plain_tables(own[path]) if is_read_again else _escaped(own[path])
                    OmegaConf.update(config, path, value, merge=False, force_add=True)
            for path in self.paths:
                if any(is_within(path, swept) for swept in own):
                    continue
                value = _value_at(config, path)
                if is_read_again:
                    value = _escaped(value)
                if exact_text(value) != self._text_in_base(path):
                    changes[join(self.prefix, path)] = LiteralTable(value) if isinstance(value, dict) else value
        except OmegaConfBaseException as error:
            cause = str(error).partition("\n")[0]
            remedy = "set what it refers to in base or in the sweep"
            raise InputError(f"OmegaConf cannot resolve {join(self.prefix, path)}: {cause}; {remedy}", "base") from None
        return changes

    def _text_in_base(self, path: str) -> str | None:
        from omegaconf.errors import OmegaConfBaseException

        try:
            return exact_text(_value_at(self.config, path))
        except OmegaConfBaseException:
            return None


def _replace_alias_by_copy(config: Any, path: str) -> None:
    """Setting a part of `b: ${a}` must neither change `a` nor drop the rest of `b`."""
    from omegaconf import OmegaConf

    parent, _, name = path.rpartition(".")
    table = OmegaConf.select(config, parent)
    if OmegaConf.is_interpolation(table, name) and OmegaConf.is_config(table[name]):
        table[name] = _escaped(OmegaConf.to_container(table[name], resolve=True))


def _plain_tables(value: Any) -> Any:
    """OmegaConf takes no subclass of dict."""
    return {name: _plain_tables(item) for name, item in value.items()} if isinstance(value, dict) else value


def _escaped(value: Any) -> Any:
    """Return what OmegaConf reads as this very value."""
    if isinstance(value, dict):
        return {name: _escaped(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _value_at(config: Any, path: str) -> Any:
    from omegaconf import OmegaConf

    value = OmegaConf.select(config, path, throw_on_missing=True)
    if OmegaConf.is_config(value):
        value = OmegaConf.to_container(value, resolve=True)
    return recorded(parts_of(ValueEncoder(lenient=True).encode(value)))
