"""A trial's identity: after an edit, only the new work runs."""

import os
import subprocess
import time

import pytest

import besom

CODE = """
def train(config):
    note(config)
    return {"loss": (config.get("x", 0) - 0.3) ** 2 + config.get("a", 0), "other": -config.get("a", 0)}
"""
TYPED = """
import dataclasses

@dataclasses.dataclass
class Config:
    a: float = 0.0
    b: int = 5

def train(config: Config):
    note(config.a)
    return config.a
"""
GRID = "minimize = 'loss'\n[params]\na = [1, 2, 3]\nb = [1, 2]\n"
SEARCH = "minimize = 'loss'\nsamples = 10\nparams.x = { min = 0.0, max = 1.0 }\n"


def finished(project, text, code=CODE):
    project.code(code)
    project.sweep(text)
    project.run()


def rerun(project, *arguments):
    """What a further run calls the function with, and what it says."""
    before = len(project.calls())
    output = project.run(*arguments)
    return project.calls()[before:], output.text


def test_a_new_grid_value_runs_only_its_trials(project):
    finished(project, GRID)
    ids = {trial["id"] for trial in project.trials()}
    project.edit("[1, 2, 3]", "[0, 3, 2, 1]")
    assert sorted((call["a"], call["b"]) for call in rerun(project)[0]) == [(0, 1), (0, 2)]
    assert ids < {trial["id"] for trial in project.trials()}


@pytest.mark.parametrize("search", ["random", "quasirandom", "bayes"])
def test_more_samples_and_more_reps_add_to_what_is_there(project, search):
    finished(project, f"search = '{search}'\n{SEARCH}")
    assert len(rerun(project, "--samples", 15)[0]) == 5
    assert len(rerun(project, "--samples", 15, "--reps", 2)[0]) == 15
    assert [each.n for each in project.results().ranking] == [2] * 15


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a = [1, 2, 3]\nb = [1, 2]", "b = [2, 1]\na = [3.0, 2.0, 1.0]"),
        ("[params]", "resources.cpus = 1\nretries = 3\ntags = ['new']\ntrial_name = '{a}-{b}'\n[params]"),
        ("[params]\na = [1, 2, 3]", "axes.v = [{ a = 1 }, { a = [2, 3] }]\n[params]"),
        ("[params]", "ignore = ['n_workers']\n[params]\nn_workers = 8"),
    ],
)
def test_an_edit_that_names_the_same_trials_runs_nothing(project, old, new):
    finished(project, GRID)
    project.edit(old, new)
    assert rerun(project)[0] == []
    assert project.states() == ["done"] * 6


def test_a_removed_value_is_set_aside_and_comes_back(project):
    finished(project, GRID)
    project.edit("[1, 2, 3]", "[2, 3]")
    calls, said = rerun(project)
    assert calls == [] and "2 trials set aside: its cell is no longer in the sweep" in said
    assert (len(project.trials()), len(project.trials("--all")), project.results().best.params["a"]) == (4, 6, 2)
    assert "Set aside" in project.besom("results", "sweep.toml", "--all").out
    project.edit("[2, 3]", "[1, 2, 3]")
    assert rerun(project)[0] == []
    assert project.results().best.params["a"] == 1


@pytest.mark.parametrize("search", ["quasirandom", "bayes"])
def test_what_lies_inside_a_narrowed_range_still_counts(project, search):
    finished(project, f"search = '{search}'\n{SEARCH}")
    outside = sum(call["x"] > 0.5 for call in project.calls())
    project.edit("max = 1.0", "max = 0.5")
    calls, said = rerun(project)
    assert len(calls) == outside > 0
    assert "its x is outside the range" in said
    assert [trial.params["x"] <= 0.5 for trial in project.results().trials] == [True] * 10


@pytest.mark.parametrize(
    ("edit", "reason"),
    [("version = 2\n[params]", "`version`"), ("seed = 1\n[params]", "`seed`"), ("[params]\nc = 1", "c has changed")],
)
def test_another_experiment_sets_all_aside(project, edit, reason):
    finished(project, GRID)
    project.edit("[params]", edit)
    calls, said = rerun(project)
    assert len(calls) == 6 and f"6 trials set aside: {reason}" in said
    assert len({trial["dir"] for trial in project.trials("--all")}) == 12


