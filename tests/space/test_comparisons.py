"""Comparisons forgive rounding errors, and nothing else."""

import pytest

from besom.space.expressions import Expression


@pytest.mark.parametrize(
    "source",
    [
        "0.1 + 0.2 == 0.3",
        "not 0.1 + 0.2 != 0.3",
        "0.3 <= 0.1 + 0.2 <= 0.3",
        "not 0.1 + 0.2 > 0.3",
        "not 0.3 < 0.1 + 0.2",
        "1 - 0.9 - 0.1 >= 0",
        "abs(1 - 0.9 - 0.1) * 100 == 0",
        "0.1 * 3 in [0.2, 0.3]",
        "not 0.1 * 3 not in (0.2, 0.3)",
        "[0.1 + 0.2, 'a'] == [0.3, 'a']",
        "1e-20 != 0 and 1e-20 < 2e-20 and 1e-20 - 2e-20 < 0",
        "10**18 + 1 > 10**18 and 1e15 + 1 != 1e15",
        "0.3000000001 > 0.3",
        "'a' in 'abc' and 1 is not None and 1e999 > 1e308",
    ],
)
def test_it_is_true(source):
    assert Expression(source).evaluate(str) is True


def test_a_grid_of_tenths_keeps_every_sum_of_one(project):
    project.code("def train(config): return 0.0")
    tenths = [n / 10 for n in range(11)]
    project.sweep('where = "a + b + c == 1"\n' + "\n".join(f"params.{name} = {tenths}" for name in "abc"))
    assert project.plan()["cells"] == 66
