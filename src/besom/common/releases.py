"""Refusing a release of an optional library that is older than besom supports."""

from __future__ import annotations

import re

from besom.common.errors import InputError

#: By distribution. A test holds these equal to the floors of the extras in pyproject.toml.
OLDEST = {
    "accelerate": "1.3",
    "lightning": "2.2",
    "mlflow-skinny": "3.0",
    "ray": "2.40",
    "tensorboard": "2.16.2",
    "transformers": "4.46.1",
    "wandb": "0.19",
}
_OTHER_NAMES = {"pytorch-lightning": "lightning", "mlflow": "mlflow-skinny"}


def require_release(distribution: str, key: str = "") -> None:
    """Raise an InputError if a distribution is installed, and too old.

    Args:
        distribution: Its name, as pip knows it.
        key: The key or flag that asks for it, for the message.
    """
    from importlib import metadata

    try:
        installed = metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return
    oldest = OLDEST.get(_OTHER_NAMES.get(distribution, distribution), "")
    if _numbers(installed) < _numbers(oldest):
        remedy = f"run `pip install '{distribution}>={oldest}'`"
        raise InputError(
            f"{distribution} {installed} is too old for besom, which needs {oldest} or later; {remedy}", key
        )


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]
