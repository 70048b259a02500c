"""Real Slurm and real Ray, started once for each pytest process."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import REPOSITORY, wait_until

SANDBOX = REPOSITORY / "tests" / "tools" / "slurm-sandbox"
# Spare workers, which Ray would start for each driver, and its statistics cost a third of a test's CPU time.
LEAN_RAY = {
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
}


class Slurm:
    def __init__(self, folder):
        self.folder = Path(folder)

    def call(self, *command):
        return subprocess.check_output(list(map(str, command)), text=True).strip()

    def jobs(self, field="%i", states="PENDING,RUNNING,COMPLETING"):
        return self.call("squeue", "--array", "--noheader", f"--format={field}", f"--states={states}").split()

    def history(self, fields):
        """Of every job of the test, from the accounting that besom does without."""
        text = self.call(
            "sacct", "--allocations", "--duplicates", "--noheader", "--parsable2", f"--format=WorkDir,{fields}"
        )
        return [line.split("|")[1:] for line in text.splitlines() if line.startswith(f"{Path.cwd()}|")]

    def wait_until_idle(self):
        wait_until(lambda: not self.jobs())

    def restore_nodes(self):
        """Resume the drained nodes, and say whether both take jobs. A resumed one does only once it has answered."""
        if drained := self.call("sinfo", "--noheader", "--partition=low", "--states=drain", "--format=%N"):
            self.call("scontrol", "update", f"nodename={drained}", "state=resume")
        return self.call("sinfo", "--noheader", "--partition=low", "--format=%D:%t") == "2:idle"


def wrap(project, monkeypatch, name, script):
    """Put a script in front of one of Slurm's commands, which it knows as $REAL. $CALL counts its calls from 1."""
    counter = project.root / f"{name}.calls"
    head = f'#!/bin/sh\nREAL={shutil.which(name)}\necho "$*" >> {counter}\nCALL=$(wc -l < {counter})'
    project.write(f"bin/{name}", f"{head}\n{script}\n").chmod(0o755)
    if str(project.root / "bin") not in os.environ["PATH"]:
        monkeypatch.setenv("PATH", f"{project.root / 'bin'}:{os.environ['PATH']}")


@pytest.fixture(scope="session")
def sandbox():
    with tempfile.TemporaryDirectory() as folder:
        # Sandboxes that start at the same moment cannot see which ports the others are about to take.
        worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
        subprocess.run([SANDBOX, "up", folder], check=True, env=os.environ | {"FIRST_PORT": str(20000 + 100 * worker)})
        yield Slurm(folder)
        subprocess.run([SANDBOX, "down", folder], check=True)


@pytest.fixture
def slurm(sandbox, project, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(sandbox.folder / "slurm.conf"))
    monkeypatch.setenv("PATH", os.environ["PATH"] + ":/usr/sbin")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    yield sandbox
    project.close()
    sandbox.call("scancel", "--user=root")
    sandbox.wait_until_idle()
    wait_until(sandbox.restore_nodes)


@pytest.fixture(scope="session")
def offline():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "start Ray only under tests/tools/loopback-only"
    os.environ.update(LEAN_RAY)


@pytest.fixture(scope="session")
def ray_cluster(offline):
    """Two nodes, with GPUs that are only numbers."""
    from ray.cluster_utils import Cluster

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    node = {"num_cpus": 2, "num_gpus": 1, "object_store_memory": 200 << 20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    cluster.add_node(**node)
    yield cluster
    cluster.shutdown()


class Place:
    """A project that runs its sweep on one executor."""

    def __init__(self, project, on, keys="", prefix=()):
        self._project, self._on, self._keys, self._prefix = project, on, keys, prefix

    def sweep(self, text, *target):
        self._project.sweep(f"env.SHARED = '{self._project.root}'\n{self._keys}\n{text}", *target)

    def start(self, *arguments, workers=2):
        return self._project.start(
            "run", "sweep.toml", "--on", self._on, "--workers", workers, *arguments, prefix=self._prefix
        )

    def run(self, *arguments, workers=2, expect=0):
        process = self.start(*arguments, workers=workers)
        output = process.communicate()[0]
        assert process.returncode == expect, output
        return " ".join(output.split())


@pytest.fixture
def place(request, project, tmp_path_factory):
    on, _, variant = request.param.partition(" ")
    if on == "local":
        return Place(project, on)
    if on == "slurm":
        request.getfixturevalue("slurm")
        return Place(project, on, "slurm.poll = 1" + "\nreuse_workers = true" * (variant == "pool"))
    keys = f"ray.address = '{request.getfixturevalue('ray_cluster').address}'"
    if variant != "apart":
        return Place(project, on, keys)
    # besom sees the project in a folder that is empty for everyone else, Ray's nodes included.
    script = 'mount --bind . "$0" && cd "$0" && exec "$@"'
    return Place(project, on, keys, ["unshare", "--mount", "sh", "-c", script, tmp_path_factory.mktemp("apart")])
