import math
import shutil
from functools import cache

import numpy as np
import optuna
import pandas
import pytest

import besom
from besom.state import events
from support import snapshot

NAMES = ("a", "b", "c", "d")
SPACE = {name: besom.uniform(0, 1) for name in NAMES}


def bowl(params, centre=0.8):
    return sum((params[name] - centre) ** 2 for name in NAMES)


def run(loss=bowl, params=SPACE, **keys):
    optimizer = besom.Optimizer(params, **{"minimize": "loss"} | keys)
    while job := optimizer.ask():
        optimizer.tell(job, loss=loss(job.params) + 1 / (job.until or math.inf))
    return optimizer.results


@cache
def earlier(sign=1):
    """On another scale, and with its best a little elsewhere."""
    return run(lambda params: sign * (500 + 90 * bowl(params, 0.77)), samples=25, seed=9)


def imported(source, params=SPACE, **keys):
    """The results that an Optimizer keeps of a source."""
    objective = {} if "maximize" in keys else {"minimize": "loss"}
    optimizer = besom.Optimizer(params, learn_from=source, **objective | keys)
    (event,) = (event for event in optimizer._events if isinstance(event, events.Imported))
    return [(result.params, *result.losses) for result in event.results]


def test_a_related_sweep_saves_trials_and_is_neither_ranked_nor_counted():
    warm = run(samples=6, learn_from=[earlier()])
    assert len(warm.trials) == len(warm.ranking) == 6
    assert warm.best.score < 0.1 * run(samples=6).best.score


def test_a_misleading_sweep_is_dropped_after_a_few_trials():
    results = run(samples=22, learn_from=earlier(-1))
    assert sum(trial.score > 1.5 for trial in results.trials) <= 3
    assert results.best.score < 0.02


def test_of_two_sources_the_one_that_agrees_is_followed():
    assert run(samples=10, learn_from=[earlier(-1), earlier()]).best.score < 0.02


@pytest.mark.parametrize(
    "keys",
    [
        {"search": "tpe"},
        {"search": "random"},
        {"reps": 2},
        *({"schedule": {"method": method, "max_step": 9}} for method in ("auto", "asha", "bohb", "pbt")),
    ],
    ids=str,
)
def test_it_goes_with_other_searchers_schedules_and_reps(keys):
    results = run(samples=5, learn_from=earlier(), **keys)
    assert bowl(results.trials[0].params) < 0.02
    assert results.best.score < 0.02 + (1 / 9 if "schedule" in keys else 0)


def test_spaces_may_differ_in_ranges_and_parameters():
    params = {
        "a": besom.uniform(0.5, 2),
        "b": besom.loguniform(0.1, 1),
        "model.c": besom.uniform(0, 1),
        "new": besom.choice(["u", "v"]),
    }
    first = run(lambda params: 0.0, params, samples=1, learn_from=earlier()).trials[0].params
    assert [first["a"], first["b"], first["model.c"]] == pytest.approx([0.77] * 3, abs=0.1)


def test_each_cell_learns_from_its_own_earlier_cell_or_the_nearest():
    def loss(params):
        return (params["x"] - (0.2 if params["width"] < 100 else 0.9)) ** 2

    old = run(loss, {"x": besom.uniform(0, 1), "width": [8, 512]}, samples=10)
    for source in (old, old.to_pandas()):
        new = run(loss, {"x": besom.uniform(0, 1), "width": [512, 8]}, samples=1, learn_from=source)
        assert [trial.params["x"] for trial in new.trials] == pytest.approx([0.9, 0.2], abs=0.03)


def test_earlier_leaders_that_break_a_bound_are_passed_over():
    table = pandas.DataFrame({"x": np.linspace(0, 1, 11)}).assign(loss=lambda t: -t.x, memory=lambda t: 10 * t.x)
    optimizer = besom.Optimizer({"x": besom.uniform(0, 1)}, minimize="loss", require="memory <= 3.5", learn_from=table)
    assert optimizer.ask().params["x"] == pytest.approx(0.3)


@pytest.mark.parametrize("name", ["a b#?%.db", "study.log"])
def test_an_optuna_storage_is_read_in_its_own_direction_and_left_as_it_is(project, name):
    if name.endswith(".db"):
        storage = "sqlite:///study.db"
    else:
        storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(name))
    study = optuna.create_study(storage=storage, study_name="old: one", direction="maximize")
    ranges = {"a": optuna.distributions.FloatDistribution(0, 1)}
    for keys in ({"value": 3.0}, {"state": optuna.trial.TrialState.FAIL}):
        study.add_trial(optuna.trial.create_trial(params={"a": 0.25}, distributions=ranges, **keys))
    assert imported(study) == [({"a": 0.25}, -3.0)]
    if name.endswith(".db"):
        shutil.copy("study.db", name)
    before = snapshot(project.root)
    assert imported(name) == imported(f"{name}:old: one") == [({"a": 0.25}, -3.0)]
    assert snapshot(project.root) == before
    with pytest.raises(besom.InputError, match="no study 'old: on'; did you mean 'old: one'"):
        imported(f"{name}:old: on")
    assert imported(study, minimize="value") == [({"a": 0.25}, -3.0)]
    for multi_index in (False, True):
        with pytest.warns(UserWarning, match="does not say in which direction its value was optimized"):
            assert imported(study.trials_dataframe(multi_index=multi_index), maximize="score") == [({"a": 0.25}, -3.0)]


