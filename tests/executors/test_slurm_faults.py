"""What busy sites do to a sweep: outages, drained nodes, held jobs and preemption that cancels."""

import sqlite3
from contextlib import closing

import pytest

from cluster_fixtures import wrap
from support import STEPPER, wait_until

pytestmark = pytest.mark.clusters
QUICK = "minimize = 'loss'\nslurm.poll = 0.5\n"
NOTING = "def train(config): note(config['a']); return config['a']"
TIMED_OUT = "echo 'error: Socket timed out on send/recv operation' >&2; exit 1"


def status(project):
    return project.besom("status", "sweep.toml").text if (project.folder / "journal").exists() else ""


def test_a_sweep_outlasts_outages_a_lost_answer_and_a_failed_prolog_on_the_chosen_cluster(project, slurm, monkeypatch):
    project.code("def train(config): note(config['a']); wait_for('go'); return config['a']")
    project.sweep(f"{QUICK}slurm.job_name = 'a is {{a:02d}}'\nparams.a = [1, 2, 3]")
    slurm.call("scontrol", "update", "partition=low", "state=drain")
    with monkeypatch.context() as patch:
        patch.setenv("SLURM_CLUSTERS", "sandbox")
        addressed = '[ -n "$SLURM_JOB_ID" ] || [ "$1" = --clusters=sandbox ] || touch astray'
        wrap(project, patch, "scontrol", f'{addressed}\nexec $REAL "$@"')
        wrap(project, patch, "squeue", f'{addressed}\n[ $CALL -gt 1 ] && exec $REAL "$@"\n{TIMED_OUT}')
        sbatch = f"""
            [ $CALL = 2 ] && {{ echo 'sbatch: error: Slurm backup controller in standby mode' >&2; exit 1; }}
            [ $CALL = 1 ] && exec $REAL "$@"
            grep -q -e --clusters=sandbox "$1" || touch astray
            $REAL "$@" || exit 1
            {TIMED_OUT}
        """
        wrap(project, patch, "sbatch", sbatch)
        run = project.start_run("--on", "slurm", workers=3)
    try:
        wait_until(lambda: "Required partition not available (inactive or drain)" in status(project))
        (slurm.folder / "fail-prolog").touch()
    finally:
        slurm.call("scontrol", "update", "partition=low", "state=up")
    wait_until(lambda: len(project.calls()) == 3)
    assert sorted(slurm.jobs("%j")) == ["a_is_01", "a_is_02", "a_is_03"]
    assert "takes no jobs" not in status(project)
    project.touch("go")
    output = run.communicate()[0]
    assert run.returncode == 0, output
    for message in ("queue cannot be read", "standby mode", "Socket timed out", "launch failed requeued held"):
        assert message in output
    assert [(trial.score, trial.attempts) for trial in project.results().trials] == [(1, 1), (2, 1), (3, 1)]
    assert len({id.partition("_")[0] for (id,) in slurm.history("JobID")}) == 1
    assert sorted(project.calls()) == [1, 2, 3] and not (project.root / "astray").exists()


def test_jobs_wait_for_a_drained_node_and_those_that_slurm_gives_up_are_replaced(project, slurm):
    project.code(NOTING)
    keys = "slurm.partition = ['low', 'small']\nslurm.constraint = 'fast'\nresources.nodes = 2"
    project.sweep(f"{QUICK}{keys}\nparams.a = 1")
    slurm.call("scontrol", "update", "nodename=n[1-2]", "availablefeatures=fast", "activefeatures=fast")
    slurm.call("scontrol", "update", "nodename=n2", "state=drain", "reason=repair")
    output = project.root / "output"
    with output.open("w") as file:
        run = project.start("run", "sweep.toml", "--on", "slurm", stdout=file)
    wait_until(lambda: "PartitionNodeLimit" in output.read_text())
    assert "Waiting in Slurm's queue: 1 job" in status(project)
    slurm.call("scontrol", "update", f"jobid={slurm.jobs()[0]}", "partition=low")
    slurm.call("scontrol", "update", "nodename=n[1-2]", "availablefeatures=slow", "activefeatures=slow")
    slurm.call("scontrol", "update", "nodename=n2", "state=resume")
    wait_until(lambda: "BadConstraints" in output.read_text())
    slurm.call("scontrol", "update", "nodename=n[1-2]", "availablefeatures=fast", "activefeatures=fast")
    assert run.wait() == 0
    assert [(trial.state, trial.attempts) for trial in project.results().trials] == [("done", 1)]


def test_a_detached_grid_finishes_and_writes_its_results_though_preemption_cancels(project, slurm):
    project.code(STEPPER)
    project.sweep(f"{QUICK}slurm.partition = 'small'\ncheckpoints.every = 2\nparams.wait = 5")
    project.run("--on", "slurm", "--detach")
    wait_until(lambda: len(project.calls()) == 5)
    slurm.call("sbatch", "--partition=high", "--nodelist=n1", "--exclusive", "--output=/dev/null", "--wrap=true")
    wait_until(lambda: "besom-sweep" in slurm.jobs("%j", states="PENDING"))  # it was killed before it could save
    project.touch("go")
    slurm.wait_until_idle()
    assert project.steps_run() == [[*range(1, 6), *range(5, 11)]]
    with closing(sqlite3.connect(project.folder / "results.db")) as database:
        assert database.execute("SELECT state, step FROM results").fetchall() == [("done", 10)]
    assert (project.folder / "report.html").exists()


def test_a_controller_whose_answer_was_lost_runs_once_and_gives_way_to_a_whole_node_trial(project, slurm, monkeypatch):
    project.code(NOTING)
    project.sweep(f"{QUICK}stop_at = -1\nslurm.partition = 'small'\nresources.cpus = 8\nparams.a = 1")
    wrap(project, monkeypatch, "sbatch", f'$REAL "$@" || exit 1\ncase "$1" in */controller/*) {TIMED_OUT};; esac')
    assert "The controller is Slurm job" in project.run("--on", "slurm", "--detach").err
    slurm.wait_until_idle()
    assert (project.calls(), project.states()) == ([1], ["done"])
    assert (project.root / "sbatch.calls").read_text().count("/controller/") == 1
    log = (project.folder / "controller.log").read_text()
    assert "goes back into the queue" in log and "Results are in" in log


def test_a_pool_whose_setup_fails_spends_no_trial(project, slurm):
    project.code(NOTING)
    project.sweep(f"{QUICK}reuse_workers = true\nslurm.setup = 'module load cuda/99'\nparams.a = [1, 2, 3]")
    project.run("--on", "slurm", "--detach")
    slurm.wait_until_idle()
    assert "the setup line `module load cuda/99` failed" in status(project)
    assert "the setup line `module load cuda/99` failed" in project.run("--on", "slurm", workers=1, expect=1).err
    assert project.states() == ["queued"] * 3
