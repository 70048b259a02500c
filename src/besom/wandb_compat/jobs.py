"""What a job needs for its target to find itself in a W&B sweep."""

from __future__ import annotations

import json

from besom.spec.sweep import Spec
from besom.state.attempts import WANDB_CONFIG, Job, WandbRun
from besom.state.trials import Trial
from besom.wandb_compat.arguments import JSON_FILE, config_file


def add_wandb(spec: Spec, trial: Trial, job: Job) -> None:
    sweep, command = spec.source.wandb, spec.program.command
    assert sweep
    config = spec.delivered(sweep.names.config(job.params))
    job.files = job.files | {WANDB_CONFIG: config_file(config)}
    if command and "${args_json_file}" in command.words:
        job.files[JSON_FILE] = json.dumps(config, default=str)
    job.wandb = WandbRun(trial.run_id, sweep.labels, counts_values=sweep.bands is not None)
