"""W&B sweep files mean what they mean to W&B."""

import json
import math
import sys
from collections import Counter
from textwrap import dedent

import numpy as np
import pytest

from besom.spec.source import Source

FILE = "sweep.yaml"
METRIC = "metric: {name: loss}\n"


@pytest.fixture
def plan(project):
    project.write("train.py", "")

    def plan(text, *arguments, head="program: train.py\n"):
        project.write(FILE, head + dedent(text))
        return project.plan(*arguments, file=FILE)

    return plan


def law(project, entry):
    file = project.write(FILE, f"method: random\nparameters:\n  x: {{{entry}}}")
    return Source.from_file(file).wandb.parameters["x"].settings[0].distribution


def rounded(draws, q):
    return np.round(draws / q) * q


RNG, N = np.random.default_rng(0), 40_000
U = RNG.uniform
DRAWS = {
    "min: 1, max: 4": RNG.integers(1, 5, N),
    "min: 1, max: 4.0": U(1, 4, N),
    "min: 1e-4, max: '1e-2'": U(1e-4, 1e-2, N),
    "distribution: uniform, min: 1, max: 4": U(1, 4, N),
    "distribution: log_uniform, min: -9, max: -2": np.exp(U(-9, -2, N)),
    "distribution: log_uniform_values, min: 1e-4, max: 1": np.exp(U(math.log(1e-4), 0, N)),
    "distribution: inv_log_uniform, min: 2, max: 9": np.exp(-U(2, 9, N)),
    "distribution: inv_log_uniform_values, min: 0.1, max: 5": np.exp(-U(-math.log(5), -math.log(0.1), N)),
    "distribution: normal": RNG.normal(0, 1, N),
    "distribution: log_normal, mu: -3, sigma: 0.5": RNG.lognormal(-3, 0.5, N),
    "distribution: beta, a: 2, b: 5": RNG.beta(2, 5, N),
    "distribution: q_uniform, min: 1, max: 4": rounded(U(1, 4, N), 1),
    "distribution: q_uniform, min: 3, max: 30, q: 8": rounded(U(3, 30, N), 8),
    "distribution: q_log_uniform, min: 0, max: 4, q: 4": rounded(np.exp(U(0, 4, N)), 4),
    "distribution: q_log_uniform_values, min: 8, max: 64, q: 8": rounded(np.exp(U(*np.log([8, 64]), N)), 8),
    "distribution: q_normal, mu: 5, sigma: 2, q: 0.5": rounded(RNG.normal(5, 2, N), 0.5),
    "distribution: q_log_normal": rounded(RNG.lognormal(0, 1, N), 1),
    "distribution: q_beta, a: 2, b: 2, q: 0.25": rounded(RNG.beta(2, 2, N), 0.25),
    "values: [1, 2, 3], probabilities: [0.7, 0, 0.3]": RNG.choice([1, 3], N, p=[0.7, 0.3]),
}


@pytest.mark.parametrize("entry", DRAWS)
def test_a_distribution_follows_wandbs_formula(project, entry):
    distribution = law(project, entry)
    ours, theirs = [distribution.value((i + 0.5) / 2000) for i in range(2000)], np.sort(DRAWS[entry])
    marks = np.concatenate([ours, theirs])
    gap = np.searchsorted(np.sort(ours), marks, "right") / 2000 - np.searchsorted(theirs, marks, "right") / N
    assert np.abs(gap).max() < 0.012
    assert [distribution.value(distribution.unit(value)) for value in ours[::40]] == pytest.approx(ours[::40])
    assert all(type(value) is int for value in ours) == (theirs == np.round(theirs)).all()
    if distribution.size:
        assert list(distribution.values()) == sorted(set(theirs))


def test_a_grid_has_wandbs_values_in_wandbs_order(plan):
    text = """
        method: grid
        parameters:
          seed: {values: [1, 2, 1]}
          b: {distribution: q_uniform, min: 0.1, max: 0.4, q: 0.1}
          a: {min: 1, max: 2}
    """
    facts = plan(text)
    expected = [(a, b, seed) for a in (1, 2) for b in (0.1, 0.2, 0.3) for seed in (1, 2)]
    assert [tuple(trial["params"].values()) for trial in facts["preview"]] == expected
    assert (facts["cells"], facts["warnings"]) == (12, [])
    assert plan(dedent(text) + "run_cap: 5")["preview"] == facts["preview"][:5]
    assert plan(text, "a=2")["trials"] == 6


