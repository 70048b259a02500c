"""Bad input gets exit code 2 and a message with the file, the key and the remedy, and leaves no trace."""

import pytest

TYPED = """
from dataclasses import dataclass
from typing import Literal

@dataclass
class Config:
    lr: float = 0.1
    layers: int = 2
    norm: Literal["pre", "post"] = "pre"

    def __post_init__(self):
        if self.layers == 13:
            raise ValueError("unlucky")

def train(config: Config): pass
"""


@pytest.mark.parametrize(
    ("text", "key", "remedy"),
    [
        ("minimise = 'loss'", "minimise", "did you mean 'minimize'"),
        ("[resources]\ngpu = 1", "resources.gpu", "did you mean 'gpus'"),
        ("[resources]\nsamples = 1", "resources.samples", "move it above"),
        ("timeout = '1h'", "timeout", "[resources]"),
        ("resources.timeout = 'soon'", "resources.timeout", '"90m"'),
        ("resources.memory = 8", "resources.memory", '"8GB"'),
        ("samples = '4'", "samples", "remove the quotes"),
        ("score = 'bst'", "score", "did you mean 'best'"),
        ("search = 'baye'", "search", "did you mean 'bayes'"),
        ("params.lrr = 1", "params.lrr", "did you mean 'lr'"),
        ("params.lr = { min = 2, max = 1 }", "params.lr", "swap"),
        ("params.lr = { min = 0, max = 1, dist = 'loguniform' }", "params.lr", "raise min above 0"),
        ("params.lr = { min = 1, max = 2, dist = 'logunifrom' }", "params.lr", "did you mean 'loguniform'"),
        ("params.lr = { min = 1, mx = 2 }", "params.lr", "did you mean 'max'"),
        ("params.lr = { min = 1, max = 2 }", "samples", "set samples"),
        ("params.lr = []", "params.lr", "add a value"),
        ("params.lr = { choice = [1, 2], weights = [1] }", "params.lr", "one for each"),
        ("params.lr = nan", "params.lr", "None"),
        ("params = { lr = { expr = 'layers' }, layers = { expr = 'lr' } }", "params.l", "cycle"),
        ("params.lr = { expr = 'layrs * 2' }", "params.lr", "did you mean 'layers'"),
        ("params.lr = { expr = '1 / (layers - 2)' }", "params.lr", "division by zero"),
        ("params.lr = { expr = 'open(1)' }", "params.lr", "unknown function 'open'"),
        ("params.layers = [1, 2.5]", "params.layers", "whole numbers"),
        ("params.layers = [12, 13]", "params", "unlucky"),
        ("params.norm = ['pre', 'pots']", "params.norm", "did you mean 'post'"),
        ("where = 'layers > 5'", "where", "loosen"),
        ("where = 'norm == pre'", "where", "text needs quotes"),
        ("axes = { a = [{ lr = 1 }], b = [{ lr = 2 }] }", "axes.b", "keep it in one axis"),
        ("trial_name = '{lrr}'", "trial_name", "did you mean 'lr'"),
        ("base = 'nothing.json'", "nothing.json", "no such file"),
        ("stop_at = 0.1", "stop_at", "needs an objective"),
        ("command = 'true'", "command", "not both"),
        ("reps = .5", "line 2", ".5 is 0.5"),
        ("name = “x”", "line 2", "curly quotes"),
    ],
)
def test_a_fault_is_named_with_its_remedy(project, text, key, remedy):
    project.write("train.py", TYPED)
    project.sweep(text)
    message = project.refusal()
    assert any("sweep.toml: " in line and key in line and remedy in line for line in message.splitlines()), message


def test_all_faults_are_listed_at_once(project):
    project.write("train.py", TYPED)
    project.sweep("retrys = 1\n[params]\nlr = { min = 2, max = 1 }\nlayers = [1, 'two']\nnorm = 'mid'\nwidth = 3")
    message = project.besom("plan", "sweep.toml", expect=2).err
    assert all(key in message for key in ("retrys", "params.lr", "params.layers", "params.norm", "params.width"))


