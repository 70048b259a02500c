"""The top-level keys of a sweep file, with their types, defaults and descriptions."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, create_model

from besom.binding.templates import Template
from besom.common.errors import InputError, Problems, brief, nearest
from besom.common.options import Count, Names, Natural, Switch, Table, Variables, keys_of, read_keys
from besom.common.trees import Tree, flatten, is_number
from besom.executors.registry import BACKENDS
from besom.schedule.options import ScheduleOptions
from besom.search.options import SearchOptions
from besom.spec.bounds import read_bounds
from besom.spec.foreign_keys import remedy_for_key
from besom.spec.tables import MOST_REPS, Budget, Checkpoints, Confirm, Resources

BACKEND_TABLES = tuple(name for name, backend in BACKENDS.items() if backend.has_table)
#: The keys that an Optimizer takes beside `params`.
OPTIMIZER_KEYS = (
    *("minimize", "maximize", "search", "schedule", "seed", "samples", "budget", "stop_at", "axes", "where", "base"),
    *("reps", "aggregate", "score", "seed_param", "paired_seeds", "confirm", "require", "cost", "learn_from"),
)
#: The keys that say what runs. A sweep has one of them.
TARGET_KEYS = ("function", "command", "optuna")
#: The keys that `plan` and `run` also take as flags.
FLAG_KEYS = ("function", "command", "samples", "reps", "minimize", "maximize", "confirm")
_LONGEST_WINDOW = 1_000_000


def _number_as_text(value: Any) -> Any:
    return str(value) if is_number(value) else value


def _check_folder_name(name: str) -> str:
    if not name.strip(". ") or re.search(r"[/\0]", name) or len(name.encode(errors="replace")) > 200:
        raise InputError(f"{brief(name)} cannot name a folder; keep it short and without /, or use --dir")
    return name


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(
            f"{brief(pattern)} is not a regular expression ({error}); write one like 'loss=(\\S+)'"
        ) from None
    return pattern


def _check_file_patterns(patterns: list[str]) -> list[str]:
    for pattern in patterns:
        paths = Template(pattern).paths
        if not paths or not set(paths) <= {"trial.dir", "trial.id"}:
            fault = "has another placeholder than" if paths else "is the same for all trials, since it lacks"
            raise InputError(
                f"{brief(pattern)} {fault} {{trial.dir}} or {{trial.id}}; have the program write to its "
                "own folder, as with --logdir {trial.dir}, and begin the pattern with {trial.dir}"
            )
    return patterns


def _check_score(score: Any) -> Any:
    if score in ("last", "best"):
        return score
    if not (isinstance(score, dict) and len(score) == 1 and score.keys() <= {"last", "best"}):
        if isinstance(score, str) and (meant := nearest(score, ("last", "best"))):
            raise InputError(f"{brief(score)} is no rule; did you mean {meant!r}?")
        raise InputError(f'{brief(score)} is no rule; write "last", "best", {{ last = 5 }} or {{ best = 3 }}')
    ((rule, window),) = score.items()
    if not (is_number(window) and 1 <= window <= _LONGEST_WINDOW and window == int(window)):
        raise InputError(f"{rule} = {brief(window)} is no number of reports; give a whole number, from 1 to a million")
    return {rule: int(window)}


def _check_bounds(texts: list[str]) -> list[str]:
    read_bounds(texts)
    return texts


def _flattened(table: Any) -> Any:
    return flatten(table) if isinstance(table, dict) else table


def _columns_as_table(columns: Any) -> Any:
    if isinstance(columns, list) and all(isinstance(name, str) for name in columns):
        return {name: name for name in columns}
    return _flattened(columns)


_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})
_NESTED_TEXT = {"additionalProperties": {"type": ["string", "object"]}}

_WINDOW_SCHEMA = {
    "type": "object",
    "propertyNames": {"enum": ["last", "best"]},
    "additionalProperties": {"type": "integer", "minimum": 1, "maximum": _LONGEST_WINDOW},
    "minProperties": 1,
    "maxProperties": 1,
}
_Score = Annotated[
    Any, AfterValidator(_check_score), WithJsonSchema({"anyOf": [{"enum": ["last", "best"]}, _WINDOW_SCHEMA]})
]
_A_COMPARISON = {"pattern": "[<>]"}
_Bounds = Annotated[
    Names,
    AfterValidator(_check_bounds),
    WithJsonSchema({"type": ["string", "array"], **_A_COMPARISON, "items": {"type": "string", **_A_COMPARISON}}),
]
_Reference = Annotated[str, WithJsonSchema({"type": "string", "pattern": ".:."})]
_Command = Annotated[Any, WithJsonSchema({"type": ["string", "array"]})]
_Base = Annotated[Any, WithJsonSchema({"type": ["string", "object"]})]
_Name = Annotated[str, BeforeValidator(_number_as_text), AfterValidator(_check_folder_name), _TEXT_OR_NUMBER]
_Version = Annotated[str, BeforeValidator(_number_as_text), _TEXT_OR_NUMBER]
_Patterns = Annotated[
    dict[str, Annotated[str, AfterValidator(_check_pattern)]],
    BeforeValidator(_flattened),
    WithJsonSchema({"type": "object", **_NESTED_TEXT}),
]
_OF_A_TRIAL = {"pattern": r"\{trial\.(dir|id)\}"}
_FilePatterns = Annotated[
    Names,
    AfterValidator(_check_file_patterns),
    WithJsonSchema({"type": ["string", "array"], **_OF_A_TRIAL, "items": {"type": "string", **_OF_A_TRIAL}}),
]
_Columns = Annotated[
    dict[str, str],
    BeforeValidator(_columns_as_table),
    WithJsonSchema({"type": ["array", "object"], "items": {"type": "string"}, **_NESTED_TEXT}),
]


def _backend_tables_model() -> type[Table]:
    """Return a model with a table for each backend. Only a run on that backend reads it, so one file serves all."""
    fields: dict[str, Any] = {
        name: (dict[str, Any], Field(default={}, description=f"{BACKENDS[name].summary} Only `--on {name}` reads it."))
        for name in BACKEND_TABLES
    }
    return create_model("BackendTables", __base__=Table, **fields)


if TYPE_CHECKING:
    _BackendTables = Table
else:
    _BackendTables = _backend_tables_model()


class Settings(_BackendTables):
    """The top-level keys. A new key is a field with a description, after which `make generate` is run."""

    function: _Reference | None = Field(
        default=None, description='The function to run, as "train.py:train" or "package.module:name".'
    )
    command: _Command = Field(
        default=None, description='A program to run instead, such as "python train.py {args}". No shell runs.'
    )
    optuna: _Reference | None = Field(
        default=None, description='An unedited Optuna objective to run instead, as "tune.py:objective".'
    )
    params: dict[str, Any] = Field(
        default={}, description="The parameters. A list makes a cell of each value, and a range or choice is searched."
    )
    axes: dict[str, list[dict[str, Any]]] = Field(
        default={}, description="Settings that go together. Each member of an axis is one cell's worth of them."
    )
    where: str | None = Field(
        default=None, description="An expression. Only the cells and searched points for which it is true are kept."
    )
    base: _Base = Field(
        default=None, description="A TOML, YAML or JSON config file, or a table, that the parameters override."
    )

    minimize: Names = Field(default=[], description="The metric to minimize. Several objectives make a Pareto search.")
    maximize: Names = Field(default=[], description="The metric to maximize. Several objectives make a Pareto search.")
    score: _Score = Field(
        default="last",
        description='Which of a trial\'s reports is its score: the "last" or the "best". '
        "With { last = 5 } it is the mean of the last 5, and with { best = 3 } the best mean of 3 in a row.",
    )
    require: _Bounds = Field(
        default=[],
        description='A bound such as "latency_ms <= 20", on a metric or on seconds, or a list of them. '
        "A configuration that breaks one never wins.",
    )
    cost: Annotated[str, Field(min_length=1)] | None = Field(
        default=None,
        description='The metric that says what a trial cost, such as "seconds". '
        "The searcher then seeks the best result for the budget, and not for the number of trials.",
    )
    learn_from: Names = Field(
        default=[],
        description="Earlier results for the searcher to learn from: sweeps, Optuna storages or CSV files. "
        "They are never ranked or counted.",
    )
    samples: Count | None = Field(
        default=None,
        description="The number of configurations to search in each cell. Ranges and choices need it, or a budget.",
    )
    search: SearchOptions = Field(
        default_factory=SearchOptions, description="The searcher: its name, or a table with its options."
    )
    schedule: ScheduleOptions | None = Field(
        default=None, description="Early stopping or PBT. Without it, every trial runs to its end."
    )

    reps: Annotated[Count, Field(le=MOST_REPS)] = Field(
        default=1, description="The number of seeds under which each configuration runs."
    )
    aggregate: Literal["mean", "median"] = Field(default="mean", description="How the scores of the reps are combined.")
    seed: Natural = Field(default=0, description="The seed of the search, from which the trials' seeds derive too.")
    seed_param: str | None = Field(
        default=None,
        description='The parameter that receives the trial\'s seed, or "" for none. '
        'By default it is "seed", if the target declares that.',
    )
    paired_seeds: bool = Field(default=True, description="Whether rep k has the same seed in every configuration.")

    budget: Budget | None = Field(default=None, description="Ends a search after so much time, training or cost.")
    stop_at: Annotated[float, Field(allow_inf_nan=False)] | None = Field(
        default=None, description="Nothing new starts once a complete configuration's objective reaches this value."
    )
    confirm: Switch[Confirm] = Field(
        default=None,
        description="Runs each cell's leaders again, on fresh seeds.",
        json_schema_extra={"default": False},
    )

    retries: Natural = Field(default=0, description="The number of further attempts after an error.")
    fail_fast: bool = Field(
        default=False, description="Whether to halt at the first failure, and interrupt the running trials."
    )
    reuse_workers: bool = Field(
        default=False,
        description="Whether one process serves many trials of a function, which suits very short ones. "
        "The state of modules then carries over. On Slurm, one job serves many trials, also of a command.",
    )
    resources: Resources = Field(default_factory=Resources, description="What one trial takes.")
    checkpoints: Checkpoints = Field(default_factory=Checkpoints, description="When trials save, and what is kept.")
    env: Variables = Field(default={}, description="Environment variables for trials. They are not recorded.")
    metrics: _Patterns = Field(
        default={}, description="For each metric, a regular expression that finds it in a command's output."
    )
    metrics_from: _FilePatterns = Field(
        default=[],
        description='TensorBoard event files, CSV or JSON lines that a trial writes, as "{trial.dir}/**/metrics.csv". '
        "They are followed while it runs, and each row is a report.",
    )

    name: _Name | None = Field(
        default=None,
        description="The sweep's folder is sweeps/NAME, beside the file. By default the name is the file's stem.",
    )
    tags: Names = Field(default=[], description="Labels that are recorded with each trial.")
    trial_name: str | None = Field(
        default=None,
        description='A template such as "w{model.width}-lr{lr:.0e}". By default names are made from what varies.',
    )
    columns: _Columns = Field(
        default={}, description="The parameters and metrics that tables show. A table gives each a short header."
    )
    version: _Version = Field(default="", description="Change it to set all earlier results aside.")
    ignore: Names = Field(default=[], description="The parameters that do not affect results, such as n_workers.")
    # `trackers.options` reads it, so that only a sweep that has it pays for that.
    track: dict[str, Any] = Field(default={}, description="The trackers to mirror the trials to.")

    def backend_table(self, name: str) -> dict[str, Any]:
        """Return the keys that the sweep gives for a backend, as they were written."""
        return getattr(self, name, {})

    @property
    def has_setup_lines(self) -> bool:
        """Whether jobs on a cluster first run lines that may put a program on the PATH."""
        return any("setup" in self.backend_table(name) for name in BACKEND_TABLES)

    @property
    def score_rule(self) -> Literal["last", "best"]:
        """Whether a trial's last reports count, or its best."""
        return next(iter(self.score)) if isinstance(self.score, dict) else self.score  # type: ignore[no-any-return]

    @property
    def score_window(self) -> int:
        """How many reports in a row are averaged for a trial's score."""
        return self.score[self.score_rule] if isinstance(self.score, dict) else 1

    @property
    def cost_budget(self) -> float | None:
        """What the search of each cell may cost, if that is limited."""
        return self.budget.cost if self.budget else None

    @property
    def time_budget(self) -> float | None:
        """The seconds that one run may take, if they are limited."""
        return self.budget.time if self.budget else None


def read_settings(table: Tree, problems: Problems) -> tuple[Settings, set[str]]:
    """Return the settings, and the keys that have problems. Those are dropped, so that the rest can be checked."""
    return read_keys(Settings, table, problems, hint=misplaced_key)


def misplaced_key(path: list[str]) -> str | None:
    """Return what to say of an unknown key that belongs in another table, or to another tool."""
    *tables, key = path
    if tables and key in Settings.model_fields:
        return f"unknown key here; {key} is a top-level key, so move it above the first [table]"
    for name in () if tables else ("resources", "budget", "checkpoints", "schedule", "search"):
        if key in keys_of(Settings, [name]):
            return f"unknown key here; it belongs in [{name}]"
    if tables in ([], ["search"]) and (remedy := remedy_for_key(key)):
        return f"unknown key; {remedy}"
    return None
