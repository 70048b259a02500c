"""besom.Sweep, from a script, a closure or a notebook."""

import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import pytest

import besom
from support import wait_until


def test_a_closure_with_a_local_config_class(project):
    @dataclass
    class Config:
        lr: float
        width: int

    target = 0.01

    def train(config: Config):
        besom.report(step=1, val_loss=abs(config.lr - target) + 1 / config.width)

    params = {"lr": besom.loguniform(1e-5, 1e-1), "width": [128, 256]}
    results = besom.Sweep(train, params=params, minimize="val_loss", samples=4).run(workers=2)
    assert [winner.cell for winner in sorted(results.winners, key=lambda w: w.cell["width"])] == [
        {"width": 128},
        {"width": 256},
    ]
    table = results.to_pandas()
    assert len(table) == 8
    assert results.best.score == table.val_loss.min()
    assert results.best.params == {name: table.loc[table.val_loss.idxmin(), name] for name in params}
    assert besom.load("sweeps/train").best == results.best


def test_code_with_no_file_as_in_a_notebook(project):
    cell = """
import besom, dataclasses
@dataclasses.dataclass
class Config:
    a: int
def train(config: Config): return config.a * 2
print("best", besom.Sweep(train, params={"a": [2, 1]}, minimize="loss").run().best.score)
"""
    assert subprocess.check_output([sys.executable, "-c", cell], text=True).endswith("best 2.0\n")


def test_a_file_and_python_name_the_same_trials(project):
    project.code("def train(config): note(config); return config['a']")
    project.sweep("minimize = 'loss'\nparams = { a = [1, 2], b = 1 }")
    project.run("b=5")
    results = besom.Sweep.from_file("sweep.toml").run(overrides={"b": 5}, reps=2)
    assert len(results.trials) == len(project.calls()) == 4


def test_objects_that_json_cannot_hold_are_swept_by_name(project):
    sweep = besom.Sweep(lambda config: config["f"](-2.5), name="f", params={"f": [abs, round]}, minimize="loss")
    assert [trial.score for trial in sweep.run().trials] == [2.5, -2]
    with pytest.raises(besom.InputError, match="no lasting name"):
        besom.Sweep(print, params={"f": [lambda: 1, lambda: 2]})


def test_misspelt_keys_and_flags_raise(project):
    with pytest.raises(besom.InputError, match="did you mean 'samples'"):
        besom.Sweep(print, sample=3).run()
    with pytest.raises(besom.InputError, match="did you mean 'workers'"):
        besom.Sweep(print).run(worker=3)


def test_a_script_that_sweeps_on_import_is_told_to_guard_it(project):
    project.code("def train(config): pass\nbesom.Sweep('train.py:train').run()")
    project.sweep("")
    assert '__name__ == "__main__"' in project.refusal()


def test_a_closure_can_be_detached(project):
    offset = 3
    besom.Sweep(lambda config: config["a"] + offset, name="sweep", params={"a": 1}, minimize="loss").run(detach=True)
    wait_until(lambda: project.besom("status", project.folder, "--json").json()["controller"] is None)
    assert project.results().best.score == 4


def test_a_script_that_was_detached_goes_on_in_the_foreground(project):
    project.code("""
        def train(config): note(config)
        besom.Sweep(train, name="sweep", params={"a": 1}).run(detach=bool(sys.argv[1:]))
    """)
    subprocess.run([sys.executable, "train.py", "detach"], check=True)
    wait_until(lambda: project.besom("status", project.folder, "--json").json()["controller"] is None)
    subprocess.run([sys.executable, "train.py"], check=True)
    assert project.calls() == [{"a": 1}]


def scale(config, factor):
    return {"step": 7, "loss": factor, "got": config["a"]}


def test_a_partials_arguments_are_part_of_the_target(project):
    def run(factor):
        return besom.Sweep(partial(scale, factor=factor), params={"a": ["1", "2"]}).run(overrides={"a": "1"})

    assert [(trial.step, trial.metrics) for trial in run(1).trials] == [(7, {"loss": 1, "got": "1"})]
    with pytest.raises(besom.InputError, match="factor=2"):
        run(2)
