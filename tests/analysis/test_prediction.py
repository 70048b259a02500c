"""Predictions against laws that are known, and refusals with their reasons."""

import dataclasses
import json
import math
import random

import pytest

import besom
from besom.analysis.prediction import trends

WIDTHS = [32, 64, 128, 256]
LR = besom.loguniform(1e-4, 1.0)
SPACE = {"width": WIDTHS, "lr": LR}


def bowl(value, best):
    return math.log(value / best) ** 2


def lr_loss(p):
    return 10 / math.sqrt(p["width"]) + bowl(p["lr"], 1 / p["width"])


def sweep(loss, params, noise=0.02, **keys):
    """`loss` is given the parameters and the step, and returns the objective or a dict of metrics."""
    objective = {} if "maximize" in keys else {"minimize": "loss"}
    optimizer = besom.Optimizer(params, **objective | {"search": "quasirandom", "samples": 12} | keys)
    rng = random.Random(0)
    while job := optimizer.ask():
        value = loss(job.params | {"step": job.until})
        optimizer.tell(job, value if isinstance(value, dict) else {"loss": value + rng.gauss(0, noise)})
    return optimizer.results


def assert_near(prediction, path, best, factor=1.3):
    low, high = prediction.ranges[path]
    assert best / factor < prediction.params[path] < best * factor
    assert low <= prediction.params[path] <= high


def said(prediction):
    return " ".join(prediction.notes)


@pytest.fixture(scope="module")
def plain():
    return sweep(lr_loss, SPACE)


def test_it_follows_a_power_law_and_is_less_sure_further_out(plain):
    near, far = (plain.predict({"width": width}) for width in (512, 65536))
    assert_near(near, "lr", 1 / 512, 1.1)
    assert_near(far, "lr", 1 / 65536, 1.5)
    assert near.ranges["lr"][0] < 1 / 512 < near.ranges["lr"][1]
    assert far.ranges["lr"][1] / far.ranges["lr"][0] > 1.2 * near.ranges["lr"][1] / near.ranges["lr"][0]
    assert near.notes == [] and "outside the searched range" in said(far)


def test_the_direction_and_the_units_of_the_objective_change_nothing():
    low = sweep(lr_loss, SPACE, noise=0).predict({"width": 2048})
    high = sweep(lambda p: -1e200 * lr_loss(p), SPACE, noise=0, maximize="loss").predict({"width": 2048})
    assert high.params == pytest.approx(low.params, rel=1e-3)


def test_reps_blow_ups_and_divergence():
    def loss(p):
        ratio = p["lr"] * p["width"]
        return math.nan if ratio > 20 else 1e9 if ratio > 5 else lr_loss(p)

    assert_near(sweep(loss, SPACE, noise=0.1, reps=2).predict({"width": 1024}), "lr", 1 / 1024, 1.5)


def test_stopped_trials_count_at_a_shared_step():
    def loss(p):
        return 30 / p["step"] + bowl(p["lr"], (1.5 if p["step"] == 1 else 1) / p["width"])

    found = sweep(loss, SPACE, samples=14, schedule={"method": "asha", "max_step": 9})
    prediction = found.predict({"width": 1024})
    assert_near(prediction, "lr", 1 / 1024, 1.4)
    assert prediction.ranges["lr"][0] < 1 / 1024 < prediction.ranges["lr"][1]
    assert "stopped early" in said(prediction)


def test_one_parameter_has_a_trend_one_has_none_and_one_is_best_at_its_end():
    params = SPACE | {"decay": besom.loguniform(1e-3, 1), "dropout": besom.uniform(0, 0.5)}
    found = sweep(lambda p: lr_loss(p) + bowl(p["decay"], 0.05) + 8 * p["dropout"], params, samples=30)
    prediction = found.predict({"width": 2048})
    assert_near(prediction, "lr", 1 / 2048, 1.5)
    assert_near(prediction, "decay", 0.05)
    assert prediction.params["dropout"] == 0 == prediction.ranges["dropout"][0]
    assert "decay shows no trend" in said(prediction) and "dropout lies at or beyond 0" in said(prediction)
    assert {trend.param: bool(trend.line) for trend in trends(found._analysis)} == {
        "lr": True,
        "decay": False,
        "dropout": False,
    }


@pytest.mark.parametrize(("best", "end"), [(lambda n: 0.5 - 0.1 * n, 0), (lambda n: 0.3 + 0.1 * n, 0.9)])
def test_a_share_stays_one(best, end):
    params = {"layers": [0, 1, 2, 3], "share": besom.uniform(0, 0.9)}
    found = sweep(lambda p: 20 * (p["share"] - best(p["layers"])) ** 2, params)
    assert found.predict({"layers": 4}).params["share"] == pytest.approx(best(4), abs=0.03)
    far = found.predict({"layers": 12})
    assert far.params["share"] == end and "held at their end" in said(far)
    assert 0 <= far.ranges["share"][0] <= far.ranges["share"][1] <= 1


