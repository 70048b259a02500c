"""Function targets: what they get, and what they give back."""

import shutil
import subprocess
import sys

import pytest

import besom


def test_a_trial_knows_itself_and_has_its_own_process_folder_and_log(project):
    project.code("""
        def train(config):
            trial = besom.trial()
            print("out", config["a"]["b"])
            print("err", file=sys.stderr)
            (trial.dir / "file").write_text(trial.id)
            note([trial.id, trial.name, trial.params, trial.rep, trial.seed, trial.checkpoint, trial.world_size])
            return {"pid": os.getpid(), "cwd": os.getcwd(), "extra": os.environ["EXTRA"]}
    """)
    project.sweep("reps = 2\ntags = ['x']\ntrial_name = 'b{a.b:02d}'\nenv.EXTRA = 1\nparams.a.b = [1, 2]")
    project.run()
    trials = project.results().trials
    assert [trial.name for trial in trials] == ["b01_r0", "b01_r1", "b02_r0", "b02_r1"]
    assert sorted(project.calls()) == sorted([t.id, t.name, t.params, t.rep, t.seed, None, 1] for t in trials)
    assert len({trial.metrics["pid"] for trial in trials}) == 4
    for trial in trials:
        assert (trial.dir / "file").read_text() == trial.id
        assert (trial.dir / "attempt-1.log").read_text() == f"out {trial.params['a.b']}\nerr\n"
        assert (trial.metrics["cwd"], trial.metrics["extra"]) == (str(project.root), "1")
        assert trial.tags == ["sweep", "x"]


@pytest.mark.parametrize(
    "body",
    [
        "return 0.5",
        "return {'val/loss': 0.5}",
        "besom.report({'val/loss': 0.5})",
        "besom.report({'val/loss': 0.5}); sys.exit(0)",
        "besom.report({'val/loss': 0.5}); return object()",
        "import numpy; return numpy.float32(0.5)",
        "import numpy; return {'val/loss': numpy.array([0.5]), 'image': numpy.ones(3)}",
    ],
)
def test_ways_to_give_the_objective(project, body):
    project.code(f"def train(config): {body}")
    project.sweep("minimize = 'val/loss'")
    project.run()
    assert project.trials()[0]["metrics"] == {"val/loss": 0.5}


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("setup", "scalar", "spawns"),
    [
        ("import torch", "torch.tensor(1.0, requires_grad=True) / 2", False),
        ("import torch", "torch.tensor([0.5], dtype=torch.bfloat16)", False),
        ("import jax.numpy as jnp", "jnp.float32(1) / 2", False),
        ("import jax.numpy as jnp; HALF = jnp.ones(()) / 2", "HALF * 1", True),
    ],
)
@pytest.mark.newest
def test_torch_and_jax_scalars(project, setup, scalar, spawns):
    project.code(f"{setup}\ndef train(config): besom.report(step=2 * {scalar}, loss={scalar})")
    project.sweep("minimize = 'loss'\nenv.JAX_PLATFORMS = 'cpu'")
    assert ("imports anew" in project.run().text) == spawns
    assert [(trial["step"], trial["metrics"]) for trial in project.trials()] == [(1, {"loss": 0.5})]


def test_a_trial_loads_no_numpy(project):
    project.code("""
        def train(config):
            besom.report(step=besom.trial().rep, loss=1)
            return {"loaded": [name for name in ("numpy", "scipy", "pydantic", "rich") if name in sys.modules]}
    """)
    project.sweep("minimize = 'loss'")
    project.run()
    assert project.trials()[0]["metrics"]["loaded"] == []


def test_outside_a_sweep_the_calls_do_nothing(project):
    script = project.code("""
        besom.report(step=1, loss=0.5, save=lambda folder: 1 / 0)
        print(besom.trial().checkpoint, besom.trial().rank, "numpy" in sys.modules)
    """)
    assert subprocess.check_output([sys.executable, script], text=True) == "None 0 False\n"
    assert not issubclass(besom.Stop, Exception)


IMPORT_COUNTER = """
import random
note("import", "imports")
STATE = []

def train(config):
    STATE.append(1)
    return {"seen": len(STATE), "draw": random.random(), "pid": os.getpid()}
"""


def test_the_module_is_imported_once_yet_trials_share_no_state(project):
    project.code(IMPORT_COUNTER)
    project.sweep("reps = 6")
    project.run()
    metrics = [trial["metrics"] for trial in project.trials()]
    assert len(project.calls("imports")) == 1
    assert [each["seen"] for each in metrics] == [1] * 6
    assert len({each["draw"] for each in metrics}) == 6


