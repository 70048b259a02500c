"""Names of jobs that hold their trials' parameters, as in job_name = "lr{lr:.0e}"."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from besom.binding.templates import Template
from besom.common.errors import InputError, Problems, brief, suggest
from besom.common.trees import is_within, lookup
from besom.state.attempts import Job

_LONGEST_NAME = 200
_UNFIT_FOR_A_NAME = re.compile(r"[^\w.,:=+@/\[\]-]")  # sbatch and scontrol each read quotes in a way of their own
_EXAMPLE_FIELDS = {"trial.id": "ID", "trial.name": "NAME", "trial.rep": 0, "trial.seed": 0}


def job_name(template: Template, job: Job) -> str | None:
    """Return the name of an attempt's job, or None if one of its values does not take the template's format."""
    fields = {"trial.id": job.trial, "trial.name": job.name, "trial.rep": job.rep, "trial.seed": job.seed}
    try:
        return _render(template, lambda path: fields[path] if path in fields else lookup(job.params, path, None))
    except InputError:
        return None


def example_name(template: Template, parameters: Mapping[str, Any]) -> str:
    """Return the name of the first trial's job.

    Args:
        template: The value of `job_name`.
        parameters: A value of each of the sweep's parameters, by its dotted path.

    Raises:
        InputError: The template names an unknown parameter, or cannot format its value.
    """
    values = {**parameters, **_EXAMPLE_FIELDS}
    problems = Problems()
    for path in template.paths:
        if not any(is_within(known, path) for known in values) and lookup(values, path, None) is None:
            problems.add("slurm.job_name", f"unknown parameter {brief(path)}; {suggest(path, values)}")
    name = ""
    with problems.at("slurm.job_name"):
        name = _render(template, lambda path: lookup(values, path, None))
    problems.raise_any()
    return name


def _render(template: Template, read: Callable[[str], Any]) -> str:
    return _UNFIT_FOR_A_NAME.sub("_", template.render(read))[:_LONGEST_NAME] or "_"
