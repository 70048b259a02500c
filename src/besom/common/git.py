"""Asking git, where there is git."""

from __future__ import annotations

import subprocess
from pathlib import Path


def git(directory: Path, *arguments: str) -> bytes:
    """Run git in a folder, and return its output; nothing if it fails."""
    try:
        done = subprocess.run(["git", *arguments], cwd=directory, capture_output=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return b""
    return done.stdout
