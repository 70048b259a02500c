"""Paths as users type them, and where a trial's programs are looked for."""

import os
import sys
from pathlib import Path

#: The folder of besom's own source.
PACKAGE_DIR = os.path.dirname(os.path.dirname(__file__))


def typed_path(path: str | os.PathLike[str]) -> Path:
    """Expand ~ as a shell would: a ~name that is no user's stays as it is, where Path.expanduser raises."""
    try:
        return Path(os.path.expanduser(path))
    except ValueError:  # a NUL in the name, which opening it will report
        return Path(path)


def with_own_python(path: str) -> str:
    """Add this Python's folder to the end of a PATH, so that `python` is found in an environment that is not active."""
    own = os.path.dirname(sys.executable)
    return path if own in path.split(os.pathsep) else path + os.pathsep + own
