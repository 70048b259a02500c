"""A command or a trial's name is filled in rightly, or refused."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from besom.binding.commands import Command
from besom.binding.templates import MOST_CHARACTERS, Template
from besom.common.errors import InputError
from fuzz.caps import examples
from fuzz.mutations import changed_bytes, values

FORMATS = st.lists(st.sampled_from([*"<>^=+-#0,_.9defgsxc%n", "99", "٩٩٩٩٩٩٩٩٩٩"]), min_size=1, max_size=6).map("".join)
COMMAND = b"run --lr {a:.0e} --b={b} '{{a}} ${a}' {args} {flags} {overrides} \"sh {args}\" {trial.dir} {absent}"


def fill_name(text, value):
    try:
        return Template(text).render(lambda path: value)
    except InputError:
        return None


def fill_command(text, value):
    try:
        return Command(text).render({"a": 0.1, "b": value}, {"trial.dir": "/dir"}, {})
    except InputError:
        return None


@examples(200)
@given(FORMATS, st.sampled_from([0, -1, 65, 10**30, 0.1, 1e308, float("inf"), "text"]))
def test_a_format_is_pythons_own(capped, form, value):
    field = f"{{a:{form}}}"
    if (name := capped(fill_name, field, value)) not in (None, field):
        assert name == format(value, form) and len(name) < 2000


@examples(100)
@given(changed_bytes(COMMAND), values(["a", "b"]))
def test_changed_commands_give_arguments_that_a_program_can_receive(capped, data, value):
    arguments = capped(fill_command, data.decode(errors="replace"), value) or []
    assert "\0" not in "".join(arguments) and len(" ".join(arguments)) < MOST_CHARACTERS


@pytest.mark.parametrize("piece", ["{", "${", "{{a", "{a:", "a:"])
def test_a_long_text_with_no_field_stays_as_it_is(capped, piece):
    text = "{" + piece * 300_000
    assert capped(fill_name, text, 1) == text
