"""Trial ids, seeds and sampled points, as commit 97b13e9 gave them. Folders on disk depend on them: never edit one."""

from pathlib import Path

import pytest

import besom

SPACE = {
    "lr": besom.loguniform(1e-4, 1e-1),
    "layers": besom.integer(1, 8),
    "act": besom.choice(["relu", "gelu", 1.0]),
    "noise": besom.normal(0, 1, quantum=0.25),
}
LITERALS = {"x": [1, 2.0, 0.5, True, None, "é", [1, 2], (3, 4), besom.value({"a": 1}), {0: 1.0}, Path("a"), 2**70]}
CASES = {
    "grid": {"params": LITERALS},
    "reps": {"params": {"a.b": [1, 2]}, "base": {"a": {"c": 3.0}}, "reps": 2, "seed": 7},
    "unpaired": {"params": {"x": [1.0, 2.5]}, "paired_seeds": False, "seed_param": "seed"},
    "random": {"params": SPACE, "search": "random", "samples": 3},
    "quasirandom": {"params": SPACE, "search": "quasirandom", "samples": 3, "seed": 1},
    "where": {"params": SPACE, "search": "random", "samples": 3, "where": "lr * layers < 0.005"},
    "wide": {"params": {"n": besom.integer(0, 2**63 - 1)}, "search": "random", "samples": 2},
}


def jobs(keys):
    optimizer = besom.Optimizer(minimize="loss", **keys)
    return list(iter(optimizer.ask, None))


PINNED = {
    "grid": [
        ("o4hhxi7j", 1063469190),
        ("mz3fwjl3", 1063469190),
        ("grqtsrks", 1063469190),
        ("gehafane", 1063469190),
        ("c2wkmpmr", 1063469190),
        ("hrrc6ug4", 1063469190),
        ("hy7dvflu", 1063469190),
        ("pjuild4u", 1063469190),
        ("brddqnyz", 1063469190),
        ("hrzurx6r", 1063469190),
        ("ftyhmvxx", 1063469190),
        ("cs4yzvbb", 1063469190),
    ],
    "reps": [("eakqvweo", 603605381), ("e6ewnin5", 291286695), ("gsv3xbwk", 603605381), ("bd5vvr2r", 291286695)],
    "unpaired": [("oo7jnhp2", 1201237405), ("oczabwmt", 1879515780)],
    "random": [
        ("jv6z5dol", 1063469190, 0.003988056556603872, 2, "gelu", -0.5),
        ("hnlv5ppe", 1063469190, 0.052355943850697854, 7, "relu", -2.0),
        ("eckjibol", 1063469190, 0.032646824997835396, 3, "relu", 0.0),
    ],
    "quasirandom": [
        ("ohfdti7a", 1665541897, 0.009167875639514876, 2, "gelu", -1.25),
        ("clb537zf", 1665541897, 0.00011916495420520273, 4, "gelu", 0.25),
        ("nxw5vcyv", 1665541897, 0.0015489178593918504, 6, "gelu", -1.75),
    ],
    "where": [
        ("gnwk5p7k", 1063469190, 0.0006162103909835178, 1, 1.0, 0.5),
        ("ll4ivn26", 1063469190, 0.00010058698828425604, 1, 1.0, -0.25),
        ("iof542ez", 1063469190, 0.00040461619137085547, 6, "relu", -0.5),
    ],
    "wide": [("p6kvk2f7", 1063469190, 1323627431670522880), ("n2p3jju3", 1063469190, 857381527013408768)],
}


@pytest.mark.parametrize("name", CASES)
def test_ids_seeds_and_points_have_not_moved(name):
    found = jobs(CASES[name])
    assert [(job.trial, job.seed) for job in found] == [pinned[:2] for pinned in PINNED[name]]
    if "search" in CASES[name]:
        assert [tuple(job.params.values()) for job in found] == [pinned[2:] for pinned in PINNED[name]]


TYPED = """
import enum, typing
from dataclasses import dataclass, field
from pathlib import Path
import attrs

@attrs.frozen
class Schedule:
    warmup: int = 5

class Size(typing.NamedTuple):
    width: int = 2

@dataclass
class Config:
    lr: float = 0.5
    betas: tuple[float, float] = (0.9, 0.99)
    data: Path = Path("a")
    weights: dict[int, float] = field(default_factory=lambda: {0: 1.0})
    schedule: Schedule = field(default_factory=Schedule)
    size: Size = Size()
    seed: int = 0

def train(config: Config): return config.lr
"""


def test_the_ids_of_a_typed_config_have_not_moved(project):
    project.write("t.py", TYPED)
    trials = besom.Sweep("t.py:train", params={"lr": [1, 0.1], "betas": (0.5, 1)}, version="2").run().trials
    assert [(trial.id, trial.seed) for trial in trials] == [("opy463h2", 1063469190), ("ig7i3zcm", 1063469190)]
