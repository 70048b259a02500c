"""`besom init` writes a file that plans and runs as it is."""

import json
import re
import tomllib

import pytest
from jsonschema import Draft7Validator

NESTED = """
import enum
from dataclasses import dataclass, field
from typing import Callable, Literal

class Colour(enum.Enum):
    red = "r"
    blue = "b"

@dataclass
class Adam:
    kind: Literal["adam"] = "adam"
    lr: float = 3e-4
    betas: tuple[float, float] = (0.9, 0.999)

@dataclass
class Sgd:
    nesterov: bool
    kind: Literal["sgd"] = "sgd"
    lr: float = 0.1

@dataclass
class Clip:
    min: float = 0.25
    value: int = 4

@dataclass
class Cosine:
    floor: float = 0.0

@dataclass
class Linear:
    floor: float = 0.0

@dataclass
class Model:
    width: int = 128
    norm: Literal["pre", "post"] | None = "pre"
    sizes: list[int] = field(default_factory=lambda: [1, 2])
    activation: Callable = abs
    clip: Clip = field(default_factory=Clip)

@dataclass
class Config:
    data: pathlib.Path
    decay: Cosine | Linear
    seed: int
    model: Model = field(default_factory=lambda: Model(width=32))
    optimizer: Adam | Sgd = field(default_factory=Adam)
    warmup: Linear | None = None
    colour: Colour = Colour.red
    größe: str = 'a "quoted"\\nline'
    limit: int | None = None
    epochs: int = 2

def train(config: Config):
    besom.report(step=1, train_loss=0.0, val_loss=config.optimizer.lr)
"""
PYDANTIC = """
from pydantic import BaseModel, Field

class Config(BaseModel):
    share: float = Field(gt=0, lt=1)
    lr: float = Field(1e-3, le=5e-3)
    dropout: float = Field(0.1, le=0.3)
    heads: int = Field(4, ge=4)

def train(config: Config):
    return {"accuracy": config.lr}
"""
UNTYPED = """
def train(config):
    model = config["model"]
    for epoch in range(config["rounds"]):
        loss = config["lr"] * model["width"] + model.get("dropout", 0) + config["seed"] * 0
    config["sizes"][0], config.get("label"), config.get("batch_size", 16)
    return loss
"""
ONE_OF_TWO = """
from dataclasses import dataclass

@dataclass
class Ridge:
    alpha: float = 1.0

@dataclass
class Forest:
    trees: int = 100

def train(config: Ridge | Forest):
    besom.report({"val/error": 1.0})
"""
CODES = {"nested": NESTED, "pydantic": PYDANTIC, "untyped": UNTYPED, "one of two": ONE_OF_TWO}


def init(project, code):
    project.code(code)
    output = project.besom("init", "train.py:train")
    return output, (project.root / "sweep.toml").read_text()


@pytest.mark.parametrize("kind", CODES)
def test_the_file_runs_as_it_is_and_fits_the_schema_that_it_names(project, kind):
    output, text = init(project, CODES[kind])
    assert "1 cell × 20 samples × 1 rep = 20 trials" in output.out
    project.run("--samples", 2)
    assert project.states() == ["done"] * 2 and project.results().best
    schema = json.loads((project.root / re.match("#:schema (.*)", text)[1]).read_text())
    assert Draft7Validator(schema).is_valid(tomllib.loads(text))


@pytest.mark.parametrize("kind", CODES)
def test_every_commented_line_can_be_switched_on(project, kind):
    text = init(project, CODES[kind])[1]
    text = re.sub(r"(?m)^# (?=\S+ = |\[\[)(?!reps)", "", text)
    project.write("sweep.toml", text)
    assert project.plan("--samples", 1, "--reps", 1 + 2 * ("seed = [" in text))["cells"] > 1


def test_defaults_stay_in_sight_beside_the_suggestions(project):
    output, text = init(project, NESTED)
    lines = [" ".join(line.split()) for line in text.splitlines()]
    expected = [
        'minimize = "val_loss" # it also reports train_loss',
        'data = "." # required; this is a guess',
        "# model.width = [16, 32, 64] # default 32",
        '# model.norm = ["pre", "post", { expr = "None" }] # default "pre"',
        "# model.sizes = { value = [1, 2] }",
        "# model.activation keeps its default",
        '# "model.clip.value" = [2, 4, 8] # default 4',
        "# epochs = 2",
        'optimizer.lr = { min = 3e-5, max = 3e-3, dist = "loguniform" } # default 3e-4',
        '# optimizer.kind = "sgd"',
        'decay._type_ = "Cosine"',
    ]
    assert [line for line in expected if line not in lines] == []
    assert "no default for data" in output.err


