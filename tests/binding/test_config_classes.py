"""Every common kind of config class is built, and every common parser gets its booleans."""

import argparse
import types
import typing
from dataclasses import dataclass, field
from pathlib import Path

import attrs
import omegaconf
import pydantic
import pytest

import besom


@attrs.define
class Attrs:
    lr: float = 0.5
    _width: int = 8


class Named(typing.NamedTuple):
    lr: float = 0.5
    width: int = 8


class WithInit:
    def __init__(self, lr: float = 0.5):
        self.lr = lr


class WithAttributes:
    lr = 0.5


class Aliased(pydantic.BaseModel):
    lr: float = pydantic.Field(0.5, alias="learning_rate")


class ByPath(pydantic.BaseModel):
    lr: float = pydantic.Field(0.5, validation_alias=pydantic.AliasPath("rates", 0))


@pydantic.dataclasses.dataclass(config={"alias_generator": str.upper})
class AliasedDataclass:
    lr: float = 0.5


@dataclass
class Outer:
    first: Attrs = field(default_factory=lambda: Attrs(width=16))
    second: Named = Named(width=32)  # noqa: RUF009 - a tuple
    weights: dict[int, float] = field(default_factory=dict)
    place: str | Path = ""
    steps: int = 3


def seen(cls, read=repr, **keys):
    def train(config):
        return {"seen": read(config)}

    train.__annotations__["config"] = cls
    return [trial.metrics["seen"] for trial in besom.Sweep(train, **keys).run(workers=1).trials]


CLASSES = [Attrs, Named, WithInit, WithAttributes, Aliased, ByPath, AliasedDataclass]


@pytest.mark.parametrize("cls", [*CLASSES, argparse.Namespace, types.SimpleNamespace, omegaconf.DictConfig])
def test_the_function_gets_the_class_that_it_asks_for(project, cls):
    found = seen(cls, lambda config: [type(config).__name__, config.lr], params={"lr": [0.1, 0.2]})
    assert found == [[cls.__name__, 0.1], [cls.__name__, 0.2]]


def test_a_msgspec_struct_is_built(project):
    project.code("""
        import msgspec
        class Config(msgspec.Struct):
            lr: float = 0.5
        def train(config: Config): return config.lr
    """)
    project.sweep("minimize = 'loss'\nparams.lr = [0.1]")
    project.run()
    assert project.results().best.score == 0.1


@pytest.mark.parametrize("base", [Attrs(width=4), Named(width=4), argparse.Namespace(lr=1, width=4)])
def test_base_may_be_an_instance(project, base):
    assert "width=4" in seen(type(base), base=base, params={"lr": 0.1})[0]


def test_a_field_is_set_by_its_alias_too(project):
    assert seen(Aliased, base={"lr": 0.3}, params={"learning_rate": [0.1]}) == ["Aliased(lr=0.1)"]
    assert besom.load("sweeps/train").trials[0].params == {"learning_rate": 0.1}
    with pytest.raises(besom.InputError, match="set twice"):
        seen(Aliased, params={"learning_rate": 0.1, "lr": 0.2})


def test_nested_classes_keep_the_rest_of_their_default_and_keys_get_their_type(project):
    params = {"first.lr": 1, "second.lr": 2, "weights": besom.value({"0": 1}), "place": Path("a")}
    assert seen(Outer, params=params) == [repr(Outer(Attrs(1.0, 16), Named(2.0, 32), {0: 1.0}, Path("a")))]
    with pytest.raises(besom.InputError, match=r"weights.*the key 'cat'"):
        seen(Outer, params={"weights": besom.value({"cat": 1})})


def test_none_in_a_base_object_is_no_error(project):
    base = Outer(first=None, steps=None)
    for _ in ("first run", "second run"):
        assert seen(Outer, base=base, params={"first.lr": 0.1}) == [repr(Outer(Attrs(0.1, 8), steps=None))]
    assert not besom.load("sweeps/train").set_aside


class Protocol(typing.Protocol):
    lr: float


@pytest.mark.parametrize("cls", [Protocol, list[str], Path])
def test_a_class_that_cannot_be_built_is_refused(project, cls):
    with pytest.raises(besom.InputError, match="cannot build"):
        seen(cls, params={"lr": 0.1})


PARSERS = {
    "flags:argparse": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--augment", action=argparse.BooleanOptionalAction, default=True)
        report(parser.parse_args().augment)""",
    "flags:click": """
        import click
        click.command()(click.option("--augment/--no-augment", default=True)(report))()""",
    "flags:tyro": """
        import tyro
        def main(augment: bool = True):
            report(augment)
        tyro.cli(main)""",
    "args:python": """
        import ast
        report(ast.literal_eval(sys.argv[1].partition("=")[2]))""",
}


@pytest.mark.parametrize("style", PARSERS)
def test_each_parser_has_a_spelling_of_false_and_plan_points_to_it(project, style):
    project.code("\n        def report(augment): besom.report(used=int(augment))" + PARSERS[style])
    project.sweep("params.augment = [true, false]", f"command = 'python train.py {{{style.partition(':')[0]}}}'")
    (warning,) = project.plan()["warnings"]
    assert f"{{{style}}}" in warning
    project.edit("}", f":{style.partition(':')[2]}}}")
    assert "warning" not in project.run().text
    assert [trial["metrics"]["used"] for trial in project.trials()] == [1, 0]


@pytest.mark.parametrize(
    ("declaration", "field", "warned"),
    [("action='store_true'", "flags", False), ("action='store_false'", "flags", True), ("type=bool", "args", True)],
)
def test_plan_reads_how_argparse_declares_a_boolean(project, declaration, field, warned):
    project.write("train.py", f"parser.add_argument('--augment', {declaration})")
    project.sweep("params.augment = [true, false]", f"command = 'python train.py {{{field}}}'")
    assert bool(project.plan()["warnings"]) == warned


def test_single_fields_and_nested_flags_have_spellings_too(project):
    command = "echo {model.bias:d} {model.bias:python} {flags:tyro}"
    plan = besom.Sweep(command, params={"model.bias": False, "sizes": (1, 2), "cap": None}).plan()
    assert plan["preview"][0]["command"][1:] == ["0", "False", "--sizes", "1", "2", "--cap=None", "--model.no-bias"]
    with pytest.raises(besom.InputError, match="did you mean 'tyro'"):
        besom.Sweep("echo {flags:tyor}").plan()
