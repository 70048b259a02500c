"""The file that {config} names."""

from __future__ import annotations

import io
import json
import re

from besom.common.errors import InputError
from besom.common.trees import Tree, flatten

# YAML 1.1 readers take 1e-05 for text. With a dot in it, the JSON is sound YAML too.
_BARE_EXPONENT = re.compile(r'("(?:[^"\\]|\\.)*")|(?<![\d.])(\d+)(?=e[-+]\d)')
#: The kinds of tag that each format holds as they are.
NATIVE_KINDS = {
    ".json": (),
    ".toml": ("date", "datetime", "time"),
    ".yaml": ("table", "date", "datetime", "set", "bytes"),
    ".yml": ("table", "date", "datetime", "set", "bytes"),
}


def config_text(config: Tree, suffix: str) -> str:
    """Write a config in the format that a file's suffix names, or raise an InputError if that cannot hold it."""
    if suffix == ".toml":
        return _toml(config)
    if suffix in (".yaml", ".yml"):
        return _yaml(config)
    try:
        text = json.dumps(config, indent=2, default=str)
    except TypeError as error:
        raise InputError(f"a JSON {{config}} cannot be written ({error}); put that key in quotes") from None
    return _BARE_EXPONENT.sub(lambda match: match[1] or f"{match[2]}.0", text) + "\n"


def _toml(config: Tree) -> str:
    import tomli_w

    try:
        return tomli_w.dumps(config)
    except TypeError:
        path = next((path for path, value in flatten(config).items() if value is None), "a value")
        raise InputError(f"{path} cannot be written in a TOML {{config}}, which has no null; use a JSON base") from None


def _yaml(config: Tree) -> str:
    from ruamel.yaml import YAML

    writer = YAML(typ="safe", pure=True)
    writer.version = (1, 1)  # quotes "no" and "on", and puts a dot in floats: right for readers of either version
    writer.default_flow_style = False
    writer.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    writer.dump(config, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---\n")
