"""`hydra/sweeper=besom`. Every Hydra application imports this as it starts, so besom is imported only on use."""

from __future__ import annotations

from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.experimental.callback import Callback
from hydra.plugins.sweeper import Sweeper
from omegaconf import flag_override

_SWEEPER = f"{__name__}.BesomSweeper"
_SETTINGS = ("direction", "n_trials", "n_jobs", "params", "dir", "on", "keys", "retry_failed", "keep_results")
_OPTUNA_SETTINGS = ("storage", "study_name", "max_failure_rate", "search_space", "custom_search_space")
_SAMPLERS = {
    "tpe": "TPESampler",
    "random": "RandomSampler",
    "cmaes": "CmaEsSampler",
    "nsgaii": "NSGAIISampler",
    "motpe": "MOTPESampler",
    "grid": "GridSampler",
    "qmc": "QMCSampler",
    "gp": "GPSampler",
}


class BesomSweeper(Sweeper):  # type: ignore[misc]
    """Runs a multirun as a besom sweep. Hydra builds it, and it reads its settings from the config."""

    def __init__(self, **settings: Any) -> None:
        pass

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        """Keep what Hydra knows of the application."""
        self.hydra_context = hydra_context
        self.config = config
        self._task_function = task_function

    def sweep(self, arguments: list[str]) -> None:
        """Run the sweep over these overrides, or one trial of it."""
        from besom.integrations.hydra import run

        run(self.config, self.hydra_context, self._task_function, arguments)


class MendSettings(Callback):  # type: ignore[misc]
    """Undoes two things that a config file may do to the settings, before Hydra builds the sweeper from them."""

    def on_multirun_start(self, config: Any, **keys: Any) -> None:
        """Files for the Optuna sweeper often repeat its `_target_`, and YAML reads the key `on` as true."""
        settings = config.hydra.sweeper
        with flag_override(settings, ["struct", "readonly"], False):
            settings._target_ = _SWEEPER
            if True in settings:
                settings.on = settings.on or settings[True]
                del settings[True]


def _register() -> None:
    store = ConfigStore.instance()
    callbacks = {"hydra": {"callbacks": {"besom": {"_target_": f"{__name__}.MendSettings"}}}}
    store.store(group="hydra/besom", name="callback", node=callbacks, package="_global_", provider="besom")
    node = {
        "defaults": ["_self_", {"sampler": None}, "/hydra/besom/callback"],
        "_target_": _SWEEPER,
        "_recursive_": False,  # a sampler is only looked at
        "sampler": {"_target_": None, "seed": None},
        **dict.fromkeys(_SETTINGS + _OPTUNA_SETTINGS),
    }
    store.store(group="hydra/sweeper", name="besom", node=node, provider="besom")
    group = "hydra/sweeper/sampler"
    known = store.repo["hydra"]["sweeper"].get("sampler", {})  # the Optuna sweeper's own, if that is installed
    for name, sampler in _SAMPLERS.items():
        if f"{name}.yaml" not in known:
            store.store(group=group, name=name, node={"_target_": f"optuna.samplers.{sampler}"}, provider="besom")


_register()
