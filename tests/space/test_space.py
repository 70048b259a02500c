"""What a sweep file says to run."""

import json
import math
import statistics
from collections import Counter

import numpy as np
import pytest

import besom


@pytest.fixture
def preview(project):
    project.code("def train(config): pass")

    def plan(text, *arguments):
        project.sweep(text)
        return project.preview(*arguments)

    return plan


def draws(parameter, count=2000, **keys):
    optimizer = besom.Optimizer({"x": parameter, "other": besom.uniform(0, 1)}, samples=count, **keys)
    return [job.params["x"] for job in iter(optimizer.ask, None)]


def test_lists_multiply_and_constants_do_not(preview):
    found = preview("[params]\na = [1, 2]\nb.c = ['x', 'y']\nd = 5")
    assert found == [{"a": a, "b.c": c, "d": 5} for a in (1, 2) for c in "xy"]


def test_repeated_values_run_once_and_true_is_not_one(preview):
    assert [json.dumps(each["a"]) for each in preview("params.a = [1, 1.0, true, 1]")] == ["1", "1.0", "true"]


def test_literal_forms(preview):
    found = preview("""
        [params]
        betas = { value = [0.9, 0.95] }
        sizes = [[1, 2], [3]]
        norm = [{ expr = "None" }]
        "clip.min" = 3
    """)
    assert found == [{"betas": [0.9, 0.95], "sizes": sizes, "norm": None, "clip.min": 3} for sizes in ([1, 2], [3])]


def test_an_axis_pairs_values_and_where_removes_cells_before_they_are_counted(project, preview):
    axis = """
        params.epochs = 1
        axes.recipe = [{ loss = "mse", epochs = 10 }, { loss = "l1", epochs = 20 }, { loss = "huber", epochs = 30 }]
    """
    assert [(each["loss"], each["epochs"]) for each in preview(axis)] == [("mse", 10), ("l1", 20), ("huber", 30)]
    assert [each["loss"] for each in preview(axis + "where = 'epochs != 20'")] == ["mse", "huber"]
    assert (project.plan()["cells"], project.plan()["trials"]) == (2, 2)


def test_a_members_lists_multiply_within_it(preview):
    found = preview("params.a = 0\naxes.v = [{ a = 1, b = [1, 2] }, { b = 3 }]")
    assert found == [{"a": 1, "b": 1}, {"a": 1, "b": 2}, {"a": 0, "b": 3}]


def test_conditional_lists_do_not_multiply_other_cells_and_derived_values_hold(preview):
    found = preview("""
        [params]
        head = { expr = "width // 2" }
        optimizer = ["adam", "sgd"]
        momentum = { grid = [0.5, 0.9], when = "optimizer == 'sgd'" }
        width = [64, 128]
    """)
    assert Counter((each["optimizer"], each.get("momentum", "absent")) for each in found) == {
        ("adam", "absent"): 2,
        ("sgd", 0.5): 2,
        ("sgd", 0.9): 2,
    }
    assert all(each["head"] == each["width"] / 2 for each in found)


def test_conditions_and_where_apply_to_searched_values(preview):
    found = preview("""
        samples = 40
        where = "width != 96"
        [params]
        optimizer = { choice = ["adam", "sgd"] }
        momentum = { min = 0.0, max = 1.0, when = "optimizer == 'sgd'" }
        nesterov = { expr = "momentum is not None" }
        width = { min = 32, max = 1024, quantum = 32 }
    """)
    assert len(found) == 40
    assert all(("momentum" in each) == each["nesterov"] == (each["optimizer"] == "sgd") for each in found)
    assert {each["optimizer"] for each in found} == {"adam", "sgd"}
    assert all(each["width"] % 32 == 0 and each["width"] != 96 for each in found)


def test_groups_merge_into_base_and_a_value_replaces(project, preview):
    project.write("base.yaml", "a: {x: 1, y: 2}\nb: {x: 1, y: 2}\nlr: 1e-4\nflag: yes\n")
    found = preview("base = 'base.yaml'\n[params]\na.x = 9\nb = { value = { z = 3 } }\nc = { expr = 'a.y + 1' }")
    assert found == [{"a.x": 9, "a.y": 2, "b.z": 3, "c": 3, "lr": 1e-4, "flag": True}]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("a=5", [(5, "x"), (5, "y")]),
        ("a=[7,8]", [(7, "x"), (8, "x"), (7, "y"), (8, "y")]),
        ("a=1e-4", [(1e-4, "x"), (1e-4, "y")]),
        ("a=None", [(None, "x"), (None, "y")]),
        ("a=some text", [("some text", "x"), ("some text", "y")]),
        ("b=y", [(1, "y"), (2, "y")]),
    ],
)
def test_an_override_replaces_a_parameter_or_selects_members(preview, override, expected):
    found = preview("params.a = [1, 2]\naxes.v = [{ b = 'x' }, { b = 'y' }]", override)
    assert [(each["a"], each["b"]) for each in found] == expected


