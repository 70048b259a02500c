"""Laws that hold for every distribution, value and expression."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from besom.binding.commands import Command
from besom.common.errors import InputError, Problems
from besom.common.hashing import canonical
from besom.common.trees import flatten, nest
from besom.space.expressions import Expression
from besom.space.parameters import read_parameters
from besom.spec.overrides import parse_value

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"))
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
NAMES = st.text("abc", min_size=1, max_size=2)
BRANCHES = st.recursive(SCALARS, lambda inner: st.dictionaries(NAMES, inner, min_size=1, max_size=3), max_leaves=6)
TREES = st.dictionaries(NAMES, BRANCHES, max_size=3)


@st.composite
def ranges(draw):
    name = draw(st.sampled_from(["uniform", "loguniform", "int", "logint", "beta"]))
    numbers = st.integers(1, 10**9) if "int" in name else st.floats(1e-9, 1e9).map(lambda x: float(f"{x:.6g}"))
    low, high = sorted(draw(st.lists(numbers, min_size=2, max_size=2, unique=True)))
    return {"dist": name, "min": low, "max": high}


@given(ranges(), st.floats(0, 1), st.floats(0, 1))
def test_a_distribution_rises_stays_in_range_and_inverts(table, one, other):
    law = read_parameters({"x": table}, "", lambda path: False, Problems())["x"].settings[0].distribution
    lower, upper = law.value(min(one, other)), law.value(max(one, other))
    assert table["min"] <= lower <= upper <= table["max"]
    assert isinstance(lower, int) == ("int" in table["dist"])
    assert law.value(law.unit(upper)) == pytest.approx(upper, rel=1e-9)


@given(TREES)
def test_flattening_loses_nothing_and_identity_ignores_order(tree):
    flat = flatten(tree)
    assert nest(flat) == tree
    assert canonical(nest(dict(reversed(flat.items())))) == canonical(tree)


@given(TEXT, TEXT)
def test_any_text_reaches_a_command_whole_and_is_substituted_once(first, second):
    params = {"a": first + "{b}", "b": second}
    assert Command("run {a} --b={b}").render(params, {}, {}) == ["run", first + "{b}", f"--b={second}"]


@given(st.lists(SCALARS, max_size=3) | SCALARS)
def test_an_override_written_as_json_is_that_value(value):
    if " #" not in (text := json.dumps(value, ensure_ascii=False)):
        assert parse_value(text, set()) == value


@given(st.lists(st.sampled_from([*"x2()[]+-*/%<,.'", "**", "9", " if ", " else ", " not ", "None", "log", "str"])))
def test_an_expression_gives_a_plain_value_or_a_message(tokens):
    try:
        value = Expression("".join(tokens)).evaluate(lambda name: 3)
    except InputError as error:
        assert "expression" in str(error) or "cannot" in str(error) or " in " in str(error)
    else:
        assert isinstance(value, int | float | str | list | None)
