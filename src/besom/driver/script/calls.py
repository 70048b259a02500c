"""Telling by its name whether a library's function sets something up, or does work that must not be done again."""

from __future__ import annotations

import re
import sys
from enum import Enum, auto


class Effect(Enum):
    """What a call does, as far as its name shows."""

    SET_UP = auto()
    WORK = auto()
    UNKNOWN = auto()


_PROCESS_LOCAL = re.compile(
    r"(besom|ray|wandb|atexit|signal|shutil|subprocess|pathlib|IPython|torch\.distributed"
    r"|os(?!\.umask$)|sys\.(path|argv|std\w+|settrace|setprofile)|mlflow\.set_tags?)\b"
)
_SETTER = re.compile(
    r"(set|register|unregister|enable|disable|use|seed|manual_seed)(_|$)"
    r"|set(err|locale|context|recursionlimit|defaulttimeout)"
    r"|(basic_config|dict_config|simplefilter|filterwarnings|resetwarnings|capture_warnings|autolog|load_dotenv|rc"
    r"|rcdefaults|switch_backend|import_module|umask|field_size_limit|monkey_patch|patch_all|patch_sklearn"
    r"|add_(handler|filter|level_name|safe_globals|(multi_)?(constructor|representer)|implicit_resolver))$"
)
# Setters whose last name alone says too little.
_QUALIFIED_SETTER = re.compile(r".*\.config\.update|hydra\..*\.store|tqdm\..*pandas|nest_asyncio\.apply")
_STORAGE_WORD = re.compile(r"(^|_)(dirs?|directory|folders?|outputs?|files?|db|database|model_version)(_|$)")
_WORK_WORD = re.compile(
    r"(^|_)(run|main|train|fit|test|eval|evaluate|predict|benchmark|sweep|plot|show|display|save|savefig|savez|savetxt"
    r"|dump|write|to|export|upload|download|push|send|post|print|log|login|remove|rmtree|unlink|delete|clean|cleanup"
    r"|mkdir|copy|move|sleep|start|close|empty|synchronize|assert|check|debug|info|warning|error)(_|$)"
)
_DRAWING = ("matplotlib.pyplot.", "seaborn.")


def is_process_local(path: str) -> bool:
    """Return whether a dotted name belongs to the script's own process, or reaches trials in another way."""
    return bool(_PROCESS_LOCAL.match(path))


def is_standard(path: str) -> bool:
    """Return whether a dotted name lies in the standard library."""
    return path.partition(".")[0] in sys.stdlib_module_names


def effect_of(path: str) -> Effect:
    """Classify a library's function.

    Args:
        path: Its dotted name, from its module on.
    """
    if is_process_local(path):
        return Effect.WORK
    name = _snake_case(path.rpartition(".")[2])
    if _SETTER.match(name) or _QUALIFIED_SETTER.fullmatch(path):
        # A call such as `set_output_dir` may also create or empty the folder.
        return Effect.UNKNOWN if _STORAGE_WORD.search(name) else Effect.SET_UP
    if _WORK_WORD.search(name) or is_standard(path) or path.startswith(_DRAWING):
        return Effect.WORK
    return Effect.UNKNOWN


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().lstrip("_")
