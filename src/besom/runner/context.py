"""`besom.trial` and `besom.report`: what the user's code sees of its trial."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from besom.common.trees import flatten

if TYPE_CHECKING:
    from besom.runner.ranks import Follower
    from besom.runner.reporter import Reporter
    from besom.state.attempts import Job, ProcessGroup

ATTEMPT_VARIABLE = "BESOM_ATTEMPT"


class Stop(SystemExit):
    """Raised by `report` to end a trial that is stopped or paused. `except Exception` does not catch it."""


@dataclass(frozen=True)
class TrialInfo:
    """The trial that this process belongs to. Outside a sweep, every field has its default."""

    id: str = ""
    name: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    rep: int = 0
    seed: int = 0
    dir: Path = field(default_factory=Path.cwd)
    checkpoint: Path | None = None
    rank: int = 0
    local_rank: int = 0
    world_size: int = 1
    init_method: str | None = None


_reporter: Reporter | None = None
_follower: Follower | None = None


def variables(job: Job) -> dict[str, str]:
    """The environment that tells a program, in any language, about its trial."""
    return {
        ATTEMPT_VARIABLE: job.file,
        "BESOM_TRIAL_ID": job.trial,
        "BESOM_TRIAL_NAME": job.name_as_variable,
        "BESOM_TRIAL_DIR": job.dir,
        "BESOM_TRIAL_REP": str(job.rep),
        "BESOM_TRIAL_SEED": str(job.seed),
        "BESOM_TRIAL_CHECKPOINT": job.checkpoint or "",
        **(_rank_variables(job.process_group) if job.process_group else {}),
        **(_wandb_variables(job) if job.wandb else {}),
    }


def arguments(job: Job) -> list[str]:
    """The job's command as it is to be run here."""
    assert job.command
    if job.wandb:
        from besom.runner.wandb import environment

        return environment.arguments(job.command, os.environ)
    return job.command


def _wandb_variables(job: Job) -> dict[str, str]:
    from besom.runner.wandb import environment

    return environment.variables(job)


def _rank_variables(process_group: ProcessGroup) -> dict[str, str]:
    node, local_rank = divmod(process_group.rank, process_group.per_node)
    # torchrun takes its own options from PET_ variables, so as a command it needs to be told nothing about nodes.
    for_both = {"MASTER_ADDR": process_group.host, "MASTER_PORT": process_group.port, "NODE_RANK": node}
    values = {
        **for_both,
        **{f"PET_{name}": value for name, value in for_both.items()},
        "PET_NNODES": process_group.size // process_group.per_node,
        "RANK": process_group.rank,
        "WORLD_SIZE": process_group.size,
        "LOCAL_RANK": local_rank,
        "LOCAL_WORLD_SIZE": process_group.per_node,
    }
    return {name: str(value) for name, value in values.items()}


def attach(reporter: Reporter | None) -> None:
    global _reporter, _follower
    _reporter, _follower = reporter, None


def attempt_file() -> str:
    """Tells one attempt from the next in a reused worker. Empty outside a sweep."""
    reporter = _current()
    return reporter.job.file if reporter else ""


def latest_checkpoint() -> Path | None:
    """The one that this attempt saved last, or else the one that it resumed from. Every rank gets the same."""
    from besom.state.attempts import Saved
    from besom.store.attempt_files import AttemptReader
    from besom.store.checkpoints import FOLDER

    if (reporter := _current()) is None:
        return None
    saved = [record for record in AttemptReader(reporter.job.lead).read() if isinstance(record, Saved)]
    return Path(reporter.job.dir, FOLDER, saved[-1].name) if saved else trial().checkpoint


def has_ended() -> bool:
    return _reporter is not None and _reporter.ended


def save_last() -> None:
    """Save the checkpoint that the latest report offered, without waiting for the trial to end."""
    if _reporter:
        _reporter.finish()


def _current() -> Reporter | None:
    """A command, or a process that a trial spawned, finds its attempt through the environment."""
    if _reporter is None and (path := os.environ.get(ATTEMPT_VARIABLE)):
        from besom.runner.eviction import shield
        from besom.runner.reporter import Reporter
        from besom.store.attempt_files import read_claim

        if claim := read_claim(path):
            attach(Reporter(claim.job, claim.supervisor.pid))
            atexit.register(_finish)
            shield(claim.job)
    return _reporter


def _finish() -> None:
    if _reporter and not hasattr(sys, "last_value"):  # which an uncaught exception sets
        _reporter.finish()
        _reporter.release_ranks()


def _init_method() -> str | None:
    """Under torchrun, its agent serves the rendezvous, which only env:// knows how to use."""
    host, port = os.environ.get("MASTER_ADDR"), os.environ.get("MASTER_PORT")
    if not host or not port:
        return None
    return "env://" if "TORCHELASTIC_RUN_ID" in os.environ else f"tcp://{f'[{host}]' if ':' in host else host}:{port}"


def _distributed(name: str, default: int) -> int:
    return int(os.environ.get(name, default)) if "WORLD_SIZE" in os.environ else default


def trial() -> TrialInfo:
    """The current trial: its id, name, params, rep, seed, dir and checkpoint, and this process's rank in it."""
    ranks: dict[str, Any] = {
        "rank": _distributed("RANK", 0),
        "local_rank": _distributed("LOCAL_RANK", 0),
        "world_size": _distributed("WORLD_SIZE", 1),
        "init_method": _init_method(),
    }
    if (reporter := _current()) is None:
        return TrialInfo(**ranks)
    job = reporter.job
    checkpoint = Path(job.checkpoint) if job.checkpoint else None
    return TrialInfo(job.trial, job.name, flatten(job.params), job.rep, job.seed, Path(job.dir), checkpoint, **ranks)


def report(
    metrics: Mapping[str, Any] | None = None,
    /,
    *,
    step: float | None = None,
    save: Callable[[Path], object] | None = None,
    **more: Any,
) -> None:
    """Record metrics. `save(folder)` is called if a checkpoint is wanted. Raises `Stop` if the trial is to end."""
    if metrics is not None:
        if not isinstance(metrics, Mapping):
            raise TypeError("metrics need names, as in report(step=1, loss=0.3) or report({'val/loss': 0.3})")
        more = {**metrics, **more}
        inner_step = more.pop("step", None)
        step = inner_step if step is None else step
    if (reporter := _current()) is None:
        return
    if _distributed("RANK", 0) == 0:
        reporter.report(more, step, save, leads=_distributed("WORLD_SIZE", 1) > 1)
    else:
        _follow(reporter.job).report(more, step)


def _follow(job: Job) -> Follower:
    from besom.runner.ranks import Follower

    global _follower
    _follower = _follower or Follower(job)
    return _follower
