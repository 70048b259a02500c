"""What a local run finds of the machine's GPUs, cores and memory."""

import os
import subprocess
import sys

import pytest

from besom.executors import gpus, limits
from besom.executors.local import slots
from besom.executors.workload import TrialResources
from support import wait_until

CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
WHOLE = "GPU {0}: NVIDIA A100-SXM4-40GB (UUID: GPU-{0})\n"
INSTANCE = "  MIG 1g.5gb      Device  {0}: (UUID: MIG-{0})\n"


def divide(environment=(), workers=None, **needs):
    resources = {"cpus": None, "gpus": None, "memory": None, "nodes": 1, "ranks": 1, "timeout": None} | needs
    return slots.divide_into_slots(workers, TrialResources(**resources), dict(environment))


def variables_of_each_slot(environment, **needs):
    division = divide(environment, **needs)
    return [environment | dict.fromkeys(division.device_variables, devices) for devices in division.devices]


def seen_on_amd(environment):
    """Which of eight GPUs a process gets, by ROCm's page on GPU isolation."""
    devices = list(range(8))
    for selection in (environment.get(ROCR), environment.get(HIP, environment.get(CUDA))):
        if selection is not None:
            devices = [devices[int(index)] for index in selection.split(",") if index]
    return devices


@pytest.fixture
def nvidia_smi(project, monkeypatch):
    def prints(listing):
        project.write("bin/nvidia-smi", f"#!/bin/sh\nprintf '%s' '{listing}'").chmod(0o755)
        monkeypatch.setenv("PATH", f"{project.root / 'bin'}:{os.environ['PATH']}")

    return prints


@pytest.mark.parametrize(
    "environment",
    [
        {HIP: "4,6"},
        {ROCR: "4,6"},
        {CUDA: "4,6"},
        {HIP: "4,6", CUDA: "4,6"},
        {ROCR: "3,4,6", HIP: "1,2"},
        {ROCR: "4,6", CUDA: "0,1"},
    ],
)
def test_each_trial_gets_its_own_amd_gpu_and_zero_hides_them(environment):
    assert [seen_on_amd(each) for each in variables_of_each_slot(environment, gpus=1)] == [[4], [6]]
    assert [seen_on_amd(each) for each in variables_of_each_slot(environment, gpus=0, workers=1)] == [[]]


def test_slurms_variables_on_an_nvidia_node_are_divided_by_cudas():
    assert [each[CUDA] for each in variables_of_each_slot({CUDA: "4,6", ROCR: "4,6"}, gpus=1)] == ["4", "6"]


def test_a_trial_has_its_amd_gpu_when_it_is_imported(project, monkeypatch):
    monkeypatch.setenv(ROCR, "4,6")
    project.code(f"SEEN = os.environ['{ROCR}'], os.environ.get('{CUDA}')\ndef train(config): note(SEEN)")
    project.sweep("reps = 2\nresources.gpus = 1")
    project.run(workers=2)
    assert sorted(project.calls()) == [["4", None], ["6", None]]


def test_nvidias_gpus_are_found_when_none_are_listed(nvidia_smi):
    nvidia_smi(WHOLE.format(0) + WHOLE.format(1))
    assert divide(gpus=1).devices == ["0", "1"]


def test_each_mig_instance_is_a_gpu(nvidia_smi):
    nvidia_smi(WHOLE.format(0) + "".join(map(INSTANCE.format, range(7))) + WHOLE.format(1))
    assert divide(gpus=1).devices == [*(f"MIG-{index}" for index in range(7)), "GPU-1"]
    assert not divide(gpus=1).notes
    assert "several MIG instances" in divide(gpus=2).notes[0]


def test_amds_gpus_are_found_when_none_are_listed(nvidia_smi, project, monkeypatch):
    nvidia_smi("")
    for node, simds in enumerate([0, 304, 304]):
        project.write(f"nodes/{node}/properties", f"cpu_cores_count {0 if simds else 64}\nsimd_count {simds}\n")
    monkeypatch.setattr(gpus, "AMD_TOPOLOGY", project.root / "nodes")
    assert [seen_on_amd(each) for each in variables_of_each_slot({}, gpus=1)] == [[0], [1]]


@pytest.mark.parametrize(
    ("workers", "cpus", "memory", "count", "threads"),
    [(None, None, None, 16, 1), (None, 4, None, 4, 4), (None, None, 20 << 30, 3, 5), (2, None, None, 2, 8)],
)
def test_workers_default_to_what_fits(monkeypatch, workers, cpus, memory, count, threads):
    monkeypatch.setattr(slots, "usable_cores", lambda: 16)
    monkeypatch.setattr(slots, "usable_memory", lambda: 64 << 30)
    division = divide(workers=workers, cpus=cpus, memory=memory)
    assert (len(division.devices), division.threads) == (count, threads)


VERSION_1 = {
    "own": "4:memory:/slurm/job_7/step_0\n2:cpu,cpuacct:/slurm/job_7/step_0\n0::/\n",
    "memory/slurm/job_7/memory.limit_in_bytes": "1048576\n",
    "memory/slurm/job_7/step_0/memory.limit_in_bytes": "9223372036854771712\n",
    "cpu/slurm/job_7/cpu.cfs_quota_us": "250000\n",
    "cpu/slurm/job_7/cpu.cfs_period_us": "100000\n",
    "cpu/slurm/job_7/step_0/cpu.cfs_quota_us": "-1\n",
    "cpu/slurm/job_7/step_0/cpu.cfs_period_us": "100000\n",
}
VERSION_2 = {
    "own": "0::/slurm/job_7/step_0\n",
    "slurm/job_7/memory.max": "1048576\n",
    "slurm/job_7/cpu.max": "250000 100000\n",
    "slurm/job_7/step_0/memory.max": "max\n",
    "slurm/job_7/step_0/cpu.max": "max 100000\n",
    "slurm/job_8/memory.max": "4096\n",
}
CONTAINER = {"own": "0::/\n", "memory.max": "1048576\n", "cpu.max": "250000 100000\n"}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2, CONTAINER])
def test_the_limits_of_the_cgroups_around_the_process_hold(project, monkeypatch, files):
    for name, text in files.items():
        project.write(f"cgroup/{name}", text)
    monkeypatch.setattr(limits, "CGROUP_ROOT", project.root / "cgroup")
    monkeypatch.setattr(limits, "OWN_CGROUPS", project.root / "cgroup/own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    assert (limits.usable_cores(), limits.usable_memory()) == (3, 1 << 20)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has affinities")
def test_the_affinity_holds(project):
    project.sweep("reps = 4", "command = 'true'")
    pinned = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    assert "1 on this machine" in subprocess.check_output(
        [*pinned, sys.executable, "-m", "besom", "plan", "sweep.toml"], text=True
    )


@pytest.mark.parametrize("target", ["function = 'train.py:train'", "command = 'python train.py'"])
def test_each_attempt_has_a_port_of_its_own_for_torchrun(project, target):
    project.code("""
        import socket
        def train(config):
            with socket.create_server(("", int(os.environ["PET_MASTER_PORT"]))):
                note(1)
                wait_for("go")
        if __name__ == "__main__":
            train({})
    """)
    project.sweep("reps = 2", target)
    run = project.start("run", "sweep.toml", "--workers", 2)
    wait_until(lambda: len(project.calls()) == 2)
    project.touch("go")
    assert run.wait() == 0