@pytest.mark.filterwarnings("ignore:the search space")
def test_integers_steps_and_choices_keep_their_kind():
    def predicted(batch, width):
        found = sweep(lambda p: bowl(p["batch"], p["width"] / 2), {"width": WIDTHS, "batch": batch})
        return found.predict({"width": width})

    stepped = predicted(besom.logint(8, 512, quantum=8), 2048)
    assert_near(stepped, "batch", 1024)
    assert all(type(each) is int and each % 8 == 0 for each in (stepped.params["batch"], *stepped.ranges["batch"]))
    options = besom.choice([8, 16, 32, 64, 128, 256, 512])
    assert predicted(options, 600).params == {"batch": 256}
    beyond = predicted(options, 8192)
    assert beyond.params == {"batch": 512} and "held at their end" in said(beyond)


def test_the_numbers_are_those_of_the_best_label():
    params = SPACE | {
        "optimizer": besom.choice(["sgd", "adam"]),
        "momentum": besom.uniform(0.5, 0.99, when="optimizer == 'sgd'"),
        "eps": besom.loguniform(1e-9, 1e-5, when="optimizer == 'adam'"),
    }

    def loss(p):
        if p["optimizer"] == "sgd":
            return 4 + bowl(p["lr"], 8 / p["width"]) + (p["momentum"] - 0.9) ** 2
        return bowl(p["lr"], 1 / p["width"]) + 0.1 * bowl(p["eps"], 1e-7)

    prediction = sweep(loss, params, samples=24).predict({"width": 1024})
    assert prediction.params.keys() == {"lr", "optimizer", "eps"} and prediction.ranges.keys() == {"lr", "eps"}
    assert prediction.params["optimizer"] == "adam"
    assert_near(prediction, "lr", 1 / 1024)


def test_a_label_chooses_the_cells():
    def loss(p):
        return bowl(p["lr"], 1 / p["width"] if p["model.kind"] == "mlp" else p["width"] / 1e4)

    found = sweep(loss, SPACE | {"model.kind": ["mlp", "cnn"]})
    assert_near(found.predict({"width": 1024, "model.kind": "mlp"}), "lr", 1 / 1024)
    assert_near(found.predict({"width": 1024, "model": {"kind": "cnn"}}), "lr", 0.1024)
    with pytest.raises(besom.InputError, match=r"add one of: model\.kind=mlp; model\.kind=cnn"):
        found.predict({"width": 1024})
    with pytest.raises(besom.InputError, match="did you mean 'cnn'"):
        found.predict({"width": 1024, "model.kind": "cn"})
    assert [trend.group for trend in trends(found._analysis)] == [{"model.kind": "mlp"}, {"model.kind": "cnn"}]


def test_a_number_that_only_some_cells_have_chooses_them():
    members = [{"width": width} for width in WIDTHS] + [{"width": width, "rank": 8} for width in WIDTHS]
    found = sweep(lambda p: bowl(p["lr"], p.get("rank", 1) / p["width"]), {"lr": LR}, axes={"model": members})
    assert_near(found.predict({"width": 1024}), "lr", 1 / 1024)
    assert_near(found.predict({"width": 1024, "rank": 8}), "lr", 8 / 1024)
    with pytest.raises(besom.InputError, match="rank: it is 8 in every cell"):
        found.predict({"width": 1024, "rank": 16})


def test_two_cell_parameters_each_have_their_effect():
    params = {"width": [32, 128, 512], "steps": [100, 1600], "lr": LR}
    found = sweep(lambda p: bowl(p["lr"], p["steps"] ** 0.5 / p["width"] / 20), params)
    assert_near(found.predict({"width": 2048, "steps": 6400}), "lr", 4 / 2048)
    with pytest.raises(besom.InputError, match="also differ in steps"):
        found.predict({"width": 2048})
    by_width, by_steps = trends(found._analysis)
    assert by_width.held | by_steps.held == pytest.approx({"steps": 400, "width": 128})


def test_cell_parameters_that_move_together():
    members = [{"name": f"w{width}", "width": width, "tokens": 20 * width} for width in WIDTHS]
    found = sweep(lr_loss, {"lr": LR}, axes={"size": members})
    for cell in ({"width": 1024}, {"tokens": 20480}, {"width": 1024, "tokens": 20000, "name": "large"}):
        assert_near(found.predict(cell), "lr", 1 / 1024)
    assert "about 2.048e+04" in said(found.predict({"width": 1024}))
    with pytest.raises(besom.InputError, match=r"tokens: .* cannot be told apart"):
        found.predict({"width": 1024, "tokens": 1000})


def test_several_objectives_go_by_the_first_and_say_so():
    found = sweep(lambda p: {"loss": lr_loss(p), "cost": p["lr"]}, SPACE, minimize=["loss", "cost"])
    prediction = found.predict({"width": 1024})
    assert_near(prediction, "lr", 1 / 1024)
    assert "loss, the first objective" in said(prediction)


