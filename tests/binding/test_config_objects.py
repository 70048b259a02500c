"""Defaults, dicts and config objects reach the function as the user made them."""

import time
from dataclasses import dataclass, field

import attrs
import pytest
from omegaconf import DictConfig, OmegaConf

import besom
from besom.binding.builder import build
from besom.binding.coercion import rebind
from besom.binding.shapes import signature_of
from besom.driver.prepare import prepare
from besom.engine.candidate_sampler import make_candidate


def taking(cls):
    def train(config):
        pass

    train.__annotations__ = {"config": cls} if cls else {}
    return train


def config_of(cls, searched=None, **keys):
    """What the function gets in the first cell."""
    with prepare(besom.Sweep(taking(cls), **keys)._source, None, 1, "local", to_run=False) as prepared:
        spec = prepared.spec
    params = make_candidate(spec, spec.cells[0], searched or {}).params
    return build(spec.source.signature, spec.tagged(params), spec.source.objects)


@dataclass
class Optimizer:
    lr: float = 0.1


@dataclass
class Adam(Optimizer):
    beta: float = 0.9


@attrs.define
class Loss:
    weight: float = 1.0


@attrs.define
class Focal(Loss):
    pass


@dataclass
class Training:
    swept: Optimizer = field(default_factory=lambda: Adam(beta=0.5))
    extended: Optimizer | None = field(default_factory=Adam)
    untouched: Optimizer = field(default_factory=Adam)
    replaced: Optimizer = field(default_factory=Adam)
    loss: Loss = field(default_factory=Focal)


def test_a_default_keeps_its_subclass(project):
    params = {"swept.lr": 1, "extended.beta": 0, "replaced": [Optimizer(2)], "loss.weight": 3}
    assert config_of(Training, params=params) == Training(Adam(1, 0.5), Adam(0.1, 0), Adam(), Optimizer(2), Focal(3))


def test_a_trial_that_ran_with_the_base_class_is_another_trial():
    assert rebind(signature_of(taking(Training)).shape, {"swept": {"lr": 1.0}})["swept"] == {"lr": 1.0}


@dataclass
class Scaled:
    lr: float = 1.0
    decay: float = 0.0

    def __post_init__(self):
        self.lr *= 2


@dataclass
class Holder:
    scaled: Scaled = field(default_factory=lambda: Scaled(3.0))
    stamp: int = 0
    name: str = "A"

    def __post_init__(self):
        self.stamp = time.perf_counter_ns()
        self.name = self.name.lower()


class WithMethod(Optimizer):
    def step(self):
        pass


def test_post_init_is_applied_once(project):
    assert config_of(Scaled, base=Scaled(), params={"lr": 5}).lr == 10
    assert config_of(Holder, base=Holder(Scaled(5.0, decay=0)), params={"name": "B"}).scaled.lr == 10


@pytest.mark.parametrize(
    ("cls", "keys", "words"),
    [
        (Scaled, {"base": Scaled(), "params": {"decay": 1}}, "changes lr each time"),
        (None, {"base": {"scaled": Scaled()}, "params": {"scaled.decay": 1}}, "changes lr each time"),
        (Holder, {"params": {"scaled.decay": 1}}, "changes lr each time"),
        (Optimizer, {"base": WithMethod()}, "without that subclass's methods"),
    ],
)
def test_an_object_that_cannot_be_built_again_is_refused(project, cls, keys, words):
    with pytest.raises(besom.InputError, match=words):
        config_of(cls, **keys)


@dataclass
class Weighted:
    weights: dict[str, int] = field(default_factory=lambda: {"a": 1})


@dataclass
class Pair:
    first: Weighted = field(default_factory=Weighted)
    second: Weighted = field(default_factory=Weighted)


def test_a_dict_that_is_one_value_is_merged_with_nothing(project):
    own = {"b": 2}
    found = config_of(Pair, base=Pair(first=Weighted(own)), params={"second": [{"weights": own}]})
    assert found == Pair(Weighted(own), Weighted(own))
    params = {"chosen": besom.choice([own]), "derived": {"expr": "other"}}
    base = {"chosen": {"a": 1}, "derived": {"a": 1}, "other": own}
    assert config_of(None, {"chosen": own}, base=base, params=params, samples=1) == dict.fromkeys(base, own)


@pytest.mark.parametrize("cls", [None, DictConfig])
def test_omegaconfs_aliases_and_escapes_keep_their_meaning(project, cls):
    base = {"a": {"x": 1, "y": 2}, "b": "${a}", "c": "${b.y}", "kept": r"\${a.x}", "mixed": r"\${HOME}/${a.x}"}
    config = config_of(cls, base=OmegaConf.create(base), params={"a.x": 5, "b.y": 6})
    assert dict(config) == {
        "a": {"x": 5, "y": 2},
        "b": {"x": 5, "y": 6},
        "c": 6,
        "kept": "${a.x}",
        "mixed": "${HOME}/5",
    }
