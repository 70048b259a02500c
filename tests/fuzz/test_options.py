"""What is typed after a command, or sent to a sweep by one, is understood or refused."""

import json
from contextlib import suppress
from unittest.mock import ANY

import pytest
from hypothesis import given
from hypothesis import strategies as st

from besom.common.errors import InputError
from besom.integrations.hydra._space import Space
from fuzz.caps import examples
from fuzz.mutations import changed_bytes, changed_trees
from fuzz.test_folders import folder_with, read
from support import Project

WHERE = b"state == 'done' and x > 2 or params.x in [1, 4] and loss / step < 0.5"
REQUESTS = [{"type": "add", "values": {"x": "3"}, "like": "gzy4shf6"}, {"type": "cancel", "trials": ["gzy4shf6"]}]
OVERRIDES = [b"+lr=tag(log, interval(1e-4, 1))", b"a.b=range(1, 10, 2)", b"x=shuffle(choice(1, 'a', [2], {k: 3}))"]
SPACES = [{"type": "float", "low": 0, "high": 1, "step": 0.1}, {"type": "categorical", "choices": [1, "a"]}]
SCALED = """
minimize = "loss"
search = "quasirandom"
samples = 8
reuse_workers = true
params = { width = [16, 32, 64], norm = ["pre", "post"], lr = { min = 1e-3, max = 1.0, dist = "loguniform" } }
"""


def changed_text(sound):
    return changed_bytes(sound).map(lambda data: data.replace(b"\0", b"").decode(errors="surrogateescape"))


def answer(command, option, text):
    with folder_with({}) as project:
        return project.besom(command, project.folder, option, text, expect=ANY)


@examples(20)
@given(
    st.tuples(st.just("results"), st.just("--where"), changed_text(WHERE))
    | st.tuples(st.just("results"), st.just("--sort"), changed_text(b"-metrics.loss"))
)
def test_a_query_is_answered_or_refused(capped, query):
    output = capped(answer, *query)
    assert output.code == 0 or (output.code == 2 and "error" in output.err.lower()), output


@pytest.fixture(scope="module")
def scaled(tmp_path_factory):
    """A finished search in each of several cells."""
    project = Project(tmp_path_factory.mktemp("scaled"))
    project.code("import math\ndef train(config): return math.log(config['lr'] * config['width']) ** 2")
    project.sweep(SCALED)
    project.run()
    return project


def predict(project, arguments):
    return project.besom("best", project.folder, "--json", "--predict", "--", *arguments, expect=ANY)


def test_the_sound_cell_is_predicted(capped, scaled):
    assert 1e-4 < capped(predict, scaled, ["width=512", "norm=pre"]).json()["params"]["lr"] < 1e-2


@examples(25)
@given(
    changed_text(b"width=512 norm=pre").map(str.split)
    | changed_trees({"width": 512, "norm": "pre"}, ["width", "norm", "lr", "post"]).map(
        lambda cell: [f"{key}={json.dumps(value)}" for key, value in cell.items()]
    )
)
def test_a_prediction_lies_in_its_range_or_is_refused(capped, scaled, arguments):
    output = capped(predict, scaled, arguments)
    if output.code:
        assert output.code == 2 and "error" in output.err.lower(), output
    else:
        low, high = output.json()["ranges"]["lr"]
        assert 0 < low <= output.json()["params"]["lr"] <= high


@examples(20)
@given(st.sampled_from(REQUESTS), st.data())
def test_no_request_in_the_inbox_keeps_a_folder_from_being_read(capped, request_, data):
    changed = changed_trees(request_, ["add", "cancel", "update", "trials", "gzy4shf6"]).map(json.dumps)
    content = data.draw(changed.map(str.encode) | changed_bytes(json.dumps(request_).encode()))
    outputs = capped(read, {"inbox/1-a.request": content}, ["status", "results"])
    assert [output.code for output in outputs] == [0, 0]


def hydra_space(setting):
    space = Space(config_loader=None, searches_all=True)
    with suppress(InputError):
        if isinstance(setting, str):
            space.add_override(setting)
        else:
            space.add_setting("x", setting)
    return space.params


@examples(60)
@given(
    st.sampled_from(OVERRIDES).flatmap(changed_text)
    | st.sampled_from(SPACES).flatmap(lambda table: changed_trees(table, [*SPACES[0], "int", "log", "choices"]))
)
def test_a_hydra_space_gives_one_parameter_or_is_refused(capped, setting):
    assert len(capped(hydra_space, setting)) <= 1
