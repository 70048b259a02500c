"""The actor that holds a slot's resources on one node, and runs attempts there."""

from __future__ import annotations

import io
import os
import shutil
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from besom.executors.environment import trial_environment
from besom.executors.gpus import hiding_variables
from besom.executors.node_runner import NodeRunner
from besom.executors.ray import mirroring
from besom.executors.ray.mirroring import Chunk, Outbox
from besom.runner.channel import Target
from besom.runner.loading import in_copy
from besom.runner.ranks import rank_job
from besom.state.attempts import Job
from besom.store.attempt_files import control_path

_PULL_SECONDS = 1.0  # the longest that a pull waits for something new
_POLL_SECONDS = 0.1
_RANKS_POLL_SECONDS = 0.005  # other nodes wait for each of rank 0's decisions


@dataclass(frozen=True, kw_only=True)
class NodeConfig:
    """What every node needs, in the driver's paths.

    Attributes:
        target: What trials run.
        payload: The pickled function and objects, if the target has any.
        cwd: The folder in which trials start.
        sweep_dir: The sweep's folder.
        threads: The cap on each process's thread pools.
        variables: The trials' own environment variables.
        hides_gpus: Whether trials must see no GPU. Ray leaves them visible to an actor that asks for none.
    """

    target: Target
    payload: bytes | None
    cwd: str
    sweep_dir: str
    threads: int
    variables: dict[str, str]
    hides_gpus: bool


class NodeActor:
    """Runs attempts in the driver's folders if this node sees them, and else in a scratch folder that is mirrored."""

    def __init__(self, config: NodeConfig) -> None:
        self._config = config
        self._root = Path(config.sweep_dir)
        self._project_and_copy: tuple[str, str] | None = None
        self._outbox: Outbox | None = None
        self._unsent: Iterator[Chunk] = iter(())
        self._control_lock = threading.Lock()
        self._has_ended = False

    def probe(self, marker_file: str, content: bytes) -> tuple[bool, str]:
        """Return whether this node sees the driver's folders, and its address."""
        from ray.util import get_node_ip_address

        sees_sweep = os.path.isfile(marker_file) and Path(marker_file).read_bytes() == content
        return sees_sweep and os.path.isdir(self._config.cwd), get_node_ip_address()

    def prepare(self, top: str | None, archive: bytes | None) -> None:
        """Start importing the target.

        Args:
            top: The project's folder on the driver, if this node is to work in a scratch folder.
            archive: In that case, a tar archive of the project.
        """
        config = self._config
        self._scratch = Path(tempfile.mkdtemp(prefix="besom-")).resolve()
        target = replace(config.target)
        cwd = config.cwd
        if top and archive:
            cwd = self._unpack(top, archive)
            target.copy = self._project_and_copy
        if config.payload is not None:
            (self._scratch / "function").write_bytes(config.payload)
            target.payload = os.open(self._scratch / "function", os.O_RDONLY)
        environment = trial_environment(str(self._root), config.threads, config.variables)
        if config.hides_gpus:
            environment |= dict.fromkeys(hiding_variables(environment), "")
        self._node_runner = NodeRunner(target, cwd, environment)

    def put(self, chunks: list[Chunk]) -> None:
        """Write files of the sweep's folder into the scratch folder."""
        for chunk in chunks:
            mirroring.apply(self._root, chunk)

    def begin(self, job: Job) -> None:
        """Start an attempt, which ends if this actor does."""
        if self._project_and_copy:
            job = self._job_in_scratch(job)
            forks = job.process_group.forks if job.process_group else 0
            jobs = [job, *(rank_job(job, rank) for rank in range(job.rank + 1, job.rank + 1 + forks))]
            self._outbox = Outbox(
                root=self._root,
                trial_dir=Path(job.dir),
                records=[Path(each.file) for each in jobs],
                logs=[Path(each.log) for each in jobs],
            )
        self._job = replace(job, tethered=True)
        self._has_ended = False
        self._node_runner.begin(self._job)

    def receive_control(self, attempt_file: str, messages: bytes) -> None:
        """Take all of an attempt's control messages so far, since calls may overtake one another."""
        if self._project_and_copy:
            path = Path(control_path(self._in_scratch(attempt_file)))
            path.parent.mkdir(parents=True, exist_ok=True)
            with self._control_lock, path.open("ab") as file:
                file.write(messages[file.tell() :])
        self._node_runner.wake()

    def pull(self) -> tuple[list[Chunk], bool]:
        """Return what is new, and whether the attempt is over and all of it has been sent."""
        if self._outbox is None:
            return [], self._node_runner.wait(_PULL_SECONDS) is not None
        deadline = time.monotonic() + _PULL_SECONDS
        chunks = mirroring.next_batch(self._unsent)
        while not chunks and not self._has_ended and time.monotonic() < deadline:
            for folder in self._outbox.sent_checkpoints():
                shutil.rmtree(folder)
            seconds = _RANKS_POLL_SECONDS if self._job.process_group else _POLL_SECONDS
            self._has_ended = self._node_runner.wait(seconds) is not None
            self._unsent = self._outbox.changes(last=self._has_ended)
            chunks = mirroring.next_batch(self._unsent)
        is_over = self._has_ended and not chunks
        if is_over:
            shutil.rmtree(self._root / "trials", ignore_errors=True)
        return chunks, is_over

    def close(self) -> None:
        """End a running attempt, and delete the scratch folder. Only an actor that is prepared needs it."""
        self._node_runner.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _unpack(self, top: str, archive: bytes) -> str:
        """Make the scratch folder stand for the project and the sweep's folder. Return where trials start in it."""
        copy = self._scratch / "code"
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extraction_filter = getattr(tarfile, "data_filter", None)
            files.extractall(copy)
        self._project_and_copy = (top, str(copy))
        self._root = self._scratch / "sweep"
        self._root.mkdir()
        cwd = copy / os.path.relpath(os.path.realpath(self._config.cwd), top)
        cwd.mkdir(parents=True, exist_ok=True)
        return str(cwd)

    def _in_scratch(self, text: str) -> str:
        return text.replace(self._config.sweep_dir, str(self._root))

    def _job_in_scratch(self, job: Job) -> Job:
        assert self._project_and_copy
        job = replace(job, sweep_dir=str(self._root), dir=self._in_scratch(job.dir), file=self._in_scratch(job.file))
        if job.checkpoint:
            job.checkpoint = self._in_scratch(job.checkpoint)
        if job.command:
            job.command = [in_copy(self._in_scratch(word), *self._project_and_copy) for word in job.command]
        if job.process_group:
            job.process_group = replace(job.process_group, lead=self._in_scratch(job.process_group.lead))
        return job
