"""`besom.trial` and `besom.report`: what the user's code sees of its trial.

Pickled functions refer to this module by name. It imports the rest of the runner only on first use, so that a script
outside a sweep loads none of it.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from besom.common.trees import flatten
from besom.runner.stop import Stop as Stop  # older pickles of functions name it here

if TYPE_CHECKING:
    from besom.runner.ranks import RankReporter
    from besom.runner.reporter import Reporter
    from besom.state.attempts import Job, ProcessGroup

ATTEMPT_VARIABLE = "BESOM_ATTEMPT"
PARAMS_VARIABLE = "BESOM_TRIAL_PARAMS"  # set only by the command that `besom rerun --print` gives


@dataclass(frozen=True)
class TrialInfo:
    """The trial that this process belongs to, as `besom.trial` returns it.

    Outside a sweep every field has its default, except that the last four still follow torchrun's variables.

    Attributes:
        id: The trial's identity, which is the same in every run of the sweep. It is empty outside a sweep.
        name: The trial's readable name. It is empty outside a sweep.
        params: The trial's parameters, with nested ones under dotted names such as `"model.width"`.
        rep: Which repetition of its configuration the trial is, counted from 0.
        seed: The seed to give to the trial's random generators.
        dir: The trial's own folder, for any files that it writes. Outside a sweep it is the working directory.
        checkpoint: The folder to resume from, or None if the trial starts afresh. Treat it as read-only: under
            population-based training it may be another trial's.
        rank: This process's number among all the trial's processes, counted from 0.
        local_rank: This process's number among the trial's processes on this node.
        world_size: How many processes the trial has.
        init_method: The address to pass to `torch.distributed.init_process_group`, or None if there is none.
    """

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
_rank_reporter: RankReporter | None = None


def trial_variables(job: Job) -> dict[str, str]:
    """Return the environment variables that describe a trial, whether or not a sweep runs it."""
    return {
        "BESOM_TRIAL_ID": job.trial,
        "BESOM_TRIAL_NAME": job.name_as_variable,
        "BESOM_TRIAL_DIR": job.dir,
        "BESOM_TRIAL_REP": str(job.rep),
        "BESOM_TRIAL_SEED": str(job.seed),
        "BESOM_TRIAL_CHECKPOINT": job.checkpoint or "",
    }


def variables(job: Job) -> dict[str, str]:
    """Return the environment variables that tell a program, in any language, about its trial."""
    values = {ATTEMPT_VARIABLE: job.file, **trial_variables(job)}
    if job.process_group:
        values.update(_rank_variables(job.process_group))
    elif "PET_MASTER_PORT" not in os.environ:  # or every torchrun on this host would take port 29500
        from besom.runner.ranks import free_port

        values["PET_MASTER_PORT"] = str(free_port())
    if job.wandb:
        from besom.runner.wandb import environment

        values.update(environment.variables(job))
    return values


def arguments(job: Job) -> list[str]:
    """Return the job's command line as it is to be run on this machine."""
    assert job.command
    if job.wandb:
        from besom.runner.wandb import environment

        return environment.arguments(job.command, os.environ)
    return job.command


def _rank_variables(process_group: ProcessGroup) -> dict[str, str]:
    node, local_rank = divmod(process_group.rank, process_group.per_node)
    # torchrun takes its own options from PET_ variables, so as a command it needs to be told nothing about nodes.
    rendezvous = {"MASTER_ADDR": process_group.host, "MASTER_PORT": process_group.port, "NODE_RANK": node}
    values = {
        **rendezvous,
        **{f"PET_{name}": value for name, value in rendezvous.items()},
        "PET_NNODES": process_group.size // process_group.per_node,
        "RANK": process_group.rank,
        "WORLD_SIZE": process_group.size,
        "LOCAL_RANK": local_rank,
        "LOCAL_WORLD_SIZE": process_group.per_node,
    }
    return {name: str(value) for name, value in values.items()}


def attach(reporter: Reporter | None) -> None:
    """Send this process's reports to `reporter` from now on, or with None detach it from its attempt."""
    global _reporter, _rank_reporter
    _reporter = reporter
    _rank_reporter = None


def attached() -> Reporter:
    """Return the reporter of a process that is known to belong to a trial."""
    reporter = current_reporter()
    assert reporter
    return reporter


def attempt_file() -> str:
    """Return the attempt's report file, which tells one attempt from the next in a reused worker.

    It is empty outside a sweep.
    """
    reporter = current_reporter()
    return reporter.job.file if reporter else ""


def latest_checkpoint() -> Path | None:
    """Return the checkpoint that this attempt saved last, or else the one that it resumed from.

    Every rank gets the same one.
    """
    from besom.state.attempts import Saved
    from besom.store.attempt_files import AttemptReader
    from besom.store.checkpoints import FOLDER

    reporter = current_reporter()
    if reporter is None:
        return None
    saved = [record for record in AttemptReader(reporter.job.lead).read() if isinstance(record, Saved)]
    return Path(reporter.job.dir, FOLDER, saved[-1].name) if saved else trial().checkpoint


def has_ended() -> bool:
    """Return whether this process has recorded its attempt's outcome."""
    return _reporter is not None and _reporter.ended


def save_last() -> None:
    """Save the checkpoint that the latest report offered, without waiting for the trial to end."""
    if _reporter:
        _reporter.finish()


def current_reporter() -> Reporter | None:
    """Return the reporter. A command, or a process that a trial spawned, finds its attempt through the environment."""
    if _reporter is not None:
        return _reporter
    path = os.environ.get(ATTEMPT_VARIABLE)
    if not path:
        return None

    from besom.runner.eviction import delay_sigterm
    from besom.runner.reporter import Reporter
    from besom.store.attempt_files import read_claim

    if claim := read_claim(path):
        attach(Reporter(claim.job, claim.supervisor.pid))
        atexit.register(_finish_at_exit)
        delay_sigterm(claim.job)
    return _reporter