def test_an_optimizer_warns_of_a_contrary_direction_and_of_a_source_that_hardly_fits():
    with pytest.warns(UserWarning, match="it optimized loss in the other direction"):
        imported(earlier(), maximize="loss")
    table = pandas.DataFrame({"a": [0.5, 50, 70], "loss": [1, 2, 3]})
    with pytest.warns(UserWarning, match="only 1 of 3 results can be used; for the others, a is outside its range"):
        imported(table)


def test_of_a_table_with_a_row_for_each_epoch_the_last_of_each_run_counts():
    rows = [(0.1, 0, 1, 9.0), (0.1, 0, 2, 1.0), (0.1, 1, 1, 3.0), (0.2, 0, 2, 4.0), (0.2, 0, 1, 0.0)]
    table = pandas.DataFrame(rows, columns=["a", "seed", "epoch", "loss"])
    assert imported(table) == [({"a": 0.1}, 2.0), ({"a": 0.2}, 4.0)]
    assert imported(table.groupby("a")[["loss"]].min()) == [({"a": 0.1}, 1.0), ({"a": 0.2}, 0.0)]
    assert len(imported(table, SPACE | {"epoch": besom.integer(1, 2)})) == 4


def test_the_score_of_scikit_learn_is_better_when_higher():
    assert imported(pandas.DataFrame({"param_a": [0.5], "mean_test_score": [0.9]})) == [({"a": 0.5}, -0.9)]


def test_a_table_is_read_as_people_save_it(project):
    params = {
        "lr": besom.loguniform(1e-4, 1),
        "norm": besom.choice(["1", "batch", None]),
        "bias": besom.choice([True, False]),
    }
    text = '\ufeff lr ,norm,bias,loss,notes\r\n1E-3,1,TRUE,0.5,\r\n,,,,\r\n0.01,,False,nan,"a, b"\r\n'
    text += ".001,1,true,1.5\r\n0.1,batch,True,,x\r\n,batch,True,0.1\r\n"
    (project.root / "runs.csv").write_bytes(text.encode())
    assert imported("runs.csv", params) == [
        ({"lr": 1e-3, "norm": "1", "bias": True}, 1.0),
        ({"lr": 0.01, "norm": None, "bias": False}, None),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("runs.csv", b"a;loss\n0,5;1\n", "only one column"),
        ("runs.csv", b"a,loss\n0,5,1\n", "row 1 has more values than the header"),
        ("runs.csv", b"a,los\n0.5,1\n", "it has no 'loss', which is this sweep's objective; did you mean 'los'"),
        ("runs.csv", b",a,f1\n0,0.5,1\n", "the name must be the same in both, and it has a, f1"),
        ("runs.csv", b"z,loss\n0.5,1\n", "it has none of the searched parameters"),
        ("runs.csv", b"a,loss,loss\n0.5,1,2\n", "two columns called 'loss'"),
        ("runs.csv", "a,loss\n0.5,1\n".encode("utf-16"), "it is not UTF-8"),
        ("runs.csv", b"", "it is empty"),
        ("runs.xlsx", b"PK", "its name does not say how to read it"),
        ("study.db", b"not a database, though long enough", "Optuna cannot read it .*file is not a database"),
        ("rusn.csv", None, "there is no such file or folder"),
        ("mysql://host/db", None, "only files are read"),
    ],
)
def test_a_bad_source_is_refused_with_its_cause(project, name, content, message):
    if content is not None:
        (project.root / name).write_bytes(content)
    with pytest.raises(besom.InputError, match=f"learn_from: {name}: .*{message}"):
        imported(name)


TRAIN = "def train(config):\n    assert config['x'] > 0.1\n    return (config['x'] - 0.8) ** 2"


def test_plan_counts_what_it_can_use_and_the_sweep_resumes_without_its_source(project):
    project.code(TRAIN)
    project.write(
        "old.toml",
        "function = 'train.py:train'\nminimize = 'error'\nsamples = 5\nparams.x = { choice = [0, 0.2, 0.7, 0.8, 0.9] }",
    )
    project.besom("run", "old.toml", "--workers", 1, expect=1)
    project.sweep("minimize = 'loss'\nsamples = 2\nlearn_from = 'old.toml'\nparams.x = { min = 0.6, max = 1.0 }")
    assert project.plan()["learn_from"] == [
        {
            "source": "old.toml",
            "used": 3,
            "left_out": {"it failed": 1, "x is outside its range": 1},
            "remarks": ["its lowest error stands for loss"],
        }
    ]
    assert "old.toml: 3 of 5 results can be used" in project.run(workers=1).text
    assert project.results().trials[0].params == {"x": pytest.approx(0.8)}
    shutil.rmtree(project.root / "sweeps/old")
    assert "the copy in this sweep's journal is used" in project.run("--samples", 3).text
    assert len(project.states()) == 3
    assert "imported for another objective" in project.run("--maximize", "loss", expect=2).err


