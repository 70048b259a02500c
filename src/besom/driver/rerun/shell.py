"""`besom rerun --print`: a shell command that runs one trial with no sweep around it."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
from dataclasses import replace

from besom.common.errors import InputError
from besom.common.late import filled
from besom.common.paths import with_own_python
from besom.driver.prepare import PreparedSweep, prepare
from besom.driver.rerun.original import Original, RerunOptions, find_original, pinned_source
from besom.engine.coroutines import run_coroutine
from besom.engine.jobs import make_job
from besom.engine.planner import Planner
from besom.runner import context
from besom.spec.source import Source
from besom.state.attempts import WANDB_CONFIG, Job
from besom.state.sweep_state import SweepState
from besom.state.trials import Trial
from besom.terminal.text import say


def shell_command(source: Source, options: RerunOptions, dir: str | os.PathLike[str] | None) -> str:
    """Return a command for a POSIX shell, with a line for each trial. Nothing is run or written.

    Args:
        source: The sweep as it is written, with the user's overrides.
        options: The trial, and how to run it. Without `reps`, only the winner's best rep is given.
        dir: The folder under which the trials get folders for their files.
    """
    original = find_original(source, replace(options, reps=1) if options.reps is None else options)
    with prepare(pinned_source(source, original, options), dir, workers=1, to_run=False) as prepared:
        spec = prepared.spec
        if source.function or (source.objects and not spec.program.command):
            raise InputError(
                "the target takes Python objects, which a shell command cannot hold; name the function as "
                '"train.py:train" and give it plain values, or run it again without --print'
            )
        state = SweepState()
        planner = Planner(spec, state, lambda event: None)
        planner.begin(0.0)
        run_coroutine(planner.plan(work_wanted=True, enough=spec.planned_trials() or 1))
        jobs = [_job(prepared, original, trial, planner) for trial in state.trials.values()]
        if jobs[0].max_step:
            say(f"warning: the sweep ends this training at step {jobs[0].max_step:g}; alone, nothing does")
        if jobs[0].process_group:
            say(f"warning: the sweep runs this trial on {jobs[0].process_group.size} ranks; the command starts one")
        return "\n".join(_line(prepared, job) for job in jobs)


def _job(prepared: PreparedSweep, original: Original, trial: Trial, planner: Planner) -> Job:
    return make_job(
        spec=prepared.spec,
        folder=original.folder,  # which holds the checkpoint
        trial=trial,
        params=planner.params_for(trial),
        checkpoint=original.checkpoints.get(original.twin_of(trial) or original.lead),
        dir=str(prepared.folder.root / "alone" / trial.id),
    )


def _line(prepared: PreparedSweep, job: Job) -> str:
    spec = prepared.spec
    variables = {**spec.settings.env, **context.trial_variables(job)}
    variables[context.PARAMS_VARIABLE] = json.dumps(job.params)
    if job.wandb:
        variables |= {f"WANDB_{name.upper()}": value for name, value in job.wandb.labels.items()}
        variables |= {"WANDB_DIR": job.dir, "WANDB_SWEEP_PARAM_PATH": f"{job.dir}/{WANDB_CONFIG}"}
    if job.command:
        words = filled(job.command, {**os.environ, **variables}) if job.wandb else job.command
    else:
        module = "besom.runner.optuna.alone" if job.optuna else "besom.runner.alone"
        words = [sys.executable, "-P", "-m", module, spec.program.reference]
        words += prepared.workload.target.paths
        if job.tagged:
            variables[context.PARAMS_VARIABLE] = json.dumps(job.tagged)
    assignments = [shlex.quote(f"{name}={value}") for name, value in variables.items()]
    path = variables.get("PATH", os.environ.get("PATH", os.defpath))
    if job.command and with_own_python(path) != path and not shutil.which("python", path=path):
        assignments.append(shlex.quote(f"PATH={with_own_python(path)}"))
    steps = [f"mkdir -p {shlex.quote(job.dir)}"]
    for name, text in job.files.items():
        steps.append(f"printf %s {shlex.quote(text)} > {shlex.quote(f'{job.dir}/{name}')}")
    steps.append(f"cd {shlex.quote(str(spec.workdir))}")
    steps.append(" ".join(["env", *assignments, shlex.join(words)]))
    return f"({' && '.join(steps)})"
