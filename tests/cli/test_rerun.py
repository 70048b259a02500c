"""`besom rerun`, and `Sweep.rerun`."""

import json
import shutil
import subprocess

import pytest

import besom
from support import snapshot

TRAIN = """
import random

def train(config):
    trial = besom.trial()
    first = int((trial.checkpoint / "step").read_text()) + 1 if trial.checkpoint else 1
    note({"config": config, "rep": trial.rep, "seed": trial.seed, "first": first, "params": trial.params})
    for step in range(first, config["epochs"] + 1):
        loss = config["x"] + 1 / step + random.Random(trial.seed).random() / 100
        besom.report(step=step, loss=loss, save=lambda folder: (folder / "step").write_text(str(step)))

if __name__ == "__main__":
    train(json.load(open(sys.argv[1])))
"""
SWEEP = """
minimize = "loss"
samples = 2
search = "random"
[params]
x = { min = 0.1, max = 0.9 }
epochs = 3
warmup = { expr = "epochs * 10" }
optimizer = "adam"
momentum = { min = 0.5, max = 0.9, when = "optimizer == 'sgd'" }
beta = { value = 0.99, when = "optimizer == 'adam'" }
"""
COMMAND = 'command = "python train.py {config}"'


def rerun(project, *arguments, expect=0):
    return project.besom("rerun", "sweep.toml", *arguments, expect=expect)


def again(project):
    return besom.load(project.root / "sweeps/sweep-rerun")


@pytest.fixture
def swept(project):
    project.code(TRAIN)
    project.sweep(SWEEP)
    project.run()
    return project


def test_the_winner_runs_as_it_was_recorded_whatever_the_file_says_now(project):
    project.code(TRAIN)
    project.write("base.json", '{"depth": 2, "data": "a"}')
    project.sweep("base = 'base.json'\nreps = 2" + SWEEP)
    project.run("epochs=2", "depth=7")
    best = project.results().best
    project.edit('"a"', '"b", "new": 1', "base.json")
    project.edit("min = 0.1, max = 0.9", "min = 5.0, max = 6.0")
    before = snapshot(project.folder)
    assert "Reproduced: loss matched exactly at every step, on each of 2 seeds" in rerun(project).text
    assert (again(project).best.params, again(project).best.score) == (best.params, best.score)
    assert all(call in project.calls()[:4] for call in project.calls()[4:])
    assert snapshot(project.folder) == before
    assert "nothing was started" in rerun(project).text
    assert len(project.calls()) == 6


def test_expressions_and_conditions_follow_the_overrides(swept):
    x = swept.results().best.params["x"]
    assert "momentum: a rerun does not search" in rerun(swept, "optimizer=sgd", expect=2).err
    output = rerun(swept, "epochs=5", "optimizer=sgd", "momentum=0.1")
    assert swept.calls()[-1]["config"] == {"x": x, "epochs": 5, "warmup": 50, "optimizer": "sgd", "momentum": 0.1}
    assert "warmup=50 (was 30)" in output.text
    assert "beta is left out" in output.text
    assert "eproduced" not in output.text


def test_an_override_does_not_pick_another_member_of_an_axis(project):
    project.code(TRAIN)
    project.sweep("""
        minimize = "loss"
        axes.size = [
            { x = 2, epochs = 2, tag = { expr = "epochs" } },
            { x = 1, epochs = 1, tag = { expr = "-epochs" } },
        ]
    """)
    project.run()
    rerun(project, "--trial", project.results().trials[1].name, "epochs=2")
    assert project.calls()[-1]["config"] == {"x": 1, "epochs": 2, "tag": -2}


def test_a_trial_keeps_its_rep_and_seed_and_more_reps_get_new_seeds(project):
    project.code(TRAIN)
    project.sweep("minimize = 'loss'\nparams = { x = 1, epochs = 1, seed = [11, 12, 13] }")
    project.run()
    last = project.results().trials[2]
    rerun(project, "--trial", last.id)
    assert [(call["rep"], call["seed"], call["config"]["seed"]) for call in project.calls()[3:]] == [(2, 13, 13)]
    rerun(project, "--trial", last.id, "--reps", 5)
    seeds = {trial.rep: trial.seed for trial in again(project).trials}
    assert [seeds[rep] for rep in range(3)] == [11, 12, 13]
    assert len(set(seeds.values())) == len(project.calls()) - 3 == 5


