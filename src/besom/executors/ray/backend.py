"""`besom run --on ray`."""

from __future__ import annotations

import math
from functools import partial

from msgspec.structs import replace

from besom.common.errors import InputError
from besom.common.units import counted
from besom.executors.backend import Backend, Note, Placement
from besom.executors.limits import usable_cores
from besom.executors.protocol import Executor
from besom.executors.ray.cluster import ResourceRequest, connected
from besom.executors.ray.node import NodeConfig
from besom.executors.ray.options import RayOptions
from besom.executors.snapshot import find_project
from besom.executors.workload import TrialResources, Workload


class RayBackend(Backend):
    """Runs trials on a Ray cluster, or else on an instance of Ray that it starts on this machine."""

    options: RayOptions

    def check(self, workload: Workload) -> Placement:
        """Connect to Ray, and see how many trials its nodes hold."""
        self._request = _resource_request(workload.resources)
        # An instance of our own makes room for --workers, as a local run would, but not for a trial that is too large.
        fits = (workload.resources.cpus or 1) <= usable_cores()
        least_cpus = (workload.workers or 1) * self._request.bundle["CPU"] if fits else 0
        self._restored_variables = self.exit_stack.enter_context(connected(self.options.address, least_cpus))

        capacity = self._request.capacity()
        if not capacity and not self.options.autoscaling:
            raise self._request.unmet()
        self._workers = workload.workers or capacity
        if not self._workers:
            raise InputError("no node can hold a trial yet; say how many to ask for with --workers", "ray.autoscaling")
        return Placement(summary=f"{counted(self._workers, 'worker')} on Ray")

    def open_executor(self, workload: Workload, epoch: int, note: Note) -> Executor:
        """Return an executor that starts actors as attempts need them."""
        # These import Ray, which a plan does without.
        from besom.executors.ray.executor import RayExecutor
        from besom.executors.ray.worker_group import WorkerSetup

        config = NodeConfig(
            target=replace(workload.target, payload=None),
            payload=workload.read_payload(),
            cwd=str(workload.workdir),
            sweep_dir=str(workload.sweep_dir),
            threads=workload.resources.threads_per_rank,
            variables={**self._restored_variables, **workload.env},
        )
        project = partial(find_project, workload.workdir, workload.code_files)
        setup = WorkerSetup(config, project, self.options.shared_disk, note)
        return RayExecutor(self._request, setup, self._workers, self.options.autoscaling)


def _resource_request(resources: TrialResources) -> ResourceRequest:
    totals = {"CPU": resources.cpus or resources.ranks, "GPU": resources.gpus, "memory": resources.memory}
    shares = {name: total / resources.nodes for name, total in totals.items() if total}
    # Ray takes a fraction only below 1.
    bundle = {name: math.ceil(share) if share > 1 else share for name, share in shares.items()}
    return ResourceRequest(resources.nodes, bundle)
