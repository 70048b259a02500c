"""Hydra applications under `hydra/sweeper=besom`."""

import subprocess
import sys

import pytest
from omegaconf import OmegaConf

import besom
from besom.integrations.hydra._space import Space

APPLICATION = """
import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

FOLDER = "".join(["con", "f"])

@hydra.main(config_path=FOLDER, config_name="config", version_base=None)
def main(config):
    job = HydraConfig.get()
    note([OmegaConf.to_container(config, resolve=True), job.runtime.output_dir, job.job.num])
    BODY

main()
"""
OPTUNA_FILE = """
# @package _global_
defaults:
  - override /hydra/sweeper: besom
  - override /hydra/sweeper/sampler: tpe
hydra:
  mode: MULTIRUN
  sweeper:
    _target_: hydra_plugins.hydra_optuna_sweeper.optuna_sweeper.OptunaSweeper
    storage: sqlite:///old.db
    study_name: birds
    n_jobs: 2
    direction: maximize
    n_trials: 2
    on: local
    sampler: {_target_: optuna.samplers.TPESampler, seed: 7, n_startup_trials: 10}
    params:
      lr: tag(log, interval(0.001, 0.1))
      model: choice(small, large)
      model.dropout: {type: float, low: 0, high: 0.5, step: 0.25}
"""


@pytest.fixture
def app(project):
    project.write("conf/config.yaml", "defaults: [_self_, {model: small}]\nlr: 1\nlayers: [1, 2]\nold: 0\ntwice: ${lr}")
    project.write("conf/model/small.yaml", "width: 8\ndropout: 0.1")
    project.write("conf/model/large.yaml", "width: 64\ndropout: 0.1")

    def run(*arguments, body="return config.lr + config.model.width", expect=0):
        project.code(APPLICATION.replace("BODY", body))
        if not arguments[0].startswith("+search"):
            arguments = ("-m", "hydra/sweeper=besom", "hydra.sweeper.n_jobs=2", *arguments)
        done = subprocess.run(
            [sys.executable, "train.py", *arguments], cwd=project.root, capture_output=True, text=True
        )
        assert done.returncode == expect, done.stderr + done.stdout
        return " ".join((done.stderr + done.stdout).split())

    return run


def test_a_grid_gives_the_configs_that_hydras_own_sweeper_gives(project, app):
    overrides = ["model=glob(*)", "model.dropout=0.3", "layers.1=5", "+tag='a, {b}','${lr}'", "~old", "+t={k:[1,null]}"]
    app(*overrides)
    ours = project.calls()
    subprocess.run([sys.executable, "train.py", "-m", *overrides], cwd=project.root, check=True)
    theirs = project.calls()[4:]
    assert len(ours) == len(theirs) == 4
    assert all(any(config == other for other, *_ in ours) for config, *_ in theirs)
    results = besom.load(project.root / "sweeps/train")
    assert {folder for _, folder, _ in ours} == {str(trial.dir) for trial in results.trials}
    assert sorted(number for *_, number in ours) == [0, 1, 2, 3]
    assert results.best.score == 9


def test_a_file_for_the_optuna_sweeper_runs_resumes_and_notices_an_edit(project, app):
    project.write("conf/search/optuna.yaml", OPTUNA_FILE.lstrip())
    text = app("+search=optuna")
    assert "storage is ignored" in text and "ignored: n_startup_trials" in text and "warning" not in text
    project.edit("n_trials: 2", "n_trials: 3", "conf/search/optuna.yaml")
    assert "has changed" not in app("+search=optuna")
    assert len(project.calls()) == 3
    best = besom.load(project.root / "sweeps/birds").best
    assert best.score == max(config["lr"] + config["model"]["width"] for config, *_ in project.calls())
    written = OmegaConf.load(max(project.root.glob("multirun/*/*/optimization_results.yaml")))
    assert (written.best_value, written.best_params.lr) == (best.score, best.params["lr"])
    project.edit("width: 8", "width: 9", "conf/model/small.yaml")
    assert "small.yaml" in app("+search=optuna")
    app("+search=optuna", "+hydra.sweeper.keys.version=2", "hydra.sweeper.n_trials=1")
    assert len(project.calls()) == 4


def test_a_schedule_stops_a_job_and_several_values_are_objectives(project, app):
    keys = "hydra.sweeper.keys={minimize:loss,schedule:{method:asha,min_step:1,max_step:4,eta:4}}"
    body = "for step in range(1, 5): besom.report(step=step, loss=config.lr / step)"
    app("lr=1,9", keys, "hydra.sweeper.n_jobs=1", body=body)
    trials = besom.load(project.root / "sweeps/train").trials
    assert [(trial.state, trial.step) for trial in trials] == [("done", 4), ("stopped", 1)]
    app("lr=1,2", "hydra.sweeper.direction=[maximize,minimize]", "hydra.sweeper.dir=two", body="return config.lr, 5")
    assert besom.load(project.root / "two").best.score == {"value_0": 2, "value_1": 5}


def test_a_task_need_not_return_a_number_and_a_failure_sets_the_exit_code(project, app):
    assert "ZeroDivisionError" in app("lr=0,1", body="return str(1 / config.lr)", expect=1)
    assert [trial.state for trial in besom.load(project.root / "sweeps/train").trials] == ["failed", "done"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+hydra.sweeper.n_trails=3", "did you mean 'n_trials'"),
        ("hydra.sweeper.custom_search_space=a.b", "declared in advance"),
        ("hydra.sweeper.params={lr:'choice(1,'}", "Hydra cannot read"),
        ("hydra.launcher._target_=a.SlurmLauncher", "set hydra.sweeper.on"),
    ],
)
def test_wrong_settings_are_refused(project, app, override, message):
    text = app(override, expect=2)
    assert message in text and "Traceback" not in text and not project.calls()


@pytest.mark.parametrize(
    ("sweep", "grid", "searched"),
    [
        ("a,'b c',[1,2],null", ["a", "b c", [1, 2], None], {"choice": ["a", "b c", [1, 2], None]}),
        ("range(0,6,2)", [0, 2, 4], {"min": 0, "max": 6, "dist": "int", "quantum": 2}),
        ("range(1,6,2)", [1, 3, 5], {"choice": [1, 3, 5], "ordered": True}),
        ("range(0.5,0.1,-0.25)", [0.5, 0.25], {"choice": [0.5, 0.25], "ordered": True}),
        ("shuffle(range(8,11))", [8, 9, 10], {"choice": [8, 9, 10]}),
        ("str(choice(1,2))", ["1", "2"], {"choice": ["1", "2"]}),
        ("interval(1,9)", None, {"min": 1.0, "max": 9.0, "dist": "uniform"}),
        ("tag(log,int(interval(1,9)))", None, {"min": 1, "max": 9, "dist": "logint"}),
    ],
)
def test_the_grammar_means_what_it_does_to_each_of_hydras_sweepers(sweep, grid, searched):
    for searches_all, expected in [(True, searched), (False, {"grid": grid} if grid else searched)]:
        space = Space(None, searches_all)
        space.add_setting("+x", "5")
        space.add_override(f"++x={sweep}")
        assert space.params == {"++x": expected}


@pytest.mark.parametrize(
    "setting",
    [{"type": "float", "low": 0, "high": 1, "step": "big"}, {"type": "int", "low": 0, "high": 1e999}, "range(0,inf,1)"],
)
def test_a_range_that_is_no_finite_numbers_is_refused(setting):
    with pytest.raises(besom.InputError, match="x: "):
        Space(None, searches_all=True).add_setting("x", setting)