def test_a_search_has_no_end_but_run_cap_or_samples(plan, project):
    text = "method: random\nparameters: {x: {values: [a, b], probabilities: [0.9, 0.1]}, y: {min: 0.0, max: 1.0}}\n"
    facts = plan(text)
    assert (facts["cells"], facts["trials"]) == (1, None)
    assert 80 < Counter(trial["params"]["x"] for trial in facts["preview"])["a"] < 99
    assert "until stopped" in project.besom("plan", FILE).out
    assert plan(text + "run_cap: 7")["trials"] == 7
    assert plan(text + "run_cap: 7\nreps: 2\nresources: {cpus: 1}", "--samples", 3)["trials"] == 6


VALUES = """
    method: grid
    shared: &rate {value: 1e-5}
    parameters:
      opt: {parameters: {lr: *rate, a.b: {<<: *rate, value: [1, a]}}}
      off_: {value: no}
      on_: {value: true}
      data: {value: null}
      data.size: {value: 3e6}
"""
OPT = "{'a.b': [1, 'a'], 'lr': 1e-05}"
PAIRS = ["data=None", "data.size=3000000", "off_=False", "on_=True", f"opt={OPT}"]
CONFIG = {"data": None, "data.size": 3000000, "off_": False, "on_": True, "opt": {"a.b": [1, "a"], "lr": 1e-5}}


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ("${args}", [f"--{pair}" for pair in PAIRS]),
        ("${args_no_hyphens}", PAIRS),
        ("${args_append_hydra}", [f"+{pair}" for pair in PAIRS]),
        ("${args_override_hydra}", [f"++{pair}" for pair in PAIRS]),
        ("${args_no_equals}", [word for pair in PAIRS for word in f"--{pair}".split("=")]),
        ("${args_no_boolean_flags}", ["--data=None", "--data.size=3000000", "--on_", f"--opt={OPT}"]),
        ("${args_json}", [json.dumps(CONFIG)]),
        ("${args_dict}", list(CONFIG)),
        ("${envvar:PLACE}/${envvar:UNSET_1}-{on_}", ["here/UNSET_1-{on_}"]),
        ("${arguments}", []),
    ],
)
def test_a_macro_is_written_as_wandb_writes_it(plan, monkeypatch, item, expected):
    monkeypatch.setenv("PLACE", "here")
    facts = plan(dedent(VALUES) + f"command: ['${{env}}', '${{interpreter}}', '${{program}}', 40, '{item}']")
    assert facts["preview"][0]["command"] == ["/usr/bin/env", "python", "train.py", "40", *expected]


X = "parameters: {x: {values: [1, 2]}}\n"
GRID = f"method: grid\n{X}"
LOG = "method: random\nparameters: {{lr: {{distribution: log_uniform, min: {}, max: {}}}}}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LOG.format("1e-5", "1e-3"), ["parameters.lr", "from 1.00001 to 1.001", "log_uniform_values"]),
        (LOG.format(16, 512), ["log_uniform_values"]),
        (LOG.format(-9.2, -6.8), None),
        (LOG.format(2, 6), None),
        (GRID + "command: [python, train.py, '${args_no_hypens}']", ["did you mean ${args_no_hyphens}"]),
        (GRID + "command: [python, train.py, '--to=${PLACE}']", ["${envvar:PLACE}"]),
        (GRID + "command: [python, train.py, '--json=${args_json}']", ["whole item"]),
        (GRID + "command: [python, train.py, '${envvar:UNSET_1}']", ["UNSET_1 is not set"]),
        (GRID.replace("2]", "null]") + "command: [python, train.py, '${args_no_hyphens}']", ["{overrides}"]),
        (GRID + "metric: {name: acc, goal: maximise}", ["is minimized", "did you mean 'maximize'"]),
        (GRID + "metric: {name: acc, impute: best}", ["metric.impute is ignored"]),
        (GRID + METRIC + "early_terminate: {type: hyperband, min_iter: 3, s: 2}", ["early_terminate.s is ignored"]),
        (GRID + "controller: {type: local}\njob: a/b\nproject: p", ["W&B's service", "controller, job"]),
        (GRID + "RUNS: 10", ["RUNS", "ignored"]),
        ("method: random\nparameters: {x: {distribution: q_uniform, min: 0, max: 0.4}}\nrun_cap: 1", ["always 0"]),
    ],
)
def test_what_wandb_lets_pass_gets_a_warning(plan, text, words):
    warnings = plan(text)["warnings"]
    assert len(warnings) == (words is not None)
    assert all(word in warnings[0] for word in words or ())


