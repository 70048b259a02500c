"""Building dataclasses and pydantic models for a function."""

import enum
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pydantic
import pytest

import besom


class Precision(enum.Enum):
    HALF = "half"
    FULL = "full"


@dataclass(frozen=True)
class Adam:
    kind: Literal["adam"] = "adam"
    betas: tuple[float, float] = (0.9, 0.999)


@dataclass(frozen=True)
class Sgd:
    kind: Literal["sgd"] = "sgd"
    momentum: float = 0.0


@dataclass(frozen=True)
class Config:
    lr: float = 0.5
    layers: int = 1
    optimizer: Adam | Sgd = field(default_factory=Adam)
    precision: Precision = Precision.FULL
    data: Path | None = None


class Inner(pydantic.BaseModel):
    width: int = pydantic.Field(8, gt=0)


class Model(pydantic.BaseModel):
    inner: Inner = Inner()
    rate: float = pydantic.Field(0.1, alias="learningRate")


def show_dataclass(config: Config):
    return {"seen": repr(config)}


def show_model(config: Model):
    return {"seen": repr(config)}


def seen(function, **keys):
    return [trial.metrics["seen"] for trial in besom.Sweep(function, **keys).run(workers=1).trials]


def test_a_dataclass_gets_its_declared_types(project):
    params = {"lr": 1, "layers": 2.0, "precision": "half", "data": "a/b", "optimizer.betas": besom.value([0.5, 1])}
    expected = Config(1.0, 2, Adam(betas=(0.5, 1.0)), Precision.HALF, Path("a/b"))
    assert seen(show_dataclass, params=params) == [repr(expected)]


def test_a_unions_member_is_picked_by_its_literal_and_an_absent_value_keeps_its_default(project):
    params = {
        "optimizer": {"kind": ["adam", "sgd"], "momentum": besom.value(0.9, when="optimizer.kind == 'sgd'")},
        "layers": besom.value(5, when="optimizer.kind == 'adam'"),
    }
    assert seen(show_dataclass, params=params) == [repr(Config(layers=5)), repr(Config(optimizer=Sgd(momentum=0.9)))]


def test_base_may_be_an_object_and_values_whole_dataclasses(project):
    base = Config(lr=0.25, optimizer=Sgd(momentum=0.5))
    found = seen(show_dataclass, base=base, axes={"v": [{"optimizer": Adam()}, {"optimizer": Sgd()}, {"layers": 3}]})
    expected = [Config(0.25), Config(0.25, optimizer=Sgd()), Config(0.25, 3, Sgd(momentum=0.5))]
    assert found == list(map(repr, expected))


def test_two_integers_are_an_int_range_unless_the_target_says_float(project):
    whole = {"min": 1, "max": 8}
    plan = besom.Sweep(show_dataclass, params={"lr": whole, "layers": whole}, samples=5).plan()
    assert all(type(trial["params"]["layers"]) is int for trial in plan["preview"])
    assert not any(trial["params"]["lr"].is_integer() for trial in plan["preview"])


def test_a_pydantic_model_is_built(project):
    expected = Model(inner=Inner(width=4), learningRate=1)
    assert seen(show_model, params={"inner.width": 4, "rate": 1}) == [repr(expected)]


def test_pydantic_constraints_are_checked_before_anything_runs(project):
    with pytest.raises(besom.InputError, match=r"inner\.width: Input should be greater than 0"):
        besom.Sweep(show_model, params={"inner.width": [4, 0]}).run()
    assert not (project.root / "sweeps").exists()


def test_a_field_of_another_member_is_refused(project):
    with pytest.raises(besom.InputError, match="Adam has no field 'momentum'"):
        besom.Sweep(show_dataclass, params={"optimizer.kind": ["sgd", "adam"], "optimizer.momentum": 0.9}).plan()
