"""Intervals that share what the sweep knows about noise: narrower where they may be, and wide where they must."""

import math
import random

import numpy as np
import pytest
from scipy import stats

import besom
from besom.analysis.moderation import Samples, moderate

GRID = {"kind": ["a", "b"], "size": [1, 2, 3, 4, 5, 6]}


def results(loss, params=GRID, **keys):
    optimizer = besom.Optimizer(params, **{"minimize": "loss", "reps": 2} | keys)
    while job := optimizer.ask():
        optimizer.tell(job, loss=loss(job.params | {"rep": job.rep, "step": job.until}))
    return optimizer.results


def noise(*key):
    return random.Random(repr(key)).gauss(0, 1)


def margin(configuration):
    return (configuration.interval[1] - configuration.interval[0]) / 2


def simulated(deviations, shared=0.0, sweeps=120):
    """Whether each interval covers, and its margin, with a row for each sweep."""
    rng = np.random.default_rng(0)
    covered, margins = [], []
    for _ in range(sweeps):
        errors = rng.normal(0, deviations, (2, 12)).T + rng.normal(0, shared, 2)
        means = errors.mean(axis=1)
        labels = np.arange(12)[:, None] % 2
        found = moderate(Samples(errors.std(axis=1, ddof=1), np.full(12, 2), labels, [True], errors - means[:, None]))
        covered.append(abs(means) < found.margins)
        margins.append(found.margins)
    return np.array(covered), np.array(margins)


STUDENT = stats.t.ppf(0.975, 1) * math.sqrt(2 / math.pi) / math.sqrt(2)  # the mean margin of two reps alone


def test_equal_noise_gives_narrow_intervals_that_cover():
    covered, margins = simulated(np.ones(12))
    assert 0.93 < covered.mean() < 0.985 and margins.mean() < 0.3 * STUDENT


def test_the_noisy_and_the_quiet_are_each_covered():
    covered, margins = simulated(np.tile([1, 10], 6))
    assert covered[:, 0::2].mean() > 0.93 and covered[:, 1::2].mean() > 0.93
    assert margins[:, 0::2].mean() < 0.5 * STUDENT and margins[:, 1::2].mean() < 0.5 * 10 * STUDENT


def test_luck_that_a_seed_brings_to_all_is_one_piece_of_evidence():
    covered, _ = simulated(np.ones(12), shared=30, sweeps=200)
    assert covered.mean() > 0.9  # taking the twelve spreads as independent gives 0.73


def test_with_many_reps_it_is_students_interval():
    for each in results(lambda p: 3 ** p["size"] * noise(p), {"size": [1, 2, 3, 4]}, reps=40).ranking:
        assert margin(each) == pytest.approx(stats.t.ppf(0.975, 39) * each.spread / math.sqrt(40), rel=0.15)


def test_a_large_sweep_finds_where_the_noise_is():
    params = {"x": besom.uniform(0, 1), "y": besom.uniform(0, 1)}
    found = results(lambda p: noise(p) * (10 if p["y"] > 0.7 else 1), params, search="random", samples=400)
    for is_noisy, deviation in ((False, 1), (True, 10)):
        margins = [margin(each) for each in found.ranking if (each.params["y"] > 0.7) == is_noisy]
        assert np.median(margins) == pytest.approx(1.96 * deviation / math.sqrt(2), rel=0.25)


def test_ties_and_the_summary_go_by_the_same_margins():
    found = results(lambda p: 1.5 * p["size"] + noise(p))
    best, *others = found.ranking
    tied = [each.score - best.score <= math.hypot(margin(each), margin(best)) for each in others]
    assert [each.tied for each in others] == tied and 0 < sum(tied) < 11
    assert f"(95% interval {best.interval[0]:.4g} to {best.interval[1]:.4g})" in found.findings.summary[0]
    assert f"all their reps show: {sum(tied)} cannot be told" in found.findings.summary[1]
    assert f"{best.interval[0]:.4g} to" in found._repr_html_()


def test_pairs_still_cancel_the_luck_of_a_seed():
    found = results(lambda p: p["size"] + 20 * noise(p["rep"]) + 0.01 * noise(p), {"size": [1, 2, 3, 4, 5]}, reps=3)
    assert margin(found.best) > 10 and not any(each.tied for each in found.ranking[1:])
    assert "in pairs" in found.findings.summary[1]


def test_reps_that_agree_by_chance_get_the_others_noise():
    found = results(lambda p: round(3 * noise(p)) if p["size"] > 1 else 5)
    assert all(margin(each) > 1 for each in found.ranking)
    assert all(margin(each) == 0 for each in results(lambda p: p["size"]).ranking)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_a_blow_up_widens_only_its_own_interval_in_any_unit(unit):
    found = results(lambda p: unit * noise(p) * (1e9 if (p["kind"], p["size"]) == ("a", 3) else 1))
    *quiet, wild = sorted(found.ranking, key=margin)
    assert margin(wild) == pytest.approx(stats.t.ppf(0.975, 1) * wild.spread / math.sqrt(2))
    assert all(0.5 * unit < margin(each) < 4 * unit for each in quiet)


def test_the_noise_of_early_steps_is_not_that_of_the_last():
    def loss(p):
        return 100 * p["x"] + noise(p) * (1 if p["step"] == 1 else 0.01)

    schedule = {"method": "asha", "max_step": 3}
    found = results(loss, {"x": besom.uniform(0, 1)}, search="random", samples=24, schedule=schedule)
    assert all(margin(each) < 0.1 for each in found.ranking if each.state == "complete")
    stopped = [margin(each) for each in found.ranking if each.state == "stopped"]
    assert len(stopped) > 8 and 0.7 < np.median(stopped) < 3


@pytest.mark.parametrize("sizes", [[1, 2, 3], [1, 2, 3, 4, 5, 6]])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_configuration_that_blew_up_is_not_tied_with_the_best(sizes, sign):
    def loss(each):
        value = 10.0 ** (85 + 2 * each["rep"]) if each["size"] == 3 else 1 + 0.1 * noise(each["size"], each["rep"])
        return sign * value

    direction = {} if sign > 0 else {"minimize": [], "maximize": "loss"}
    *others, blown_up = results(loss, {"size": sizes}, **direction).ranking
    assert (blown_up.params, blown_up.tied) == ({"size": 3}, False)
    assert others[1].tied
