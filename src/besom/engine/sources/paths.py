"""Where the user's own files are, and the words that may name one."""

from __future__ import annotations

import os
import re
import site
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from besom.common.paths import PACKAGE_DIR

SCRIPT_SUFFIXES = frozenset({".py", ".sh", ".bash", ".r", ".jl", ".lua", ".js", ".rb", ".pl"})
CODE_SUFFIXES = SCRIPT_SUFFIXES | {".pyx", ".c", ".cc", ".cpp", ".h", ".cu", ".rs"}
CONFIG_SUFFIXES = frozenset(
    {".yaml", ".yml", ".toml", ".json", ".json5", ".jsonnet", ".gin", ".cfg", ".conf", ".ini", ".xml"}
)
_SEPARATORS = re.compile(r"""[\s=,:;"'`()\[\]<>|&]+""")
_LONGEST_PATH = 1000
_OUTPUT = re.compile(
    r"(?i)(?<![a-z])(o|out|outfile|outputs?|save|dump|write|export|results?|metrics|logs?|logfile)(?![a-z])"
)


def is_installed(path: str | Path) -> bool:
    """Return whether a path belongs to Python, to a library or to besom."""
    real = os.path.realpath(path) + os.sep
    return real.startswith(_installed_folders()) or f"{os.sep}site-packages{os.sep}" in real


@cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), PACKAGE_DIR]
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)


def names_an_output(name: str) -> bool:
    """Return whether an option, key or variable of this name says where something is to be written."""
    return _OUTPUT.search(name) is not None and not names_a_config(name)


def names_a_config(name: str) -> bool:
    """Return whether the name of a file or an option suggests a configuration."""
    return re.search("(?i)conf|cfg|param|setting", name) is not None


def words_in(text: str) -> list[str]:
    """Return the parts of a text that could be a path or a module. The whole is one, since a path may hold spaces."""
    parts = dict.fromkeys([text, *_SEPARATORS.split(text)])
    return [part for part in parts if 0 < len(part) < _LONGEST_PATH and "\0" not in part and "\n" not in part]


def words_of_values(value: Any) -> Iterator[str]:
    """Yield the words in a tree of parameters, less the ones under the key of an output."""
    if isinstance(value, str | os.PathLike):
        yield from words_in(os.fsdecode(value))
    elif isinstance(value, Mapping):
        for key, item in value.items():
            if not (isinstance(item, str) and names_an_output(str(key))):
                yield from words_of_values(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from words_of_values(item)
    elif isinstance(value, int):
        yield str(value)
