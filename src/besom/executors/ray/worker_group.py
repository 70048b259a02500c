"""The driver's end of one slot: an actor on each of a trial's nodes."""

from __future__ import annotations

import io
import os
import tarfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import ray
from msgspec.structs import replace
from ray.exceptions import RayError
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from besom.common.errors import BesomError
from besom.executors.ray import mirroring
from besom.executors.ray.cluster import ResourceRequest
from besom.executors.ray.node import Node, NodeConfig
from besom.executors.snapshot import Project, ProjectTooLargeError
from besom.runner.ranks import rank_job
from besom.state.attempts import Job
from besom.store.attempt_files import control_path

_CLOSING_SECONDS = 5.0


class WorkerSetup:
    """What crews are equipped from. The project is packed once, when a node first turns out not to see it."""

    def __init__(
        self, kit: NodeConfig, project: Callable[[], Project], shared: bool | None, note: Callable[[str], None]
    ):
        self.kit, self.shared, self.root = ray.put(kit), shared, Path(kit.sweep_dir)
        self.actor = ray.remote(Node)
        self._project, self._note = project, note
        self._packed: tuple[str, Any] | None = None
        self._lock = threading.Lock()

    def witness(self) -> tuple[str, bytes]:
        """A file that only this folder has, and not an old copy of it."""
        lease = max((self.root / "journal").glob("*.lease"))
        return str(lease), lease.read_bytes()

    def code(self) -> tuple[str, Any]:
        with self._lock:
            if self._packed is None:
                try:
                    self._packed = self._pack(self._project())
                except ProjectTooLargeError as error:
                    raise BesomError(
                        f"the code cannot be sent to Ray's nodes: {error}; move it to a folder of its own"
                    ) from None
            return self._packed

    def _pack(self, project: Project) -> tuple[str, Any]:
        files = list(project.files)
        try:
            project.check_size(files)
        except ProjectTooLargeError as error:
            self._note(f"warning: only source files go to Ray's nodes, and no data: {error}")
            project.check_size(files := project.sources)
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w", dereference=True) as archive:
            for file in files:
                archive.add(project.top / file, str(file))
        return str(project.top), ray.put(data.getvalue())


class WorkerGroup:
    """Its methods raise RayError once a node is lost."""

    def __init__(self, needs: ResourceRequest, supplies: WorkerSetup) -> None:
        self._supplies, self._root, bundle = supplies, supplies.root, needs.bundle
        self._group = placement_group([bundle] * needs.nodes, "STRICT_SPREAD") if needs.nodes > 1 else None
        self._nodes = [
            supplies.actor.options(
                num_cpus=bundle["CPU"],
                num_gpus=bundle.get("GPU", 0),
                memory=bundle.get("memory"),
                max_concurrency=4,  # orders come in while a pull waits
                scheduling_strategy=self._group and PlacementGroupSchedulingStrategy(self._group, index),
            ).remote(supplies.kit)
            for index in range(needs.nodes)
        ]
        self._surveys = [node.survey.remote(*supplies.witness()) for node in self._nodes]
        self._mirrored, self._host = False, ""

    def arrive(self, seconds: float) -> bool:
        """Wait for Ray to find room. Returns whether it is ready for attempts."""
        if ray.wait(self._surveys, num_returns=len(self._surveys), timeout=seconds)[1]:
            return False
        sees, hosts = zip(*ray.get(self._surveys), strict=True)
        shared = all(sees) if self._supplies.shared is None else self._supplies.shared
        self._mirrored, self._host = not shared, hosts[0]
        code = self._supplies.code() if self._mirrored else (None, None)
        ray.get([node.equip.remote(*code) for node in self._nodes])
        return True

    def run(self, job: Job, stirred: Callable[[], None]) -> None:
        """Returns when the attempt is over on every node, and all its files are here."""
        if self._mirrored:
            try:
                os.makedirs(os.path.dirname(job.file), exist_ok=True)
                Path(job.file).touch(exist_ok=False)
            except FileExistsError:
                return
            self._send_files(job)
        ray.get([node.begin.remote(part) for node, part in zip(self._nodes, self._parts(job), strict=True)])
        self.pass_on_orders(job)
        pulls = {node.pull.remote(): node for node in self._nodes}
        while pulls:
            (answer,), _ = ray.wait(list(pulls))
            node, (pieces, done) = pulls.pop(answer), ray.get(answer)
            for piece in pieces:
                mirroring.apply(self._root, piece)
            if records := [piece for piece in pieces if piece.path.startswith("attempts/")]:
                ray.get([other.put.remote(records) for other in self._nodes if other is not node])
            if not done:
                pulls[node.pull.remote()] = node
                stirred()

    def pass_on_orders(self, job: Job) -> None:
        with suppress(FileNotFoundError):
            orders = Path(control_path(job.file)).read_bytes()
            for node in self._nodes:
                node.hear.remote(job.file, orders)

    def disband(self, arrived: bool) -> None:
        with suppress(RayError):
            if arrived:
                ray.wait(
                    [node.close.remote() for node in self._nodes],
                    num_returns=len(self._nodes),
                    timeout=_CLOSING_SECONDS,
                )
            for node in self._nodes:
                ray.kill(node)
            if self._group:
                remove_placement_group(self._group)

    def _send_files(self, job: Job) -> None:
        pieces = mirroring.copies(self._root, mirroring.outputs_of(Path(job.dir)))
        if job.checkpoint:
            pieces = chain(pieces, mirroring.tree(Path(job.checkpoint), Path(job.checkpoint).relative_to(self._root)))
        while some := mirroring.batch(pieces):
            ray.get([node.put.remote(some) for node in self._nodes])

    def _parts(self, job: Job) -> Iterator[Job]:
        if job.process_group is None:
            yield job
            return
        per_node = job.process_group.per_node
        yield replace(job, process_group=replace(job.process_group, host=self._host, forks=per_node - 1))
        yield from (rank_job(job, rank, per_node - 1) for rank in range(per_node, job.process_group.size, per_node))
