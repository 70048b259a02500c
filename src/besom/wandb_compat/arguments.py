"""Parameters as W&B's agent hands them over: wandb.config, and the macros of a command."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from besom.binding.commands import Command
from besom.binding.config_files import config_text
from besom.binding.tags import recorded
from besom.binding.templates import Placeholder
from besom.common.late import late_variable
from besom.common.trees import MISSING, Tree, flatten, lookup, nest

ENV = "/usr/bin/env"
JSON_FILE = "wandb-args.json"
DEFAULT_COMMAND = ("${env}", "${interpreter}", "${program}", "${args}")
HYDRA_MACROS = ("args_no_hyphens", "args_append_hydra", "args_override_hydra")

_VARIABLE = re.compile(r"\$\{envvar:([A-Z\d_]+)\}")
_ARGUMENTS: dict[str, Callable[[str, Any], list[str]]] = {
    "args": lambda name, value: [f"--{name}={value}"],
    "args_no_equals": lambda name, value: [f"--{name}", str(value)],
    "args_no_hyphens": lambda name, value: [f"{name}={value}"],
    "args_no_boolean_flags": lambda name, value: (
        [f"--{name}"] * value if isinstance(value, bool) else [f"--{name}={value}"]
    ),
    "args_append_hydra": lambda name, value: [f"+{name}={value}"],
    "args_override_hydra": lambda name, value: [f"++{name}={value}"],
    "args_dict": lambda name, value: [name],
}
MACROS = ("env", "interpreter", "program", "args_json", "args_json_file", *_ARGUMENTS)


def whole(value: Any) -> Any:
    """W&B's service gives 3e6 back as 3000000, and scripts rely on it."""
    if isinstance(value, dict):
        return {name: whole(item) for name, item in value.items()}
    if isinstance(value, list):
        return [whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e21 else value


def environment_names(words: Iterable[Any]) -> list[str]:
    return list({name: None for word in words for name in _VARIABLE.findall(str(word))})


def _outer_paths(path: str) -> Iterable[str]:
    return (path[: dot.start()] for dot in re.finditer(r"\.", path))


class Names:
    """Between besom's tree, where a dot nests, and W&B's config, where it is part of a name."""

    def __init__(self, keys: Mapping[str, tuple[str, ...]]) -> None:
        self._keys = keys
        # Hydra sweeps set both `dataset` and `dataset.size`, which no tree can hold.
        self._flat = [path for path in keys if any(outer in keys for outer in _outer_paths(path))]

    def nest(self, values: Tree) -> Tree:
        flat = {path: values[path] for path in self._flat if path in values}
        return nest({path: value for path, value in values.items() if path not in flat}) | flat

    def config(self, params: Tree) -> Tree:
        config: Tree = {}
        for path, (*groups, name) in self._keys.items():
            if (value := lookup(params, path)) is not MISSING:
                table = config
                for group in groups:
                    table = table.setdefault(group, {})
                table[name] = value
        for path, value in flatten(params).items():  # from `base`, [params] and overrides
            if self._keys.keys().isdisjoint((path, *_outer_paths(path))):
                config[path] = value
        return whole(config)  # type: ignore[no-any-return]


def config_file(config: Tree) -> str:
    """What WANDB_SWEEP_PARAM_PATH names. JSON is far quicker to write, and is YAML but for two things."""
    table = {"wandb_version": 1} | {name: {"value": value} for name, value in config.items()}
    text = config_text(table, ".json")
    return config_text(table, ".yaml") if "\\ud" in text or "Infinity" in text else text


class MacroCommand(Command):
    def __init__(self, words: Sequence[str], program: str, names: Names) -> None:
        fixed = {"${env}": ENV, "${interpreter}": "python", "${program}": program}
        unknown = {w for w in words if w[:2] == "${" and w[-1] == "}" and w[2:-1] not in MACROS}
        self.words = [fixed.get(word, word) for word in words if word not in unknown or _VARIABLE.search(word)]
        self.paths, self._names = {"args"}, names

    @property
    def fields(self) -> list[Placeholder]:
        return []

    def _arguments(self, params: Tree, special: Mapping[str, Any], objects: Mapping[str, Any]) -> Iterator[str]:
        config = self._names.config(recorded(params))
        for word in self.words:
            macro = word[2:-1] if word[:2] == "${" and word[-1] == "}" else ""
            if macro in _ARGUMENTS:
                yield from (text for name, value in config.items() for text in _ARGUMENTS[macro](name, value))
            elif macro == "args_json":
                yield json.dumps(config)
            elif macro == "args_json_file":
                yield f"{special['trial.dir']}/{JSON_FILE}"
            else:
                yield _VARIABLE.sub(lambda found: late_variable(found[1]), word)
