"""A value reaches the target with the type and meaning that the user gave it."""

import argparse
import ast
import collections
import dataclasses
import datetime
import enum
import json
import tomllib
from decimal import Decimal
from pathlib import Path, PurePosixPath

import numpy as np
import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

import besom
from besom.binding.tags import decode
from besom.driver.prepare import prepare
from besom.engine.candidate_sampler import make_candidate
from besom.store import codec

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6)
NAMES = st.text("abc", min_size=1, max_size=3)
NUMBERS = st.integers(-(2**80), 2**80) | st.floats(allow_nan=False, allow_infinity=False)
SCALARS = st.none() | st.booleans() | NUMBERS | TEXT
KEYS = NAMES | st.integers(-5, 5) | st.booleans() | st.floats(0, 1)


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Adam:
    lr: float = 0.1
    betas: tuple = (0.9, 0.99)


@dataclasses.dataclass
class Lion:
    lr: float = 0.1
    betas: tuple = (0.9, 0.99)


Size = collections.namedtuple("Size", "height width")
OBJECTS = [Colour.RED, Adam(), Size(1, 2), range(3), Decimal("0.1"), PurePosixPath("a"), collections.Counter(a=1), len]
LEAVES = (
    SCALARS
    | st.dates()
    | st.times()
    | st.datetimes(timezones=st.none() | st.just(datetime.UTC))
    | st.binary(max_size=3)
    | NAMES.map(Path)
    | st.sets(st.integers(0, 5))
    | st.frozensets(NAMES)
    | st.sampled_from(OBJECTS)
)


def nested(leaves, keys, tuples=True):
    def containers(inner):
        lists = st.lists(inner, max_size=3)
        return lists | st.dictionaries(keys, inner, max_size=3) | (lists.map(tuple) if tuples else st.nothing())

    return st.recursive(leaves, containers, max_leaves=6)


def typed(value):
    """Equal only for values that are equal and of the same types throughout."""
    if isinstance(value, dict):
        return type(value), {typed(key): typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), tuple(repr(typed(item)) for item in value)
    return type(value), tuple(sorted(value)) if isinstance(value, set | frozenset) else value


def through_the_journal(value):
    return codec.Decoder(list).decode(codec.encode([[value]]))[0][0]


def show(config):
    return {"seen": repr(config)}


def seen(function=show, **keys):
    return [trial.metrics["seen"] for trial in besom.Sweep(function, **keys).run(workers=1).trials]


@given(nested(LEAVES, KEYS | st.tuples(st.integers(0, 3), NAMES)))
def test_any_value_survives_the_journal_and_the_job(value):
    sweep = besom.Sweep("true", params={"swept": besom.value(value)}, base={"fixed": value})
    with prepare(sweep._source, None, 1, "local", to_run=False) as prepared:
        spec = prepared.spec
    recorded = through_the_journal(make_candidate(spec, spec.cells[0], {}).params)
    config = decode(through_the_journal(spec.tagged(recorded)), spec.source.objects)
    assert typed(config) == typed({"fixed": value, "swept": value})


def argument(field, value):
    plan = besom.Sweep(["true", field], params={"x": besom.value([value])}).plan()
    return plan["preview"][0]["command"][1].partition("=")[2]


@settings(max_examples=50)
@given(nested(SCALARS, KEYS))
def test_any_literal_survives_a_command_line_in_pythons_style(value):
    assert typed(ast.literal_eval(argument("{args:python}", value))) == typed([value])


@settings(max_examples=50)
@given(nested(st.none() | st.booleans() | NUMBERS | NAMES, NAMES | st.integers(-5, 5), tuples=False))
def test_any_value_survives_hydras_grammar(value):
    override = OverridesParser.create().parse_override("x=" + argument("{overrides}", value))
    assert typed(override.value()) == typed([value])


def test_a_function_gets_pythons_own_values(project):
    values = [(64, 64), [64, 64], Path("a"), "a", Colour.RED, {0: (1, 2)}, Adam(), Lion(), Size(1, 2), 2**70, 1, 1.0]
    assert seen(params={"x": values}) == [repr({"x": value}) for value in values]
    assert besom.load("sweeps/show").trials[1].params == {"x": [64, 64]}


def test_setting_a_part_of_a_value_keeps_its_type(project):
    base = {"weights": {0: 1.0, 1: 5.0}, "shape": (1, 2), "size": Size(1, 2), "args": argparse.Namespace(a=1, b=2)}
    base |= {"optimizer": Adam(), "prior": np.array([1, 2])}
    params = {"weights.1": 7, "shape.0": 3, "size.width": 4, "args.b": 5, "optimizer.lr": 0.5, "prior.0": 0.5}
    expected = {"weights": {0: 1.0, 1: 7}, "shape": (3, 2), "size": Size(1, 4), "args": argparse.Namespace(a=1, b=5)}
    expected |= {"optimizer": Adam(lr=0.5), "prior": np.array([0.5, 2])}
    assert seen(base=base, params=params) == [repr(expected)]


def test_objects_of_one_name_stay_apart(project):
    def call(config):
        return {"seen": [config["first"](), config["second"]()]}

    assert seen(call, base={"first": lambda: 1, "second": lambda: 2}) == [[1, 2]]


