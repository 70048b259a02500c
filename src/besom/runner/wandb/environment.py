"""Starting a command or a function as W&B's agent would."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from besom.common.late import filled
from besom.runner.stop import Stop
from besom.state.attempts import WANDB_CONFIG, Job

if TYPE_CHECKING:
    from besom.runner.reporter import Reporter

_HOOK_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hook")


def variables(job: Job) -> dict[str, str]:
    """Return the environment variables that W&B's agent would set, and those that load besom's hook.

    WANDB_SWEEP_ID is left out: it would name a sweep that the service does not have when the run is uploaded.
    """
    assert job.wandb
    paths = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path and path != _HOOK_FOLDER]
    # The hook reads the BESOM_ ones, which hold even if the script changes W&B's.
    mode = os.environ.get("WANDB_MODE", "offline")
    fixed = {**job.wandb.labels, "run_id": job.wandb.id, "mode": mode, "dir": job.dir}
    return {
        **{prefix + name.upper(): value for name, value in fixed.items() for prefix in ("WANDB_", "BESOM_WANDB_")},
        "WANDB_NAME": job.name_as_variable,
        "WANDB_SWEEP_PARAM_PATH": f"{job.dir}/{WANDB_CONFIG}",
        "PYTHONPATH": os.pathsep.join([_HOOK_FOLDER, *paths]),
        "BESOM_WANDB_SYNCED_LIST": job.synced_list,
        "BESOM_RELAY": json.dumps([sys.executable, os.pathsep.join(map(os.path.abspath, paths))]),
    }


def arguments(command: list[str], environment: Mapping[str, str]) -> list[str]:
    """Fill in the command's variables, and keep the hook on the path in `env PYTHONPATH=src python train.py`."""
    words = filled(command, environment)
    if os.path.basename(words[0]) != "env":
        return words
    for index, word in enumerate(words[1:], start=1):
        if "=" not in word:
            break
        if word.startswith("PYTHONPATH="):
            words[index] = f"PYTHONPATH={_HOOK_FOLDER}{os.pathsep}{word.partition('=')[2]}"
    return words


@contextmanager
def reporting_logs(reporter: Reporter) -> Iterator[None]:
    """Turn what the block logs to wandb into reports, and finish any run that it leaves open."""
    # Deferred: a supervisor that only starts a command needs neither.
    from besom.runner.wandb.hook import _besom_wandb
    from besom.runner.wandb.log_reporter import LogReporter

    _tear_down()  # or the client would keep the variables of an earlier trial
    hook = sys.modules.get("_besom_wandb", _besom_wandb)  # a spawned worker has it from its PYTHONPATH
    hook.install(LogReporter(reporter), Stop)
    code = 0
    try:
        yield
    except BaseException as error:
        is_clean_exit = isinstance(error, SystemExit) and error.code in (None, 0)
        code = 0 if is_clean_exit else 1
        raise
    finally:
        hook.install(None)
        _tear_down(code)


def _tear_down(exit_code: int | None = None) -> None:
    if teardown := getattr(sys.modules.get("wandb"), "teardown", None):
        teardown(exit_code)
