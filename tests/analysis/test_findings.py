"""Statistics against scipy, importance against known indices, and advice with and without cause."""

import math
import random

import pytest
from scipy import stats

import besom
from besom.analysis.uncertainty import compare, log_chance_of_as_many, rank_correlation

UNIT = besom.uniform(0, 1)


def results(loss, params, **keys):
    optimizer = besom.Optimizer(params, **{"minimize": "loss", "search": "quasirandom"} | keys)
    while job := optimizer.ask():
        optimizer.tell(job, loss=loss(job.params | {"seed": job.seed}))
    return optimizer.results


def advice(found):
    return {each.kind: each for each in found.findings.advice}


def noise(*key):
    return random.Random(repr(key)).gauss(0, 1)


def test_intervals_and_comparisons_agree_with_scipy():
    ours, theirs = [1.0, 2.5, 1.7, 3.1], [0.7, 2.4, 0.9, 2.2]
    paired = compare(dict(enumerate(ours)), dict(enumerate(theirs)))
    assert paired.paired and paired.interval == pytest.approx(
        tuple(stats.ttest_rel(ours, theirs).confidence_interval())
    )
    apart = compare(dict(enumerate(ours)), dict(enumerate(theirs[:3], 10)))
    welch = stats.ttest_ind(ours, theirs[:3], equal_var=False).confidence_interval()
    assert not apart.paired and apart.interval == pytest.approx(tuple(welch))
    scores = iter(ours)
    best = results(lambda p: next(scores), {}, reps=4).best
    assert best.interval == pytest.approx(tuple(stats.ttest_1samp(ours, 0).confidence_interval()))
    for hits, drawn, marked, total in [(7, 9, 10, 30), (3000, 4000, 5000, 20_000), (500, 9000, 10_000, 20_000)]:
        expected = stats.hypergeom.logsf(hits - 1, total, marked, drawn)
        assert log_chance_of_as_many(hits, drawn, marked, total) == pytest.approx(expected, abs=1e-6)
    assert rank_correlation([1, 1, 2, 5], theirs) == pytest.approx(stats.spearmanr([1, 1, 2, 5], theirs).statistic)


def test_shared_seeds_tell_apart_cells_that_the_seeds_luck_would_hide():
    def loss(p):
        return {"a": 0, "b": 0.01, "c": 0.5}[p["kind"]] + 5 * noise(p["seed"]) + 0.1 * noise(p["kind"], p["seed"])

    found = results(loss, {"kind": list("abc")}, reps=5)
    assert {each.cell["kind"]: each.tied for each in found.winners} == {"a": True, "b": True, "c": False}
    assert "in pairs, on shared seeds: 1 cannot be told from the best" in found.findings.summary[1]
    assert all(each.tied for each in results(loss, {"kind": list("abc")}, reps=5, paired_seeds=False).winners)


def test_with_one_rep_the_noise_is_unknown():
    found = results(lambda p: p["a"], {"a": [1, 2]})
    assert (found.best.interval, found.best.tied) == (None, None)
    assert "noise is unknown" in found.findings.summary[0]


def test_importance_matches_the_sobol_indices_of_ishigamis_function():
    def ishigami(p):
        return math.sin(p["a"]) * (1 + 0.1 * p["c"] ** 4) + 7 * math.sin(p["b"]) ** 2

    found = results(ishigami, dict.fromkeys("abc", besom.uniform(-math.pi, math.pi)), samples=150).findings.importance
    assert found.shares == pytest.approx({"a": 0.448, "b": 0.356, "c": 0.196}, abs=0.03)
    assert found.alone == pytest.approx({"a": 0.314, "b": 0.442, "c": 0}, abs=0.06)
    assert found.fit > 0.9


def test_dependence_is_in_the_users_units_for_log_listed_and_conditional_parameters():
    params = {"lr": besom.loguniform(1e-4, 1), "kind": ["a", "b"], "m": besom.uniform(0, 1, when="kind == 'b'")}
    keys = {"samples": 30, "minimize": None, "maximize": "loss"}
    found = results(lambda p: 2 * (p["kind"] == "b") - (math.log10(p["lr"]) + 3) ** 2, params, **keys)
    dependence = found.findings.importance.dependence
    assert max(dependence["lr"], key=lambda point: point[1])[0] == pytest.approx(1e-3, rel=0.3)
    assert dict(dependence["kind"])["b"] - dict(dependence["kind"])["a"] == pytest.approx(2, abs=0.2)
    assert advice(found)["irrelevant"].text == "m made no difference"


