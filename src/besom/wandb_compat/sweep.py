"""Reading a W&B sweep: besom's keys for what has one, and the rest as it is."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from besom.binding.commands import Command
from besom.binding.tags import decode
from besom.common.errors import InputError, Problems, brief, nearest, suggest
from besom.common.releases import too_old
from besom.common.trees import Tree
from besom.space.parameters import Parameter
from besom.spec.file_format import FileFormat
from besom.spec.program import Program
from besom.spec.settings import Settings
from besom.state.attempts import WANDB_CONFIG, Job, WandbRun
from besom.wandb_compat import command_checks
from besom.wandb_compat.arguments import DEFAULT_COMMAND, JSON_FILE, Names, config_file, environment_names, has_macros
from besom.wandb_compat.keys import Warn, as_table, check_keys, count, number
from besom.wandb_compat.parameters import ParameterReader
from besom.wandb_compat.stopping import BandOptions, read_bands

_METHODS = ("grid", "random", "bayes")
_KEYS_READ = ("method", "parameters", "program", "run_cap", "metric", "early_terminate", "project", "entity")
_KEYS_FOR_THE_SERVICE = ("description", "apiVersion", "kind", "controller", "job", "image_uri", "scheduler")
_IMPUTING_KEYS = ("impute", "impute_while_running")
_LONGEST_TAG = 64


@dataclass
class WandbSweep(FileFormat):
    """The parts of a W&B sweep that have no key in besom, and W&B's rules for them.

    Attributes:
        keys: For each parameter's dotted path, the keys that lead to it in wandb.config.
        command: The words of its command, with their macros.
        program: What the macro ${program} stands for.
        bands: Its `early_terminate`, as a schedule.
    """

    is_native = False
    may_be_endless = True
    loguniform_syntax = "distribution: log_uniform_values"

    written: Tree = field(default_factory=dict)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    command: list[Any] = field(default_factory=lambda: list(DEFAULT_COMMAND))
    program: str | None = None
    most_cells: int | None = None
    bands: BandOptions | None = None
    labels: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def names(self) -> Names:
        """The translation between besom's parameters and wandb.config."""
        return Names(self.keys)

    def complete(self, settings: Settings, default_name: str) -> Settings:
        """Add the bands, and the variables that must reach a node which does not inherit this shell's."""
        words = list(self.command)
        if isinstance(settings.command, str):
            words.append(settings.command)
        group = settings.name or default_name
        tags = ",".join(tag.replace(",", " ")[:_LONGEST_TAG] for tag in (group, *settings.tags) if tag)
        env = {"WANDB_RUN_GROUP": group, "WANDB_TAGS": tags}
        inherited = [*env, "WANDB_MODE", "WANDB_ERROR_REPORTING", *environment_names(words)]
        env |= {name: os.environ[name] for name in inherited if name in os.environ}
        env |= settings.env
        if env.get("WANDB_MODE") not in ("online", "shared"):
            env = {"WANDB_ERROR_REPORTING": "false", **env, "WANDB_MODE": "offline"}
        return settings.model_copy(update={"env": env, "schedule": settings.schedule or self.bands})

    def read_program(self, settings: Settings, workdir: Path, to_run: bool, warnings: list[str]) -> Program | None:
        """Return the command, unless it is given as text without W&B's macros, which makes it besom's."""
        if settings.command is None:
            words = list(map(str, self.command))
        elif isinstance(settings.command, str) and has_macros(settings.command):
            words = Command(settings.command).words
        else:
            return None
        warnings += command_checks.macro_warnings(words, settings)
        warnings += command_checks.hydra_warnings(words, self.parameters, self.keys)
        warnings += filter(None, [too_old("wandb")])  # no refusal, since the script may have a Python of its own
        problems = Problems()
        program = command_checks.checked_program(
            words=words, script=self.program, names=self.names, workdir=workdir, settings=settings, problems=problems
        )
        try:
            problems.raise_any()
        except InputError as error:
            if to_run:
                raise
            warnings.append(f"`besom run` will refuse this. {error}")  # files are often planned away from their code
        return program

    def nest(self, values: Tree) -> Tree:
        """Return the nested parameters, in which a name may hold a dot."""
        return self.names.nest(values)

    def missing_objective(self, key: str) -> tuple[str, str]:
        """Name W&B's key, `metric`."""
        needer = {"search": "the method", "schedule": "stopping early"}.get(key, key)
        return "metric", f"it is missing, and {needer} needs it; add metric: {{name: val_loss}}"

    def add_to_job(self, job: Job, run_id: str, command: Command | None, objects: Mapping[str, Any]) -> None:
        """Add the files from which the wandb client reads its config, and the run that it is to log to."""
        config = decode(self.names.config(job.params), objects)
        job.files = job.files | {WANDB_CONFIG: config_file(config)}
        if command and "${args_json_file}" in command.words:
            job.files[JSON_FILE] = json.dumps(config, default=str)
        job.wandb = WandbRun(id=run_id, labels=self.labels, counts_values=self.bands is not None)


