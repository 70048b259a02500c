"""Jobs that an earlier release submitted start under this one."""

import subprocess

import pytest

import besom
from queued import queued_project
from support import wait_until

pytestmark = pytest.mark.clusters


def start_held_jobs(slurm):
    """The sweeps ask to begin in an hour, which kept their jobs in the queue. Returns whether none is left."""
    for job in slurm.jobs(states="PENDING"):
        subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], capture_output=True)
    return not slurm.jobs()


@pytest.mark.parametrize(("name", "trials"), [("grid", 2), ("search", 3), ("wandb", 2)])
def test_a_job_that_was_queued_before_the_upgrade_runs_its_sweep(slurm, offline, name, trials):
    with queued_project() as root:
        (script,) = root.glob(f"sweeps/{name}/slurm/**/*_submission.sh")
        slurm.call("sbatch", "--begin=now", f"--chdir={root}", script)
        wait_until(lambda: start_held_jobs(slurm))
        states = [trial.state for trial in besom.load(root / "sweeps" / name).trials]
        logs = "\n".join(log.read_text() for log in root.rglob("*.log"))
    assert len(states) == trials, logs
    assert "done" in states and set(states) <= {"done", "stopped"}, logs
