"""`besom run --on ray`."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from besom.common.units import counted
from besom.executors.backend import Backend, Note, Placement
from besom.executors.gpus import CUDA, HIP, ROCR
from besom.executors.limits import usable_cores
from besom.executors.protocol import Executor
from besom.executors.ray.connection import connected
from besom.executors.ray.node_actor import NodeConfig
from besom.executors.ray.options import RayOptions
from besom.executors.ray.resources import ResourceRequest
from besom.executors.snapshot import find_project
from besom.executors.workload import Workload


class RayBackend(Backend):
    """Runs trials on a Ray cluster, or else on an instance of Ray that it starts on this machine."""

    options: RayOptions

    def check(self, workload: Workload) -> Placement:
        """Connect to Ray, and see how many trials its nodes hold."""
        self._request = ResourceRequest.of(workload.resources)
        # An instance of our own makes room for --workers, as a local run would, but not for a trial that is too large.
        fits = (workload.resources.cpus or 1) <= usable_cores()
        least_cpus = (workload.workers or 1) * self._request.bundle["CPU"] if fits else 0
        self._restored_variables = self.exit_stack.enter_context(connected(self.options.address, least_cpus))

        capacity = self._request.capacity()
        if not capacity and not self.options.autoscaling:
            raise self._request.unmet()
        summary = f"{counted(workload.workers or capacity, 'worker')} on Ray"
        if self.options.autoscaling and not workload.workers:
            summary += ", and more as nodes start"
        return Placement(summary=summary)

    def open_executor(self, workload: Workload, epoch: int, note: Note) -> Executor:
        """Return an executor that starts actors as attempts need them."""
        # These import Ray, which a plan does without.
        from besom.executors.ray.executor import RayExecutor
        from besom.executors.ray.worker_setup import WorkerSetup

        variables = {**self._restored_variables, **workload.env}
        if workload.resources.gpus:  # a list that is meant for a local run would undo Ray's choice
            variables = {name: value for name, value in variables.items() if name not in (CUDA, HIP, ROCR)}
        config = NodeConfig(
            target=replace(workload.target, payload=None),
            payload=workload.read_payload(),
            cwd=str(workload.workdir),
            sweep_dir=str(workload.sweep_dir),
            threads=workload.resources.threads_per_rank,
            variables=variables,
            hides_gpus=workload.resources.gpus == 0,
        )
        setup = WorkerSetup(
            config=config,
            find_project=partial(find_project, workload.workdir, workload.code_files),
            shared_disk=self.options.shared_disk,
            note=note,
        )
        return RayExecutor(
            request=self._request,
            setup=setup,
            workers=workload.workers,
            autoscaling=self.options.autoscaling,
            note=note,
        )