def test_suggestions_keep_within_what_the_validators_take(project):
    text = init(project, PYDANTIC)[1]
    written = tomllib.loads(text)
    assert (written["maximize"], written["params"]["share"]) == ("accuracy", 0.5)
    assert (written["params"]["lr"]["max"], written["params"]["dropout"]["max"]) == (3e-3, 0.3)
    assert "# heads = [4, 8]" in text


def test_the_keys_of_a_dict_come_from_the_source(project):
    text = init(project, UNTYPED)[1]
    assert project.preview("--samples", 1, "lr=1", "model.dropout=0")[0].keys() == {
        *("model.width", "model.dropout", "rounds", "sizes", "lr", "seed")
    }
    assert "# batch_size = [8, 16, 32]" in text


def test_a_key_that_is_compared_with_words_is_one_of_them(project):
    code = "def train(c): return (c['solver'] == 'adam') + (c['solver'] in ('sgd', 'adam'))"
    assert tomllib.loads(init(project, code)[1])["params"] == {"solver": ["adam", "sgd"]}


def test_the_floor_of_a_learning_rate_is_not_tuned_beside_it(project):
    text = init(project, "def train(c): return c.get('lr', 0.1) + c.get('min_lr', 0.01)")[1]
    assert tomllib.loads(text)["params"].keys() == {"lr"}


def test_no_guess_replaces_a_default_that_the_function_merges_in(project):
    text = init(project, "def train(config):\n    config = {'width': 8} | config\n    return config['width']")[1]
    assert tomllib.loads(text)["params"] == {} and "# width keeps its default" in text


@pytest.mark.parametrize(
    ("code", "warning"),
    [
        ("def train(config): print(config)", "list them under [params]"),
        ("def train(): return 1", "set minimize or maximize"),
        ("def train(config): return config.lr", "annotate the argument"),
        (PYDANTIC.replace("gt=0, lt=1", "gt=123, lt=124"), "sweep.toml: params.share: Input should be greater than"),
    ],
)
def test_it_says_what_is_left_to_do(project, code, warning):
    assert warning in init(project, code)[0].err


@pytest.mark.parametrize(
    ("function", "file", "written"),
    [
        ("pack.train:train", "sweep.toml", "pack.train:train"),
        ("pack.train:train", "runs/first.toml", "../pack/train.py:train"),
        ("pack/train.py:train", "pack/sweep.toml", "train.py:train"),
    ],
)
def test_the_function_is_named_as_the_file_needs_it(project, function, file, written):
    project.code(UNTYPED, "pack/train.py")
    project.write("pack/__init__.py", "")
    (project.root / "runs").mkdir()
    project.besom("init", function, file)
    assert tomllib.loads((project.root / file).read_text())["function"] == written
    assert project.plan(file=file)["trials"] == 20


def test_it_overwrites_nothing(project):
    project.code(UNTYPED)
    mine = [project.write(name, "mine") for name in ("sweep.toml", "besom.schema.json")]
    assert "sweep.toml: it exists" in project.besom("init", "train.py:train", expect=2).err
    project.besom("init", "train.py:train", "other.toml")
    assert [file.read_text() for file in mine] == ["mine"] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train.py", "as in train.py:train"),
        ("trian.py:train", "did you mean train.py?"),
        ("train.py:trian", "did you mean 'train'?"),
        ("absent.module:train", "No module named 'absent'"),
        ("crash.py:train", "Python died while importing it"),
        ("keywords.py:train", "return train(**config)"),
        ("train.py:train sweep.yaml", "ends in .toml"),
        ("train.py:train absent/sweep.toml", "there is no folder absent"),
    ],
)
def test_bad_input_writes_nothing(project, arguments, message):
    project.code(UNTYPED)
    project.write("crash.py", "import os; os._exit(1)")
    project.write("keywords.py", "def train(lr=0.01, epochs=10): return lr")
    assert message in project.besom("init", *arguments.split(), expect=2).err
    assert not [*project.root.glob("*.toml"), *project.root.glob("*.json")]
