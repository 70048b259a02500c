"""Starting a command or a function as W&B's agent would."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from besom.common.late import filled
from besom.state.attempts import WANDB_CONFIG, Job

if TYPE_CHECKING:
    from besom.runner.reporter import Reporter

_HOOK = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hook")


def variables(job: Job) -> dict[str, str]:
    """Without WANDB_SWEEP_ID: it would name a sweep that the service does not have when the run is uploaded."""
    assert job.wandb
    paths = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path and path != _HOOK]
    # The hook reads the BESOM_ ones, which hold even if the script changes W&B's.
    mode = os.environ.get("WANDB_MODE", "offline")
    fixed = {**job.wandb.labels, "run_id": job.wandb.id, "mode": mode, "dir": job.dir}
    return {
        **{prefix + name.upper(): value for name, value in fixed.items() for prefix in ("WANDB_", "BESOM_WANDB_")},
        "WANDB_NAME": job.name_as_variable,
        "WANDB_SWEEP_PARAM_PATH": f"{job.dir}/{WANDB_CONFIG}",
        "PYTHONPATH": os.pathsep.join([_HOOK, *paths]),
        "BESOM_RELAY": json.dumps([sys.executable, os.pathsep.join(map(os.path.abspath, paths))]),
    }


def arguments(command: list[str], environment: Mapping[str, str]) -> list[str]:
    """`env PYTHONPATH=src python train.py` must not lose the hook."""
    words = filled(command, environment)
    for index, word in enumerate(words[1:] if os.path.basename(words[0]) == "env" else (), 1):
        if "=" not in word:
            break
        if word.startswith("PYTHONPATH="):
            words[index] = f"PYTHONPATH={_HOOK}{os.pathsep}{word.partition('=')[2]}"
    return words


@contextmanager
def listening(reporter: Reporter) -> Iterator[None]:
    """Around a function, which may leave its run open."""
    from besom.runner.context import Stop
    from besom.runner.wandb.hook import _besom_wandb
    from besom.runner.wandb.log_reporter import LogReporter

    _tear_down()  # or the client would keep the variables of an earlier trial
    hook = sys.modules.get("_besom_wandb", _besom_wandb)  # a spawned worker has it from its PYTHONPATH
    hook.install(LogReporter(reporter), Stop)
    code = 0
    try:
        yield
    except BaseException as error:
        code = int(not isinstance(error, SystemExit) or error.code not in (None, 0))
        raise
    finally:
        hook.install(None)
        _tear_down(code)


def _tear_down(exit_code: int | None = None) -> None:
    if teardown := getattr(sys.modules.get("wandb"), "teardown", None):
        teardown(exit_code)