@pytest.mark.parametrize(
    ("target", "code", "remedy"),
    [
        ("function = 'trian.py:train'", "", "did you mean train.py"),
        ("function = 'train.py:trian'", "def train(config): pass", "did you mean 'train'"),
        ("function = 'train.py'", "", "train.py:train"),
        ("function = 'no_such_package:train'", "", "install it"),
        ("function = 'train.py:train'", "import no_such_package", "train.py, line 1"),
        ("function = 'train.py:train'", "def train(:", "SyntaxError"),
        ("function = 'train.py:train'", "raise SystemExit(3)", "__main__"),
        ("function = 'train.py:train'", "import os; os._exit(7)", "exit code 7"),
        ("function = 'train.py:train'", "def train(config, data): pass", "also needs data"),
        ("command = 'no-such-program {args}'", "", "not on PATH"),
        ("command = 'python trian.py'", "", "did you mean train.py"),
        ("command = 'python train.py {b}'", "", "unknown parameter 'b'"),
        ("command = 'python train.py | tee log'", "", "no shell runs"),
        ("command = 'python \"train.py'", "", "check its quotes"),
        ("", "", "--function"),
    ],
)
def test_a_missing_or_broken_target(project, target, code, remedy):
    project.write("train.py", code)
    project.sweep("params.a = 1", target)
    assert remedy in project.refusal()


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["widht=3"], "did you mean 'width'"),
        (["width", "3"], "key=value"),
        (["samples=3"], "--samples"),
        (["kind=c"], "use one of: 'a', 'b'"),
        (["--dir", "train.py"], "choose another"),
        (["--workers", "0"], "whole number"),
        (["--on", "slrum"], "did you mean 'slurm'"),
    ],
)
def test_bad_arguments(project, arguments, remedy):
    project.code("def train(config): pass")
    project.sweep("params.width = 1\naxes.v = [{ kind = 'a' }, { kind = 'b' }]")
    assert remedy in project.refusal(*arguments)


ALIASES = "params:\n  a0: &a0 [1, 1]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "text", "limit"),
    [
        ("big.toml", "#" * (5 << 20), "4 MB"),
        ("deep.json", '{"params": {"a": ' + "[" * 100_000 + "]" * 100_000 + "}}", "50 levels"),
        ("deep.toml", "params" + ".a" * 100_000 + " = 1", "50 levels"),
        ("deep.yaml", "params: {a: " + "[" * 60 + "]" * 60 + "}", "50 levels"),
        ("aliases.yaml", ALIASES, "aliases"),
        ("itself.yaml", "params: &a {x: *a}", "holds itself"),
        ("cells.toml", "".join(f"p{n} = {list(range(10))}\n" for n in range(12)), "1,000,000"),
        ("power.toml", "a = { expr = '9 ** 9 ** 9' }", "too large"),
        ("repeat.toml", "a = { expr = '[0] * 10 ** 12' }", "too large"),
        ("long.toml", f"a = {{ expr = '{'1+' * 6000}1' }}", "10000 characters"),
    ],
    ids=lambda value: value[:12],
)
def test_limits_refuse_without_expanding(project, name, text, limit):
    project.write(name, text)
    assert limit in project.refusal("--command", "true", file=name)


@pytest.mark.parametrize("command", ["status", "results", "best", "logs", "cancel"])
def test_reading_where_no_sweep_has_run(project, command):
    assert "no sweep has run here" in project.besom(command, ".", expect=2).err


def test_a_folder_that_is_not_a_sweeps_is_not_taken_over(project):
    project.sweep("params.a = 1", "command = 'true {a}'")
    project.write("mine/trials/notes.txt", "keep")
    assert "choose another" in project.refusal("--dir", "mine")
    assert [path.name for path in (project.root / "mine").rglob("*")] == ["trials", "notes.txt"]


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("base.a = 1\nparams.a.b = 2", "to replace it whole"),
        ("base.a = [1]\nparams.a.1 = 2", "to replace it whole"),
        ("params = { a = 1, 'a.b' = 2 }", "remove one"),
        ("axes = { x = [{ m.value.a = 1 }], y = [{ m.a = 2 }] }", "keep it in one axis"),
    ],
)
def test_a_path_never_silently_replaces_a_value_around_it(project, text, remedy):
    project.sweep(text, "command = 'true {args}'")
    assert remedy in project.refusal()


@pytest.mark.parametrize(
    ("text", "warning"), [("params.lr.choices = [1, 2]", "write choice instead"), ("reps = 2", "add {trial.seed}")]
)
def test_likely_slips_are_warned_of(project, text, warning):
    project.sweep(text, "command = 'true {args}'")
    assert [warning in text for text in project.plan()["warnings"]] == [True]


def test_a_base_of_an_unknown_kind_is_refused_although_the_command_names_its_copy(project):
    project.write("base.ini", "[model]")
    project.sweep("base = 'base.ini'", "command = 'cat {config}'")
    assert "base.ini" in project.besom("plan", "sweep.toml", expect=2).err