def test_one_wild_loss_does_not_decide_what_matters():
    found = results(lambda p: 1e9 if p["y"] > 0.985 else p["x"], {"x": UNIT, "y": UNIT, "z": UNIT}, samples=80)
    assert max(trial.score for trial in found.trials) == 1e9
    assert found.findings.importance.alone["x"] > 0.4


@pytest.mark.parametrize(("samples", "loss"), [(6, lambda p: p["x"]), (60, lambda p: noise(p["x"]))])
def test_too_little_data_or_mere_noise_gives_no_importance(samples, loss):
    findings = results(loss, {"x": UNIT, "y": UNIT}, samples=samples).findings
    assert findings.importance is None and "too little data" in findings.summary[-1]


def test_a_well_set_sweep_gets_no_advice():
    params = {"x": UNIT, "y": besom.loguniform(1e-3, 1)}
    found = results(
        lambda p: (p["x"] - 0.4) ** 2 + (math.log10(p["y"]) + 1) ** 2 / 9, params, samples=30, search="bayes"
    )
    assert advice(found) == {}


@pytest.mark.parametrize(
    ("parameter", "sign", "edit"),
    [
        (besom.loguniform(1e-4, 1e-2), -1, "set x.max = 0.1, and raise samples"),
        (besom.integer(10, 30), 1, "set x.min = 5, and raise samples"),
        ([0, 0.01, 0.1], -1, "add 0.15 to x"),
        ([0.5, 0.7, 0.9], -1, "add 0.95 to x"),
        ([16, 32, 64], -1, "add 128 to x"),
        (besom.uniform(0, 0.5), 1, None),
    ],
)
def test_the_best_value_at_an_edge(parameter, sign, edit):
    found = advice(results(lambda p: sign * p["x"], {"x": parameter}, samples=21))
    assert (found["edge"].edit if "edge" in found else None) == edit


def test_a_list_has_no_edge_until_every_cell_has_begun():
    optimizer = besom.Optimizer({"x": [16, 32, 64, 128]}, minimize="loss")
    edits = []
    while job := optimizer.ask():
        optimizer.tell(job, loss=-job.params["x"])
        edits.append([each.edit for each in optimizer.results.findings.advice])
    assert edits == [[], [], [], ["add 256 to x"]]


def test_a_search_that_was_still_improving():
    losses = iter(range(20, 0, -1))
    found = advice(results(lambda p: next(losses), {"x": UNIT}, samples=20))["improving"]
    assert "from 5 to 1" in found.evidence and "samples = 40" in found.edit


def test_divergence_in_a_region_gets_an_edit_that_works_and_scattered_divergence_gets_none():
    def loss(p):
        return math.nan if p["lr"] > 0.1 else p["x"]

    params = {"lr": besom.loguniform(1e-3, 1), "x": UNIT}
    found = advice(results(loss, params, samples=40))["failures"]
    assert "lr >= 0.1" in found.text
    assert {trial.state for trial in results(loss, params, samples=20, where=found.edit.split('"')[1]).trials} == {
        "done"
    }
    assert "failures" not in advice(results(lambda p: math.nan if noise(p["x"]) > 0.5 else 1, params, samples=40))


@pytest.mark.parametrize(("early", "misleads"), [(-1, True), (1, False)])
def test_early_values_that_mislead(project, early, misleads):
    project.code(f"def train(c): [besom.report(step=s, loss=c['a'] * ({early} if s < 4 else 1)) for s in range(1, 9)]")
    project.sweep(f"minimize = 'loss'\nparams.a = {list(range(12))}")
    assert ("rank correlation at step 2 is -1.00" in project.run().text) == misleads


def test_blow_ups_and_ties_lead_to_no_false_advice():
    params = {"lr": [1e-4, 1e-3, 1e-2, 1e-1], "dropout": [0.0, 0.1, 0.2, 0.3]}
    assert advice(results(lambda p: 10.8 if p["lr"] > 0.03 else 2 + 2 * p["dropout"], params)) == {}


def test_a_narrow_interval_is_shown_with_enough_digits():
    found = results(lambda p: 12346.6 + noise(p["seed"]) / 10, {}, reps=3)
    assert "is 12346." in found.findings.summary[0] and "interval 12346." in found.findings.summary[0]


def test_figures_when_the_only_values_that_are_no_numbers_failed():
    axis = [{"clip": besom.uniform(0.1, 5)}, {"clip": None}]
    found = results(lambda p: p["clip"] and p["clip"] + p["x"], {"x": UNIT}, axes={"v": axis}, samples=15)
    assert "dependence" in found.figures