def _finish_at_exit() -> None:
    if _reporter and not hasattr(sys, "last_value"):  # which an uncaught exception sets
        _reporter.finish()
        _reporter.release_ranks()


def _init_method() -> str | None:
    host = os.environ.get("MASTER_ADDR")
    port = os.environ.get("MASTER_PORT")
    if not host or not port:
        return None
    if "TORCHELASTIC_RUN_ID" in os.environ:  # torchrun's agent serves the rendezvous, which only env:// can use
        return "env://"
    if ":" in host:  # IPv6
        host = f"[{host}]"
    return f"tcp://{host}:{port}"


def _distributed_variable(name: str, default: int) -> int:
    return int(os.environ.get(name, default)) if "WORLD_SIZE" in os.environ else default


def _lone_trial_fields() -> dict[str, Any]:
    """Return what the variables say of a trial that is run alone. Outside of any trial, that is nothing."""
    if PARAMS_VARIABLE not in os.environ:
        return {}
    import json

    from besom.binding.tags import recorded

    checkpoint = os.environ.get("BESOM_TRIAL_CHECKPOINT")
    return {
        "id": os.environ.get("BESOM_TRIAL_ID", ""),
        "name": os.environ.get("BESOM_TRIAL_NAME", ""),
        "params": flatten(recorded(json.loads(os.environ[PARAMS_VARIABLE]))),
        "rep": int(os.environ.get("BESOM_TRIAL_REP", 0)),
        "seed": int(os.environ.get("BESOM_TRIAL_SEED", 0)),
        "dir": Path(os.environ.get("BESOM_TRIAL_DIR") or Path.cwd()),
        "checkpoint": Path(checkpoint) if checkpoint else None,
    }


def trial() -> TrialInfo:
    """Describe the trial that this process belongs to.

    It works in a trial's function, in a Python command and in the processes that they start.

    Returns:
        The trial's id, name, parameters, rep, seed, folder and checkpoint, and this process's rank in it. Outside a
        sweep these have defaults, so that the same code also runs alone.

    Example:
        ```python
        def train(params):
            trial = besom.trial()
            torch.manual_seed(trial.seed)
            model = build_model(params)
            if trial.checkpoint:
                model.load_state_dict(torch.load(trial.checkpoint / "model.pt"))
        ```
    """
    ranks: dict[str, Any] = {
        "rank": _distributed_variable("RANK", 0),
        "local_rank": _distributed_variable("LOCAL_RANK", 0),
        "world_size": _distributed_variable("WORLD_SIZE", 1),
        "init_method": _init_method(),
    }
    reporter = current_reporter()
    if reporter is None:
        return TrialInfo(**_lone_trial_fields(), **ranks)
    job = reporter.job
    return TrialInfo(
        id=job.trial,
        name=job.name,
        params=flatten(job.params),
        rep=job.rep,
        seed=job.seed,
        dir=Path(job.dir),
        checkpoint=Path(job.checkpoint) if job.checkpoint else None,
        **ranks,
    )


def report(
    metrics: Mapping[str, Any] | None = None,
    /,
    *,
    step: float | None = None,
    save: Callable[[Path], object] | None = None,
    **more: Any,
) -> None:
    """Record the trial's metrics at one step, and end the trial if its schedule says so.

    At a step where the schedule judges the trial, the call waits for the decision. Outside a sweep it records nothing.
    In a trial of several ranks only rank 0's metrics are recorded, and the other ranks stop where it does.

    Args:
        metrics: Metrics by name, for names that are not Python identifiers, such as `"val/loss"`. A value is a number
            (from Python, numpy, torch or JAX), text, or a list of those. Nested mappings get dotted names. Any other
            value is left out, with a warning.
        step: How far the training has come, in any unit, such as epochs. Until a step is given, besom counts from 1,
            and moves on whenever a metric is reported again.
        save: A function that writes a checkpoint into the empty folder that it is given. besom calls it only when it
            wants a checkpoint of this step.
        **more: More metrics, as keywords.

    Raises:
        Stop: The trial is stopped or paused. Let it propagate.
        InputError: The step is not a finite number, or the report is too large.
        TypeError: `metrics` is not a mapping.

    Example:
        ```python
        def save(folder):
            torch.save(model.state_dict(), folder / "model.pt")


        for epoch in range(1, 28):
            train_one_epoch(model)
            besom.report(step=epoch, val_loss=evaluate(model), save=save)
        ```
    """
    if metrics is not None:
        if not isinstance(metrics, Mapping):
            raise TypeError("metrics need names, as in report(step=1, loss=0.3) or report({'val/loss': 0.3})")
        more = {**metrics, **more}
        inner_step = more.pop("step", None)
        step = inner_step if step is None else step
    reporter = current_reporter()
    if reporter is None:
        if PARAMS_VARIABLE in os.environ and _distributed_variable("RANK", 0) == 0:  # there is no other way to see it
            shown = more if step is None else {"step": step, **more}
            print(" ".join(f"{name}={value}" for name, value in shown.items()), flush=True)
        return
    if _distributed_variable("RANK", 0) == 0:
        reporter.report(more, step, save, is_leader=_distributed_variable("WORLD_SIZE", 1) > 1)
    else:
        _get_rank_reporter(reporter.job).report(more, step)


def _get_rank_reporter(job: Job) -> RankReporter:
    from besom.runner.ranks import RankReporter

    global _rank_reporter
    _rank_reporter = _rank_reporter or RankReporter(job)
    return _rank_reporter
