"""The JSON Schema takes what besom takes, and flags slips."""

import json
import re
import tomllib
from typing import get_args

import pytest
from jsonschema import Draft7Validator
from pydantic import BaseModel, ValidationError

from besom.schedule.options import ScheduleOptions
from besom.search.options import SearchOptions
from besom.space import parameters
from besom.spec import clusters
from besom.spec.files import read_table
from besom.spec.schema import schema_text
from besom.spec.settings import Settings
from besom.trackers.options import Track
from support import REPOSITORY

SCHEMA = json.loads(schema_text())
DEFINITIONS = SCHEMA["definitions"]
VALIDATOR = Draft7Validator(SCHEMA)
PROBES = [True, -1, 0, 0.5, 1, 1.5, 3, 4, 100, 101, 1000, 1001, 4097, 65536, 100_001, [], ["a"], [1], {"a": "b"}]
#: The models pass these on as they are, to be checked with the rest of the sweep.
CHECKED_LATER = {"command", "base", "params", "axes", "track", "slurm", "ray", "options", "controller"}


def resolved(schema):
    return DEFINITIONS[schema["allOf"][0]["$ref"].rpartition("/")[2]] if "allOf" in schema else schema


def tables(model, schema):
    """Each model of a table, with its part of the schema."""
    yield model, schema
    read_apart = {"track": Track, "slurm": clusters.SlurmOptions, "ray": clusters.RayOptions}
    for key, field in model.model_fields.items():
        for kind in (read_apart.get(key), field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel) and key in schema["properties"]:
                yield from tables(kind, resolved(schema["properties"][key]))


TABLES = [pytest.param(*pair, id=pair[0].__name__) for pair in tables(Settings, DEFINITIONS["sweep"])]


def takes(model, key, value):
    try:
        model.model_validate({key: value})
    except ValidationError as error:
        return not any(found["loc"][:1] == (key,) for found in error.errors())
    return True


def test_the_command_prints_a_sound_schema(project):
    Draft7Validator.check_schema(printed := project.besom("schema").json())
    assert printed == SCHEMA


@pytest.mark.parametrize(("model", "schema"), TABLES)
def test_each_table_has_the_keys_and_defaults_of_its_model(model, schema):
    sbatchs = set(clusters._SBATCH_OPTIONS) - set(model.model_fields)
    keys = {key: each for key, each in schema["properties"].items() if key not in sbatchs}
    assert keys.keys() == model.model_fields.keys()
    assert all(each["description"] for each in keys.values())
    given = {"max_step": 1} if model is ScheduleOptions else {"steps": 1} if "steps" in keys else {}
    for key, field in model.model_fields.items():
        if "default" in keys[key]:
            if key in getattr(model, "KEYS", {}).get("auto", [key]):
                written = model.model_validate(given | {key: keys[key]["default"]})
                assert written.model_dump() == model.model_validate(given).model_dump(), key
            else:
                assert keys[key]["default"] == field.default, key
        else:
            assert field.default_factory or field.default in (None, "", [], {}), key


@pytest.mark.parametrize(("model", "schema"), TABLES)
def test_each_key_takes_the_types_and_ranges_that_its_model_does(model, schema):
    differences = []
    for key, field in model.model_fields.items():
        own = VALIDATOR.evolve(schema=schema["properties"][key])
        words = [word for word in get_args(field.annotation) if isinstance(word, str)]
        assert not words or own.schema["enum"] == words
        probes = () if key in CHECKED_LATER else PROBES
        differences += [(key, value) for value in probes if own.is_valid(value) != takes(model, key, value)]
    assert differences == []


def test_it_has_every_method_distribution_and_sbatch_option():
    assert set(DEFINITIONS["searcher"]["anyOf"][0]["enum"]) == set(SearchOptions.KEYS)
    assert set(DEFINITIONS["schedule"]["properties"]["method"]["enum"]) == set(ScheduleOptions.KEYS)
    keys = DEFINITIONS["parameter"]["properties"]
    further = [key for table in (parameters._FORMS, parameters._SHAPES) for own in table.values() for key in own]
    assert set(keys) == {*parameters.MARKERS, *further, "quantum"}
    assert set(keys["dist"]["enum"]) == set(parameters._SHAPES)
    assert set(DEFINITIONS["marked"]["not"]["propertyNames"]["not"]["enum"]) == parameters.MARKERS
    assert re.findall(r"[\w-]+", DEFINITIONS["sbatch"]["pattern"].replace("[-_]", "-")) == clusters._SBATCH_OPTIONS
    own = DEFINITIONS["slurm"]["propertyNames"]["anyOf"][0]["enum"]
    assert set(own) == set(clusters.SlurmOptions.model_fields)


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
