from besom.spec.sweep import Spec
from besom.state.attempts import Job
from besom.state.trials import Trial


def add_wandb(spec: Spec, trial: Trial, job: Job) -> None:
    spec.source.format.add_to_job(job, trial.run_id, spec.program.command, spec.source.objects)
