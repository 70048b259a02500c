"""Results that came from other code or other config files are pointed out, and only those."""

import os
import subprocess
import sys
from functools import partial

import pytest

import besom
from support import Project

FILES = {
    "train.py": """
        import json, pathlib, sys
        from lib import model

        def train(config):
            json.loads((pathlib.Path(__file__).parent / "conf" / "data.json").read_text())
            pathlib.Path("summary.json").write_text(json.dumps(config))
            return model.loss()

        if __name__ == "__main__":
            pathlib.Path(sys.argv[sys.argv.index("--out") + 1]).write_text(str(sys.argv))
            print("besom:", json.dumps({"loss": train({"argv": sys.argv})}))
    """,
    "lib/__init__.py": "",
    "lib/model.py": "def loss():\n    from .layers import WIDTH\n    return WIDTH\n",
    "lib/layers.py": "WIDTH = 1\n",
    "lib/unused.py": "",
    "conf/data.json": "{}",
    "conf/small.yaml": "include: common.yaml\n",
    "conf/large.yaml": "",
    "conf/unused.yaml": "",
    "conf/common.yaml": "",
    "run.sh": 'python train.py "$@"\n',
}
ARGUMENTS = "--out last.yaml --n {n} --model"
TARGETS = {
    "function": ("function = 'train.py:train'", "conf/%s.yaml"),
    "module": ("function = 'train:train'", "conf/%s.yaml"),
    "command": (f"command = 'python train.py {ARGUMENTS} conf/{{model}}.yaml'", "%s"),
    "python -m": (f"command = 'python -m train {ARGUMENTS}={{model}}'", "conf/%s.yaml"),
    "shell": (f"command = 'sh run.sh {ARGUMENTS} {{model}}'", "conf/%s.yaml"),
}


def prepare(project, kind="function"):
    target, model = TARGETS[kind]
    for name, text in FILES.items():
        project.write(name, text)
    project.sweep(f"minimize = 'loss'\nparams.n = [1]\nparams.model = {[model % 'small', model % 'large']}", target)
    project.run()


def append(project, name):
    with (project.root / name).open("a") as file:
        file.write("\n")


@pytest.mark.parametrize("kind", TARGETS)
def test_plan_names_the_changed_files_that_trials_read_and_no_others(project, kind):
    prepare(project, kind)
    project.run("n=2")  # by now the trials' outputs exist
    for name in FILES:
        os.utime(project.root / name)
    for name in ("lib/unused.py", "conf/unused.yaml", "summary.json", "last.yaml", "sweep.toml"):
        append(project, name)
    assert project.plan()["warnings"] == []
    append(project, "conf/common.yaml")
    [warning] = project.plan()["warnings"]
    assert warning.startswith("conf/common.yaml has changed since 1 trial ran")
    for name in ("train.py", "lib/layers.py", "conf/data.json"):
        append(project, name)
    [warning] = project.plan()["warnings"]
    assert warning.startswith("conf/common.yaml, conf/data.json, lib/layers.py, train.py have changed since 2 trials")


def test_run_warns_until_the_results_are_kept_or_set_aside(project):
    prepare(project)
    append(project, "lib/layers.py")
    for _ in range(2):
        text = project.run().text
        assert "lib/layers.py has changed" in text and "`version`" in text and "--keep-results" in text
    assert "has changed" not in project.run("--keep-results").text + project.run().text
    append(project, "lib/layers.py")
    assert "lib/layers.py has changed" in project.run().text
    project.edit("minimize", "version = 2\nminimize")
    assert "layers.py" not in project.run().text + project.run().text


def test_a_moved_project_has_not_changed(project):
    inner = Project(project.root / "here")
    prepare(inner)
    assert Project(inner.root.rename(project.root / "there")).plan()["warnings"] == []


SCRIPT = """
    import dataclasses, besom, pydantic

    SCALE = 2
    VALUES = [1, 2]

    class Config(pydantic.BaseModel):
        x: int

    def helper(x):
        return x * SCALE

    def train(config: Config):
        return helper(Config(x=config.x).x)

    if __name__ == "__main__":
        besom.Sweep(train, params={"x": VALUES}, minimize="loss").run(workers=1)
"""


def test_a_calling_script_counts_only_as_far_as_its_trials_use_it(project):
    def run():
        done = subprocess.run([sys.executable, "tune.py"], cwd=project.root, capture_output=True, text=True, check=True)
        return done.stderr

    project.write("tune.py", SCRIPT)
    run()
    project.edit("[1, 2]", "[1, 2, 3]\n\n", "tune.py")
    project.edit("VALUES}", "[0, *VALUES]}", "tune.py")
    assert "changed" not in run()
    project.edit("SCALE = 2", "SCALE = 3", "tune.py")
    assert "tune.py has changed since 4 trials ran" in run()


def scaled(scale):
    def train(config):
        return config["x"] * scale[0]

    return train


def weighted(config, weights):
    return config["x"] * weights[0]


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        (lambda config: config["x"], lambda config: config["x"], lambda config: -config["x"]),
        (scaled([1]), scaled([1]), scaled([2])),
        tuple(partial(weighted, weights=[weight]) for weight in (1, 1, 2)),
    ],
)
def test_functions_that_share_a_name_do_not_share_results(tmp_path, first, same, other):
    def sweep(function):
        return besom.Sweep(function, params={"x": [1]}, minimize="loss")

    sweep(first).run(dir=tmp_path, workers=1)
    assert sweep(same).plan(dir=tmp_path)["warnings"] == []
    with pytest.raises(besom.InputError, match="`name` of its own"):
        sweep(other).run(dir=tmp_path, workers=1)


def test_a_notebooks_function_is_compared_with_all_that_it_uses(tmp_path):
    def sweep(cell):
        namespace = {"__name__": "notebook"}
        exec(f"{cell}\ndef train(config): return helper(config['x'])", namespace)
        return besom.Sweep(namespace["train"], params={"x": [1]}, minimize="loss")

    sweep("def helper(x): return x").run(dir=tmp_path, workers=1)
    assert sweep("\n\ndef helper(x):\n    return x").plan(dir=tmp_path)["warnings"] == []
    [warning] = sweep("def helper(x): return -x").plan(dir=tmp_path)["warnings"]
    assert warning.startswith("the function, or something that it uses, has changed")