@pytest.mark.parametrize(("limit", "least", "most"), [(0.2, 0.07, 0.22), (20, 0.8, 1.3)])
def test_what_breaks_a_bound_is_not_good(limit, least, most):
    def metrics(p):
        return {"loss": lr_loss(p), "heat": p["lr"] * p["width"]}

    prediction = sweep(metrics, SPACE, samples=30, require=f"heat <= {limit}").predict({"width": 1024})
    assert least < prediction.params["lr"] * 1024 < most
    assert ("A bound cuts off" in said(prediction)) == (limit < 1)


def test_a_cell_without_results_is_left_out():
    found = sweep(lambda p: math.nan if p["width"] == 256 else lr_loss(p), SPACE)
    prediction = found.predict({"width": 512})
    assert_near(prediction, "lr", 1 / 512)
    assert "leaves out 1 cell" in said(prediction)


@pytest.mark.parametrize(
    ("loss", "params", "keys", "reason"),
    [
        (lambda p: bowl(p["lr"], 0.01) + 1 / p["width"], SPACE, {}, "no trend with width. Use the nearest"),
        (lambda p: 0, SPACE, {}, "no trend"),
        (lambda p: -math.log(p["lr"]) * p["width"], SPACE, {}, "the end of its range"),
        (lambda p: {"loss": 1}, SPACE, {}, "too few cells .* has 0, of 4"),
        (lr_loss, SPACE, {"samples": 2}, "too few cells .* run more trials"),
        (lr_loss, {"width": [32, 64], "lr": LR}, {}, "it takes 3, and the sweep has 2; add cells"),
        (lr_loss, {"width": 32, "lr": LR}, {}, "one cell is too few"),
        (lr_loss, {"width": WIDTHS, "lr": [0.1, 0.01]}, {"search": None, "samples": None}, "searches nothing"),
        (
            lambda p: len(p["act"]),
            {"width": WIDTHS, "act": besom.choice(["a", "bb", "ccc"])},
            {"samples": 3},
            "no searched number",
        ),
        (lr_loss, SPACE, {"samples": 4, "schedule": {"method": "pbt", "max_step": 2, "interval": 1}}, "under pbt"),
    ],
)
def test_it_refuses_with_the_reason(loss, params, keys, reason):
    found = sweep(loss, params, **keys)
    with pytest.raises(besom.InputError, match=reason):
        found.predict({"width": 1024})
    assert all(trend.reason and not trend.line for trend in trends(found._analysis))


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ({"widht": 512}, "did you mean 'width'"),
        ({"width": 512, "lr": 0.1}, "lr: it is searched"),
        ({"width": "big"}, "give one number"),
        ({"width": [512, 1024]}, "give one number"),
        ({"width": True}, "give one number"),
        ({"width": 0}, "above 0"),
        ({"width": math.inf}, "finite"),
        ({}, "a value for each of: width"),
        (512, "the parameters of a cell"),
    ],
)
def test_a_bad_request_names_the_remedy(plain, cell, reason):
    with pytest.raises(besom.InputError, match=reason):
        plain.predict(cell)


def test_an_absurd_request_gets_finite_numbers_and_a_warning(plain):
    prediction = plain.predict({"width": 1e200})
    assert all(map(math.isfinite, prediction.ranges["lr"])) and "say little" in said(prediction)


def test_the_drawn_line_is_the_prediction(plain):
    (trend,) = trends(plain._analysis)
    json.dumps(dataclasses.asdict(trend), allow_nan=False)
    assert sorted(trend.bests) == sorted((each.cell["width"], each.params["lr"]) for each in plain.winners)
    width, low, middle, high = trend.line[-1]
    prediction = plain.predict({"width": width})
    assert width > 256 and trend.log_x and trend.log_y
    assert (low, high, middle) == pytest.approx((*prediction.ranges["lr"], prediction.params["lr"]), rel=1e-3)


TRAIN = """
import math
def train(config):
    if config["lr"] > 0.1:
        raise RuntimeError("too hot")
    return math.log(config["lr"] * config["width"]) ** 2
"""


def test_the_command(project):
    project.write("train.py", TRAIN)
    project.sweep("""
        minimize = "loss"
        search = "quasirandom"
        samples = 7
        reuse_workers = true
        params.width = [32, 128, 512]
        params.tag = ["1.0"]
        params.lr = { min = 1e-4, max = 1.0, dist = "loguniform" }
    """)
    project.run(expect=1)
    assert "failed" in project.states()
    expected = project.results().predict({"width": 4096})
    assert_near(expected, "lr", 1 / 4096)
    printed = project.besom("best", "sweep.toml", "--predict", "width=4096", "tag=1.0", "--json")
    assert printed.json() == {"params": expected.params, "ranges": {"lr": list(expected.ranges["lr"])}}
    assert "(80% range" in project.besom("best", "sweep.toml", "--predict", "width=4e3").text
    assert "sweep.toml: widht:" in project.besom("best", "sweep.toml", "--predict", "widht=4096", expect=2).text
    assert "goes with --predict" in project.besom("best", "sweep.toml", "width=4096", expect=2).text