@pytest.mark.parametrize(
    ("setup", "keys"),
    [
        ("import threading; threading.Thread(target=time.sleep, args=[99], daemon=True).start()", ""),
        ("DATA = open('sweep.toml')", ""),
        ("NAME = besom.trial().name", ""),
        ("", "env.BESOM_SPAWN = 1"),
    ],
)
def test_trials_are_spawned_where_a_fork_is_unsafe(project, setup, keys):
    project.code(IMPORT_COUNTER + setup)
    project.sweep(f"reps = 2\n{keys}")
    project.run()
    assert project.states() == ["done"] * 2
    assert len(project.calls("imports")) == 1 + 2


def test_a_seed_set_on_import_holds_in_every_trial(project):
    project.code("""
        import random, numpy
        random.seed(1), numpy.random.seed(1)
        def train(config): return {"draws": [random.random(), numpy.random.rand()]}
    """)
    project.sweep("reps = 2")
    project.run()
    assert [trial["metrics"]["draws"] for trial in project.trials()] == [[0.13436424411240122, 0.417022004702574]] * 2


@pytest.mark.parametrize("spawn", ["", "1"])
def test_a_reused_worker_serves_trials_until_one_fails(project, spawn):
    project.code(
        IMPORT_COUNTER.replace("    STATE.app", "    print(config['a']); 1 / (config['a'] - 3)\n    STATE.app")
    )
    project.sweep(f"reuse_workers = true\nenv.BESOM_SPAWN = '{spawn}'\nparams.a = [1, 2, 3, 4, 5]")
    project.run(workers=1, expect=1)
    trials = project.results().trials
    assert [trial.metrics.get("seen") for trial in trials] == [1, 2, None, 1, 2]
    assert [(trial.dir / "attempt-1.log").read_text()[0] for trial in trials] == list("12345")


def test_a_trial_that_a_reused_worker_cannot_begin_is_not_done(project):
    project.code("def train(config):\n    note(config['a'])\n    os.makedirs(os.environ['BLOCKED'], exist_ok=True)")
    project.sweep("reuse_workers = true\nenv.BLOCKED = '.'\nparams.a = [1, 2]")
    project.run(workers=1)
    log = project.results().trials[1].dir / "attempt-1.log"
    shutil.rmtree(project.folder)
    project.sweep(f"reuse_workers = true\nenv.BLOCKED = '{log}'\nparams.a = [1, 2]")
    project.run(workers=1, expect=1)
    assert (project.calls(), project.states()) == ([1, 2, 1], ["done", "failed"])


def test_a_trial_may_use_processes_and_its_open_files_are_flushed(project):
    project.code("""
        import atexit, multiprocessing
        def square(x): return x * x
        def train(config):
            global kept
            kept = open("unflushed", "w")
            kept.write("text")
            atexit.register(note, "at exit")
            with multiprocessing.Pool(2) as pool:
                return sum(pool.map(square, [1, 2, 3]))
    """)
    project.sweep("minimize = 'loss'")
    project.run()
    assert project.results().best.score == 14
    assert ((project.root / "unflushed").read_text(), project.calls()) == ("text", ["at exit"])


def test_seeds_are_paired_by_default_and_reach_a_declared_field(project):
    project.code("""
        import dataclasses
        Config = dataclasses.make_dataclass("Config", [("a", int), ("seed", int, 0)])
        def train(config: Config): return {"got": config.seed}
    """)

    def seeds(keys):
        project.sweep(keys)
        project.run("--dir", folder := f"run{len(keys)}")
        trials = besom.load(folder).trials
        assert all(trial.metrics["got"] == trial.seed < 2**31 for trial in trials)
        return [trial.seed for trial in trials]

    paired = seeds("reps = 2\nparams.a = [1, 2]")
    assert paired[:2] == paired[2:] and paired[0] != paired[1]
    assert len(set(seeds("reps = 2\nparams.a = [1, 2]\npaired_seeds = false"))) == 4
    assert set(seeds("reps = 2\nparams.a = [1, 2]\nseed = 1")).isdisjoint(paired)
    assert seeds("params = { a = [1, 2], seed = [7, 8] }") == [7, 8, 7, 8]
    assert project.plan()["cells"] == 2


def test_a_report_past_the_limit_fails_its_trial_with_a_remedy(project):
    project.code("def train(config): besom.report(text='x' * 2_000_000)")
    project.sweep("")
    assert "write anything larger to a file" in project.run(expect=1).text
