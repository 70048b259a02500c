"""Real torch.distributed, over gloo."""

import shutil

import pytest

import besom
from support import REPOSITORY, wait_until

ONE_TRIAL = ["task=parity", "optimizer.lr=0.01", "optimizer.warmup=0.1", "optimizer.weight_decay=0.1"]
ONE_TRIAL += ["model.dropout=0.1", "seed=1", "training.steps=60", "training.evaluate_every=1"]
# Slows the first life down until its time is up.
DAWDLING = """
                if os.environ.get("SLURM_JOB_ID") and not trial.checkpoint and step == 30:
                    while not list(Path("sweeps").glob("*/slurm/*/*/*/*.notice")):
                        time.sleep(0.1)
                besom.report("""


@pytest.fixture
def example(project):
    ignored = shutil.ignore_patterns("sweeps")
    shutil.copytree(REPOSITORY / "examples" / "multi-node-grid", project.root, dirs_exist_ok=True, ignore=ignored)


@pytest.mark.clusters
def test_the_example_hits_its_time_limit_and_ends_with_the_same_weights(project, slurm, example):
    import torch
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    assert [project.plan(f"task={task}")["trials"] for task in ("parity", "rings", "sign")] == [144, 24, 8]
    project.edit("\n                besom.report(", DAWDLING, "train.py")
    project.edit("from pathlib", "import os, time\nfrom pathlib", "train.py")
    project.edit('time = "30m"', 'time = "30m"\npoll = 1')
    run = project.start_run("--on", "slurm", *ONE_TRIAL)
    wait_until(lambda: list(project.root.glob("sweeps/*/trials/*")) and besom.load("sweep.toml").trials[0].step == 29)
    (job,) = slurm.jobs()
    assert slurm.call("squeue", "--noheader", "--Format=NumNodes:.3,NumTasks:.3").split() == ["2", "4"]
    # Cut its time to what the warning needs, so that Slurm warns it now however slowly it started.
    elapsed = int(slurm.jobs("%M")[0].partition(":")[0])
    slurm.call("scontrol", "update", f"jobid={job}", f"timelimit={elapsed + 2}")
    wait_until(lambda: job in slurm.jobs(states="PENDING"))
    slurm.call("scontrol", "update", f"jobid={job}", "timelimit=30")
    assert run.wait() == 0
    assert not any("Traceback" in log.read_text() for log in project.root.glob("sweeps/*/slurm/*/*/*/*.log"))

    project.run("--dir", "straight", *ONE_TRIAL)
    (resumed,), (straight,) = besom.load("sweep.toml").trials, besom.load("straight").trials
    assert (resumed.attempts, straight.attempts, resumed.step) == (2, 1, 60)
    assert resumed.dir.name.startswith("parity-lr0.01-warm0.1-wd0.1-drop0.1-seed1-")
    weights = [torch.load(trial.checkpoint / "state.pt")["model"] for trial in (resumed, straight)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    board = EventAccumulator(str(resumed.dir / "tensorboard")).Reload()
    assert [event.step for event in board.Scalars("accuracy")] == list(range(1, 61))


SUMMING = """
import torch

def train(config):
    trial = besom.trial()
    torch.distributed.init_process_group("gloo", trial.init_method, rank=trial.rank, world_size=trial.world_size)
    try:
        for step in range(1, 100):
            total = torch.tensor(trial.rank + 1)
            torch.distributed.all_reduce(total)
            besom.report(step=step, loss=total)
    finally:
        note([trial.rank, step])
        assert os.environ["MASTER_PORT"] == os.environ["PET_MASTER_PORT"] != "29500"
        torch.distributed.destroy_process_group()

if __name__ == "__main__":
    train(None)
"""
TORCHRUN = "command = 'torchrun --nproc-per-node {} train.py'"
ON_RAY = [pytest.mark.clusters, pytest.mark.xdist_group("ray")]


@pytest.mark.parametrize(
    ("place", "target", "nodes"),
    [
        pytest.param("local", TORCHRUN.format(2), 1, marks=pytest.mark.frameworks),
        pytest.param("slurm", TORCHRUN.format(1), 2, marks=pytest.mark.clusters),
        pytest.param("ray apart", "function = 'train.py:train'", 2, marks=ON_RAY),
    ],
    indirect=["place"],
)
def test_ranks_that_exchange_tensors_stop_at_the_same_step(project, place, target, nodes):
    project.code(SUMMING)
    place.sweep(f"minimize = 'loss'\nschedule = {{ method = 'asha', max_step = 3 }}\nresources.nodes = {nodes}", target)
    place.run(workers=1)
    assert sorted(project.calls()) == [[0, 4], [1, 4]]  # the first report past max_step
    assert [(row["step"], row["value"]) for row in project.trials("--curves")] == [(1, 3), (2, 3), (3, 3)]
