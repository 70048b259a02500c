"""Values that give identical results may not reach the program."""

import itertools

import pytest

import besom

U = besom.uniform(0.0, 1.0)


def doubted(params, loss, **keys):
    optimizer = besom.Optimizer(params, minimize="loss", search="random", **keys)
    clock = itertools.count()
    while job := optimizer.ask():
        optimizer.tell(job, loss=loss(job.params) + job.seed / 1e10, train_time=next(clock))
    advice = optimizer.results.findings.advice
    return [each.text.rpartition(" of ")[2] for each in advice if each.kind == "identical"]


@pytest.mark.parametrize(
    ("params", "loss", "keys", "expected"),
    [
        ({"a": [1, 2], "flag": [True, False]}, lambda p: p["a"], {}, ["flag"]),
        ({"a": [1, 2], "flag": [True, False]}, lambda p: p["a"], {"reps": 3}, ["flag"]),
        ({"mode": ["on", "", "off"]}, lambda p: bool(p["mode"]), {}, ["mode"]),
        ({"a": U, "flag": [True, False]}, lambda p: p["a"], {"samples": 5}, ["flag"]),
        ({"a": besom.choice([1, 2]), "b": U}, lambda p: p["a"], {"samples": 8}, ["b"]),
        ({"a": U, "b": U}, lambda p: 0, {"samples": 5}, ["a, b"]),
        ({"a": [0, 1], "b": [1, 2]}, lambda p: p["a"] * p["b"], {}, []),
        ({"a": [1, 2, 3]}, lambda p: (p["a"] - 2) ** 2, {}, []),
        ({"a": U}, lambda p: round(p["a"], 1), {"samples": 30}, []),
    ],
)
def test_which_parameters_are_doubted(params, loss, keys, expected):
    assert doubted(params, loss, **keys) == expected


@pytest.mark.parametrize("uses_seed", [False, True])
def test_identical_reps_claim_no_certainty(uses_seed):
    optimizer = besom.Optimizer({"a": [1, 2]}, minimize="loss", reps=3)
    while job := optimizer.ask():
        optimizer.tell(job, loss=job.params["a"] + uses_seed * job.seed / 1e10, train_time=job.seed)
    findings = optimizer.results.findings
    assert [each.kind for each in findings.advice] == ([] if uses_seed else ["seed"])
    assert ("95% interval" in findings.summary[0]) == uses_seed
    assert ("more than noise" in " ".join(findings.summary)) == uses_seed


def test_it_is_shown_everywhere_until_the_parameter_is_ignored(project):
    project.code('def train(config): return config["a"]')
    project.sweep('minimize = "loss"\nparams.a = [1, 2]\nparams.b = [1, 2]')
    question = "does b reach the program?"
    assert question in project.run().text
    assert question in project.besom("best", "sweep.toml").text
    assert question in (project.folder / "report.html").read_text()
    project.edit("params.a", 'ignore = ["b"]\nparams.a')
    assert question not in project.run().text
