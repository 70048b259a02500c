"""Submitting to real Slurm: limits, refusals, detaching and the jobs' surroundings."""

import os
import sqlite3
import time
from contextlib import closing

import psutil
import pytest

import besom
from besom.engine import controller
from cluster_fixtures import wrap
from support import STEPPER, snapshot, wait_until

pytestmark = pytest.mark.clusters
QUICK = "minimize = 'loss'\nslurm.poll = 1\n"
NOTING = "def train(config): note(config['a']); return config['a']"


def test_a_grid_is_split_into_throttled_arrays_with_no_sacct_and_few_queries(project, slurm, monkeypatch):
    wrap(project, monkeypatch, "sacct", "echo sacct >> asked; exit 1")
    wrap(project, monkeypatch, "squeue", 'echo squeue >> asked; exec $REAL "$@"')
    wrap(project, monkeypatch, "sbatch", 'cat "$@" 2>/dev/null | grep array >> arrays; exec $REAL "$@"')
    project.code("def train(config): note(1); time.sleep(0.3); note(-1); return config['a']")
    project.sweep(f"minimize = 'loss'\nslurm.poll = 5\nparams.a = {list(range(25))}")
    began = time.monotonic()
    project.run("--on", "slurm", workers=5)
    assert (project.root / "asked").read_text().split().count("squeue") <= 2 + (time.monotonic() - began) / 5
    assert "sacct" not in (project.root / "asked").read_text()
    assert (project.root / "arrays").read_text().split() == ["#SBATCH", "--array=0-9%2", "#SBATCH", "--array=0-14%3"]
    calls = project.calls()
    assert max(sum(calls[:end]) for end in range(len(calls))) <= 5
    assert [(trial.score, trial.attempts) for trial in project.results().trials] == [(a, 1) for a in range(25)]


@pytest.mark.parametrize("flags", [[], ["--detach"]])
def test_a_submit_limit_means_waiting_and_no_failed_trial(project, slurm, flags):
    project.code(NOTING)
    project.sweep(f"{QUICK}slurm.account = 'tight'\nparams.a = [1, 2, 3, 4]")
    project.besom("run", "sweep.toml", "--on", "slurm", *flags)
    wait_until(lambda: project.states() == ["done"] * 4)
    assert sorted(project.calls()) == [1, 2, 3, 4]
    assert {trial.attempts for trial in project.results().trials} == {1}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("slurm.partition = 'nowhere'", "nvalid partition"),
        ("slurm.account = 'nobody'", "Invalid account"),
        ("resources.gpus = 64", "not available"),
        ("resources.nodes = 3", "Slurm refuses"),
        ("slurm.options.no-such-option = 1", "no-such-option"),
        ("slurm.clusters = 'nowhere'", "slurm.clusters: Slurm refuses the job: No cluster 'nowhere'"),
    ],
)
def test_what_slurm_could_never_run_is_bad_input(project, slurm, keys, cause):
    project.sweep(keys, "command = 'true'")
    assert cause in project.refusal("--on", "slurm")
    assert not slurm.jobs()


@pytest.mark.parametrize("flags", [[], ["--detach"]])
def test_a_job_that_would_wait_for_ever_is_withdrawn_and_fails_no_trial(project, slurm, monkeypatch, flags):
    wrap(project, monkeypatch, "sbatch", '[ "$1" = --test-only ] || exec $REAL "$@"')
    project.sweep("slurm.poll = 1\nresources.nodes = 3", "command = 'true'")
    assert "Slurm will never start the jobs (Partition" in project.run("--on", "slurm", *flags, expect=2).err
    assert (project.states(), slurm.jobs()) == (["queued"], [])


def test_a_failing_setup_line_fails_the_trial_by_name(project, slurm):
    project.sweep("slurm.setup = ['# a comment', 'export A=1', 'module load cuda/99']", "command = 'true'")
    assert "the setup line `module load cuda/99` failed" in project.run("--on", "slurm", expect=1).text
    assert "module: command not found" in project.besom("logs", "sweep.toml").out


def test_a_setup_line_that_ends_the_shell_fails_the_trial_by_name(project, slurm):
    project.sweep("slurm.setup = ['set -euo pipefail', 'A=$NOT_SET_ANYWHERE']", "command = 'true'")
    assert "the setup line `A=$NOT_SET_ANYWHERE` failed" in project.run("--on", "slurm", expect=1).text


