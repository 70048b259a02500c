"""Workers, threads, GPUs and limits."""

import pytest

from support import is_alive, wait_until


def test_a_free_slot_is_refilled_while_a_long_trial_runs(project):
    project.code("""
        def train(config):
            if config["job"] == 0:
                wait_for("done-4")
            note(config["job"])
            pathlib.Path(f"done-{config['job']}").touch()
    """)
    project.sweep("params.job = [0, 1, 2, 3, 4]")
    project.run(workers=2)
    assert project.calls() == [1, 2, 3, 4, 0]


@pytest.mark.parametrize(("gpus", "expected"), [(2, ["4,5", "6,7"]), (0.5, sorted("45674567")), (3, ["4,5,6"])])
def test_the_visible_gpus_are_divided_and_set_before_the_import(project, monkeypatch, gpus, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    project.code("""
        DEVICES = os.environ["CUDA_VISIBLE_DEVICES"]
        def train(config):
            note(DEVICES)
            wait_for("go")
    """)
    project.sweep(f"reps = {len(expected) + 1}\nresources.gpus = {gpus}")
    run = project.start("run", "sweep.toml")
    wait_until(lambda: len(project.calls()) >= len(expected))
    assert sorted(project.calls()) == expected
    assert project.states().count("running") == len(expected)
    project.touch("go")
    assert run.wait() == 0


def test_too_few_gpus_is_bad_input_for_run_and_a_warning_for_plan(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    project.sweep("resources.gpus = 2", "command = 'true'")
    assert "resources.gpus: a trial needs 2, but this machine shows 1 GPU" in project.refusal()
    assert "needs 2" in project.plan()["warnings"][0]


def test_thread_pools_are_capped_to_cpus(project, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "64")
    project.code("""
        import numpy, threadpoolctl
        def train(config): return {"pools": [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]}
    """)
    project.sweep("resources.cpus = 1")
    project.run(workers=1)
    assert set(project.trials()[0]["metrics"]["pools"]) == {1}


STUBBORN = """
import psutil
GRANDCHILD = "trap '' TERM; echo $$ > pid.tmp; mv pid.tmp pid; while :; do sleep 1; done"

def train(config):
    if config["job"] == "next":
        return {"overlapped": psutil.pid_exists(int(open("pid").read()))}
    subprocess.run(["sh", "-c", 'env -i sh -c "$0" &', GRANDCHILD], start_new_session=True)
    wait_for("pid")
    if config["job"] == "hangs":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(1000)
"""


@pytest.mark.parametrize("keys", ["", "reuse_workers = true"])
def test_no_descendant_lives_when_a_slot_is_handed_on(project, keys):
    project.code(STUBBORN)
    project.sweep(f"{keys}\nparams.job = ['leaks', 'next']")
    project.run(workers=1)
    assert project.trials()[1]["metrics"] == {"overlapped": False}


def test_a_hung_trial_times_out_with_its_descendants_and_the_rest_finish(project):
    project.code(STUBBORN)
    project.sweep("resources.timeout = '4s'\nparams.job = ['hangs', 'next']")
    project.run(workers=1, expect=1)
    hung, other = project.results().trials
    assert (hung.state, hung.error) == ("failed", "timed out after 4s (resources.timeout)")
    assert (other.state, other.metrics) == ("done", {"overlapped": False})
    assert not is_alive(int((project.root / "pid").read_text()))


def test_a_trial_over_its_memory_is_ended_and_the_rest_finish(project):
    project.code("""
        def train(config):
            if config["greedy"]:
                subprocess.run([sys.executable, "-c", "import time; kept = b'x' * (300 << 20); time.sleep(1000)"])
    """)
    project.sweep("resources.memory = '200MB'\nparams.greedy = [true, false]")
    project.run(expect=1)
    greedy, other = project.results().trials
    assert greedy.error.startswith("out of memory")
    assert other.state == "done"


@pytest.mark.parametrize("search", ["random", "quasirandom"])
def test_any_number_of_workers_gives_the_same_trials(project, search):
    project.code("def train(config): return config['x']")
    project.sweep(f"search = '{search}'\nsamples = 16\nparams.x = {{ min = 0.0, max = 1.0 }}")

    def trials(workers):
        project.run("--dir", workers, workers=workers)
        rows = project.besom("results", workers, "--format", "json").json()
        return [(row["id"], row["params"], row["seed"]) for row in rows]

    assert trials(1) == trials(8)
