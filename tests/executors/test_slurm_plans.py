"""The [slurm] table and the job script, which need no cluster."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from besom.executors import snapshot
from besom.executors.slurm.submitter import array_chains


def plan(project, text):
    project.sweep(text, "command = 'true {args}'")
    return project.plan("--on", "slurm", "--workers", 3)


def test_the_script_and_the_most_that_it_could_cost(project):
    found = plan(
        project,
        """
        params.a = [1, 2, 3, 4, 5]
        resources = { nodes = 2, gpus = 8, cpus = 32, memory = "64GB" }
        [slurm]
        partition = "gpu"
        time = "1h30m"
        mail_type = ["END", "FAIL"]
        exclusive = true
        max_requeues = 1
        """,
    )
    options = {line.removeprefix("#SBATCH --") for line in found["script"].splitlines() if line.startswith("#SBATCH")}
    assert options >= {"partition=gpu", "time=90", "mail-type=END,FAIL", "exclusive", "array=0-4%3", "signal=USR2@90"}
    assert options >= {"nodes=2", "ntasks-per-node=4", "gres=gpu:4", "cpus-per-task=4", "mem=32768M"}
    assert found["gpu_hours"] == 5 * 8 * 1.5 * 2
    assert "up to 60 GPU-hours" in project.besom("plan", "sweep.toml", "--on", "slurm").text


@pytest.mark.parametrize(
    ("time", "minutes"),
    [("90", 90), ("'90'", 90), ("'30:00'", 30), ("'02:00:00'", 120), ("'1-12'", 2160), ("'2d'", 2880)],
)
def test_time_is_read_as_slurm_reads_it(project, time, minutes):
    assert f"--time={minutes}\n" in plan(project, f"slurm.time = {time}")["script"]


@pytest.mark.parametrize(
    ("options", "gres", "gpus", "warns"),
    [
        ("gres = 'lscratch:50'", "gpu:2,lscratch:50", 2, False),
        ("gres = ['tmp:5', 'gpu:a100']", "tmp:5,gpu:a100:2", 2, False),
        ("gres = 'gpu:a100:2'", "gpu:a100:2", 2, False),
        ("gres = 'gpu:a100:1'", "gpu:a100:1", 1, True),
        ("gres = 'lscratch:50', gpus_per_node = 'a100:4'", "lscratch:50", 4, True),
        ("gres = 'gpu:0'", "gpu:0", 0, True),
        ("gres = 'shard:1'", "shard:1", 1, True),
        ("gres = 'tmp:5', tres_per_task = 'gres/gpu:1'", "tmp:5", 1, True),
        ("gres = 'tmp:5', tres_per_task = 'cpu=4,gres/gpu:a100=2'", "tmp:5", 2, False),
        ("tres_per_task = 'cpu=4'", "gpu:2", 2, False),
    ],
)
def test_gres_and_gpus_are_merged_and_the_plan_counts_what_is_asked_for(project, options, gres, gpus, warns):
    found = plan(project, f"resources.gpus = 2\nslurm = {{ time = 60, max_requeues = 0, {options} }}")
    assert f"--gres={gres}\n" in found["script"]
    assert (found["gpu_hours"], bool(found["warnings"])) == (gpus, warns)


@pytest.mark.parametrize(
    ("exported", "keys", "cluster"), [("a", "", "a"), ("a", "slurm.clusters = 'b'", "b"), ("a,b", "", None)]
)
def test_one_cluster_is_chosen(project, monkeypatch, exported, keys, cluster):
    monkeypatch.setenv("SLURM_CLUSTERS", exported)
    found = plan(project, keys)
    assert re.findall("--clusters=(.*)", found["script"]) == ([cluster] if cluster else [])
    assert bool(found["warnings"]) == (cluster is None)


@pytest.mark.parametrize(("gpus", "warns"), [(0.25, False), (1, True)])
def test_a_shard_agrees_only_with_a_share_of_a_gpu(project, gpus, warns):
    assert bool(plan(project, f"resources.gpus = {gpus}\nslurm.gres = 'shard:1'")["warnings"]) == warns


@pytest.mark.parametrize(("name", "shown"), [("a{a}", "as in a1"), ("{trial.name}", "by the pattern {trial.name}")])
def test_the_plan_shows_no_made_up_job_name(project, name, shown):
    project.sweep(f"params.a = 1\nslurm.job_name = '{name}'", "command = 'true {args}'")
    assert shown in project.besom("plan", "sweep.toml", "--on", "slurm").text


def test_a_short_job_gets_a_short_warning(project):
    assert "--signal=USR2@30\n" in plan(project, "slurm.time = 2")["script"]


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("slurm.partiton = 'a'", "did you mean 'partition'"),
        ("slurm.nodes = 2", "[resources]"),
        ("slurm.hold = true", "slurm.hold: "),
        ("slurm.controller.hold = true", "slurm.controller.hold: "),
        ('slurm.comment = "a\\nrm -rf x"', "one line"),
        ("slurm = { time = 1, signal_delay = 60 }", "shorten it"),
        ("slurm.clusters = 'a,b'", "not the name of one cluster"),
        ("params.rate = 1\nslurm.job_name = '{rat}'", "slurm.job_name: unknown parameter 'rat'; did you mean 'rate'"),
        ("params.rate = 0.5\nslurm.job_name = '{rate:d}'", "cannot format 0.5"),
        ("slurm.time = 'long'", "slurm.time"),
        ("slurm.controller.tim = 5", "did you mean 'time'"),
    ],
)
def test_the_table_is_checked_only_for_slurm(project, text, remedy):
    project.sweep(text, "command = 'true'")
    assert remedy in project.refusal("--on", "slurm")
    assert project.plan()["trials"] == 1


@given(st.integers(1, 500), st.none() | st.integers(1, 60), st.integers(1, 50))
def test_arrays_cover_the_trials_within_the_size_and_the_workers(total, workers, largest):
    chains = array_chains(total, workers, largest)
    sizes = [size for chain, _ in chains for size in chain]
    assert sum(sizes) == total and 1 <= min(sizes) <= max(sizes) <= largest
    assert sum(throttle or sum(chain) for chain, throttle in chains) == min(workers or total, total)


def test_a_snapshot_copies_source_links_data_and_is_bounded(project, monkeypatch):
    for name in ("train.py", "lib/a.py", "lib/weights.bin", "data/x.csv", "venv/pyvenv.cfg", "venv/b.py"):
        project.write(name, "text")
    found = snapshot.find_project(project.root, [])
    copy = snapshot.take_snapshot(found, project.root / "sweeps" / "code")
    assert {
        str(path.relative_to(copy)): path.is_symlink() for path in [*copy.iterdir(), *(copy / "lib").iterdir()]
    } == {
        **dict.fromkeys(["train.py", "lib", "lib/a.py"], False),
        **dict.fromkeys(["lib/weights.bin", "data", "venv"], True),
    }
    monkeypatch.setattr(snapshot, "MOST_BYTES", 7)
    with pytest.raises(snapshot.ProjectTooLargeError):
        snapshot.take_snapshot(found, project.root / "sweeps" / "code")
