"""The command that runs the application again, for one trial."""

from __future__ import annotations

import os
import sys
from typing import Any

from hydra._internal.utils import get_args_parser

from besom.binding.templates import escaped

# What describes the sweep stays out, so that changing it does not make the trials another experiment.
_OF_THE_SWEEP = ("hydra.sweeper", "hydra/sweeper", "hydra.launcher", "hydra/launcher", "hydra.sweep.", "hydra.mode")


def trial_command(config: Any, deletions: list[str]) -> list[str]:
    """Return the command's template.

    Args:
        config: The multirun's config.
        deletions: Overrides that every trial gets as they are.
    """
    arguments = get_args_parser().parse_args()
    words = _program()
    for name in ("config_path", "config_name", "config_dir"):
        if (value := getattr(arguments, name)) is not None:
            words += [f"--{name.replace('_', '-')}", value]
    words += ["--multirun", "hydra/sweeper=besom", "+hydra.sweeper.trial=true"]
    words += [line for line in config.hydra.overrides.hydra if not line.lstrip("+~").startswith(_OF_THE_SWEEP)]
    for source in config.hydra.runtime.config_sources:
        if source.provider == "main" and source.schema == "file":  # so that besom notices an edit there
            words.append(f"+hydra.sweeper.config_folder='{os.path.relpath(source.path)}'")
    return [*map(escaped, words), "{overrides}", *map(escaped, deletions)]


def _interpreter() -> str:
    """Return this Python, under one name whether it was started as python or as python3."""
    plain = os.path.join(os.path.dirname(sys.executable), "python")
    return plain if os.path.exists(plain) and os.path.samefile(plain, sys.executable) else sys.executable


def _program() -> list[str]:
    """Return the words that start the application, with any arguments of its own that it has taken from sys.argv."""
    main = sys.modules["__main__"]
    module = getattr(main.__spec__, "name", None)
    started_as = module.removesuffix(".__main__") if module else sys.argv[0]
    words = [_interpreter(), *(["-m", started_as] if module else [os.path.relpath(main.__file__ or started_as)])]
    given = sys.orig_argv[sys.orig_argv.index(started_as) + 1 :] if started_as in sys.orig_argv else []
    return words + [word for word in given if word not in sys.argv]
