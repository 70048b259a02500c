"""Environment variables in a command, which are filled in only as it starts so that their values are never stored."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence


def late_variable(name: str) -> str:
    """Return the mark that stands for a variable in a stored command."""
    return f"\x01${name}\x01"


def filled(command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    """Return the command with the variables' values. One that is not set gives its name, as it does for W&B."""
    return [re.sub("\x01[$](\\w+)\x01", lambda found: environment.get(found[1], found[1]), word) for word in command]
