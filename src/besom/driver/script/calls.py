"""Telling by its name whether a call sets something up, or does work that must not be done again."""

from __future__ import annotations

import re
import sys
from enum import Enum, auto


class Effect(Enum):
    SET_UP = auto()
    WORK = auto()
    UNKNOWN = auto()


# These belong to the script's own process, or reach trials in another way.
_NEVER = re.compile(
    r"(besom|ray|wandb|atexit|signal|shutil|subprocess|pathlib|IPython|torch\.distributed"
    r"|os(?!\.(environ\.setdefault|umask)$)|sys\.(path|argv|std\w+|settrace|setprofile)|mlflow\.set_tags?)(\.|$)"
)
_SETTING_VERB = re.compile(
    r"(set|register|unregister|enable|disable|use|configure|patch|seed|manual_seed|reseed)(_|$)"
    r"|set(up|err|attr|default|locale|context|recursionlimit|defaulttimeout)"
)
_WORK_WORD = re.compile(
    r"(^|_)(run|main|train|fit|test|eval|evaluate|predict|benchmark|sweep|plot|show|display|save|savefig|savez|savetxt"
    r"|dump|write|to|export|upload|download|push|send|post|print|log|login|remove|rmtree|unlink|delete|clean|cleanup"
    r"|mkdir|copy|move|sleep|start|close|empty|synchronize|assert|check)(_|$)"
)
_SETTING_WORD = re.compile(
    r"(^|_)(config|settings?|options?|seeds?|register|plugins?|backend|filter|simplefilter|filterwarnings|autolog"
    r"|dotenv|rc|rcdefaults|deterministic|import_module|import__|umask|field_size_limit|handler|capture_warnings)(_|$)"
    r"|^(add|append|extend|insert|update|store|apply|install|pandas)$|^add_"
)
_DRAWING = ("matplotlib.pyplot.", "seaborn.")


def is_never_repeated(path: str) -> bool:
    return bool(_NEVER.match(path))


def is_setter(path: str) -> bool:
    """Whether the name leaves no doubt."""
    return not is_never_repeated(path) and bool(_SETTING_VERB.match(_last_name(path)))


def effect_of(path: str) -> Effect:
    """`path` is the dotted name of what is called, from its module on."""
    if is_setter(path):
        return Effect.SET_UP
    if is_never_repeated(path) or _WORK_WORD.search(_last_name(path)):
        return Effect.WORK
    if _SETTING_WORD.search(_last_name(path)):
        return Effect.SET_UP
    return Effect.WORK if is_standard(path) or path.startswith(_DRAWING) else Effect.UNKNOWN


def is_standard(path: str) -> bool:
    return path.partition(".")[0] in sys.stdlib_module_names


def _last_name(path: str) -> str:
    """In snake case."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path.rpartition(".")[2]).lower().lstrip("_")