def parameter(entry, method="random"):
    return f"method: {method}\nparameters:\n  x: {entry}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (X, "method: it is missing"),
        ("method: bayesian\n" + X, "did you mean 'bayes'"),
        ("method: bayes\n" + X, "metric: it is missing"),
        ("method: grid\nparameters:", "parameters: expected keys"),
        (GRID + "early_termiante: {}", "did you mean 'early_terminate'"),
        (GRID + "early_terminate: {type: hyperband, min_iter: 1}", "metric: it is missing"),
        (GRID + METRIC + "early_terminate: {type: hyperband, max_iter: 9}", "both max_iter and s"),
        (GRID + METRIC + "early_terminate: {type: hyperband, min_iter: 1, eta: 1}", "eta must be above 1"),
        (GRID + METRIC + "early_terminate: {type: envelope}", "write type: hyperband"),
        (GRID + "metric: loss", "metric: expected keys"),
        (GRID + "run_cap: 0", "run_cap must be above 0"),
        (GRID + "params: {x: 3}", "params.x: it is among the `parameters` too"),
        (GRID + "resources: {gpu: 1}", "resources.gpu: unknown key; did you mean 'gpus'"),
        (GRID + "command: [python, absent.py]", "there is no file"),
        (GRID + "track: {wanb: true}", "track.wanb: unknown key; did you mean 'wandb'"),
        (GRID + "track: {wandb: {api_key: a}}", "track.wandb.api_key: unknown key"),
        (GRID + "track: {mlflow: {uri: 'http://me:pw@localhost'}}", "MLFLOW_TRACKING_URI"),
        (GRID + "track: {tensorboard: runs}", "track.tensorboard: expected a table"),
        (parameter("value 500"), "parameters.x: expected keys"),
        (parameter("{values: best}"), "values must be a list"),
        (parameter("{vaules: [1]}"), "did you mean 'values'"),
        (parameter("{values: [1, 2], probabilities: [0.5, 0.6]}"), "add up to 1.1"),
        (parameter("{distribution: uniform_values, min: 0, max: 1}"), "did you mean 'uniform'"),
        (parameter("{distribution: uniform, min: 0}"), "uniform needs max"),
        (parameter("{distribution: normal, sigm: 2}"), "did you mean 'sigma'"),
        (parameter("{min: 2, max: 1}"), "must be below max"),
        (parameter("{distribution: log_uniform_values, min: 0, max: 1}"), "raise min above 0"),
        (parameter("{distribution: log_uniform, min: 1, max: 1000}"), "log_uniform_values"),
        (parameter("{min: 0.1, max: 0.2}", "grid"), "a grid cannot take uniform"),
        (parameter("{min: 0, max: 1000000000000}", "grid"), "cells; narrow it"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(project, text, words):
    project.write("train.py", "")
    project.write(FILE, "program: train.py\n" + text)
    message = project.refusal(file=FILE)
    assert FILE in message
    assert words in message


def test_a_file_without_a_program_is_planned_but_not_run(plan, project):
    facts = plan(GRID, head="")
    assert [(trial["params"], trial["command"]) for trial in facts["preview"]] == [({"x": 1}, None), ({"x": 2}, None)]
    assert "--function or --command" in project.refusal(file=FILE)
    for command in ("python train.py {args}", "python train.py ${args}"):
        assert project.plan("--command", command, file=FILE)["preview"][0]["command"][2:] == ["--x=1"]


def test_the_plan_shows_the_bands(plan, project):
    plan(GRID + METRIC + "early_terminate: {type: hyperband, min_iter: 7, max_iter: 19, s: 2}")
    text = project.besom("plan", FILE).text
    assert "rungs 2, 6, counted" in text
    assert "min_iter is ignored" in text
    plan(GRID + METRIC + "early_terminate: {type: hyperband, min_iter: 3, eta: 1.5}")
    assert "rungs 3, 4, 6, 10, 15," in project.besom("plan", FILE).text


def test_a_tracker_that_is_not_installed_is_named_before_anything_runs(plan, project, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    assert "mlflow is not installed" in plan(GRID + "track: {mlflow: true, wandb: false}")["warnings"][0]
    assert "track.mlflow: mlflow is not installed" in project.refusal(file=FILE)


def test_keys_that_are_not_text_become_text(plan):
    shown = plan("""
        method: grid
        command: [python, train.py, "${args_json}"]
        parameters: {5: {value: 1}, weights: {value: {0: 0.5, 1: 2}}}
    """)
    assert json.loads(shown["preview"][0]["command"][-1]) == {"5": 1, "weights": {"0": 0.5, "1": 2}}
