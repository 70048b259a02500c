"""What all of a run's Ray actors are set up from."""

from __future__ import annotations

import io
import tarfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray

from besom.common.errors import BesomError
from besom.executors.backend import Note
from besom.executors.ray.node_actor import NodeActor, NodeConfig
from besom.executors.snapshot import Project, ProjectTooLargeError


class WorkerSetup:
    """Holds the actors' config and the packed project in Ray's object store.

    Args:
        config: What every node needs.
        find_project: Lists the project's files. It is called once, when a node first turns out not to see them.
        shared_disk: Whether nodes see the sweep's folder and the project, or None to find that out for each.
        note: Shows the user a line.
    """

    def __init__(
        self, config: NodeConfig, find_project: Callable[[], Project], shared_disk: bool | None, note: Note
    ) -> None:
        self.config = ray.put(config)
        self.shared_disk = shared_disk
        self.sweep_dir = Path(config.sweep_dir)
        self.actor_class = ray.remote(NodeActor)
        self._find_project = find_project
        self._note = note
        self._packed: tuple[str, Any] | None = None
        self._lock = threading.Lock()

    def marker_file(self) -> tuple[str, bytes]:
        """Return the path and content of a file that this folder has, and no old copy of it."""
        lease = max((self.sweep_dir / "journal").glob("*.lease"))
        return str(lease), lease.read_bytes()

    def packed_project(self) -> tuple[str, Any]:
        """Return the project's folder, and a reference to a tar archive of its files."""
        with self._lock:
            if self._packed is None:
                try:
                    self._packed = self._pack(self._find_project())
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
            files = project.sources
            project.check_size(files)
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w", dereference=True) as archive:
            for file in files:
                archive.add(project.top / file, str(file))
        return str(project.top), ray.put(data.getvalue())
