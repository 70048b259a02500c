"""besom reads the user's Python to find its files, options, metrics and suggestions. No valid program trips that."""

import linecache
import runpy
import tempfile
import tomllib
import warnings
from pathlib import Path
from unittest.mock import ANY

from hypothesis import given

from besom.engine.sources.fingerprint import fingerprint
from besom.spec.starter.optuna.study import is_objective, study_settings
from besom.spec.starter.optuna.writing import objective_starter
from besom.spec.starter.skimming import skim
from fuzz.caps import examples
from fuzz.mutations import changed_code
from support import Project

EXPRESSIONS = [
    *("None", "True", "0", "-1", "1e999", "2**64", "10**400", "1j", "...", "''", "'a b'", "'\\0'", "'\\ud800'"),
    *("b'x'", "'..'", "'/'", "'{x}'", "[]", "{}", "()", "[1, [2]]", "{1: 2}", "{**config}", "[*trial]"),
    *("lambda: 1", "missing", "trial", "config", "1 / 0", "f'{trial}'", "[x for x in 'ab']"),
]
# An objective is not given these, since besom does its arithmetic, which costs what it would in a trial.
COSTLY = ["2**2**30", "'x' * 10**12", "range(10**12)"]
SCRIPT = """
import argparse, json, pathlib, besom
from helpers import model

HERE = pathlib.Path(__file__).parent

def train(config):
    settings = json.loads((HERE / "configs" / "base.json").read_text())
    rate = float(config["lr"]) * config.get("scale", 2.0) + config.model.width
    for epoch in range(config.get("epochs", 3)):
        besom.report(step=epoch, loss=rate, **{"accuracy": model.score(settings)})
    with open(f"{HERE}/out.json", "w") as file:
        json.dump({"rate": rate}, file)
    return {"val_loss": rate}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", "-l", type=float, default=0.1)
    parser.add_argument("--no-bias", dest="bias", action="store_false")
    parser.add_argument("--amp", action=argparse.BooleanOptionalAction, default=None)
    parser.add_argument("--name", type=str, default=None, nargs="?")
    train(vars(parser.parse_args()))
"""
SWEEP = "minimize = 'loss'\nparams = { lr = [0.1], bias = [true, false], amp = true, name = { expr = 'None' } }"
OBJECTIVE = """
def width_of(trial, layer):
    return trial.suggest_int(f"units_{layer}", 8, 2**6, step=8)

def objective(trial):
    config = {"kind": trial.suggest_categorical("kind", ["tree", "linear", None])}
    if config["kind"] == "tree" and trial.suggest_int("depth", 1, 9) > 6:
        config["rate"] = trial.suggest_float("rate", 1e-5, high=0.1, log=True)
    layers = trial.suggest_int("layers", 1, 3)
    widths = [width_of(trial, layer) for layer in range(layers)]
    low = trial.suggest_float("low", 0, 1, step=0.25)
    trial.suggest_float("high", low, 2 if config["kind"] else 3)
    for step in range(5):
        trial.report(sum(widths) / len(widths), step)
    return low

def main():
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.HyperbandPruner())
    study.optimize(objective, n_trials=20)
"""


def plan_and_skim(source):
    with tempfile.TemporaryDirectory() as root:
        project = Project(root)
        file = project.write("train.py", source)
        project.write("helpers/model.py", source)
        project.write("configs/base.json", "{}")
        project.sweep(SWEEP, "command = 'python train.py {args}'")
        skim(str(file), "train")
        return project.besom("plan", "sweep.toml", expect=ANY)


@examples(30)
@given(changed_code(SCRIPT, EXPRESSIONS + COSTLY))
def test_a_command_is_planned_or_refused_whatever_its_script(capped, source):
    output = capped(plan_and_skim, source)
    assert output.code == 0 or (output.code == 2 and "sweep.toml" in output.err), output


def starter(source):
    """The file only defines functions, and none of them is called."""
    with tempfile.TemporaryDirectory() as root, warnings.catch_warnings(action="ignore"):
        file = Path(root, "tune.py")
        file.write_text(source, encoding="utf-8")
        names = runpy.run_path(str(file))
        objective = names["objective"]
        objective.__globals__.update(names)  # which `run_path` may have cleared
        is_objective(str(file), "objective")
        fingerprint(objective, Path(root))
        try:
            return objective_starter(objective, study_settings(str(file), "objective", names)).text
        finally:
            linecache.clearcache()


def test_the_sound_objective_is_read_whole(capped):
    assert len(tomllib.loads(capped(starter, OBJECTIVE))["params"]) == 9


@examples(60)
@given(changed_code(OBJECTIVE, EXPRESSIONS))
def test_any_objective_gives_valid_toml(capped, source):
    assert "params" in tomllib.loads(capped(starter, source))
