"""The driver's end of one slot: an actor on each of a trial's nodes."""

from __future__ import annotations

import os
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

from besom.executors.ray import mirroring
from besom.executors.ray.resources import ResourceRequest
from besom.executors.ray.worker_setup import WorkerSetup
from besom.runner.ranks import rank_job
from besom.state.attempts import Job
from besom.store.attempt_files import control_path

_CLOSING_SECONDS = 5.0


class WorkerGroup:
    """The actors of one slot, which it asks Ray for at once. Its methods raise RayError once a node is lost.

    Args:
        request: What one trial takes.
        setup: What the actors are set up from.
    """

    def __init__(self, request: ResourceRequest, setup: WorkerSetup) -> None:
        self._setup = setup
        self._root = setup.sweep_dir
        self._placement = None
        if request.nodes > 1:
            self._placement = placement_group([request.bundle] * request.nodes, "STRICT_SPREAD")
        self._actors = [self._start_actor(request.bundle, index) for index in range(request.nodes)]
        self._probes: list[Any] = []
        self._is_prepared = False
        self._is_mirrored = False
        self._leader_host = ""

    def wait_until_ready(self, seconds: float) -> bool:
        """Wait for all actors to answer: at first for Ray to find them room, and later to see that they still live.

        Returns:
            Whether they have answered within so many seconds.
        """
        if not self._probes:
            self._probes = [actor.probe.remote(*self._setup.marker_file()) for actor in self._actors]
        _, unanswered = ray.wait(self._probes, num_returns=len(self._probes), timeout=seconds)
        if unanswered:
            return False
        sees_folders, hosts = zip(*ray.get(self._probes), strict=True)
        self._probes = []
        if not self._is_prepared:
            self._prepare(all(sees_folders), hosts[0])
        return True

    def run(self, job: Job, on_progress: Callable[[], None]) -> None:
        """Run an attempt, and return when it is over on every node and all its files are here."""
        if self._is_mirrored:
            try:
                os.makedirs(os.path.dirname(job.file), exist_ok=True)
                Path(job.file).touch(exist_ok=False)
            except FileExistsError:  # it has been forbidden
                return
            self._send_files(job)
        ray.get([actor.begin.remote(part) for actor, part in zip(self._actors, self._jobs_by_node(job), strict=True)])
        self.forward_control(job)
        pulls = {actor.pull.remote(): actor for actor in self._actors}
        while pulls:
            (answer,), _ = ray.wait(list(pulls))
            actor = pulls.pop(answer)
            chunks, is_over = ray.get(answer)
            for chunk in chunks:
                mirroring.apply(self._root, chunk)
            records = [chunk for chunk in chunks if chunk.path.startswith("attempts/")]
            if records:  # ranks agree through one another's report files
                ray.get([other.put.remote(records) for other in self._actors if other is not actor])
            if not is_over:
                pulls[actor.pull.remote()] = actor
                on_progress()

    def forward_control(self, job: Job) -> None:
        """Pass the attempt's control messages on to its nodes."""
        with suppress(FileNotFoundError):
            messages = Path(control_path(job.file)).read_bytes()
            for actor in self._actors:
                actor.receive_control.remote(job.file, messages)

    def close(self) -> None:
        """End the actors, and give their resources back."""
        with suppress(RayError):
            if self._is_prepared:
                closing = [actor.close.remote() for actor in self._actors]
                ray.wait(closing, num_returns=len(closing), timeout=_CLOSING_SECONDS)
            for actor in self._actors:
                ray.kill(actor)
            if self._placement:
                remove_placement_group(self._placement)

    def _start_actor(self, bundle: dict[str, float], index: int) -> Any:
        strategy = PlacementGroupSchedulingStrategy(self._placement, index) if self._placement else None
        actor_class = self._setup.actor_class.options(
            num_cpus=bundle["CPU"],
            num_gpus=bundle.get("GPU", 0),
            memory=bundle.get("memory"),
            max_concurrency=4,  # control messages come in while a pull waits
            scheduling_strategy=strategy,
        )
        return actor_class.remote(self._setup.config)

    def _prepare(self, sees_folders: bool, leader_host: str) -> None:
        shared_disk = self._setup.shared_disk
        self._is_mirrored = not (sees_folders if shared_disk is None else shared_disk)
        self._leader_host = leader_host
        top, archive = self._setup.packed_project() if self._is_mirrored else (None, None)
        ray.get([actor.prepare.remote(top, archive) for actor in self._actors])
        self._is_prepared = True

    def _send_files(self, job: Job) -> None:
        chunks = mirroring.copy_files(self._root, mirroring.outputs_of(Path(job.dir)))
        if job.checkpoint:
            checkpoint = Path(job.checkpoint)
            chunks = chain(chunks, mirroring.copy_tree(checkpoint, checkpoint.relative_to(self._root)))
        while batch := mirroring.next_batch(chunks):
            ray.get([actor.put.remote(batch) for actor in self._actors])

    def _jobs_by_node(self, job: Job) -> Iterator[Job]:
        """Yield the job of each node's first rank, which starts the node's other ranks."""
        group = job.process_group
        if group is None:
            yield job
            return
        forks = group.per_node - 1
        yield replace(job, process_group=replace(group, host=self._leader_host, forks=forks))
        for rank in range(group.per_node, group.size, group.per_node):
            yield rank_job(job, rank, forks)