def test_an_optimizer_hands_out_the_values_as_given():
    optimizer = besom.Optimizer({"hidden": besom.choice([(8, 8)]), "model.data": Path("a")}, minimize="loss", samples=1)
    assert optimizer.ask().params == {"hidden": (8, 8), "model.data": Path("a")}


BASE = "weights: {0: 1.0, 1: 5.0}\nday: 2024-01-02\nkinds: !!set {a}\nsubject: 008\nmode: 010\n_type_: x\n"


def test_a_yaml_base_reaches_a_function_and_a_config_file_as_pyyaml_reads_it(project):
    project.write("base.yaml", BASE)
    project.code("def train(config): return {'seen': repr(sorted(config.items()))}")
    project.sweep('base = "base.yaml"')
    project.run()
    assert project.trials()[0]["metrics"]["seen"] == repr(sorted(yaml.safe_load(BASE).items()))
    project.sweep('base = "base.yaml"', 'command = "cp {config} copy.yaml"')
    project.run("--dir", "copying")
    assert typed(yaml.safe_load((project.root / "copy.yaml").read_text())) == typed(yaml.safe_load(BASE))


def test_a_toml_config_keeps_its_dates(project):
    project.write("base.toml", "day = 2024-01-02\nat = 07:30:00")
    project.sweep('base = "base.toml"', 'command = "cp {config} copy.toml"')
    project.run()
    expected = {"day": datetime.date(2024, 1, 2), "at": datetime.time(7, 30)}
    assert tomllib.loads((project.root / "copy.toml").read_text()) == expected


def test_what_a_command_cannot_take_is_pointed_out(project):
    warnings = besom.Sweep("cat {config}", base={"weights": {0: 1.0}, "act": len, "rate": Decimal(1)}).plan()[
        "warnings"
    ]
    assert [warning.split()[:4] for warning in warnings] == [
        ["the", "keys", "of", "weights"],
        ["act", "holds", "a", "builtin_function_or_method,"],
    ]


def test_one_and_one_point_zero_are_two_options_and_two_cells(project):
    found = seen(params={"x": besom.choice([1, 1.0])}, samples=2, name="choice")
    assert sorted(found) == ["{'x': 1.0}", "{'x': 1}"]
    results = besom.Sweep(lambda config: config["x"], params={"x": [1, 1.0]}, minimize="loss").run(workers=1)
    assert len(results.winners) == 2


def test_a_respelt_number_keeps_its_results_and_says_so_but_cures_a_failure(project):
    project.code("def train(config): return len(range(config['n'])) + config['x']")
    project.sweep("minimize = 'loss'\nparams = { n = 2.0, x = 1 }")
    project.run(expect=1)
    project.edit("2.0", "2")
    assert "set aside: n has changed" in project.run().text
    project.edit("x = 1", "x = 1.0")
    assert "1 trial ran with x = 1, which is now 1.0" in project.run().text
    assert len(project.trials()) == 1
    project.edit("x = 1.0", "x = [1.0, 1]")
    assert "ran with" not in project.run().text
    assert sorted(repr(trial["params"]["x"]) for trial in project.trials()) == ["1", "1.0"]


@pytest.mark.parametrize(("low", "high"), [(0, 2**63 - 1), (0, 2**64 - 1), (1 - 2**64, 0), (2**60 + 1, 2**70 - 1)])
def test_wide_integers_stay_in_their_range(low, high):
    optimizer = besom.Optimizer({"n": besom.integer(low, high)}, maximize="share", samples=20)
    while job := optimizer.ask():
        assert low <= job.params["n"] <= high
        optimizer.tell(job, share=abs(job.params["n"]) / (high - low))


def test_omegaconfs_interpolations_follow_the_swept_values_and_the_seed(project):
    written = {"a": "???", "seed": 0, "b": "${a}", "run": "a${a}-${seed}", "net": {"sizes": ["${a}", 1]}, "own": "${a}"}
    found = seen(base=OmegaConf.create(written), params={"a": [2, 3], "seed": [7], "own": 9})
    expected = [{"a": a, "b": a, "run": f"a{a}-7", "net": {"sizes": [a, 1]}, "own": 9, "seed": 7} for a in (2, 3)]
    assert list(map(ast.literal_eval, found)) == expected


def test_an_interpolation_that_leads_nowhere_is_refused(project):
    with pytest.raises(besom.InputError, match="cannot resolve b"):
        besom.Sweep(show, base=OmegaConf.create({"a": 1, "b": "${c}"}), params={"a": [2]}).plan()


def test_a_wandb_file_means_what_it_does_to_wandb(project):
    project.touch("train.py")
    values = "{a.b: {values: [007, 008, 010, 1:30]}, a: {parameters: {b: {value: 1e-4}}}}"
    project.write("w.yaml", f"program: train.py\nmethod: grid\ncommand: [echo, '${{args_json}}']\nparameters: {values}")
    configs = [json.loads(trial["command"][-1]) for trial in project.plan(file="w.yaml")["preview"]]
    assert configs == [{"a": {"b": 1e-4}, "a.b": value} for value in (7, "008", 8, 90)]


def test_hydras_list_of_values_is_no_override_of_a_number(project):
    project.sweep("params = { lr = 0.1, gpus = '0,1' }", "command = 'echo {args}'")
    assert "'lr=[0.01,0.1]'" in project.refusal("lr=0.01,0.1")
    assert project.preview("gpus=2,3") == [{"lr": 0.1, "gpus": "2,3"}]