def test_editing_the_objective_reranks_and_reruns_nothing(project):
    finished(project, GRID)
    project.edit("'loss'", "'other'")
    assert rerun(project)[0] == []
    assert project.results().best.params["a"] == 3


def test_identity_is_taken_after_defaults(project):
    finished(project, "params.a = [1, 2]", TYPED)
    assert rerun(project, "b=5")[0] == []
    project.edit("    b: int = 5", "    b: int = 5\n    added: str = 'new'", "train.py")
    assert rerun(project)[0] == []
    assert project.trials()[0]["params"] == {"a": 1, "b": 5, "added": "new"}
    project.edit("b: int = 5", "b: int = 6", "train.py")
    calls, said = rerun(project)
    assert sorted(calls) == [1, 2] and "b has changed" in said


def test_a_changed_target_is_refused_until_the_user_decides(project):
    finished(project, GRID, CODE + "\nfit = train")
    project.edit(":train", ":fit")
    message = project.run(expect=2).err
    assert "`version`" in message and "--keep-results" in message
    assert rerun(project, "--keep-results")[0] == rerun(project)[0] == []


def test_trials_record_their_code_and_mixed_revisions_are_pointed_out(project):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], text=True).strip()

    project.code("import numpy" + CODE)
    project.sweep(GRID)
    git("init", "-q"), git("add", "."), git("commit", "-qm", "first")
    assert "revisions" not in project.run().text
    trial = project.results().trials[0]
    assert trial.revision.startswith(git("rev-parse", "HEAD"))
    assert trial.versions.keys() >= {"python", "besom", "numpy"}
    assert trial.versions["besom"] == besom.__version__
    project.edit("0.3", "0.4", "train.py")
    assert "2 code revisions" in rerun(project, "--reps", 2)[1]


@pytest.mark.parametrize("search", ["bayes", "tpe", "cmaes"])
def test_an_interrupted_adaptive_sweep_goes_on_as_if_it_had_not_been(project, search):
    project.code("""
        def train(config):
            note(config)
            if len(open("calls").readlines()) == 9:
                os.kill(int(open("controller").read()), signal.SIGINT)
                time.sleep(1000)
            return (config["x"] - 0.3) ** 2 + config["y"] / 10
    """)
    project.sweep(f"search = '{search}'\n{SEARCH.replace('10', '20')}params.y = {{ min = 1, max = 8 }}")
    controller = project.start_run(workers=1)
    project.write("controller", str(controller.pid))
    assert controller.wait() == 130
    assert project.states() == ["done"] * 8 + ["queued"]
    project.run(workers=1)
    project.run("--dir", "straight", workers=1)
    assert [trial.params for trial in project.results().trials] == [t.params for t in besom.load("straight").trials]
    assert len({trial.dir for trial in project.results().trials}) == 20


def test_nan_and_infinity_in_a_config_reach_the_target_and_keep_its_identity(project):
    project.write("base.yaml", "fill: .nan\nlimits: [-.inf, .inf]\nnothing: null")
    finished(project, "base = 'base.yaml'", "def train(config): note(repr(config))")
    assert project.calls() == ["{'fill': nan, 'limits': [-inf, inf], 'nothing': None}"]
    assert rerun(project)[0] == []


def test_trials_that_got_no_seed_do_not_pass_for_those_that_do(project):
    finished(project, "reps = 2\nparams.a = 1")
    project.edit("reps", "seed_param = 'seed'\nreps")
    assert sorted(call["seed"] for call in rerun(project)[0]) == sorted(trial["seed"] for trial in project.trials())


def test_a_returned_number_is_the_objective_under_any_name(project):
    finished(project, "params.a = [2, 1]", TYPED)
    for flag, name, winner in [("--minimize", "loss", 1), ("--maximize", "accuracy", 2)]:
        assert rerun(project, flag, name)[0] == []
        assert project.results().best.score == winner
        assert project.trials()[0]["metrics"] == {name: 2}


def test_reading_through_an_edited_file_says_that_it_is_not_applied(project):
    finished(project, GRID)
    assert not project.besom("best", "sweep.toml").err
    project.edit("minimize", "maximize")
    os.utime("sweep.toml", (time.time() + 1,) * 2)
    assert "has changed since the last run" in project.besom("best", "sweep.toml").err
