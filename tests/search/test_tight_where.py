"""A `where` that leaves a millionth of the box."""

import itertools

import numpy as np
import pytest
from scipy import stats

import besom
from besom.space.violation import ConstraintViolation

NAMES = list("abcdefghij")
WEIGHTS = dict.fromkeys(NAMES, besom.uniform(0.0, 1.0))
SUM = " + ".join(NAMES) + " <= 1"
RISING = " < ".join(NAMES)


def drawn(params, where, samples, loss=lambda params: 0.0, **keys):
    optimizer = besom.Optimizer(params, where=where, samples=samples, minimize="loss", **{"search": "random"} | keys)
    points = []
    while job := optimizer.ask():
        points.append(job.params)
        optimizer.tell(job, loss=loss(job.params))
    return points


def table(points):
    return np.array([[point[name] for name in NAMES] for point in points])


def follows(values, law):
    return stats.kstest(values, law.cdf).pvalue > 1e-4


def test_weights_are_even_over_the_simplex():
    points = drawn(WEIGHTS | {"free": besom.uniform(0.0, 1.0)}, SUM, 1200, search="quasirandom")
    weights = table(points)
    assert len(weights) == 1200
    assert follows(weights.sum(axis=1), stats.beta(10, 1))
    assert all(follows(column, stats.beta(1, 10)) for column in weights.T)
    assert follows([point["free"] for point in points], stats.uniform())


def test_rising_values_on_a_log_scale_are_order_statistics():
    units = np.log10(table(drawn(dict.fromkeys(NAMES, besom.loguniform(1e-6, 1.0)), RISING, 600))) / 6 + 1
    assert all(follows(units[:, k], stats.beta(k + 1, 10 - k)) for k in range(10))


def test_options_get_the_shares_of_their_regions():
    total = {"total": {"expr": " + ".join(NAMES)}, "kind": besom.choice(["narrow", "wide"])}
    points = drawn(WEIGHTS | total, "total <= (1 if kind == 'wide' else 0.9)", 800)
    share = np.mean([point["kind"] == "narrow" for point in points])
    assert share == pytest.approx(0.9**10 / (1 + 0.9**10), abs=0.06)


def test_regions_far_apart_both_get_their_shares():
    points = drawn(WEIGHTS, "a + b + c <= 0.01 or a + b + c >= 2.99", 400)
    assert np.mean([point["a"] < 0.5 for point in points]) == pytest.approx(0.5, abs=0.15)


def test_every_one_of_few_integer_points_is_found():
    found = table(drawn({name: {"min": 1, "max": 12} for name in NAMES}, RISING, 66))
    assert set(map(tuple, found)) == set(itertools.combinations(range(1, 13), 10))


def test_conditional_parameters_may_be_part_of_it():
    params = WEIGHTS | {"extra": besom.choice([True, False]), "k": {"min": 0.0, "max": 1.0, "when": "extra"}}
    points = drawn(params, SUM + " and (k is None or k > 0.5)", 400)
    assert np.mean(["k" in point for point in points]) == pytest.approx(1 / 3, abs=0.09)


def test_points_depend_on_the_seed_and_not_on_the_count():
    first = drawn(WEIGHTS, SUM, 5)
    assert drawn(WEIGHTS, SUM, 20)[:5] == first
    assert drawn(WEIGHTS, SUM, 5, seed=1) != first


@pytest.mark.parametrize(("search", "where"), [("bayes", RISING), ("tpe", SUM), ("cmaes", SUM)])
def test_searchers_learn_inside(search, where):
    best = np.array([0.4, 0.3] + [0.02] * 8) if where == SUM else np.linspace(0.1, 0.9, 10) ** 2

    def loss(params):
        return float(((table([params]) - best) ** 2).sum())

    losses = list(map(loss, drawn(WEIGHTS, where, 80, loss, search=search)))
    blind = list(map(loss, drawn(WEIGHTS, where, 80, loss)))
    assert len(losses) == 80
    assert np.median(losses[-20:]) < np.median(blind) / 2


def test_a_searcher_that_knows_nothing_of_it_gets_all_its_samples():
    class Blind:
        def __init__(self, cube):
            self.width = len(cube)

        def propose(self, history, rng):
            return besom.Proposal(rng.random((3, self.width)))

    assert len(drawn(WEIGHTS, SUM, 12, search=Blind)) == 12


def test_a_resumed_sweep_goes_on_where_most_points_are_rejected(project):
    project.code("def train(config): return 0.0")
    weights = "\n".join(f"params.{name} = {{ min = 0.0, max = 1.0 }}" for name in NAMES[:7])
    project.sweep(f'samples = 4\nsearch = "random"\nwhere = "{" + ".join(NAMES[:7])} <= 1"\n{weights}')
    project.run()
    assert "exhaust" not in project.run("--samples", 10).text
    assert [trial.params for trial in project.results().trials] == project.preview("--samples", 10)


def test_an_equation_of_ranges_is_refused_with_a_remedy():
    with pytest.raises(besom.InputError, match="derive one value"):
        drawn(WEIGHTS, "a + b + c == 1", 3)


@pytest.mark.parametrize(
    "where",
    [
        "1 - a - b >= 0 and not a + b < 0.3",
        "a + b - 0.3 == 0 or a * 3 in [0.3, 0.6]",
        "m == None or m > 0.5 and kind != 'y'",
        "(n if m != None else 2 * n) % 3 == 0",
        "n**5 % 7 < 3 and max([a, b]) > round(rate, 1)",
        "log(rate, 10) < -2 if kind in 'xz' else str(n)[0] == '1'",
        "pair[0] < pair[1] and not (m is not None and m < a)",
    ],
)
def test_sifting_many_points_agrees_with_asking_about_each(where):
    tenths = {"min": 0.0, "max": 1.0, "quantum": 0.1}
    params = {
        "a": tenths,
        "b": tenths,
        "pair": {"expr": "[a, b]"},
        "n": {"min": 1, "max": 100_000},
        "rate": besom.loguniform(1e-4, 1.0),
        "kind": besom.choice(["x", "y"]),
        "m": {"min": 0.0, "max": 1.0, "when": "kind == 'x'"},
    }
    (cell,) = besom.Optimizer(params, where=where, samples=1)._spec.cells
    violation = ConstraintViolation(cell)
    points = np.random.default_rng(0).random((400, len(cell.dimensions)))
    columns = [list(cell.dimensions).index(name) for name in violation.names]
    allowed = [cell.configure(cell.decode(point)) is not None for point in points.tolist()]
    for cautious in (False, True):
        assert list(violation(points[:, columns], cautious) == 0) == allowed
