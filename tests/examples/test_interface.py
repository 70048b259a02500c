"""What users build on. interface.txt may gain lines; a line that changes or goes breaks somebody's program."""

import ast
import dataclasses
import enum
import inspect
import json
import re
import sqlite3
from contextlib import closing
from functools import cached_property
from importlib import import_module
from pathlib import Path

import click
import pytest

import besom
from besom.analysis.prediction import Prediction
from besom.cli.commands import app
from besom.spec.schema import schema_text
from examples.manual import page
from support import Project

PINNED = Path(__file__).with_name("interface.txt").read_text(encoding="utf-8").splitlines()
PACKAGE = Path(besom.__file__).parent
MODULES = ["besom", "besom.evo", "besom.wandb"]
NEED_FRAMEWORKS = {
    "lightning": "lightning.py",
    "optuna": "optuna/__init__.py",
    "sklearn": "sklearn/__init__.py",
    "transformers": "transformers/__init__.py",
}


def signature(function):
    """Without annotations, which may be refined."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters if each.name != "self"]))


def described(name, thing):
    if isinstance(thing, enum.EnumType):
        yield from (f"{name}.{member}" for member in thing.__members__)
    elif isinstance(thing, type) and issubclass(thing, BaseException):
        yield f"{name} < {', '.join(base.__name__ for base in thing.__bases__)}"
    elif isinstance(thing, type):
        yield name if thing is besom.Results else name + signature(thing)
        yield from members(name, thing)
    else:
        yield name + signature(thing)


def members(name, cls):
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    for member in sorted({*dir(cls), *fields} - set(dir(tuple))):
        if not member.startswith("_"):
            value = getattr(cls, member, None)
            yield f"{name}.{member}" + (signature(value) if callable(value) else "")


def integration_names():
    """From the source, so that no framework is needed."""
    for module, file in NEED_FRAMEWORKS.items():
        names = re.search(r"__all__ = (\[.*?\])", (PACKAGE / "integrations" / file).read_text(), re.DOTALL)[1]
        yield from ((f"besom.integrations.{module}", name) for name in ast.literal_eval(names))


def public_names():
    return [*((module, name) for module in MODULES for name in import_module(module).__all__), *integration_names()]


def record_classes(project):
    """The classes that users get instances of, but do not import."""
    results = project.results()
    records = {
        "trial()": besom.trial(),
        "trial": results.trials[0],
        "configuration": results.best,
        "job": besom.Optimizer({"x": [1]}, minimize="loss").ask(),
        "findings": results.findings,
    }
    return {name: type(record) for name, record in records.items()} | {"prediction": Prediction}


def python(project):
    for module, name in public_names():
        path = f"{module}.{name}"
        yield from described(path, getattr(import_module(module), name)) if module in MODULES else [path]
    for name, cls in record_classes(project).items():
        yield from members(name, cls)


def integration(project):
    for module, name in integration_names():
        thing = getattr(import_module(module), name)
        yield f"{module}.{name}{signature(thing)}"


def command(project):
    for name, each in {"besom": app, **app.commands}.items():
        arguments = [parameter for parameter in each.params if isinstance(parameter, click.Argument)]
        yield " ".join([name, *(a.name.upper() if a.required else f"[{a.name.upper()}]" for a in arguments)])
        for option in (parameter for parameter in each.params if parameter not in arguments):
            value = "|".join(getattr(option.type, "choices", [] if option.is_flag else ["VALUE"]))
            yield f"{name} {' '.join(option.opts)} {value}".strip()


def key(project):
    """By the schema, which is generated from the models."""
    definitions = json.loads(schema_text())["definitions"]

    def keys(schema, prefix):
        for name, own in schema.get("properties", {}).items():
            yield prefix + name + (f" = {json.dumps(own['default'])}" if "default" in own else "")
            words = [word for part in own.get("anyOf", [own]) for word in part.get("enum", [])]
            yield from (f"{prefix}{name} may be {word}" for word in words)
            yield from keys(own, f"{prefix}{name}.")

    return [*keys(definitions["sweep"], ""), *keys(definitions["parameter"], "params.NAME.")]


def output(project):
    def printed(line):
        first, *rest = line.split()
        return project.besom(first, "sweep.toml", *rest)

    tables = {line: printed(line).json() for line in ("plan --json", "plan --json --on slurm", "status --json")}
    tables["plan --json preview"] = tables["plan --json"]["preview"][0]
    tables["plan --json --on slurm"] = tables["plan --json --on slurm"].keys() - tables["plan --json"].keys()
    tables["status --json counts"] = tables["status --json"]["counts"]
    for line in ("results --format json", "results --curves --format json", "best --json --export best"):
        tables[line.removesuffix(" --export best")] = printed(line).json()[0]
    tables["ls --json"] = project.besom("ls", "--json").json()[0]
    tables["hyperparameters.json"] = json.loads((project.root / "best/hyperparameters.json").read_text())
    yield from (f"{place}: {name}" for place, names in tables.items() for name in sorted(names))
    for line in ("results --format csv", "results --curves --format csv"):
        yield from (f"{line}: {name}" for name in printed(line).out.splitlines()[0].split(","))


def column(project):
    query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type != 'index'"
    with closing(sqlite3.connect(project.folder / "results.db")) as database:
        return [f"{table}.{name}" for table, name in database.execute(query)]


def variable(project):
    """Those that a trial gets, and the one that besom reads."""
    reads = any('"BESOM_SPAWN"' in file.read_text() for file in PACKAGE.rglob("*.py"))
    return [*project.calls()[0], *["BESOM_SPAWN"] * reads]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("interface"))
    project.code("""
        def train(config):
            note(sorted(name for name in os.environ if name.startswith("BESOM_") and name != "BESOM_SPAWN"))
            besom.report(step=1, loss=config["x"])
    """)
    project.sweep("minimize = 'loss'\nparams.x = [1, 2]")
    project.run()
    return project


@pytest.mark.parametrize(
    "kind", [python, command, key, output, column, variable, pytest.param(integration, marks=pytest.mark.frameworks)]
)
def test_the_interface_is_as_pinned(finished, kind):
    found = {f"{kind.__name__} {line}" for line in kind(finished)}
    pinned = {line for line in PINNED if line.startswith(f"{kind.__name__} ")}
    changes = [
        *(f"gone: {line}" for line in sorted(pinned - found)),
        *(f"new: {line}" for line in sorted(found - pinned)),
    ]
    assert not changes, "\n".join(changes)


def test_the_apis_page_lists_every_public_name_and_attribute():
    owners = "|".join(map(re.escape, ["besom.Sweep", "besom.Results", "besom.Optimizer", "trial()", "trial", "job"]))
    attributes = [
        found[1] for line in PINNED if (found := re.match(rf"python (?:{owners}|configuration)\.(\w+)", line))
    ]
    names = [*(name for _, name in public_names()), *attributes]
    assert [name for name in names if not re.search(rf"[`.]{name}[`(]", page("api"))] == []


def test_the_manual_names_every_command_and_variable():
    wanted = {"commands": [f"besom {name}" for name in app.commands]}
    wanted["targets"] = [line.split()[1] for line in PINNED if line.startswith("variable ")]
    assert [word for name, words in wanted.items() for word in words if f"`{word}" not in page(name)] == []


def undocumented(name, thing):
    """What a public function or class, and the class's members, leave unexplained."""
    text = inspect.getdoc(thing) or ""

    def is_listed(word):
        return re.search(rf"^ +\**{word}: \S", text, re.MULTILINE)

    if not thing.__doc__ or thing.__doc__.startswith(f"{getattr(thing, '__name__', '')}("):  # a dataclass's default
        yield name
    is_class = isinstance(thing, type)
    takes_arguments = not (is_class and issubclass(thing, enum.Enum | BaseException))
    if callable(thing) and takes_arguments:
        arguments = [each for each in inspect.signature(thing).parameters if each != "self" and each[0] != "_"]
        yield from (f"{name}({argument})" for argument in arguments if not is_listed(argument))
    if is_class:
        for member, value in inspect.getmembers_static(thing):
            is_code = inspect.isfunction(value) or isinstance(value, property | cached_property | classmethod)
            if is_code and not member.startswith("_"):
                yield from undocumented(f"{name}.{member}", getattr(thing, member))


def test_every_public_name_has_a_docstring_that_explains_each_argument(finished):
    things = {
        f"{module}.{name}": getattr(import_module(module), name) for module, name in public_names() if module in MODULES
    }
    things |= record_classes(finished)
    assert [gap for name, thing in things.items() for gap in undocumented(name, thing)] == []


@pytest.mark.frameworks
def test_the_integrations_have_docstrings_that_explain_each_argument():
    gaps = [
        gap for module, name in integration_names() for gap in undocumented(name, getattr(import_module(module), name))
    ]
    subclasses = ("BesomCallback.", "BesomSampler.", "BesomSearchCV.")  # their methods are another library's
    assert [gap for gap in gaps if not gap.startswith(subclasses)] == []