def read_wandb(written: Tree) -> tuple[WandbSweep, Tree]:
    """Read a W&B sweep.

    Returns:
        What besom has no key for, and the keys of a besom sweep.

    Raises:
        InputError: With every problem that it has.
    """
    written = {key: value for key, value in written.items() if value is not None or key == "parameters"}
    sweep = WandbSweep(written=written["parameters"])
    problems = Problems()
    own_keys = _besoms_keys(written, sweep.warnings.append, problems)
    method = written.get("method")
    if method not in _METHODS and not (method in (None, "custom") and "search" in own_keys):
        cause = "it is missing" if method is None else f"{brief(method)} is not a method that besom has"
        problems.add("method", f"{cause}; {suggest(str(method), _METHODS)}")
    is_grid = method == "grid"

    reader = ParameterReader(is_grid, sweep.warnings.append, problems)
    reader.read(written["parameters"])
    sweep.parameters = reader.parameters
    sweep.keys = reader.names

    translated: Tree = {"score": "best"}
    if not is_grid:
        translated["search"] = method
    if "seed" in sweep.parameters:
        translated["seed_param"] = ""  # its values are cells or choices, like any other's
    if "metric" in written:
        with problems.at("metric"):
            translated |= _objective(written["metric"], sweep.warnings.append)
    if "minimize" in own_keys or "maximize" in own_keys:
        translated.pop("minimize", None)
        translated.pop("maximize", None)
    if "run_cap" in written:
        with problems.at("run_cap"):
            if is_grid:
                sweep.most_cells = count(written, "run_cap")
            else:
                translated["samples"] = count(written, "run_cap")
    if "early_terminate" in written:
        with problems.at("early_terminate"):
            if "schedule" in own_keys:
                raise InputError("the file has a schedule too; keep one")
            sweep.bands = read_bands(written["early_terminate"], sweep.warnings.append)
    _read_target(written, sweep, problems)
    problems.raise_any()
    return sweep, translated | own_keys


def _besoms_keys(written: Tree, warn: Warn, problems: Problems) -> Tree:
    """Return those of the file's keys that are besom's. As lists, `command` and `metrics` are W&B's."""
    lists = [key for key in ("command", "metrics") if isinstance(written.get(key), list)]
    with problems.at():
        check_keys(
            table=written, known=(*_KEYS_READ, *_KEYS_FOR_THE_SERVICE, *Settings.model_fields), place="", warn=warn
        )
    ignored = [key for key in written if key in _KEYS_FOR_THE_SERVICE or (key == "metrics" and key in lists)]
    if ignored:
        warn(f"ignored, as only W&B's service uses them: {', '.join(ignored)}")
    table = {key: value for key, value in written.items() if key in Settings.model_fields and key not in lists}
    if isinstance(table.get("name"), str):
        table["name"] = table["name"].replace("/", "-")
    return table


def _objective(written: Any, warn: Warn) -> Tree:
    metric = as_table(written, "name: val_loss")
    check_keys(table=metric, known=("name", "goal", "target", *_IMPUTING_KEYS), place="metric", warn=warn)
    if not isinstance(metric.get("name"), str):
        raise InputError("it needs the name under which the script logs it; add one, as in name: val_loss")
    goal = metric.get("goal", "minimize")
    if goal not in ("minimize", "maximize"):
        meant = nearest(str(goal), ("minimize", "maximize"), cutoff=0.5)
        remedy = f"did you mean {meant!r}?" if meant else "write minimize or maximize"
        warn(f"metric.goal {brief(goal)} is unknown, so the metric is minimized, as W&B does; {remedy}")
        goal = "minimize"
    for key in _IMPUTING_KEYS:
        if key in metric:
            warn(f"metric.{key} is ignored: besom's searcher has its own rules for failed and running trials")
    keys: Tree = {goal: metric["name"]}
    if metric.get("target") is not None:
        keys["stop_at"] = number(metric, "target")
    return keys


def _read_target(written: Tree, sweep: WandbSweep, problems: Problems) -> None:
    for key in ("program", "project", "entity"):
        if isinstance(written.get(key), dict | list):
            problems.add(key, f"it must be text, not {brief(written[key])}")
    sweep.program = str(written["program"]) if "program" in written else None
    sweep.labels = {key: str(written[key]) for key in ("project", "entity") if key in written}
    if isinstance(written.get("command"), list) and written["command"]:
        sweep.command = written["command"]
