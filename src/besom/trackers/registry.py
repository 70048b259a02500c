"""The trackers that a sweep can be mirrored to, by their keys under [track]."""

from __future__ import annotations

from dataclasses import dataclass

from besom.common.registry import Plugin


@dataclass(frozen=True, kw_only=True)
class TrackerPlugin(Plugin):
    """A tracker's entry. Its class follows the `Tracker` protocol, and its options subclass `TrackerOptions`.

    Args:
        package: The package that it needs. besom has an extra of the same name.
        oldest: The oldest release of that which will do, if the tracker needs a later one than the rest of besom.
        variable_prefixes: How the names of its environment variables begin. Of the sweep's `env`, only such
            variables reach the trackers.
        wandb_sweep_warning: What to tell the user who chooses it for a sweep that is written in W&B's format.
    """

    package: str
    oldest: str | None = None
    variable_prefixes: tuple[str, ...] = ()
    wandb_sweep_warning: str | None = None


TRACKERS: dict[str, TrackerPlugin] = {
    "wandb": TrackerPlugin(
        summary="Mirror the trials to W&B.",
        implementation="besom.trackers.wandb:WandbTracker",
        options="besom.trackers.wandb:WandbTrack",
        package="wandb",
        oldest="0.19.10",  # the first that can keep several runs open
        variable_prefixes=("WANDB_",),
        wandb_sweep_warning=(
            "track.wandb adds a second run to the one that a wandb script makes; "
            "to upload the script's own as it runs, set WANDB_MODE=online instead"
        ),
    ),
    "tensorboard": TrackerPlugin(
        summary="Mirror the trials to TensorBoard.",
        implementation="besom.trackers.tensorboard:TensorboardTracker",
        options="besom.trackers.tensorboard:TensorboardTrack",
        package="tensorboard",
    ),
    "mlflow": TrackerPlugin(
        summary="Mirror the trials to MLflow.",
        implementation="besom.trackers.mlflow:MlflowTracker",
        options="besom.trackers.mlflow:MlflowTrack",
        package="mlflow",
        variable_prefixes=("MLFLOW_",),
    ),
}
