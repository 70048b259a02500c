"""A W&B sweep: besom's keys for what has one, and the rest as it is."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from besom.common.errors import InputError, Problems, brief, nearest, suggest
from besom.common.trees import Tree
from besom.space.parameters import Parameter
from besom.spec.settings import Settings
from besom.wandb_compat.arguments import DEFAULT_COMMAND, Names, environment_names
from besom.wandb_compat.keys import Warn, as_table, check_keys, count, number
from besom.wandb_compat.parameters import ParameterReader
from besom.wandb_compat.stopping import BandOptions, read_bands

_METHODS = ("grid", "random", "bayes")
_READ = ("method", "parameters", "program", "run_cap", "metric", "early_terminate", "project", "entity")
_FOR_THE_SERVICE = ("description", "apiVersion", "kind", "controller", "job", "image_uri", "scheduler")
_LONGEST_TAG = 64
_IMPUTING = ("impute", "impute_while_running")


@dataclass
class WandbSweep:
    written: Tree = field(default_factory=dict)  # its `parameters`
    parameters: dict[str, Parameter] = field(default_factory=dict)
    keys: dict[str, tuple[str, ...]] = field(default_factory=dict)  # that lead to each parameter in wandb.config
    command: list[Any] = field(default_factory=lambda: list(DEFAULT_COMMAND))
    program: str | None = None
    most_cells: int | None = None  # the run_cap of a grid
    bands: BandOptions | None = None
    labels: dict[str, str] = field(default_factory=dict)  # project and entity
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def names(self) -> Names:
        return Names(self.keys)

    def complete(self, settings: Settings, default_name: str) -> Settings:
        """With the bands, and with the variables that must reach a node that does not inherit this shell's."""
        words = [*self.command, *([settings.command] if isinstance(settings.command, str) else [])]
        group = settings.name or default_name
        tags = ",".join(tag.replace(",", " ")[:_LONGEST_TAG] for tag in (group, *settings.tags) if tag)
        env = {"WANDB_RUN_GROUP": group, "WANDB_TAGS": tags}
        wanted = [*env, "WANDB_MODE", "WANDB_ERROR_REPORTING", *environment_names(words)]
        env |= {name: os.environ[name] for name in wanted if name in os.environ} | settings.env
        if env.get("WANDB_MODE") not in ("online", "shared"):
            env = {"WANDB_ERROR_REPORTING": "false", **env, "WANDB_MODE": "offline"}
        return settings.model_copy(update={"env": env, "schedule": settings.schedule or self.bands})


def read_wandb(written: Tree) -> tuple[WandbSweep, Tree]:
    """Also returns the keys of a besom sweep. Raises one InputError with every problem."""
    written = {key: value for key, value in written.items() if value is not None or key == "parameters"}
    sweep, problems = WandbSweep(written["parameters"]), Problems()
    table = _own_keys(written, sweep.warnings.append, problems)
    method = written.get("method")
    if method not in _METHODS and not (method in (None, "custom") and "search" in table):
        cause = "it is missing" if method is None else f"{brief(method)} is not a method that besom has"
        problems.add("method", f"{cause}; {suggest(str(method), _METHODS)}")
    reader = ParameterReader(method == "grid", sweep.warnings.append, problems)
    reader.read(written["parameters"])
    sweep.parameters, sweep.keys = reader.parameters, reader.names
    translated: Tree = {"score": "best"} | ({} if method == "grid" else {"search": method})
    if "seed" in sweep.parameters:
        translated["seed_param"] = ""  # its values are cells or choices, like any other's
    with problems.at("metric"):
        translated |= _objective(written["metric"], sweep.warnings.append) if "metric" in written else {}
    if not table.keys().isdisjoint(("minimize", "maximize")):
        translated = {key: value for key, value in translated.items() if key not in ("minimize", "maximize")}
    with problems.at("run_cap"):
        if "run_cap" in written and method == "grid":
            sweep.most_cells = count(written, "run_cap")
        elif "run_cap" in written:
            translated["samples"] = count(written, "run_cap")
    with problems.at("early_terminate"):
        if "early_terminate" in written and "schedule" in table:
            raise InputError("the file has a schedule too; keep one")
        if "early_terminate" in written:
            sweep.bands = read_bands(written["early_terminate"], sweep.warnings.append)
    _read_target(written, sweep, problems)
    problems.raise_any()
    return sweep, translated | table


def _own_keys(written: Tree, warn: Warn, problems: Problems) -> Tree:
    """Those of the file's keys that are besom's. As lists, `command` and `metrics` are W&B's."""
    listed = [key for key in ("command", "metrics") if isinstance(written.get(key), list)]
    with problems.at():
        check_keys(written, (*_READ, *_FOR_THE_SERVICE, *Settings.model_fields), "", warn)
    if ignored := [key for key in written if key in _FOR_THE_SERVICE or (key == "metrics" and key in listed)]:
        warn(f"ignored, as only W&B's service uses them: {', '.join(ignored)}")
    table = {key: value for key, value in written.items() if key in Settings.model_fields and key not in listed}
    if isinstance(table.get("name"), str):
        table["name"] = table["name"].replace("/", "-")
    return table


def _objective(written: Any, warn: Warn) -> Tree:
    metric = as_table(written, "name: val_loss")
    check_keys(metric, ("name", "goal", "target", *_IMPUTING), "metric", warn)
    if not isinstance(metric.get("name"), str):
        raise InputError("it needs the name under which the script logs it; add one, as in name: val_loss")
    goal = metric.get("goal", "minimize")
    if goal not in ("minimize", "maximize"):
        meant = nearest(str(goal), ("minimize", "maximize"), cutoff=0.5)
        remedy = f"did you mean {meant!r}?" if meant else "write minimize or maximize"
        warn(f"metric.goal {brief(goal)} is unknown, so the metric is minimized, as W&B does; {remedy}")
        goal = "minimize"
    for key in (key for key in _IMPUTING if key in metric):
        warn(f"metric.{key} is ignored: besom's searcher has its own rules for failed and running trials")
    return {goal: metric["name"]} | ({} if metric.get("target") is None else {"stop_at": number(metric, "target")})


def _read_target(written: Tree, sweep: WandbSweep, problems: Problems) -> None:
    for key in ("program", "project", "entity"):
        if isinstance(written.get(key), dict | list):
            problems.add(key, f"it must be text, not {brief(written[key])}")
    sweep.program = str(written["program"]) if "program" in written else None
    sweep.labels = {key: str(written[key]) for key in ("project", "entity") if key in written}
    if isinstance(written.get("command"), list) and written["command"]:
        sweep.command = written["command"]
