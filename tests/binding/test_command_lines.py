"""Real parsers read the values that the sweep gave, or `plan` says that they would not."""

import enum
import runpy
import sys

import pytest
from hydra import compose, initialize_config_dir

import besom

ARGPARSE = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--amp", action="store_true")
parser.add_argument("--shuffle", action="store_false")
parser.add_argument("--no-bias", dest="bias", action="store_false")
parser.add_argument("--no-cuda", action="store_true")
parser.add_argument("--resume-from")
parser.add_argument("--bounds", type=float, nargs="+")
parser.add_argument("--tag", action="append")
parser.add_argument("--clip", type=float, default=1.0)
parser.add_argument("--stuck", action="store_true", default=True)
parsed = vars(parser.parse_args())
"""
TYRO = """
import dataclasses, enum, tyro
from typing import Optional

class Act(enum.Enum):
    RELU = "relu"
    GELU = "gelu"

@dataclasses.dataclass
class Config:
    act: Act = Act.RELU
    acts: tuple[Act, ...] = ()
    amp: Optional[bool] = None
    bias: bool = True
    bounds: tuple[float, float] = (0, 1)

parsed = vars(tyro.cli(Config))
"""


class Act(enum.Enum):
    GELU = "gelu"


def plan(project, script, field, **keys):
    project.write("train.py", script)
    return besom.Sweep(f"python train.py {field}", **keys).plan()


def parsed(monkeypatch, trial):
    monkeypatch.setattr(sys, "argv", trial["command"][1:])
    return runpy.run_path("train.py")["parsed"]


def test_argparse_reads_every_value_as_it_was_given(project, monkeypatch):
    params = {name: [True, False] for name in ("amp", "shuffle", "bias", "no_cuda")}
    params |= {"resume_from": [None, "a"], "bounds": (-1e-5, -2e20, -3.0), "tag": ("a", "b")}
    found = plan(project, ARGPARSE, "{flags:argparse}", params=params)
    assert found["warnings"] == []
    assert len(found["preview"]) == 32
    for trial in found["preview"]:
        assert parsed(monkeypatch, trial) == trial["params"] | {"clip": 1.0, "stuck": True}


def test_tyro_reads_enums_and_optional_booleans(project, monkeypatch):
    params = {"act": Act.GELU, "acts": (Act.GELU,), "amp": [True, False, None], "bias": False, "bounds": (-1e-5, 1.0)}
    trials = plan(project, TYRO, "{flags:tyro}", params=params)["preview"]
    configs = [parsed(monkeypatch, trial) for trial in trials]
    assert [config["amp"] for config in configs] == [True, False, None]
    config = configs[0]
    assert (config["act"].name, config["acts"][0].name) == ("GELU", "GELU")
    assert (config["bias"], config["bounds"]) == (False, (-1e-5, 1.0))


@pytest.mark.parametrize(
    ("field", "params", "words"),
    [
        ("{flags}", {"shuffle": True}, "turns true into false"),
        ("{args}", {"resume_from": None}, "gets the text 'null'"),
        ("{args:python}", {"resume_from": [None, "a"]}, "gets the text 'None'"),
        ("--resume-from {resume_from}", {"resume_from": None}, "gets the text 'null'"),
        ("{flags:argparse}", {"clip": None}, "make None the option's default"),
        ("{flags:argparse}", {"stuck": False}, "no flag that makes stuck false"),
    ],
)
def test_a_value_that_argparse_would_misread_is_pointed_out(project, field, params, words):
    (warning,) = plan(project, ARGPARSE, field, params=params)["warnings"]
    assert words in warning


HYDRA = "import hydra\n@hydra.main(config_path='conf')\ndef main(config): pass"
OWN_FOLDER = "{overrides} hydra.run.dir={trial.dir}"


def test_a_hydra_group_is_swept_together_with_its_member(project):
    project.write("conf/config.yaml", "defaults: [{db: mysql}]")
    for name in ("mysql", "postgres"):
        project.write(f"conf/db/{name}.yaml", f"driver: {name}\nuser: root")
    found = plan(project, HYDRA, OWN_FOLDER, params={"db.user": ["a", "b"], "db": ["mysql", "postgres"]})
    assert found["warnings"] == []
    with initialize_config_dir(str(project.root / "conf"), version_base=None):
        configs = [compose("config", trial["command"][2:-1]).db for trial in found["preview"]]
    assert sorted((db.driver, db.user) for db in configs) == [(d, u) for d in ("mysql", "postgres") for u in "ab"]


def test_a_sweep_of_a_group_and_its_member_runs_once(project):
    project.sweep('[params]\ndb = ["mysql", "postgres"]\n"db.user" = "a"', "command = 'echo {overrides}'")
    project.run()
    assert "set aside" not in project.run().text
    assert [trial.attempts for trial in project.results().trials] == [1, 1]


def test_hydras_traps_are_pointed_out(project):
    (warning,) = plan(project, HYDRA, "{overrides}", params={"lr": [1, 2]})["warnings"]
    assert "hydra.run.dir" in warning
    (warning,) = plan(project, HYDRA, OWN_FOLDER, params={"db.user": "a"}, axes={"x": [{"db": "mysql"}]})["warnings"]
    assert warning.startswith("db.user is left out")
