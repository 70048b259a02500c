"""OmegaConf in a base: its interpolations follow the swept values, as they would under Hydra."""

from __future__ import annotations

import copy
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
    """The base with dicts in place of OmegaConf's tables, and the interpolations that those hold."""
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
    """The paths of the values that hold an interpolation. A list is one value."""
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
    """Those of one OmegaConf table."""

    prefix: str  # where the table stands in the base
    config: Any
    paths: list[str]  # within the table

    def changes(self, values: Tree) -> Tree:
        """The interpolated values that these swept ones change, by path."""
        from omegaconf import OmegaConf, flag_override
        from omegaconf.errors import OmegaConfBaseException

        if any(is_within(self.prefix, path) for path in values):
            return {}
        start = len(self.prefix) + 1 if self.prefix else 0
        own = {path[start:]: value for path, value in values.items() if not start or is_within(path, self.prefix)}
        config = copy.deepcopy(self.config)
        changes = {}
        path = ""
        try:
            with flag_override(config, ["readonly", "struct"], False):
                for path in sorted(own):
                    value = dict(own[path]) if isinstance(own[path], dict) else own[path]
                    OmegaConf.update(config, path, value, merge=False, force_add=True)
            for path in self.paths:
                if not any(is_within(path, swept) for swept in own):
                    value = _value_at(config, path)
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


def _value_at(config: Any, path: str) -> Any:
    from omegaconf import OmegaConf

    value = OmegaConf.select(config, path, throw_on_missing=True)
    if OmegaConf.is_config(value):
        value = OmegaConf.to_container(value, resolve=True)
    return recorded(parts_of(ValueEncoder(lenient=True).encode(value)))