def test_a_mismatch_names_the_step_and_what_has_changed(swept):
    rerun(swept)
    swept.edit("1 / step", "1 / min(step, 2)", "train.py")
    text = rerun(swept).text
    assert "trains anew" in text
    assert "Not reproduced" in text
    assert "loss at step 3 is" in text
    assert "changed: train.py" in text


def test_a_mismatch_with_the_same_code_is_put_down_to_something_else(project):
    project.code("def train(config): return os.getpid()")
    sweep = besom.Sweep("train.py:train", params={"x": 1}, minimize="loss")
    assert sweep.run().reproduced is None
    assert sweep.rerun().reproduced is False
    assert sweep.rerun(overrides={"x": 2}).reproduced is None


def test_python_objects_reach_a_rerun_from_a_sweep_in_another_folder(project):
    def train(config):
        assert type(config["shape"]) is tuple
        return config["fn"](config["shape"])

    params = {"shape": besom.choice([(1, 2), (3, 4)]), "fn": [min, max]}
    sweep = besom.Sweep(train, params=params, samples=2, search="random", minimize="loss")
    sweep.run(dir="elsewhere")
    with pytest.raises(besom.InputError, match="name that folder"):
        sweep.rerun()
    results = sweep.rerun("elsewhere")
    assert (results.reproduced, results.best.score) == (True, 1)
    with pytest.raises(besom.InputError, match="Python objects"):
        sweep.rerun_command("elsewhere")


def test_resuming_trains_no_step_twice_and_outlives_the_original(swept):
    assert "Nothing was trained past step 3" in rerun(swept, "--resume").text
    assert again(swept).best.score == swept.results().best.score
    rerun(swept, "--resume", "epochs=6", "--reps", 2)
    assert [call["first"] for call in swept.calls()[-2:]] == [4, 4]
    rerun(swept, "epochs=6")
    assert swept.calls()[-1]["first"] == 1
    rerun(swept, "--resume", "epochs=6")
    shutil.rmtree(swept.results().best.checkpoint)
    assert (again(swept).best.checkpoint / "step").read_text() == "6"
    assert "its folder is missing" in rerun(swept, "--resume", expect=2).err


def test_a_stopped_trial_is_trained_in_full_and_ends_where_the_schedule_ended_the_others(project):
    project.code(TRAIN)
    project.sweep("""
        minimize = "loss"
        schedule = { method = "asha", max_step = 4, min_step = 1, eta = 2 }
        params = { x = [1, 2, 3, 4], epochs = 1000 }
    """)
    project.run(workers=1)
    stopped = next(trial for trial in project.results().trials if trial.state == "stopped")
    assert "as far as the original was trained" in rerun(project, "--trial", stopped.name).text
    assert [(trial.state, trial.step) for trial in again(project).trials] == [("done", 4)]
    rerun(project, "--trial", stopped.dir, "--set", "schedule.max_step=7")
    assert [trial.step for trial in again(project).trials] == [7]


def test_a_clone_can_be_trained_on_but_not_from_scratch(project):
    project.code(TRAIN)
    project.sweep("""
        minimize = "loss"
        samples = 4
        schedule = { method = "pbt", max_step = 4, interval = 2 }
        params = { x = { min = 0.1, max = 0.9 }, epochs = 4 }
    """)
    project.run()
    clone = next(trial for trial in project.results().trials if trial.parent and trial.state == "done")
    assert "is a clone" in rerun(project, "--trial", clone.id, expect=2).err
    rerun(project, "--trial", clone.id, "--resume", "epochs=6")
    assert (project.calls()[-1]["first"], project.calls()[-1]["config"]["x"]) == (5, clone.params["x"])