def test_resources_and_variables_reach_the_job_and_no_value_is_written_down(project, slurm, monkeypatch):
    for name, value in {
        "JAX_PLATFORMS": "cpu",
        "KEPT": "k",
        "MODE": "login",
        "SLURM_MEM_PER_CPU": "99999",
        "SBATCH_MEM_PER_NODE": "7",
    }.items():
        monkeypatch.setenv(name, value)
    names = ["JAX_PLATFORMS", "KEPT", "MODE", "SET_UP", "SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS", "SLURM_MEM_PER_NODE"]

    def train(config):
        gpus = os.environ["CUDA_VISIBLE_DEVICES"].count(",") + 1
        return {"seen": [*map(os.environ.get, names), gpus, os.environ["TOKEN"][::-1]]}

    keys = {"slurm": {"unset": "JAX_PLATFORMS", "env": {"MODE": "job"}, "setup": "export SET_UP=yes"}}
    keys |= {"env": {"TOKEN": "s3cret"}, "resources": {"cpus": 3, "gpus": 2, "memory": "1GB"}}
    results = besom.Sweep(train, **keys).run(on="slurm")
    assert results.trials[0].metrics["seen"] == [None, "k", "job", "yes", "3", "3", "1024", 2, "terc3s"]
    # The copy of the code may hold this very file.
    written = {path: content for path, content in snapshot(results.dir).items() if "code" not in path.parts}
    assert not any(b"s3cret" in content or path.suffix == ".pickle" for path, content in written.items())


def test_a_detached_fixed_sweep_needs_no_controller_even_to_retry_and_prune(project, slurm):
    project.code(STEPPER.replace("        loss =", "        assert trial.checkpoint or step < 7\n        loss ="))
    project.sweep(f"{QUICK}retries = 1\ncheckpoints.every = 2\nparams = {{ x = [1, 2, 3], wait = 2 }}")
    assert project.start_run("--on", "slurm", "--detach").wait() == 0
    wait_until(lambda: project.states() == ["queued", "running", "running"])
    assert set(slurm.jobs("%j")) == {"besom-sweep"}
    assert "2 running" in project.besom("status", "sweep.toml").text.partition("Slurm jobs:")[2]
    project.touch("go")
    slurm.wait_until_idle()
    assert [(trial.state, trial.attempts) for trial in project.results().trials] == [("done", 2)] * 3
    assert project.steps_run() == [[*range(1, 8), *range(7, 11)]] * 3
    assert len(list(project.folder.glob("trials/*/*/checkpoints/*"))) == 3
    with closing(sqlite3.connect(project.folder / "results.db")) as database:
        assert database.execute("SELECT state, attempts FROM results").fetchall() == [("done", 2)] * 3
    assert (project.folder / "report.html").read_text().count('"state":"done"') == 3
    project.run()
    assert len(project.calls()) == 33
    assert [row["step"] for row in project.trials("--curves")] == list(range(1, 11)) * 3


def test_a_detached_adaptive_sweep_has_a_controller_that_renews_itself_and_opens_no_port(project, slurm):
    project.code(STEPPER)
    keys = "samples = 5\nschedule = { method = 'asha', min_step = 3, max_step = 10 }\nreuse_workers = true"
    project.sweep(f"{QUICK}{keys}\nparams = {{ x = {{ min = 0.0, max = 1.0 }}, wait = 2 }}")
    assert project.start_run("--on", "slurm", "--detach").wait() == 0
    project.write("train.py", "raise SystemExit('edited')")
    wait_until(lambda: project.states() == ["running"] * 2)
    job = dict(zip(slurm.jobs("%j"), slurm.jobs(), strict=True))["besom-sweep-controller"]
    pid = project.besom("status", "sweep.toml", "--json").json()["controller"]["pid"]
    for process in [psutil.Process(pid), *project.processes()]:
        assert not process.net_connections("inet")
    slurm.call("scancel", "--signal=USR2", job)
    wait_until(lambda: job in slurm.jobs(states="PENDING"))
    project.touch("go")
    slurm.wait_until_idle()
    assert len(project.states()) == 5 and set(project.states()) == {"done", "stopped"}
    assert all(steps == list(range(1, len(steps) + 1)) for steps in project.steps_run())
    with closing(sqlite3.connect(project.folder / "results.db")) as database:
        assert database.execute("SELECT count(*) FROM results").fetchone() == (5,)


@pytest.mark.parametrize("keys", ["", "stop_at = -1"], ids=["fixed", "with a controller"])
def test_cancel_from_another_shell_empties_the_queue_resumably(project, slurm, keys):
    project.code("def train(config): note(config['a']); wait_for('go'); return 1")
    project.sweep(f"{QUICK}{keys}\nparams.a = [1, 2, 3]")
    project.run("--on", "slurm", "--detach", workers=1)
    wait_until(project.calls)
    assert "Stopped" in project.besom("cancel", "sweep.toml").out
    slurm.wait_until_idle()
    assert (set(project.states()), project.calls()) == ({"queued"}, [1])
    project.touch("go")
    project.run()
    assert project.states() == ["done"] * 3


