"""The settings under `hydra.sweeper`, and the keys of a sweep that they stand for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, Literal

from omegaconf import OmegaConf
from pydantic import BeforeValidator, Field

from besom.common.errors import InputError, Problems
from besom.common.options import Count, Table, read_keys

_SEARCHERS = {"RandomSampler": "random", "CmaEsSampler": "cmaes", "QMCSampler": "quasirandom"}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class Settings(Table):
    """besom's own settings, and then those that only a file for the Optuna sweeper has."""

    direction: Annotated[list[Literal["minimize", "maximize"]], BeforeValidator(_as_list)] = []
    n_trials: Count | None = None
    n_jobs: int | None = None
    params: dict[str, Any] = {}
    dir: str | None = None
    on: str = "local"
    keys: dict[str, Any] = {}
    retry_failed: bool = False
    keep_results: bool = False

    sampler: dict[str, Any] = {}
    storage: Any = None
    study_name: str | None = None
    max_failure_rate: float = Field(default=0.0, ge=0, le=1)
    search_space: dict[str, Any] = {}
    custom_search_space: str | None = None

    @property
    def sampler_name(self) -> str:
        """The class of Optuna's sampler, or "" if none is named."""
        return str(self.sampler.get("_target_") or "").rpartition(".")[2]


def read_settings(config: Any) -> Settings:
    """Return the sweeper's settings in a multirun's config.

    Raises:
        InputError: One is unknown or wrong.
    """
    table: Any = OmegaConf.to_container(config.hydra.sweeper, resolve=True)
    given = {name: value for name, value in table.items() if value is not None and not name.startswith("_")}
    problems = Problems()
    settings, _ = read_keys(Settings, given, problems, prefix="hydra.sweeper")
    problems.raise_any()
    if settings.custom_search_space:
        remedy = "write its parameters under keys.params, where `when` and `expr` can link them to the others"
        raise InputError(f"besom's space is declared in advance; {remedy}", "hydra.sweeper.custom_search_space")
    return settings


def objective_keys(settings: Settings, has_default: bool) -> dict[str, Any]:
    """Return `minimize` and `maximize` for what the task function returns, unless `keys` has either."""
    if settings.keys.get("minimize") or settings.keys.get("maximize"):
        return {}
    directions = settings.direction or (["minimize"] if has_default else [])
    keys: dict[str, list[str]] = {}
    for index, direction in enumerate(directions):
        keys.setdefault(direction, []).append(f"value_{index}" if len(directions) > 1 else "value")
    return keys


def optuna_keys(settings: Settings, note: Callable[[str], None]) -> dict[str, Any]:
    """Return the keys for those of the Optuna sweeper's settings that have one, and note the others."""
    keys: dict[str, Any] = {"name": settings.study_name, "seed": settings.sampler.get("seed")}
    name = settings.sampler_name
    if name in _SEARCHERS:
        keys["search"] = _SEARCHERS[name]
    elif name not in ("", "GridSampler") and "search" not in settings.keys:
        note(f"besom's default searcher takes the place of {name}; keys.search chooses another")
    options = [option for option, value in settings.sampler.items() if value is not None and option[0] != "_"]
    if ignored := [option for option in options if option != "seed"]:
        note(f"these options of the sampler are ignored: {', '.join(ignored)}")
    if settings.storage:
        note("storage is ignored, since the sweep's folder keeps the results")
    return {key: value for key, value in keys.items() if value is not None}
