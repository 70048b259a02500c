"""Likely slips get a pointed message, and what is right gets none."""

import warnings

import pytest

import besom

X = {"x": besom.uniform(0.0, 1.0)}


def said(params, **keys):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        besom.Optimizer(params, **keys)
    return " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("params", "keys", "expected"),
    [
        ({"x": {"low": 0, "high": 1}}, {}, "write min instead"),
        (X | {"n_trials": 20}, {}, "`samples`"),
        (X | {"direction": "maximize"}, {}, "or maximize"),
        (X | {"reps": 3}, {}, "move it above [params]"),
        ({"optim.lr": {"min": 1e-5, "max": 0.1}}, {}, "loguniform"),
        ({"x": {"dist": "lognormal", "mean": 1e-3}}, {}, "set mean = -6.91"),
        ({"x": {"dist": "lognormal", "mean": 0.5, "max": 1}}, {}, "set mean = -0.693"),
        ({"x": "tag(log, interval(0.001, 0.1))"}, {}, "Hydra"),
        (X, {"search": {"start": {"x": 0.9}}, "where": "x < 0.5"}, "`where` rejects it"),
        ({"x": [1, 2]}, {"search": {"start": {"x": 1}}}, "no parameter is searched"),
        (X, {"search": {"start": [{"x": 0.1}, {"x": 0.2}]}, "samples": 1}, "start[1] is not used, since samples"),
        (X, {"search": {"start": [{"x": 0.1}, {"x": 0.1}]}}, "repeats"),
        (X | {"k": [1, 2]}, {"search": {"start": {"x": 0.1, "k": 3}}}, "no cell"),
        (X | {"k": {"expr": "2 * x"}}, {"search": {"start": {"x": 0.1, "k": 3}}}, "k is not searched"),
    ],
)
def test_a_slip_is_pointed_out(params, keys, expected):
    assert expected in said(params, **keys)


@pytest.mark.parametrize(
    ("params", "keys"),
    [
        (X | {"num_samples": 100, "mode": "train"}, {"samples": 5}),
        ({"lr": besom.loguniform(1e-5, 0.1), "lr_decay": {"min": 0.001, "max": 0.9}}, {}),
        ({"lr": {"min": 0.01, "max": 0.1}, "x": {"dist": "lognormal", "mean": -7}}, {}),
        (X | {"k": [1, 2]}, {"search": {"start": {"x": 0.1, "k": 2}}}),
        ({"k": besom.choice([1, 2])}, {}),
    ],
)
def test_what_is_right_gets_no_hint(params, keys):
    assert said(params, **keys) == ""


def test_other_tools_keys_are_translated(project):
    project.code("def train(config): return 0.0")
    project.sweep('n_trials = 5\ndirection = "minimize"\nparams.x = [1]')
    refusal = project.refusal()
    assert "`samples`" in refusal
    assert 'minimize = "val_loss"' in refusal
    project.write("bare.toml", "n_trials = 5\nx = { min = 0.0, max = 1.0 }")
    assert "n_trials does not" in project.refusal("--function", "train.py:train", file="bare.toml")
    with pytest.raises(besom.InputError, match="`samples`"):
        besom.Optimizer(X, num_samples=5)


def test_a_hydra_search_file_is_refused(project):
    project.write("search.yaml", "hydra: {sweeper: {n_trials: 6, params: {lr: 'interval(0.001, 0.1)'}}}")
    assert "Hydra sweeper" in project.refusal("--command", "python train.py", file="search.yaml")