@pytest.mark.parametrize(
    ("target", "keys", "ran", "flagged"),
    [
        ("function = 'train.py:train'", "", "old", False),
        ("command = 'python train.py'", "", "old", False),
        ("command = 'python -m train'", "", "old", True),
        ("function = 'train.py:train'", "slurm.snapshot = false", "new", True),
    ],
)
def test_a_queued_job_runs_the_submitted_code_or_is_flagged(project, slurm, target, keys, ran, flagged):
    project.write("src/lib/model.py", "NAME = 'old'")
    project.write("data.txt", "found")
    project.code("""
        from lib import model
        def train(config): note([model.NAME, (pathlib.Path(__file__).parent / "data.txt").read_text()])
        if __name__ == "__main__": train(None)
    """)
    project.sweep(
        f"slurm.begin = 'now+1hour'\nenv.PYTHONPATH = 'src:{os.environ.get('PYTHONPATH', '')}'\n{keys}", target
    )
    project.run("--on", "slurm", "--detach")
    project.write("src/lib/model.py", "NAME = 'new'  # edited")
    slurm.call("scontrol", "update", f"jobid={slurm.jobs()[0]}", "starttime=now")
    wait_until(lambda: project.states() == ["done"])
    assert project.calls() == [[ran, "found"]]
    assert project.results().trials[0].revision.endswith("+edited") == flagged


@pytest.mark.parametrize("script", ['$REAL "$@"; kill -9 $PPID', "kill -9 $PPID"], ids=["after", "before"])
def test_a_controller_killed_at_sbatch_neither_loses_nor_doubles_the_job(project, slurm, monkeypatch, script):
    project.code("def train(config): note(os.environ['SLURM_JOB_ID']); wait_for('go'); return 1")
    project.sweep(f"{QUICK}params.a = [1, 2, 3]")
    with monkeypatch.context() as patch:
        wrap(project, patch, "sbatch", f'[ "$1" = --test-only ] && exec $REAL "$@"\n{script}')
        assert project.start_run("--on", "slurm").wait() == -9
    heir = project.start_run("--on", "slurm")
    wait_until(
        lambda: len(project.calls()) == 2 and project.besom("status", "sweep.toml", "--json").json()["controller"]
    )
    project.touch("go")
    assert heir.wait() == 0
    assert len(project.calls()) == 3
    wait_until(lambda: [state for (state,) in slurm.history("State")] == ["COMPLETED"] * 3)


def test_a_pool_serves_many_trials_with_few_jobs(project, slurm):
    project.code("def train(config): return {'job': os.environ['SLURM_JOB_ID']}")
    project.sweep(f"reuse_workers = true\nparams.a = {list(range(100))}")
    project.run("--on", "slurm", workers=3)
    assert project.states() == ["done"] * 100
    assert len({trial.metrics["job"] for trial in project.results().trials}) <= 3
    slurm.wait_until_idle()


def test_a_pool_that_cannot_start_is_reported_with_its_log(project, slurm):
    project.code(NOTING)
    project.sweep(f"{QUICK}reuse_workers = true\nslurm.python = 'no-such-python'\nparams.a = 1")
    assert "no-such-python: not found" in project.run("--on", "slurm", expect=1).err
    assert project.states() == ["queued"]


def test_later_runs_queue_behind_replace_or_take_over_the_jobs_of_earlier_ones(project, slurm):
    project.code(NOTING)
    project.sweep(f"{QUICK}slurm.begin = 'now+1hour'\nparams.a = [1, 2]")
    project.run("--on", "slurm", "--detach", workers=1)
    first = set(slurm.jobs())
    project.run("--on", "slurm", "--detach", "a=[1,2,3]", workers=1)
    assert first < set(slurm.jobs()) and sum(text.startswith("afterany") for text in slurm.jobs("%E")) == 1
    project.edit("1hour", "2hours")
    project.run("--on", "slurm", "--detach", "a=[1,2,3]", workers=1)
    assert len(slurm.jobs()) == 3 and first.isdisjoint(slurm.jobs())
    project.run("a=[1,2,3]")
    assert (sorted(project.calls()), slurm.jobs()) == ([1, 2, 3], [])


def test_reps_that_cannot_save_give_way_to_one_that_is_still_queued(project, slurm, monkeypatch):
    monkeypatch.setattr(controller, "QUEUE_PATIENCE_SECONDS", 0)
    project.code("def train(config): [besom.report(step=step, loss=1) for step in (1, 2)]")
    keys = "reps = 3\nresources.cpus = 8\nschedule = { method = 'asha', min_step = 1, max_step = 2, eta = 2 }"
    project.sweep(QUICK + keys)
    project.run("--on", "slurm", workers=3)
    assert project.states() == ["done"] * 3
