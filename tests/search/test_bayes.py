import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from search.driving import bowl, cube_of, first_choice, history_of, lowest, search, unit_params

import besom
from besom.search.bayes import Bayes
from besom.search.features import Encoder
from besom.search.gp import GaussianProcess
from besom.search.training_data import MOST_ROWS, TrainingData

LINE = cube_of(unit_params("x"))


def test_it_is_the_default_and_starts_at_the_centre():
    params = {"lr": besom.loguniform(1e-5, 1e-1), "x": besom.uniform(0, 4)}
    asked = search(params, bowl, 8)
    assert asked[0] == pytest.approx({"lr": 1e-3, "x": 2})
    assert asked == search(params, bowl, 8, search="bayes")


@pytest.mark.parametrize("seed", range(3))
def test_it_homes_in_within_30_trials(seed):
    assert lowest(search(unit_params("xyz"), bowl, 30, seed=seed), bowl) < 2e-3


def test_it_finds_the_few_parameters_that_matter():
    def loss(params):
        return (params["c"] - 0.8) ** 2 + (params["m"] - 0.25) ** 2 + (params["r"] - 0.1) ** 2

    # As many random draws reach about 0.02.
    assert lowest(search(unit_params("abcdefghijklmnopqrst"), loss, 80), loss) < 0.002


def test_running_trials_send_the_next_elsewhere():
    cube = cube_of(unit_params("xy"))
    points = np.random.default_rng(0).random((8, 2))
    losses = list(np.sin(5 * points[:, 0]) + np.cos(7 * points[:, 1]))
    for _ in range(5):
        points = np.vstack([points, first_choice(Bayes(cube), history_of(points, losses))])
        losses.append(np.nan)
    assert pdist(points[-5:]).min() > 0.05


@pytest.mark.parametrize("outlier", [1e3, 1e9, 1e300])
def test_one_huge_loss_does_not_hide_the_rest(outlier):
    points = np.array([0.0, 0.1, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0])
    losses = np.append((points[:-1] - 0.3) ** 2, outlier)
    assert first_choice(Bayes(LINE), history_of(points, losses)) == pytest.approx(0.3, abs=0.04)


def test_a_lead_that_the_reps_disagree_on_counts_for_little():
    points = np.linspace(0, 1, 21)
    dip = 0.35 * np.exp(-(((points - 0.8) / 0.1) ** 2))
    losses, lucky = (points - 0.3) ** 2 - dip, dip > 0.02

    def believed_best(variance):
        data = TrainingData(history_of(points, losses, np.where(lucky, variance, 1e-6)), Encoder(LINE))
        return data.ranked[GaussianProcess.fit(data.features, *data.objectives[0]).fitted.argmin(), 0]

    assert believed_best(variance=1e-6) == pytest.approx(0.8, abs=0.06)
    assert believed_best(variance=0.1) == pytest.approx(0.3, abs=0.11)


def test_a_corner_that_looks_best_at_first_does_not_trap_it():
    start = [{"x": x, "y": y} for x, y in [(0.5, 0.5), (1.0, 0.0), (0.0, 1.0), (0.0, 0.0)]]
    for seed in range(3):
        keys = {"search": {"start": start}, "seed": seed}
        asked = search(unit_params("xy"), lambda p: math.nan if p["x"] > 0.45 else bowl(p), 35, **keys)
        assert lowest(asked, bowl) < 0.01


def test_stopped_trials_show_the_way_though_their_losses_are_high():
    """Only the right half has been trained in full, and it looks better than the left unless progress is read."""
    short, full = np.linspace(0, 1, 11), np.array([0.7, 0.8, 0.9, 1.0])
    points, progress = np.append(short, full), np.append(np.full(11, 0.1), np.ones(4))
    losses = (points - 0.25) ** 2 + (progress < 1)
    data = TrainingData(history_of(points, losses, progress=progress), Encoder(LINE))
    model = GaussianProcess.fit(data.features, *data.objectives[0])
    untried, best_so_far = model.predict(data.features_at(np.array([[0.3], [0.7]])))[0]
    assert untried < best_so_far


