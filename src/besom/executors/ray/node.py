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
from besom.executors.node_runner import NodeRunner
from besom.executors.ray import mirroring
from besom.executors.ray.mirroring import Chunk, Outbox
from besom.runner.channel import Target
from besom.runner.loading import in_copy
from besom.runner.ranks import rank_job
from besom.state.attempts import Job
from besom.store.attempt_files import control_path

_PULL_SECONDS = 1.0  # the longest that a pull waits for news
_LOOK_SECONDS = 0.1
_RANKS_LOOK_SECONDS = 0.005  # other nodes wait for each of rank 0's verdicts


@dataclass(frozen=True)
class NodeConfig:
    """What every node needs, in the driver's paths."""

    target: Target
    payload: bytes | None
    cwd: str
    sweep_dir: str
    threads: int
    variables: dict[str, str]


class Node:
    def __init__(self, kit: NodeConfig) -> None:
        self._kit = kit
        self._scratch = Path(tempfile.mkdtemp(prefix="besom-")).resolve()
        self._root = Path(kit.sweep_dir)
        self._code: tuple[str, str] | None = None  # the project's folder, and its copy here
        self._outbox: Outbox | None = None
        self._pieces: Iterator[Chunk] = iter(())
        self._orders_lock = threading.Lock()
        self._flushed = False

    def survey(self, witness: str, content: bytes) -> tuple[bool, str]:
        """Whether this node sees the driver's folders, and its address."""
        from ray.util import get_node_ip_address

        sees = os.path.isfile(witness) and Path(witness).read_bytes() == content and os.path.isdir(self._kit.cwd)
        return sees, get_node_ip_address()

    def equip(self, top: str | None, archive: bytes | None) -> None:
        """With an archive of the project's folder `top`, work in scratch space; otherwise in the driver's folders."""
        kit, target, cwd = self._kit, replace(self._kit.target), self._kit.cwd
        if top and archive:
            copy = self._scratch / "code"
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extraction_filter = getattr(tarfile, "data_filter", None)
                files.extractall(copy)
            self._code = target.copy = (top, str(copy))
            self._root, cwd = self._scratch / "sweep", str(copy / os.path.relpath(os.path.realpath(cwd), top))
            os.makedirs(cwd, exist_ok=True)
            self._root.mkdir()
        if kit.payload is not None:
            (self._scratch / "function").write_bytes(kit.payload)
            target.payload = os.open(self._scratch / "function", os.O_RDONLY)
        self._node_runner = NodeRunner(target, cwd, trial_environment(str(self._root), kit.threads, kit.variables))

    def put(self, pieces: list[Chunk]) -> None:
        for piece in pieces:
            mirroring.apply(self._root, piece)

    def begin(self, job: Job) -> None:
        self._job = job = replace(self._moved(job) if self._code else job, tethered=True)
        self._flushed = False
        if self._code:
            forked = range(job.rank + 1, job.rank + 1 + job.process_group.forks) if job.process_group else ()
            jobs = [job, *(rank_job(job, rank) for rank in forked)]
            records, logs = [Path(each.file) for each in jobs], [Path(each.log) for each in jobs]
            self._outbox = Outbox(self._root, Path(job.dir), records, logs)
        self._node_runner.begin(job)

    def hear(self, attempt_file: str, orders: bytes) -> None:
        """Takes all of an attempt's orders so far, since calls may overtake one another."""
        if self._code:
            path = Path(control_path(self._move(attempt_file)))
            path.parent.mkdir(parents=True, exist_ok=True)
            with self._orders_lock, path.open("ab") as file:
                file.write(orders[file.tell() :])
        self._node_runner.wake()

    def pull(self) -> tuple[list[Chunk], bool]:
        """What is new, and whether the attempt is over and all of it has been sent."""
        if self._outbox is None:
            return [], self._node_runner.wait(_PULL_SECONDS) is not None
        deadline = time.monotonic() + _PULL_SECONDS
        while not (pieces := mirroring.batch(self._pieces)) and not self._flushed and time.monotonic() < deadline:
            for folder in self._outbox.spent_checkpoints():
                shutil.rmtree(folder)
            seconds = _RANKS_LOOK_SECONDS if self._job.process_group else _LOOK_SECONDS
            self._flushed = self._node_runner.wait(seconds) is not None
            self._pieces = self._outbox.changes(last=self._flushed)
        done = self._flushed and not pieces
        if done:
            shutil.rmtree(self._root / "trials", ignore_errors=True)
        return pieces, done

    def close(self) -> None:
        if hasattr(self, "_node_runner"):
            self._node_runner.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _move(self, text: str) -> str:
        return text.replace(self._kit.sweep_dir, str(self._root))

    def _moved(self, job: Job) -> Job:
        assert self._code
        job = replace(job, sweep_dir=str(self._root), dir=self._move(job.dir), file=self._move(job.file))
        job.checkpoint = job.checkpoint and self._move(job.checkpoint)
        job.command = job.command and [in_copy(self._move(word), *self._code) for word in job.command]
        job.process_group = job.process_group and replace(job.process_group, lead=self._move(job.process_group.lead))
        return job
