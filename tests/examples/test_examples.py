"""The examples, run as their instructions say."""

import json
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import besom
from support import REPOSITORY

pytestmark = pytest.mark.slow


def copy(project, name):
    shutil.copytree(
        REPOSITORY / "examples" / name, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("sweeps")
    )


def test_the_demo_tunes_a_network_on_the_digits(project):
    copy(project, "digits")
    assert "Winner of each cell" in project.run().out
    results = besom.load("sweep.toml")
    assert (len(results.trials), [winner.n for winner in results.winners]) == (96, [2] * 4)
    best = next(trial for trial in results.trials if trial.id == results.best.trials[0])
    assert best.metrics["accuracy"] > 0.95


def test_width_sweep(project):
    copy(project, "width-sweep")
    line = next(line for line in (project.root / "README.md").read_text().splitlines() if line.startswith("besom run"))
    project.besom(*shlex.split(line)[1:])
    trials = project.results().trials
    points = {
        width: [(t.params["learning_rate"], t.params["init_std"]) for t in trials if t.cell == {"model_d": width}]
        for width in (128, 256, 384)
    }
    assert points[128] == points[256] == points[384] and len(set(points[128])) == 16
    assert {(trial.params["steps"], trial.step) for trial in trials} == {(50, 50)}

    with closing(sqlite3.connect(project.folder / "results.db")) as database:
        rows = database.execute((project.root / "best_by_width.sql").read_text()).fetchall()
    project.besom(*shlex.split(line)[1:], "--minimize", "val_loss")
    ranked = project.results()
    assert [trial.attempts for trial in ranked.trials] == [1] * 48
    assert [(row[0], row[3]) for row in rows] == sorted((each.cell["model_d"], each.score) for each in ranked.winners)


def test_ablation(project):
    copy(project, "ablation")
    assert "The best mixer is" in subprocess.check_output([sys.executable, "sweep.py"], text=True)
    results = besom.load("sweeps/ablation")
    variants = {(each.params["model.mixer.kind"], each.params["model.norm"]) for each in results.winners}
    assert len(variants) == 8 and ("recurrent", None) in variants and ("recurrent", "rms") not in variants
    for winner in results.winners:
        assert (winner.n, winner.params["model.width"]) == (3, 24)
        rates = [trial.params["optimiser.lr"] for trial in results.trials if trial.cell == winner.cell]
        assert rates[0] == (0.05 if winner.params["model.norm"] else 0.2)
        assert min(rates) <= winner.params["optimiser.lr"] < max(rates)


def test_ablation_refuses_a_value_of_the_wrong_type(project):
    copy(project, "ablation")
    project.edit("kernel=3", "kernel='3'", "sweep.py")
    refusal = subprocess.run([sys.executable, "sweep.py"], capture_output=True, text=True).stderr
    assert "model.mixer.kernel: the target expects an integer, not '3'" in refusal
    assert not (project.root / "sweeps").exists()


def test_any_program(project):
    copy(project, "any-program")
    assert "import besom" not in (project.root / "train.py").read_text()
    project.run()
    results = besom.load("sweep.toml")
    assert [trial.step for trial in results.trials] == [10] * 18
    assert results.best.params["model.degree"] > 1 and results.best.score < 0.05
    trial = results.trials[-1]
    assert trial.dir.name == f"degree5-lr1e-01_r1-{trial.id}"
    assert len(json.loads((trial.dir / "weights.json").read_text())) == 6
    config = json.loads((trial.dir / "config.json").read_text())
    assert (config["optimizer"], config["seed"]) == ({"lr": 0.1, "momentum": 0.5}, trial.seed)


def test_an_optuna_script(project):
    copy(project, "optuna")
    assert "import besom" not in (project.root / "tune.py").read_text()
    assert "warning" not in project.besom("init", "tune.py:objective").text
    assert "warning" not in project.run(workers=1).text
    results = project.results()
    assert len(results.trials) == 16 and set(project.states()) == {"done", "stopped"}
    assert results.best.score > 0.9 and results.best.step == 9
    for trial in results.trials:
        assert ("momentum" in trial.params) == (trial.params["solver"] == "sgd")
        assert sum(name.startswith("units_") for name in trial.params) == trial.params["layers"]
