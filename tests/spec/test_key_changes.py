"""`--set KEY=VALUE`."""

import pytest

from besom.spec.key_changes import change_keys, split_changes
from support import wait_until

WANDB = """
method: random
run_cap: 3
command: ["true", "${args}"]
metric: {name: loss}
parameters:
  net.lr: {min: 0.1, max: 0.2}
"""


@pytest.mark.parametrize(
    ("written", "arguments", "expected"),
    [
        ({"slurm": {"time": 5}}, ["slurm.partition=gpu"], {"slurm": {"time": 5, "partition": "gpu"}}),
        ({"schedule": "asha"}, ["schedule.max_step=27"], {"schedule": {"method": "asha", "max_step": 27}}),
        ({"confirm": True}, ["confirm.top=2"], {"confirm": {"top": 2}}),
        ({"minimize": "loss"}, ["maximize=[a,b]"], {"maximize": ["a", "b"]}),
        ({"schedule": "asha"}, ["schedule=None", "budget.time=None"], {}),
        ({"params": {"a.b": 1}}, ["params.a.b=None", "params.'c.d'=1e-3"], {"params": {"a.b": None, "c.d": 0.001}}),
        ({}, ["version=1.10", "trial_name={lr}"], {"version": "1.10", "trial_name": "{lr}"}),
        ({}, ["env.A=1.10", "env.B=none", "env.C=x=y"], {"env": {"A": "1.10", "B": "none", "C": "x=y"}}),
        ({}, ["slurm.account=1e5", "slurm.exclusive=true"], {"slurm": {"account": "1e5", "exclusive": True}}),
        ({}, ["slurm.job_name={lr}", "slurm.options={a=1}"], {"slurm": {"job_name": "{lr}", "options": {"a": 1}}}),
        ({}, ["budget.time=1", "budget={steps=5}", "budget.time=2h"], {"budget": {"steps": 5, "time": "2h"}}),
    ],
)
def test_a_change_replaces_one_key_and_leaves_the_rest(written, arguments, expected):
    before = repr(written)
    assert change_keys(written, split_changes(arguments)) == expected
    assert repr(written) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "reps"], "--set: 'reps' is not of the form KEY=VALUE"),
        (["--set", "sampels=3"], "--set sampels: unknown key; did you mean 'samples'"),
        (["--set", "lr=3"], "to override a parameter, leave out --set"),
        (["--set", "workers=3"], "use the flag --workers"),
        (["--set", "slurm..time=3"], "single dots"),
        (["--set", "params.lr.max=3"], "params.lr is [1, 2], which is no table"),
        (["--set", "tags=[a"], "--set tags: cannot read"),
        (["--set", "resources.gups=1"], "resources.gups: unknown key; did you mean 'gpus'"),
        (["--set", "reps=2", "--reps", "3"], "keep one"),
    ],
)
def test_a_bad_change_is_refused_with_its_remedy(project, arguments, message):
    project.sweep("params.lr = [1, 2]", "command = 'true {args}'")
    assert message in project.refusal(*arguments)


def test_a_bare_file_takes_its_settings_from_set_and_warns_of_a_table_that_looks_like_them(project):
    project.write("grid.toml", "lr = [1, 2]\n[slurm]\npartition = 'cpu'")
    changes = ["--set", "command=true {args}", "--set", "slurm.partition=gpu"]
    plan = project.plan("--on", "slurm", *changes, file="grid.toml")
    assert "--partition=gpu\n" in plan["script"]
    (warning,) = plan["warnings"]
    assert "[slurm] is taken for parameters" in warning and "--set slurm.partition=" in warning


def test_a_wandb_file_takes_its_own_keys_and_besoms(project):
    project.write("wandb.yaml", WANDB)
    changes = ["run_cap=4", "parameters.net.lr.min=0.19", "slurm.time=7"]
    plan = project.plan("--on", "slurm", *(f"--set={change}" for change in changes), file="wandb.yaml")
    assert plan["trials"] == 4 and "--time=7\n" in plan["script"]
    assert all(0.19 <= value <= 0.2 for trial in plan["preview"] for value in trial["params"].values())


def test_changes_reach_a_detached_run(project):
    project.code("def train(config): return {'seen': os.environ['MODE']}")
    project.sweep("")
    project.run("--detach", "--set", "env.MODE=1.10", "--set", "reps=2")
    wait_until(lambda: project.states() == ["done"] * 2)
    assert [trial.metrics["seen"] for trial in project.results().trials] == ["1.10"] * 2