def test_a_bare_table_takes_its_target_from_the_command_line(project):
    project.code("def train(config): pass")
    project.write("sweep.toml", "a = [1, 2]\nx = { min = 0.0, max = 1.0 }")
    plan = project.plan("--function", "train.py:train", "--samples", 3, "--reps", 2)
    assert (plan["cells"], plan["trials"], len(plan["preview"])) == (2, 12, 12)


def test_a_budget_makes_the_count_open_ended(project, preview):
    assert len(preview("budget.time = '8h'\nparams.x = { min = 0.0, max = 1.0 }")) == 100
    assert project.plan()["trials"] is None


@pytest.mark.parametrize("search", ["'random'", "'quasirandom'", "{ method = 'quasirandom', sequence = 'sobol' }"])
def test_point_i_depends_only_on_the_seed_and_the_searched_parameters(preview, search):
    def points(cells, samples, seed=0):
        space = f"params = {{ a = {cells}, x = {{ min = 0.0, max = 1.0 }} }}"
        found = preview(f"search = {search}\nsamples = {samples}\nseed = {seed}\n{space}")
        return [[each["x"] for each in found if each["a"] == cell] for cell in cells]

    first, second = points([1, 2], 8)
    assert first == second == points([3], 20)[0][:8]
    assert set(first).isdisjoint(points([1], 8, seed=1)[0])


def test_the_default_sequence_is_roberts(preview):
    found = preview("samples = 5\nparams = { x = { min = 0.0, max = 1.0 }, y = { min = 0.0, max = 1.0 } }")
    plastic = 1.324717957244746  # the positive root of x³ = x + 1
    for power, name in enumerate("xy", 1):
        steps = [(later[name] - found[index][name]) % 1 for index, later in enumerate(found[1:])]
        assert steps == pytest.approx([1 - plastic**-power] * 4)


@pytest.mark.parametrize(
    ("parameter", "transform", "mean", "deviation"),
    [
        (besom.uniform(2, 4), float, 3, 2 / math.sqrt(12)),
        (besom.loguniform(1e-4, 1), math.log10, -2, 4 / math.sqrt(12)),
        (besom.integer(1, 6), float, 3.5, math.sqrt(35 / 12)),
        (besom.normal(5, 2), float, 5, 2),
        (besom.normal(0, 1, min=0), float, math.sqrt(2 / math.pi), math.sqrt(1 - 2 / math.pi)),
        (besom.lognormal(1, 0.5), math.log, 1, 0.5),
        (besom.beta(2, 5), float, 2 / 7, math.sqrt(10 / 392)),
        (besom.choice([0, 1], weights=[3, 1]), float, 0.25, math.sqrt(3 / 16)),
        (besom.choice(np.arange(2), weights=np.array([3, 1])), float, 0.25, math.sqrt(3 / 16)),
    ],
)
def test_distributions_have_their_moments(parameter, transform, mean, deviation):
    values = list(map(transform, draws(parameter)))
    assert statistics.mean(values) == pytest.approx(mean, abs=0.02 * deviation)
    assert statistics.pstdev(values) == pytest.approx(deviation, rel=0.02)


def test_logint_gives_each_order_of_magnitude_a_like_share():
    values = draws(besom.logint(10, 9999))
    assert {type(value) for value in values} == {int}
    assert list(Counter(len(str(value)) for value in values).values()) == pytest.approx([667] * 3, abs=15)


def test_a_quantum_gives_clean_multiples():
    assert set(draws(besom.uniform(0.1, 0.5, quantum=0.1), 200)) == {0.1, 0.2, 0.3, 0.4, 0.5}


@pytest.mark.parametrize("search", ["random", "quasirandom"])
def test_zero_or_a_log_range(search):
    values = draws(besom.choice([0, besom.loguniform(1e-6, 1e-2)], weights=[0.2, 0.8]), search=search)
    assert values.count(0) == pytest.approx(400, abs=50)
    assert statistics.median(math.log10(value) for value in values if value) == pytest.approx(-4, abs=0.15)


def test_plan_shows_counts_and_real_ranges_and_writes_nothing(project, preview):
    preview("samples = 3\nreps = 2\nparams = { a = [1, 2], lr = { min = 1e-5, max = 0.1, dist = 'loguniform' } }")
    text = project.besom("plan", "sweep.toml").text
    assert "2 cells × 3 samples × 2 reps = 12 trials" in text
    assert "lr: loguniform from 1e-05 to 0.1" in text
    assert not (project.root / "sweeps").exists()


def test_plan_says_what_is_done(project, preview):
    preview("params.a = [1, 2]")
    project.run()
    project.edit("[1, 2]", "[2, 3, 4]")
    plan = project.plan()
    assert (plan["trials"], plan["finished"], plan["set_aside"]) == (3, 1, 1)


def test_a_path_may_name_an_item_of_a_list_in_base(preview):
    found = preview("base.layers = [{ w = 1 }, { w = 2 }]\nparams.layers.0.w = [7, 8]")
    assert found == [{"layers": [{"w": w}, {"w": 2}]} for w in (7, 8)]


def test_true_and_1_are_values_that_differ(project):
    project.code("def train(config): return 0")
    project.sweep('minimize = "loss"\nparams.x = [1, true]')
    project.run()
    assert [trial["name"] for trial in project.trials()] == ["x1", "x-true"]
