"""`besom run --on ray`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from msgspec.structs import replace

from besom.common.errors import InputError
from besom.common.units import counted
from besom.driver.backends import Backend, Note, code_files, code_watch, payload_of
from besom.driver.prepare import Prepared
from besom.executors.machine import usable_cores
from besom.executors.protocol import Executor
from besom.executors.ray.cluster import ResourceRequest, connected
from besom.executors.snapshot import find_project
from besom.spec.settings import Resources
from besom.store.writing import FolderWriter


def _needs(resources: Resources) -> ResourceRequest:
    totals = {"CPU": resources.cpus or resources.ranks, "GPU": resources.gpus, "memory": resources.memory}
    bundle = {name: total / resources.nodes for name, total in totals.items() if total}
    # Ray takes a fraction only below 1.
    return ResourceRequest(
        resources.nodes, {name: math.ceil(share) if share > 1 else share for name, share in bundle.items()}
    )


@contextmanager
def ray_backend(prepared: Prepared, workers: int | None) -> Iterator[Backend]:
    spec, options = prepared.spec, prepared.ray
    resources, needs = spec.settings.resources, _needs(spec.settings.resources)
    # An instance of our own makes room for --workers, as a local run would, but not for a trial that is too large.
    fits = (resources.cpus or 1) <= usable_cores()
    least_cpus = (workers or 1) * needs.bundle["CPU"] if fits else 0
    with connected(options.address, least_cpus) as restored:
        from besom.executors.ray.executor import RayExecutor
        from besom.executors.ray.node import NodeConfig
        from besom.executors.ray.worker_group import WorkerSetup

        if not (capacity := needs.capacity()) and not options.autoscaling:
            raise needs.unmet()
        if not (count := workers or capacity):
            raise InputError("no node can hold a trial yet; say how many to ask for with --workers", "ray.autoscaling")
        threads = math.ceil((resources.cpus or 1) / resources.ranks)
        target, variables = replace(prepared.target, payload=None), restored | spec.settings.env
        kit = NodeConfig(target, payload_of(prepared), str(spec.workdir), str(prepared.folder.root), threads, variables)

        def executor(writer: FolderWriter, note: Note) -> closing[Executor]:
            project = partial(find_project, spec.workdir, code_files(prepared))
            supplies = WorkerSetup(kit, project, options.shared_disk, note)
            return closing(RayExecutor(needs, supplies, count, options.autoscaling))

        yield Backend(f"{counted(count, 'worker')} on Ray", code_watch(prepared, frozen=False).current, executor)
