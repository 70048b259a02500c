"""Ray clusters that `ray start` makes, on hosts that are namespaces of their own."""

import json
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from examples.manual import DOCS, blocks
from support import REPOSITORY, wait_until

pytestmark = [pytest.mark.clusters, pytest.mark.xdist_group("ray hosts")]

SMALL = f"--num-cpus 1 --object-store-memory {100 << 20}"
WAITING = """
def train(config):
    besom.report(step=1, loss=1, host=os.uname().nodename, save=lambda folder: (folder / "weights").write_text("w"))
    wait_for("go")
    (besom.trial().dir / "model.txt").write_text(os.getcwd())
"""


class Host:
    """Has its own network, with no route out, and its own processes, which all end with it."""

    def __init__(self, project, name, options):
        self._project = project
        isolate = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
        script = f"hostname {name} && echo ready && exec sleep infinity"
        self._process = subprocess.Popen(
            [REPOSITORY / "tests/tools/loopback-only", *options, *isolate, "sh", "-c", script], stdout=subprocess.PIPE
        )
        assert self._process.stdout.readline() == b"ready\n"
        (init,) = psutil.Process(self._process.pid).children()
        self.pid = init.pid
        self._environment = wait_until(init.environ)
        self.home = Path(self._environment["HOME"])

    def command(self, line):
        path = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
        enter = ["nsenter", f"--target={self.pid}", "--net", "--uts", "--pid", "--mount", f"--wd={self._project.root}"]
        return [*enter, "env", f"PATH={path}", *shlex.split(line, comments=True)]

    def run(self, line):
        subprocess.run(self.command(line), env=self._environment, check=True)

    def start(self, line):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(self.command(line), env=self._environment, **output)

    def close(self):
        with self._process:
            self._process.kill()


@pytest.fixture
def new_host(project, offline):
    with ExitStack() as stack:

        def start(name, *options):
            host = Host(project, name, options)
            stack.callback(host.close)
            Path("/tmp/ray").mkdir(exist_ok=True)
            host.run("mount -t tmpfs none /tmp/ray")
            return host

        yield start


def hosts_that_reported(project):
    if not (project.folder / "attempts").is_dir():
        return []
    return sorted(trial.metrics["host"] for trial in project.results().trials if trial.metrics)


@pytest.mark.newest
def test_the_guide_to_two_workstations_works_and_uses_one_that_joins_late(project, new_host, tmp_path_factory):
    lines = [line for block in blocks(DOCS / "how-to/two-workstations.md") for line in block.text.splitlines()]
    token, head, worker, sweep = (line.partition("#")[0] for line in lines if "# on the" in line)
    first, second = new_host("first", "--peers"), new_host("second", "--peers")
    subprocess.run(f"ip link add wire netns {first.pid} type veth peer wire netns {second.pid}".split(), check=True)
    for host, address in ((first, "192.168.1.10"), (second, "192.168.1.11")):
        host.run(f"ip address add {address}/24 dev wire")
        host.run("ip link set wire up")
        assert subprocess.check_output(host.command("ip route show default")) == b""
    second.run(f"mount -t tmpfs none {project.root}")
    signals = tmp_path_factory.mktemp("signals")
    project.code(WAITING)
    project.sweep(f"reps = 2\nminimize = 'loss'\ncheckpoints.every = 1\nenv.SHARED = '{signals}'")

    first.run(token)
    shutil.copytree(first.home / ".ray", second.home / ".ray")
    first.run(f"{head} {SMALL} --include-dashboard false")
    run = first.start(sweep)
    wait_until(lambda: hosts_that_reported(project) == ["first"] or run.poll() is not None)
    second.run(f"{worker} {SMALL}")
    wait_until(lambda: hosts_that_reported(project) == ["first", "second"] or run.poll() is not None)
    (signals / "go").touch()

    output = run.communicate()[0]
    assert run.returncode == 0, output
    assert "Ray's nodes now hold 2 workers" in output
    trials = {trial.metrics["host"]: trial for trial in project.results().trials}
    assert (trials["second"].checkpoint / "weights").read_text() == "w"
    assert (trials["second"].dir / "model.txt").read_text().endswith("/code")
    assert (trials["first"].dir / "model.txt").read_text() == str(project.root)


def test_rays_autoscaler_grows_a_cluster_from_nothing_while_trials_wait(project, new_host):
    small = {"resources": {"CPU": 1, "object_store_memory": 100 << 20}, "node_config": {}, "max_workers": 2}
    cluster = {
        "cluster_name": "test",
        "provider": {
            "type": "fake_multinode",  # Ray's own, which starts nodes as processes
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {"ray.head.default": {"resources": {}, "node_config": {}}, "small": small},
        "max_workers": 2,
        "upscaling_speed": 1,
        "idle_timeout_minutes": 5,
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{stage}_commands": [] for stage in ("worker_setup", "worker_start_ray")},
    }
    project.write("cluster.yaml", json.dumps(cluster))
    host = new_host("localhost")
    host.run(
        "RAY_AUTH_MODE=disabled RAY_FAKE_CLUSTER=1 AUTOSCALER_UPDATE_INTERVAL_S=1 RAY_enable_autoscaler_v2=0 "
        f"ray start --head --autoscaling-config cluster.yaml {SMALL} --num-cpus 0 --include-dashboard false"
    )
    project.code(WAITING)
    project.sweep("reps = 3\nray = { address = 'auto', autoscaling = true }")

    run = host.start("RAY_AUTH_MODE=disabled besom run sweep.toml --on ray")
    wait_until(lambda: len(hosts_that_reported(project)) == 2 or run.poll() is not None)
    project.touch("go")

    output = run.communicate()[0]
    assert run.returncode == 0, output
    assert [(trial.state, trial.attempts) for trial in project.results().trials] == [("done", 1)] * 3
