"""One job of a Hydra application, as a trial."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hydra.core import utils
from omegaconf import open_dict

from besom.runner.context import current_reporter, trial


def run_job(config: Any, context: Any, task: Callable[..., Any], overrides: list[str]) -> None:
    """Run the task function as Hydra's own launcher would, in the trial's folder, and report what it returns."""
    reporter = current_reporter()
    job_config = context.config_loader.load_sweep_config(config, overrides)
    with open_dict(job_config):
        job_config.hydra.job.id = trial().id
        job_config.hydra.job.num = reporter.job.number if reporter else 0
        if reporter:  # and not run alone, by the command that `besom rerun --print` gives
            job_config.hydra.sweep.dir = str(trial().dir.parent).replace("${", r"\${")
            job_config.hydra.sweep.subdir = trial().dir.name
    job = utils.run_job(
        hydra_context=context,
        task_function=task,
        config=job_config,
        job_dir_key="hydra.sweep.dir",
        job_subdir_key="hydra.sweep.subdir",
    )
    result = job.return_value  # which raises what the task raised
    if reporter and result is not None:
        reporter.annotate(_as_metrics(result))


def _as_metrics(result: Any) -> Mapping[Any, Any]:
    if isinstance(result, Mapping):
        return result
    is_several = isinstance(result, Sequence) and not isinstance(result, str)
    if is_several or (getattr(result, "ndim", 0) == 1 and len(result) > 1):
        return {f"value_{index}": value for index, value in enumerate(result)}
    return {"value": result}
