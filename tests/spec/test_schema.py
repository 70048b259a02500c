"""The JSON Schema takes what besom takes, and flags slips."""

import json
import subprocess
import sys
import tomllib

import pytest
from jsonschema import Draft7Validator
from pydantic import ValidationError

from besom.executors.registry import BACKENDS
from besom.schedule.registry import SCHEDULES
from besom.search.options import all_keys_model
from besom.spec import tables
from besom.spec.files import read_table
from besom.spec.schema import schema_text
from besom.spec.settings import BACKEND_TABLES, Settings
from besom.trackers.options import track_model
from support import REPOSITORY

SCHEMA = json.loads(schema_text())
SWEEP = SCHEMA["definitions"]["sweep"]
VALIDATOR = Draft7Validator(SCHEMA)
PROBES = [True, -1, 0, 0.5, 1, 1.5, 3, 4, 100, 101, 1000, 1001, 4097, 65536, 100_001, [], ["a"], [1], {"a": "b"}]
#: The models pass these on as they are, to be checked with the rest of the sweep.
CHECKED_LATER = {"command", "base", "params", "axes", "track", "options", "controller", *BACKEND_TABLES}
TABLES = [
    ("resources", tables.Resources),
    ("budget", tables.Budget),
    ("confirm", tables.Confirm),
    ("checkpoints", tables.Checkpoints),
    ("search", all_keys_model()),
    ("track", track_model()),
    *(("schedule", plugin.options_model()) for plugin in SCHEDULES.values()),
    *((name, BACKENDS[name].options_model()) for name in BACKEND_TABLES),
]


def takes(model, key, value):
    try:
        model.model_validate({key: value})
    except ValidationError as error:
        return not any(found["loc"][:1] == (key,) for found in error.errors())
    return True


@pytest.mark.newest
def test_the_generated_files_are_not_stale():
    check = subprocess.run([sys.executable, REPOSITORY / "scripts/generate.py", "--check"], capture_output=True)
    assert check.returncode == 0, check.stderr.decode()


def test_the_command_prints_a_sound_schema(project):
    printed = project.besom("schema").json()
    Draft7Validator.check_schema(printed)
    assert printed == SCHEMA


@pytest.mark.parametrize(("table", "model"), [(None, Settings), *TABLES])
def test_each_key_takes_the_types_and_ranges_that_its_model_does(table, model):
    schema = SWEEP["properties"][table] if table else SWEEP
    differences = []
    for key in model.model_fields.keys() - CHECKED_LATER:
        own = VALIDATOR.evolve(schema=schema["properties"][key])
        differences += [(key, value) for value in PROBES if own.is_valid(value) != takes(model, key, value)]
    assert differences == []


@pytest.mark.parametrize(
    "file",
    [file for suffix in ("toml", "yaml") for file in sorted(REPOSITORY.glob(f"examples/*/*.{suffix}"))],
    ids=lambda file: f"{file.parent.name}/{file.name}",
)
def test_it_takes_every_example(file):
    assert list(VALIDATOR.iter_errors(read_table(file))) == []


@pytest.mark.parametrize(
    "slip",
    [
        "minimise = 'loss'",
        "samples = '40'",
        "search = 'bays'",
        "search = { method = 'tpe', strat = [] }",
        "schedule = { method = 'asha' }",
        "schedule = { max_step = 9, min_steps = 1 }",
        "resources.gpu = 1",
        "resources.memory = 8",
        "budget = { hours = 8 }",
        "slurm.partiton = 'gpu'",
        "slurm.controller.memory = '2G'",
        "track.wandb.projects = 'birds'",
        "params.lr = { min = 0, maxx = 1 }",
        "params.model.lr = { min = 1, max = 2, dist = 'log' }",
        "params.lr = { choice = [0, { min = 1, max = 2, log = true }] }",
        "params.lr = [{ expr = 'None', wen = 'a' }]",
        "axes.size = [{ lr = { min = 0, high = 1 } }]",
        "axes.size = { width = 1 }",
    ],
)
def test_it_flags_a_slip_that_besom_refuses(project, slip):
    file = project.sweep(slip, "command = 'true {args}'")
    assert not VALIDATOR.is_valid(tomllib.loads(file.read_text()))
    project.besom("plan", file, "--on", "slurm", expect=2)
