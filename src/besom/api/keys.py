"""The keywords of `Sweep` and `Optimizer`, for editors. `make generate` writes this file from `spec/settings.py`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict


class OptimizerKeys(TypedDict, total=False):
    """The keywords of `Optimizer`."""

    minimize: str | Sequence[Any] | None
    """The metric to minimize. Several objectives make a Pareto search."""
    maximize: str | Sequence[Any] | None
    """The metric to maximize. Several objectives make a Pareto search."""
    search: str | Mapping[str, Any] | Callable[..., Any] | None
    """The searcher: its name, or a table with its options."""
    schedule: str | Mapping[str, Any] | None
    """Early stopping or PBT. Without it, every trial runs to its end."""
    seed: int | None
    """The seed of the search, from which the trials' seeds derive too."""
    samples: int | None
    """The number of configurations to search in each cell. Ranges and choices need it, or a budget."""
    budget: Mapping[str, Any] | None
    """Ends a search after so much time, training or cost."""
    stop_at: float | None
    """Nothing new starts once a complete configuration's objective reaches this value."""
    axes: Mapping[str, Any] | None
    """Settings that go together. Each member of an axis is one cell's worth of them."""
    where: str | None
    """An expression. Only the cells and searched points for which it is true are kept."""
    base: Any
    """A TOML, YAML or JSON config file, or a table, that the parameters override."""
    reps: int | None
    """The number of seeds under which each configuration runs."""
    aggregate: Literal["mean", "median"] | None
    """How the scores of the reps are combined."""
    score: Literal["last", "best"] | Mapping[str, Any] | None
    """Which of a trial's reports is its score: the "last" or the "best". With { last = 5 } it is the mean of the last
    5, and with { best = 3 } the best mean of 3 in a row."""
    seed_param: str | None
    """The parameter that receives the trial's seed, or "" for none. By default it is "seed", if the target declares
    that."""
    paired_seeds: bool | None
    """Whether rep k has the same seed in every configuration."""
    confirm: bool | Mapping[str, Any] | None
    """Runs each cell's leaders again, on fresh seeds."""
    require: str | Sequence[Any] | None
    """A bound such as "latency_ms <= 20", on a metric or on seconds, or a list of them. A configuration that breaks one
    never wins."""
    cost: str | None
    """The metric that says what a trial cost, such as "seconds". The searcher then seeks the best result for the
    budget, and not for the number of trials."""
    learn_from: Any
    """Earlier results for the searcher to learn from: sweeps, Optuna storages or CSV files. They are never ranked or
    counted."""


class SweepKeys(OptimizerKeys, total=False):
    """The keywords of `Sweep`."""

    command: str | Sequence[Any] | None
    """A program to run instead, such as "python train.py {args}". No shell runs."""
    optuna: Callable[..., Any] | str | None
    """An unedited Optuna objective to run instead, as "tune.py:objective"."""
    params: Mapping[str, Any] | None
    """The parameters. A list makes a cell of each value, and a range or choice is searched."""
    retries: int | None
    """The number of further attempts after an error."""
    fail_fast: bool | None
    """Whether to halt at the first failure, and interrupt the running trials."""
    reuse_workers: bool | None
    """Whether one process serves many trials of a function, which suits very short ones. The state of modules then
    carries over. On Slurm, one job serves many trials, also of a command."""
    resources: Mapping[str, Any] | None
    """What one trial takes."""
    checkpoints: Mapping[str, Any] | None
    """When trials save, and what is kept."""
    env: Mapping[str, Any] | None
    """Environment variables for trials. They are not recorded."""
    metrics: Mapping[str, Any] | None
    """For each metric, a regular expression that finds it in a command's output."""
    metrics_from: str | Sequence[Any] | None
    """TensorBoard event files, CSV or JSON lines that a trial writes, as "{trial.dir}/**/metrics.csv". They are
    followed while it runs, and each row is a report."""
    name: str | float | None
    """The sweep's folder is sweeps/NAME, beside the file. By default the name is the file's stem."""
    tags: str | Sequence[Any] | None
    """Labels that are recorded with each trial."""
    trial_name: str | None
    """A template such as "w{model.width}-lr{lr:.0e}". By default names are made from what varies."""
    columns: Sequence[Any] | Mapping[str, Any] | None
    """The parameters and metrics that tables show. A table gives each a short header."""
    version: str | float | None
    """Change it to set all earlier results aside."""
    ignore: str | Sequence[Any] | None
    """The parameters that do not affect results, such as n_workers."""
    track: Mapping[str, Any] | None
    """The trackers to mirror the trials to."""
    slurm: Mapping[str, Any] | None
    """Trials run as Slurm jobs. The table may also hold any long option of sbatch. Only `--on slurm` reads it."""
    ray: Mapping[str, Any] | None
    """Trials run on the nodes of a Ray cluster. Only `--on ray` reads it."""


class FileKeys(SweepKeys, total=False):
    """The keywords of `Sweep.from_file`."""

    function: Callable[..., Any] | str | None
    """The function to run, as "train.py:train" or "package.module:name"."""


class Flags(TypedDict, total=False):
    """The keys that `Sweep.plan` and `Sweep.run` take."""

    function: Callable[..., Any] | str | None
    """The function to run, as "train.py:train" or "package.module:name"."""
    command: str | Sequence[Any] | None
    """A program to run instead, such as "python train.py {args}". No shell runs."""
    samples: int | None
    """The number of configurations to search in each cell. Ranges and choices need it, or a budget."""
    reps: int | None
    """The number of seeds under which each configuration runs."""
    minimize: str | Sequence[Any] | None
    """The metric to minimize. Several objectives make a Pareto search."""
    maximize: str | Sequence[Any] | None
    """The metric to maximize. Several objectives make a Pareto search."""
    confirm: bool | Mapping[str, Any] | None
    """Runs each cell's leaders again, on fresh seeds."""
