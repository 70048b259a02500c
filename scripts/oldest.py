"""Print pip constraints that hold each dependency at the oldest release that pyproject.toml allows."""

from __future__ import annotations

import tomllib
from itertools import chain
from pathlib import Path

#: The extras that users install. The others serve development, and their floors promise nothing.
USERS_EXTRAS = (
    "hydra",
    "lightning",
    "mlflow",
    "optuna",
    "pandas",
    "ray",
    "sklearn",
    "tensorboard",
    "transformers",
    "wandb",
)


def floors() -> dict[str, str]:
    """Return the oldest allowed release of each dependency that has one."""
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [project["optional-dependencies"][name] for name in USERS_EXTRAS]
    found = dict(line.split(">=") for line in chain(project["dependencies"], *extras) if ">=" in line)
    return found | {"pytorch-lightning": found["lightning"]}


if __name__ == "__main__":
    for name, version in floors().items():
        print(f"{name}=={version}")
