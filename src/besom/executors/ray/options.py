"""The [ray] table."""

from __future__ import annotations

from pydantic import Field

from besom.executors.options import BackendOptions


class RayOptions(BackendOptions):
    """The keys of a run on Ray."""

    address: str | None = Field(
        default=None,
        description='The cluster\'s address, such as "auto" or "head:6379". '
        "By default it is RAY_ADDRESS, or else a new instance on this machine.",
    )
    shared_disk: bool | None = Field(
        default=None,
        description="Whether nodes see the sweep's folder and the project. By default it is detected for each node.",
    )
    autoscaling: bool = Field(
        default=False,
        description="Whether the cluster has an autoscaler. besom then asks it for more nodes, and waits for them.",
    )
