"""What a controller's job loads."""

import base64
import json
import pickle
import subprocess
import sys
from contextlib import ExitStack
from fractions import Fraction

import pytest

from besom.common.errors import BesomError
from besom.driver.prepare import prepare
from besom.driver.saved_run import VERSION, SavedRun, dump_run, load_run
from besom.spec.source import Source

SWEEP = """
command = "true {args} {config}"
base = "base.yaml"
minimize = "loss"
samples = 4
schedule = { method = "asha", max_step = 9 }
env.TOKEN = "s3cret"
slurm.env.KEY = "s3cret"
params = { lr = { min = 0.1, max = 1.0 }, sizes = { value = [1, 2] }, cap = inf }
"""
WANDB = """
method: bayes
run_cap: 3
command: ["true", "${args}"]
metric: {name: loss}
early_terminate: {type: hyperband, min_iter: 2}
parameters: {net.lr: {min: 0.1, max: 0.2}}
"""


def save(source):
    """Returns the sweep, and the file that its controller's job would get."""
    with prepare(source, dir=None, workers=3, on="slurm", to_run=False) as prepared:
        run = SavedRun(
            spec=prepared.spec,
            workload=prepared.workload,
            backend_state=prepared.backend.dump_state(prepared.workload),
            code=prepared.track_code(frozen=True).current(),
            since=5.0,
        )
        return prepared.spec, dump_run(run)


def load(data, project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with ExitStack() as stack:
        return load_run(data, project.folder, stack)


def pickled_objects(data):
    return pickle.loads(base64.b64decode(json.loads(data)["objects"]))


@pytest.mark.parametrize(("name", "text"), [("sweep.toml", SWEEP), ("sweep.yaml", WANDB)], ids=["besom", "wandb"])
def test_a_files_sweep_is_plain_data_that_needs_none_of_its_files(project, monkeypatch, name, text):
    files = [project.write(name, text), project.write("base.yaml", "depth: 3")]
    spec, data = save(Source.from_file(files[0], {"reps": "2"}))
    for file in files:
        file.unlink()
    run = load(data, project, monkeypatch)
    assert (json.loads(data)["version"], pickled_objects(data), b"s3cret" in data) == (VERSION, [], False)
    assert repr(run.spec.definition()) == repr(spec.definition())
    assert (run.spec.base, run.spec.settings.reps, run.workload.workers, run.since) == (spec.base, 2, 3, 5.0)


def test_only_the_users_objects_are_pickled(project, monkeypatch):
    def train(config):
        return 1

    keys = {"minimize": "loss", "params": {"kind": [Fraction, complex], "shape": [(1, 2), (3, 4)]}}
    spec, data = save(Source.from_python(train, keys, {}))
    run = load(data, project, monkeypatch)
    assert set(pickled_objects(data)) == {Fraction, complex}
    assert repr(run.spec.definition()) == repr(spec.definition())
    assert (run.spec.source.objects, run.spec.source.tagged) == (spec.source.objects, spec.source.tagged)


@pytest.mark.parametrize("data", [b"", b"[]", b'{"version": 1}'])
def test_a_damaged_file_is_refused(project, monkeypatch, data):
    with pytest.raises(BesomError, match="it is damaged"):
        load(data, project, monkeypatch)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [("sweep.json", '{"version": 99}', "it is of version 99"), ("sweep.pickle", "", "EOFError")],
)
def test_a_job_that_cannot_load_its_file_says_so_in_the_controllers_log(project, name, content, reason):
    project.sweep("", "command = 'true'")
    project.run()
    file = project.write(f"sweeps/sweep/slurm/run/000/controller/{name}", content)
    assert subprocess.run([sys.executable, "-m", "besom.driver.controller_job", file.parent]).returncode == 1
    (line,) = (project.folder / "controller.log").read_text().splitlines()
    assert line.startswith(f"error: the controller's job cannot load {file}: {reason}")
    assert "cannot load" in project.besom("status", "sweep.toml").text
