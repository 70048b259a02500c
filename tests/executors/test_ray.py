"""What is particular to Ray."""

import subprocess
import sys

import pytest

from support import STEPPER, wait_until

pytestmark = [pytest.mark.clusters, pytest.mark.xdist_group("ray")]


@pytest.mark.parametrize("place", ["ray"], indirect=True)
def test_shares_of_gpus(project, place):
    project.code("def train(config): note(os.environ['CUDA_VISIBLE_DEVICES']); wait_for('go')")
    place.sweep("reps = 6\nresources = { gpus = 0.5, cpus = 0.5 }\nenv.CUDA_VISIBLE_DEVICES = '4,5'")
    run = place.start(workers=6)
    wait_until(lambda: len(project.calls()) == 4 and project.states() == ["queued"] * 2 + ["running"] * 4)
    project.touch("go")
    assert run.wait() == 0
    assert project.calls() == ["0"] * 6


@pytest.mark.parametrize("place", ["ray"], indirect=True)
def test_zero_gpus_hides_them(project, place):
    project.code("def train(config): note(os.environ.get('CUDA_VISIBLE_DEVICES'))")
    place.sweep("resources.gpus = 0")
    place.run()
    assert project.calls() == [""]


@pytest.mark.parametrize("place", ["ray"], indirect=True)
@pytest.mark.parametrize(("need", "said"), [("gpus = 2", "1 node with 1 CPU, 2 GPU"), ("nodes = 3", "3 nodes with")])
def test_a_request_that_no_node_can_meet_is_reported(project, place, need, said):
    place.sweep(f"resources.{need}", "command = 'true'")
    assert f"a trial needs {said}" in place.run(expect=2)
    assert not project.folder.exists()


@pytest.mark.parametrize("place", ["ray", "ray apart"], indirect=True)
def test_a_lost_nodes_trial_resumes_elsewhere_from_its_checkpoint(project, place, ray_cluster):
    def add_node():
        return ray_cluster.add_node(num_cpus=3, object_store_memory=100 << 20)

    doomed = add_node()
    project.code(STEPPER)
    place.sweep("minimize = 'loss'\ncheckpoints.every = 2\nresources.cpus = 3\nparams.wait = 5")
    run = place.start(workers=1)
    wait_until(lambda: len(project.calls()) == 5 and project.results().trials[0].step == 4)
    spare = add_node()
    ray_cluster.remove_node(doomed, allow_graceful=False)
    wait_until(lambda: len(project.calls()) == 6)
    project.touch("go")
    assert run.wait() == 0
    ray_cluster.remove_node(spare)
    assert project.steps_run() == [[*range(1, 6), *range(5, 11)]]
    assert [row["step"] for row in project.trials("--curves")] == list(range(1, 11))


@pytest.mark.parametrize("place", ["ray apart"], indirect=True)
def test_a_large_checkpoint_travels_both_ways(project, place):
    project.code("""
        import random
        WEIGHTS = random.Random(0).randbytes(20 << 20)
        def save(folder):
            (folder / "inner" / "empty").mkdir(parents=True)
            (folder / "inner" / "weights").write_bytes(WEIGHTS)
        def train(config):
            if checkpoint := besom.trial().checkpoint:
                assert (checkpoint / "inner" / "empty").is_dir()
                return {"whole": (checkpoint / "inner" / "weights").read_bytes() == WEIGHTS, "cwd": os.getcwd()}
            besom.report(step=1, loss=1, save=save)
            raise OSError
    """)
    place.sweep("retries = 1\ncheckpoints.every = 1")
    place.run()
    metrics = project.results().trials[0].metrics
    assert metrics["whole"] and metrics["cwd"].endswith("/code")


def test_besom_starts_a_local_ray_with_usage_reporting_off_and_uploads_nothing_under_uv(project, offline, monkeypatch):
    import uv

    with open("data.bin", "wb") as data:
        data.truncate(600 << 20)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    script = """
import besom, os, ray
names = ["RAY_USAGE_STATS_ENABLED", "HOME"]
trial, = besom.Sweep(lambda config: {name: os.environ[name] for name in names}).run(on="ray").trials
assert trial.metrics == {"RAY_USAGE_STATS_ENABLED": "0", "HOME": os.environ["HOME"]}, trial
"""
    uv_run = [uv.find_uv_bin(), "run", "--offline", "--no-project", "--python", sys.executable]
    subprocess.run([*uv_run, "python", "-c", script], check=True)
    wait_until(lambda: not project.processes())


def test_an_address_where_nothing_listens_is_refused_at_once(project, offline):
    project.sweep("ray.address = '127.0.0.1:1'", "command = 'true'")
    assert "cannot connect to 127.0.0.1:1" in project.refusal("--on", "ray")
