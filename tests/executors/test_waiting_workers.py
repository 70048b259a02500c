"""Brief, isolated trials, whose workers are forked ahead of their turn."""

import math

import pytest

from besom.executors import limits
from besom.executors.local import executor
from besom.runner.waiting_workers import can_list_children
from support import is_alive, wait_until

pytestmark = pytest.mark.skipif(not can_list_children(), reason="only Linux forks workers ahead")

TRIALS = 6
TRAIN = """
from besom.runner import job_queue, waiting_workers

job_queue._MAX_BLOCKING_SECONDS = {patience}
waiting_workers._MAX_FORKING_SECONDS = 600

def waiting():
    supervisor = os.getppid()
    children = pathlib.Path(f"/proc/{{supervisor}}/task/{{supervisor}}/children").read_text()
    return [int(pid) for pid in children.split() if int(pid) != os.getpid()]

def train(config):
    is_first = not shared("calls").exists()
    note(config["n"])
    if is_first:
        note(waiting(), "waiting")
    {act}
    return config["n"]
"""


@pytest.fixture
def run(project, monkeypatch):
    """Runs a sweep whose jobs are all sent at once, however slow the machine. Returns the waiting workers' pids."""
    monkeypatch.setattr(executor, "_BRIEF_IN_A_ROW", 0)
    monkeypatch.setattr(executor, "_BRIEF_SECONDS", math.inf)
    monkeypatch.setattr(executor, "process_limit", lambda: math.inf)

    def run(act, patience=600, keys=""):
        project.code(TRAIN.format(act=act.strip(), patience=patience))
        project.sweep(f'minimize = "loss"\nparams.n = {list(range(TRIALS))}\n{keys}')
        project.run(workers=1)
        assert project.states() == ["done"] * TRIALS
        return project.calls("waiting")[0]

    return run


def test_each_is_as_fresh_as_a_worker_that_was_forked_in_its_turn(project, run):
    waiting = run("""
    import random
    print("output of", config["n"])
    blocked = list(signal.pthread_sigmask(signal.SIG_BLOCK, []))
    note([os.getpid(), os.getsid(0), os.environ["BESOM_TRIAL_ID"], random.random(), blocked], "seen")
    """)
    pids, sessions, ids, draws, blocked = zip(*project.calls("seen"), strict=True)
    trials = sorted(project.results().trials, key=lambda trial: trial.params["n"])
    assert list(pids[1:]) == waiting
    assert sessions == pids
    assert list(ids) == [trial.id for trial in trials]
    assert len(set(draws)) == TRIALS
    assert not any(blocked)
    for n, trial in enumerate(trials):
        assert trial.score == n
        assert (trial.dir / "attempt-1.log").read_text() == f"output of {n}\n"


def test_what_a_trial_leaks_is_ended_before_the_next_begins(project, run):
    waiting = run("""
    if is_first:
        note(subprocess.Popen(["sleep", "600"], start_new_session=True).pid, "leaked")
    else:
        assert not os.path.exists("/proc/" + shared("leaked").read_text().strip())
    """)
    assert len(waiting) == TRIALS - 1
    assert project.calls() == list(range(TRIALS))


def test_a_trial_whose_waiting_worker_was_killed_gets_another(project, run):
    waiting = run("""
    for pid in waiting() if is_first else []:
        os.kill(pid, signal.SIGKILL)
        while pid in waiting():
            time.sleep(0.01)
    """)
    assert len(waiting) == TRIALS - 1
    assert project.calls() == list(range(TRIALS))
    assert len(list(project.folder.glob("attempts/*/*.jsonl"))) == TRIALS


def test_the_workers_of_jobs_that_are_handed_back_are_ended(project, run):
    run("while is_first and waiting(): time.sleep(0.01)", patience=0.1)
    assert project.calls() == list(range(TRIALS))


def test_waiting_workers_die_with_their_supervisor_and_run_nothing(project, run):
    act = """
    if is_first:
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(600)
    """
    waiting = run(act)
    assert len(waiting) == TRIALS - 1
    wait_until(lambda: not any(map(is_alive, waiting)))
    assert sorted(project.calls()) == [0, *range(TRIALS)]


def test_none_waits_under_a_limit_on_memory_which_would_count_it(run):
    assert run("pass", keys='resources.memory = "1GB"') == []


def test_none_waits_where_trials_might_lack_processes(run, monkeypatch, tmp_path):
    (tmp_path / "cgroup").write_text("0::/user/login")
    (tmp_path / "user").mkdir()
    (tmp_path / "user/pids.max").write_text("512")
    monkeypatch.setattr(limits, "OWN_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(executor, "process_limit", limits.process_limit)
    assert run("pass") == []


def test_they_begin_when_the_users_queue_of_signals_is_full(run):
    waiting = run("""
    import resource
    for pid in waiting():
        resource.prlimit(pid, resource.RLIMIT_SIGPENDING, (0, 0))
    """)
    assert len(waiting) == TRIALS - 1
