"""Parameters as W&B's agent hands them over: in wandb.config, and through the macros of a command."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from besom.binding.commands import Command
from besom.binding.config_files import config_text
from besom.binding.script_options import ScriptOptions
from besom.binding.tags import recorded
from besom.binding.templates import Placeholder
from besom.common.late import late_variable
from besom.common.trees import MISSING, Tree, flatten, lookup, nest

ENV = "/usr/bin/env"
JSON_FILE = "wandb-args.json"
DEFAULT_COMMAND = ("${env}", "${interpreter}", "${program}", "${args}")
HYDRA_MACROS = ("args_no_hyphens", "args_append_hydra", "args_override_hydra")
MACRO = re.compile(r"\$\{([^{}]*)\}")
_VARIABLE = re.compile(r"\$\{envvar:([A-Z\d_]+)\}")


def _flag_or_option(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [f"--{name}"] if value else []
    return [f"--{name}={value}"]


#: For each macro that stands for all parameters, the words that it gives for one of them.
_ARGUMENTS: dict[str, Callable[[str, Any], list[str]]] = {
    "args": lambda name, value: [f"--{name}={value}"],
    "args_no_equals": lambda name, value: [f"--{name}", str(value)],
    "args_no_hyphens": lambda name, value: [f"{name}={value}"],
    "args_no_boolean_flags": _flag_or_option,
    "args_append_hydra": lambda name, value: [f"+{name}={value}"],
    "args_override_hydra": lambda name, value: [f"++{name}={value}"],
    "args_dict": lambda name, value: [name],
}
MACROS = ("env", "interpreter", "program", "args_json", "args_json_file", *_ARGUMENTS)


def whole_floats_as_ints(value: Any) -> Any:
    """Turn 3e6 into 3000000 throughout a value. W&B's service does, and scripts rely on it."""
    if isinstance(value, dict):
        return {name: whole_floats_as_ints(item) for name, item in value.items()}
    if isinstance(value, list):
        return [whole_floats_as_ints(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e21:
        return int(value)
    return value


def has_macros(text: str) -> bool:
    """Whether text holds one of W&B's macros."""
    return any(name in MACROS or name.startswith("envvar:") for name in MACRO.findall(text))


def environment_names(words: Iterable[Any]) -> list[str]:
    """Return the variables that the words name with ${envvar:NAME}."""
    return list({name: None for word in words for name in _VARIABLE.findall(str(word))})


def _outer_paths(path: str) -> Iterable[str]:
    return (path[: dot.start()] for dot in re.finditer(r"\.", path))


def _macro_name(word: str) -> str | None:
    """The name in a word of the form ${name}."""
    return word[2:-1] if word.startswith("${") and word.endswith("}") else None


class Names:
    """Translates between besom's parameters, where a dot nests, and W&B's config, where it is part of a name.

    Args:
        keys: For each parameter's dotted path, the keys that lead to it in wandb.config.
    """

    def __init__(self, keys: Mapping[str, tuple[str, ...]]) -> None:
        self._keys = keys
        # Hydra sweeps set both `dataset` and `dataset.size`, which no tree can hold.
        self._flat = [path for path in keys if any(outer in keys for outer in _outer_paths(path))]

    def nest(self, values: Tree) -> Tree:
        """Return besom's nested parameters for some values by dotted path."""
        flat = {path: values[path] for path in self._flat if path in values}
        return nest({path: value for path, value in values.items() if path not in flat}) | flat

    def config(self, params: Tree) -> Tree:
        """Return wandb.config for besom's nested parameters."""
        config: Tree = {}
        for path, (*groups, name) in self._keys.items():
            value = lookup(params, path)
            if value is MISSING:
                continue
            table = config
            for group in groups:
                table = table.setdefault(group, {})
            table[name] = value
        for path, value in flatten(params).items():  # from `base`, [params] and overrides
            if self._keys.keys().isdisjoint((path, *_outer_paths(path))):
                config[path] = value
        return whole_floats_as_ints(config)  # type: ignore[no-any-return]


def config_file(config: Tree) -> str:
    """Return the text of the file that WANDB_SWEEP_PARAM_PATH names."""
    table = {"wandb_version": 1} | {name: {"value": value} for name, value in config.items()}
    # JSON is far quicker to write, and is YAML too, but for surrogate pairs and infinity.
    text = config_text(table, ".json")
    if "\\ud" in text or "Infinity" in text:
        return config_text(table, ".yaml")
    return text


class MacroCommand(Command):
    """A command in W&B's syntax. As W&B does, it leaves out a word that looks like a macro and is none.

    Args:
        words: The command's words.
        program: What ${program} stands for.
        names: The translation of the parameters.
    """

    def __init__(self, words: Sequence[str], program: str, names: Names) -> None:
        fixed = {"${env}": ENV, "${interpreter}": "python", "${program}": program}
        kept = [word for word in words if _macro_name(word) in (None, *MACROS) or _VARIABLE.search(word)]
        self.words = [fixed.get(word, word) for word in kept]
        self.paths = {"args"}
        self._names = names

    @property
    def fields(self) -> list[Placeholder]:
        """It has none of besom's placeholders."""
        return []

    def _arguments(
        self, params: Tree, special: Mapping[str, Any], objects: Mapping[str, Any], script: ScriptOptions
    ) -> Iterator[str]:
        config = self._names.config(recorded(params))
        for word in self.words:
            macro = _macro_name(word)
            if macro in _ARGUMENTS:
                for name, value in config.items():
                    yield from _ARGUMENTS[macro](name, value)
            elif macro == "args_json":
                yield json.dumps(config)
            elif macro == "args_json_file":
                yield f"{special['trial.dir']}/{JSON_FILE}"
            else:
                yield _VARIABLE.sub(lambda found: late_variable(found[1]), word)