def test_a_long_history_is_cut_down_to_its_best_and_latest():
    cube, points = cube_of(unit_params("xyz")), np.random.default_rng(0).random((10_000, 3))
    losses = ((points - 0.3) ** 2).sum(axis=1)
    history = history_of(points, losses)
    kept = {tuple(point) for point in TrainingData(history, Encoder(cube)).ranked}
    assert len(kept) == MOST_ROWS
    assert kept >= {tuple(point) for point in [*points[losses.argsort()[:50]], *points[-50:]]}
    assert first_choice(Bayes(cube), history) == pytest.approx([0.3] * 3, abs=0.05)


def test_a_memo_of_another_shape_is_not_used():
    history = history_of(np.linspace(0, 1, 6), [3, 1, 0, 2, 4, 5])
    stale = replace(history, memo={"results": 6, "settings": [[0.0] * 9]})
    assert first_choice(Bayes(LINE), stale) == first_choice(Bayes(LINE), history)


def test_the_far_tail_of_a_normal_distribution_is_left_alone():
    asked = search({"x": besom.normal(0, 1), "y": besom.uniform(0, 1)}, lambda p: p["x"] + p["y"], 15)
    assert -3.5 < min(p["x"] for p in asked) < -2.5
    assert min(p["y"] for p in asked) == 0


def test_a_weighted_zero_that_makes_no_difference_keeps_about_its_share():
    params = {"decay": besom.choice([0.0, besom.loguniform(1e-6, 1e-1)], weights=[0.2, 0.8]), **unit_params("xy")}

    def loss(p):
        return (p["x"] - 0.3) ** 2 + (p["y"] - 0.6) ** 2

    decays = np.array([p["decay"] for seed in range(3) for p in search(params, loss, 40, seed=seed)])
    assert 0.1 < np.mean(decays == 0) < 0.4
    decades = np.histogram(np.log10(decays[decays > 0]), bins=5, range=(-6.001, -0.999))[0] / np.sum(decays > 0)
    assert decades.min() > 0.03


def test_two_objectives_spread_the_trials_along_the_front():
    """The front is y = z = 0.3, with any x."""
    optimizer = besom.Optimizer(unit_params("xyz"), minimize="cost", maximize="gain", samples=45)
    while job := optimizer.ask():
        x, y, z = (job.params[name] for name in "xyz")
        optimizer.tell(job, cost=1000 * x, gain=math.sqrt(x) - 3 * (y - 0.3) ** 2 - 3 * (z - 0.3) ** 2)
    front = [each.params for each in optimizer.results.winners]
    close = [p["x"] for p in front if math.hypot(p["y"] - 0.3, p["z"] - 0.3) < 0.1]
    assert len(close) >= 15
    assert np.histogram(close, bins=4, range=(0, 1))[0].all()


def test_three_objectives_with_failures_and_running_trials():
    optimizer, asked = besom.Optimizer(unit_params("xyz"), minimize=["a", "b", "c"], samples=36), []
    while jobs := [job for _ in range(3) if (job := optimizer.ask())]:
        for job in jobs:
            x, y, z = (job.params[name] for name in "xyz")
            optimizer.tell(job, a=x + z, b=y + z, c=None if z > 0.7 else 2 - x - y + z)
            asked.append(z)
    assert np.median(asked[-18:]) < 0.05


def test_a_region_with_one_result_at_an_end_of_the_front_is_left_alone():
    optimizer, flat = besom.Optimizer(unit_params("xyz"), minimize=["size", "error"], samples=50), []
    while job := optimizer.ask():
        x, y, z = (job.params[name] for name in "xyz")
        size = max(x - 0.5, 0.0)
        optimizer.tell(job, size=size, error=1 - math.sqrt(size) * (1 - (y - 0.3) ** 2 - (z - 0.6) ** 2))
        flat.append(size == 0)
    assert sum(flat[-25:]) <= 5


def test_the_better_half_has_a_scale_of_its_own_and_only_full_trainings():
    points = np.linspace(0, 1, 10)
    history = history_of(points, [0, 1.002, 1.001, 1, 1.003, 5, 6, 7, np.inf, -1], progress=[0.5, *[1] * 8, 0.5])
    half = TrainingData(history, Encoder(LINE)).better_half()
    assert half.ranked[:, 0] == pytest.approx(points[[3, 2, 1, 4]])
    assert half.objectives[0][0] == pytest.approx([-1.34, -0.45, 0.45, 1.34], abs=0.01)


def test_a_tie_among_all_the_better_results_does_not_stop_it():
    asked = search(unit_params("xy"), lambda p: float(p["x"] > 0.9), 45, workers=3)
    assert len({tuple(p.values()) for p in asked}) == 45
