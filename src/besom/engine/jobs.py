"""The job of an attempt."""

from __future__ import annotations

from besom.binding.config_files import NATIVE_KINDS, config_text
from besom.binding.formatting import portable
from besom.binding.tags import has_tags
from besom.common.hashing import digest
from besom.common.trees import MISSING, Tree, is_number
from besom.spec.sweep import Spec
from besom.state.attempts import SOME_CHECKPOINT, Job, OptunaTrial, ProcessGroup
from besom.state.events import Checkpoint
from besom.state.trials import Trial
from besom.state.windows import BestWindow
from besom.store.folder import SweepFolder


def make_job(
    spec: Spec, folder: SweepFolder, trial: Trial, params: Tree, checkpoint: Checkpoint | None, dir: str = ""
) -> Job:
    """Describe the trial's latest launch to an executor.

    Args:
        spec: The sweep.
        folder: The sweep's folder.
        trial: The trial.
        params: Its parameters, with its seed.
        checkpoint: What it resumes from, if anything.
        dir: Its folder, if that is not the usual one.

    Raises:
        InputError: The command cannot be written with these parameters.
    """
    settings = spec.settings
    every = spec.settings.checkpoints.every
    job = Job(
        trial=trial.id,
        name=trial.name,
        attempt=trial.launches,
        rep=trial.rep,
        seed=trial.seed,
        params=params,
        sweep_dir=str(folder.root),
        dir=dir or f"{folder.root}/{trial.path}",
        file=folder.attempt_file(trial),
        number=trial.number,
        objectives=spec.objectives,
        timeout=settings.resources.timeout,
        memory=settings.resources.memory,
        until=trial.configuration.until,
        save_best=settings.score_rule == "best" and bool(spec.objectives),
        save_steps=every if is_number(every) else None,
        save_seconds=spec.save_seconds,
        retries=max(settings.retries - trial.errors, 0),
        preemptions=trial.preemptions,
        metrics_from=settings.metrics_from,
    )
    tagged = spec.tagged(params)
    if tagged is not params and has_tags(tagged):
        job.tagged = tagged
    ranks = settings.resources.ranks
    if ranks > 1:
        job.process_group = ProcessGroup(size=ranks, per_node=ranks // settings.resources.nodes)
    if checkpoint:
        job.checkpoint = f"{folder.root}/{checkpoint.path}"
        job.step = checkpoint.step
    if settings.schedule:
        job.max_step = spec.max_step_for(params)
        job.save_before_asking = settings.schedule.clones
    if spec.source.pinned:
        job.max_step = spec.source.pinned.last_step
    if job.save_best:
        _add_best_so_far(trial, job)
    if settings.optuna:
        job.optuna = _optuna_trial(spec, trial)
    if spec.program.command:
        _add_command(spec, job)
    if not spec.source.format.is_native:
        spec.source.format.add_to_job(job, trial.run_id, spec.program.command, spec.source.objects)
    return job


def _add_best_so_far(trial: Trial, job: Job) -> None:
    """Tell the attempt what its reports have to beat for their checkpoint to be kept."""
    objective = job.objectives[0]
    curve = trial.curves.get(objective.name)
    best = BestWindow(job)
    for value in curve.values if curve else ():
        best.is_improved_by({objective.name: value})
    job.best_loss = best.loss
    job.recent_losses = list(best.recent) if objective.window > 1 else []


def _optuna_trial(spec: Spec, trial: Trial) -> OptunaTrial:
    """Configurations share their seeds, and reps must agree on what is drawn. So the first rep's id is mixed in."""
    first = next(iter((trial.configuration.confirms or trial.configuration).trials), trial)  # a preview has none
    return OptunaTrial(
        number=trial.number,
        seed=digest("optuna", first.seed, first.id) >> 33,
        values=spec.objectives_as_written,
    )


def _add_command(spec: Spec, job: Job) -> None:
    assert spec.program.command
    command = spec.program.command
    objects = spec.source.objects
    params = job.tagged or job.params
    config_name = "config" + spec.config_suffix
    special = {
        "config": f"{job.dir}/{config_name}",
        "trial.id": job.trial,
        "trial.name": job.name,
        "trial.rep": job.rep,
        "trial.seed": job.seed,
        "trial.dir": job.dir,
        "trial.checkpoint": job.checkpoint or MISSING,
    }
    job.command = command.render(params, special, objects, spec.script_options)
    job.patterns = spec.settings.metrics
    if "trial.checkpoint" in command.paths:
        job.resume_command = command.render(
            params, special | {"trial.checkpoint": SOME_CHECKPOINT}, objects, spec.script_options
        )
    if "config" in command.paths:
        config = portable(params, objects, NATIVE_KINDS[spec.config_suffix])
        job.files = {config_name: config_text(config, spec.config_suffix)}
