"""Refusing a release of an optional library that is older than besom supports."""

from __future__ import annotations

import re

from besom.common.errors import InputError

#: By distribution. A test holds these equal to the floors of the extras in pyproject.toml.
OLDEST = {
    "accelerate": "1.3",
    "lightning": "2.2",
    "mlflow": "3.0",
    "mlflow-skinny": "3.0",
    "pytorch-lightning": "2.2",
    "ray": "2.40",
    "scikit-learn": "1.6",
    "tensorboard": "2.16.2",
    "transformers": "4.46.1",
    "wandb": "0.19",
}


def installed_release(distribution: str) -> str | None:
    """Return the release of a distribution, by the name that pip knows, or None if it is not installed."""
    from importlib import metadata

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def is_before(release: str, other: str) -> bool:
    """Return whether a release is older than another. A pre-release counts as the release that it leads to."""
    numbers, other_numbers = ([int(number) for number in re.findall(r"\d+", text)[:3]] for text in (release, other))
    return numbers < other_numbers


def too_old(distribution: str, oldest: str | None = None) -> str:
    """Return what to tell the user if a distribution is installed and older than `oldest` or its floor, or else ""."""
    installed = installed_release(distribution)
    oldest = oldest or OLDEST.get(distribution)
    if not installed or not oldest or not is_before(installed, oldest):
        return ""
    remedy = f"run `pip install '{distribution}>={oldest}'`"
    return f"{distribution} {installed} is too old for besom, which needs {oldest} or later; {remedy}"


def require_release(distribution: str, key: str = "") -> None:
    """Raise an InputError, about the key or flag that asks for it, if a distribution is installed and too old."""
    message = too_old(distribution)
    if message:
        raise InputError(message, key)