@pytest.mark.parametrize("target", ['function = "train.py:train"', COMMAND])
def test_the_printed_command_runs_the_trial_alone(project, target):
    project.code(TRAIN)
    text = 'it\'s $(touch hit) `touch hit`\n"é" %s\\n'
    project.sweep(f"env.SHARED = '.'\n{SWEEP}text = {json.dumps(text)}", target)
    project.run()
    before = snapshot(project.root / "sweeps")
    command = rerun(project, "--print").out
    assert snapshot(project.root / "sweeps") == before
    assert len(project.calls()) == 2
    printed = subprocess.check_output(["sh", "-c", command], cwd="/", text=True)
    assert project.calls()[2] in project.calls()[:2]
    assert f"step=3 loss={project.results().best.score}" in printed
    resumed = besom.Sweep.from_file("sweep.toml").rerun_command(overrides={"epochs": 4}, resume=True)
    subprocess.run(["sh", "-c", resumed], check=True)
    assert project.calls()[3]["first"] == 4
    assert not (project.root / "hit").exists()


def test_a_wandb_file_is_rerun_with_its_own_arguments(project):
    project.code("note(sys.argv[1:]); besom.report(loss=float(sys.argv[1].partition('=')[2]))")
    project.write(
        "sweep.yaml",
        """
        program: train.py
        method: random
        run_cap: 2
        metric: {name: loss}
        parameters: {a.x: {min: 0.0, max: 1.0}, opt: {parameters: {beta: {values: [1, 2]}}}, seed: {values: [5, 6]}}
        early_terminate: {type: hyperband, min_iter: 2}
        """,
    )
    project.besom("run", "sweep.yaml")
    assert "Reproduced" in project.besom("rerun", "sweep.yaml").text
    subprocess.run(["sh", "-c", project.besom("rerun", "sweep.yaml", "--print").out], check=True)
    assert project.calls()[2] == project.calls()[3]
    assert project.calls()[2] in project.calls()[:2]
    project.besom("rerun", "sweep.yaml", "a.x=7")
    assert project.calls()[4] == ["--a.x=7", *project.calls()[2][1:]]


def test_a_typed_config_is_rebuilt_and_checked(project):
    project.code("""
        from dataclasses import dataclass, field

        @dataclass
        class Model:
            sizes: tuple[int, ...] = (1, 2)

        @dataclass
        class Config:
            lr: float
            seed: int = 0
            model: Model = field(default_factory=Model)

        def train(config: Config):
            note(repr(config))
            return config.lr
    """)
    project.sweep("minimize = 'loss'\nparams.lr = [1, 2]")
    project.run(workers=1)
    project.edit("(1, 2)", "(3,)", "train.py")
    assert "Reproduced" in rerun(project).text
    assert project.calls()[2] == project.calls()[0]
    assert "lr" in rerun(project, "lr=fast", expect=2).err
    rerun(project, "model.sizes=[4,5]", "seed=9")
    assert project.calls()[3] == "Config(lr=1.0, seed=9, model=Model(sizes=(4, 5)))"


def test_what_makes_no_sense_is_refused_and_changes_nothing(swept):
    before = snapshot(swept.root / "sweeps")
    refusals = {
        "--trial nobody": "there is no trial 'nobody'",
        "--reps 0": "--reps",
        "--dir sweeps/sweep": "holds a sweep",
        "--set samples=3": "no search",
        "--set schedule.max_step=soon": "positive number",
        "x={min=0.0,max=1.0}": "does not search",
        "epoch=3": "did you mean 'epochs'",
        "--on moon": "moon",
    }
    for arguments, message in refusals.items():
        assert message in rerun(swept, *arguments.split(), expect=2).err
    assert snapshot(swept.root / "sweeps") == before


ON_RAY = [pytest.mark.clusters, pytest.mark.xdist_group("ray")]


@pytest.mark.parametrize(
    "place", [pytest.param("slurm", marks=pytest.mark.clusters), pytest.param("ray", marks=ON_RAY)], indirect=True
)
def test_a_rerun_resumes_on_a_cluster(project, place, request):
    project.code(TRAIN)
    place.sweep(SWEEP)
    project.run()
    on = request.node.callspec.params["place"]
    process = project.start("rerun", "sweep.toml", "--on", on, "--resume", "epochs=5", "--workers", 1)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert project.calls()[-1]["first"] == 4
    assert (again(project).best.checkpoint / "step").read_text() == "5"