def test_a_sweep_that_names_itself_learns_from_its_earlier_versions(project):
    project.code(TRAIN)
    project.sweep("minimize = 'loss'\nsamples = 6\nlearn_from = ['sweeps/sweep']\nparams.x = { min = 0.2, max = 1.0 }")
    assert "no `version` has set results aside yet" in project.run(workers=1).text
    best = project.results().best.params
    assert project.plan()["learn_from"][0]["used"] == 0
    assert "6 of 6 results can be used" in project.run("--set", "version=2", "--samples", 1).text
    results = project.results()
    assert (len(results.trials), len(results.set_aside)) == (1, 6)
    assert results.best.params == pytest.approx(best, abs=0.02)


def test_a_new_version_with_another_objective_resumes(project):
    project.code("def train(config): return {config['metric']: config['x']}")
    project.sweep("search = 'random'\nsamples = 2\nlearn_from = 'sweep.toml'\nparams.x = { min = 0.0, max = 1.0 }")
    project.run("metric=loss", "--minimize", "loss")
    second = ("metric=error", "--minimize", "error", "--set", "version=2")
    assert "its lowest loss stands for error" in project.run(*second).text
    assert "2 of 2 results can be used" in project.run(*second).text


def test_results_that_the_source_set_aside_for_another_constant_are_left_out(project):
    project.code("def train(config): return config['a'] + config['epochs']")
    project.sweep("minimize = 'loss'\nsearch = 'random'\nsamples = 2\nparams.a = { min = 0.0, max = 1.0 }")
    project.run("epochs=1")
    project.run("epochs=30")
    assert [round(loss - params["a"]) for params, loss in imported(project.results())] == [30, 30]
    project.run("epochs=30", "a=0.5")
    assert [round(loss - params["a"]) for params, loss in imported(project.results())] == [30, 30, 30]


RANGE_BEFORE_CONSTANT = """
from dataclasses import dataclass

@dataclass
class Config:
    a: float
    epochs: int

def train(config: Config):
    return config.a + config.epochs
"""


def test_a_changed_constant_is_seen_behind_a_moved_range(project):
    project.code(RANGE_BEFORE_CONSTANT)
    project.sweep("minimize = 'loss'\nsearch = 'random'\nsamples = 2\nparams.a = { min = 0.0, max = 0.5 }")
    project.run("epochs=1")
    moved = "a={min=0.6,max=1.0}"
    project.run("epochs=1", moved)
    assert [round(loss - params["a"]) for params, loss in imported(project.results())] == [1, 1, 1, 1]
    project.run("epochs=30", moved)
    assert [round(loss - params["a"]) for params, loss in imported(project.results())] == [30, 30]


@pytest.mark.parametrize(
    ("reason", "path"),
    [("model.depth has changed", "model.depth"), ("`seed` has changed", ""), ("its a is outside the range", "")],
)
def test_the_journals_of_earlier_releases_tell_the_changed_parameter_too(reason, path):
    assert events.Placement(0, {}, reason).parameter_that_changed() == path


BEFORE_AN_EDIT = """
minimize = "loss"
search = "random"
samples = 2
ignore = ["log"]
[params]
a = { min = 0.0, max = 0.5 }
width = [1, 2]
depth = { expr = "2 * width" }
epochs = 1
log.dir = "old"
"""
EDITS = {
    "a range": ("min = 0.0, max = 0.5", "min = 0.6, max = 0.9"),
    "the cells": ("[1, 2]", "[3]"),
    "the seed": ("samples = 2", "samples = 2\nseed = 5"),
    "where": ("samples = 2", "samples = 2\nwhere = 'a > 0.495'"),
}


@pytest.mark.parametrize("epochs", [1, 30])
@pytest.mark.parametrize("edit", EDITS)
def test_whatever_else_an_edit_changes_only_a_changed_constant_keeps_results_out(project, edit, epochs):
    project.code("def train(config): return config['a'] + config['epochs']")
    project.sweep(BEFORE_AN_EDIT)
    project.run()
    project.edit(*EDITS[edit])
    project.edit('"old"', '"new"')
    project.edit("epochs = 1", f"epochs = {epochs}")
    project.run()
    results = project.results()
    assert len(results.set_aside) == 4
    kept = len(results.trials) + (4 if epochs == 1 else 0)
    assert [round(loss - params["a"]) for params, loss in imported(results)] == [epochs] * kept
