"""Any sweep file gives a plan, or a refusal that names the file."""

import io
import json
import tempfile
from pathlib import Path
from unittest.mock import ANY

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from fuzz.caps import examples
from fuzz.mutations import changed_bytes, changed_trees, places, values
from support import Project

SEARCH = {
    "command": "true {args} {lr:.0e} {config}",
    "minimize": "loss",
    "samples": 3,
    "reps": 2,
    "seed": 1,
    "where": "not (model.norm == 'post' and model.width > 128)",
    "trial_name": "w{model.width}-{lr:.0e}",
    "base": {"model": {"depth": 2}, "layers": [{"size": 1}]},
    "params": {
        "model": {"width": [128, 256]},
        "lr": {"min": 1e-5, "max": 0.1, "dist": "loguniform"},
        "batch": {"min": 8, "max": 64, "quantum": 8},
        "noise": {"dist": "normal", "mean": 0, "std": 1, "quantum": 0.5},
        "scale": {"dist": "lognormal", "mean": 0, "std": 1},
        "kind": {"choice": ["adam", "sgd", {"min": 1, "max": 3}], "weights": [1, 2, 1]},
        "momentum": {"min": 0.0, "max": 0.9, "when": "kind == 'sgd'"},
        "heads": {"expr": "model.width // 64"},
        "betas": {"value": [0.9, 0.95]},
    },
    "axes": {"variant": [{"model": {"norm": "pre"}}, {"model": {"norm": "post"}}]},
    "search": {"method": "tpe", "start": [{"lr": 0.01, "batch": 8}]},
    "schedule": {"method": "hyperband", "min_step": 1, "max_step": 27, "eta": 3},
    "score": {"last": 2},
    "require": ["0 < latency <= 20 and seconds < 1e3"],
    "cost": "seconds",
    "budget": {"cost": 3600},
}
GRID = {
    "command": ["true", "{overrides}", "{flags}"],
    "name": "grid",
    "maximize": ["accuracy"],
    "params": {"lr": 0.1, "seed": [1, 2], "depth": {"grid": [1, 2], "when": "lr > 0"}},
    "search": {"method": "ladder", "param": "lr", "factor": 2, "cap": 3},
    "budget": {"time": "1h30m", "steps": 100},
    "confirm": {"top": 2, "reps": 2},
    "resources": {"cpus": 1, "memory": "1GB", "timeout": 60, "nodes": 1},
    "checkpoints": {"keep": 1, "every": "10m"},
    "env": {"A": "1"},
    "metrics": {"accuracy": "accuracy=(\\S+)"},
    "ignore": ["depth"],
    "columns": ["lr"],
}
WANDB = {
    "command": ["true", "${args}", "${args_json}"],
    "method": "bayes",
    "run_cap": 3,
    "metric": {"name": "loss", "goal": "minimize", "target": 0.1},
    "early_terminate": {"type": "hyperband", "min_iter": 3, "eta": 2},
    "parameters": {
        "lr": {"distribution": "q_log_uniform_values", "min": 0.001, "max": 0.1, "q": 0.001},
        "noise": {"distribution": "q_normal", "mu": 0, "sigma": 1, "q": 1},
        "layers": {"values": [2, 4], "probabilities": [0.5, 0.5]},
        "model": {"parameters": {"width": {"min": 1, "max": 4}, "norm": {"value": "pre"}}},
    },
}
SOUND = [SEARCH, GRID, WANDB]
WORDS = sorted(
    {word for holder, key in places(SOUND) for word in (key, holder[key]) if isinstance(word, str)}
    | {"grid", "random", "int", "logint", "beta", "pbt", "asha", "median", "interval", "max_iter", "s", "seed_param"}
)


def as_yaml(table):
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.dump(table, text)
    return text.getvalue()


WRITERS = {"sweep.toml": tomli_w.dumps, "sweep.yaml": as_yaml, "sweep.json": json.dumps}


def plan(name, data, *arguments):
    with tempfile.TemporaryDirectory() as root:
        Path(root, name).write_bytes(data)
        output = Project(root).besom("plan", name, *arguments, expect=ANY)
        assert not Path(root, "sweeps").exists()
        return output


def assert_planned_or_refused(output, name):
    assert (output.code, bool(output.out)) in [(0, True), (2, False)], output
    assert output.code == 0 or (name in output.err and len(output.err) < 100_000), output.err[:1000]


@pytest.mark.parametrize("table", SOUND, ids=["search", "grid", "wandb"])
def test_the_sound_files_plan_alike_in_every_format(capped, table):
    plans = [capped(plan, name, write(table).encode(), "--json", "--dir", "/none") for name, write in WRITERS.items()]
    assert len({(each.json()["trials"], len(each.json()["preview"])) for each in plans}) == 1


@examples(70)
@given(st.sampled_from(SOUND).flatmap(lambda table: changed_trees(table, WORDS)))
def test_changed_values(capped, table):
    assert_planned_or_refused(capped(plan, "sweep.json", json.dumps(table).encode()), "sweep.json")


@examples(60)
@given(st.sampled_from(SOUND), st.sampled_from(list(WRITERS)), st.data())
def test_changed_bytes(capped, table, name, data):
    assert_planned_or_refused(capped(plan, name, data.draw(changed_bytes(WRITERS[name](table).encode()))), name)


PATHS = st.lists(st.sampled_from([*SEARCH["params"], "width", "norm", "layers", "0", "seed", ""]), min_size=1)
WRITTEN = st.lists(st.sampled_from([*"[]{},=.'\" #-", "min", "max", "1", "1e999", "0x" + "f" * 5000, "nan", "\udcff"]))


@examples(25)
@given(PATHS.map(".".join), values(WORDS).map(json.dumps) | WRITTEN.map("".join))
def test_overrides(capped, path, text):
    output = capped(plan, "sweep.json", json.dumps(SEARCH).encode(), f"{path}={text}")
    assert_planned_or_refused(output, "sweep.json" if path else "key=value")


KEYS = [*SEARCH, *GRID, "slurm.partition", "schedule.max_step", "params.lr.max", "base.layers.0", "budget.cost"]


@examples(30)
@given(
    st.sampled_from(KEYS) | st.lists(st.sampled_from([*WORDS, ""]), max_size=3).map(".".join),
    values(WORDS).map(json.dumps) | WRITTEN.map("".join),
)
def test_keys_that_are_set(capped, key, text):
    output = capped(plan, "sweep.json", json.dumps(SEARCH).encode(), "--set", f"{key}={text}")
    assert_planned_or_refused(output, "--set" if "--set" in output.err else "sweep.json")


@examples(20)
@given(changed_bytes(b"0.1 < val/sparsity <= 5e-1 and latency_ms > -2"))
def test_changed_bounds(capped, text):
    table = SEARCH | {"require": text.decode(errors="replace")}
    assert_planned_or_refused(capped(plan, "sweep.json", json.dumps(table).encode()), "sweep.json")


EARLIER = b'params.lr,batch,kind,model.width,state,loss,latency\n0.01,8,adam,128,done,0.5,3\n1e-3,16,"2",256,,nan,\n'


def plan_with_earlier_results(data):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        Path(file.name).write_bytes(data)
        return plan("sweep.json", json.dumps(SEARCH | {"learn_from": file.name}).encode())


def test_the_sound_table_of_earlier_results_is_used(capped):
    assert "2 of 2 results can be used" in capped(plan_with_earlier_results, EARLIER).text


@examples(30)
@given(changed_bytes(EARLIER))
def test_a_changed_table_of_earlier_results(capped, data):
    assert_planned_or_refused(capped(plan_with_earlier_results, data), "sweep.json")


def lines(form, count):
    return "".join(form.format(index, index - 1) + "\n" for index in range(1, count + 1))


RUN = 'command = "true {args}"\n'
RUN_YAML = "command: true {args}\n"
LONG = "x" * 100_000
TENFOLD = "  a{0}: &a{0} [" + ", ".join(["*a{1}"] * 10) + "]"
WANDB_GRID = "method: grid\ncommand: ['true']\nparameters:\n"
#: Each gives the text of a file that asks far more than its size suggests, or that trips a parser.
BOMBS = {
    "aliases.yaml": lambda: RUN_YAML + "base:\n  a0: &a0 1\n" + lines(TENFOLD, 30),
    "aliases of long text.yaml": lambda: RUN_YAML + f"base:\n  a0: &a0 {LONG}\n" + lines(TENFOLD, 5),
    "aliases of a long key.yaml": lambda: RUN_YAML + f"base:\n  a0: &a0\n    ? {LONG}\n    : 1\n" + lines(TENFOLD, 5),
    "merges.yaml": lambda: RUN_YAML + "base:\n  a0: &a0 {x: 1}\n" + lines("  a{0}: &a{0} {{<<: [*a{1}, *a{1}]}}", 45),
    "itself.yaml": lambda: RUN_YAML + "params: &a {a: *a}",
    "brackets.yaml": lambda: "- " * 500_000,
    "python.yaml": lambda: RUN_YAML + "params: {a: !!python/object/apply:os.getpid []}",
    "version.yaml": lambda: "%YAML 1.9\n---\n" + RUN_YAML,
    "tags.yaml": lambda: RUN_YAML + "params: {a: !!bool maybe, b: !!timestamp x, c: !!int ''}",
    "base 60.yaml": lambda: "%YAML 1.1\n---\n" + RUN_YAML + "params:\n  a: 1" + ":59" * 30_000,
    "brackets.toml": lambda: RUN + "params.a = " + "[" * 500_000,
    "inline dots.toml": lambda: RUN + "params = { a" + ".a" * 500_000 + " = 1 }",
    "dots in a name.toml": lambda: RUN + 'params."a' + ".a" * 100_000 + '" = 1',
    "dots in base.toml": lambda: RUN + 'base."a' + ".a" * 100_000 + '" = 1',
    "dots in a name.yaml": lambda: WANDB_GRID + "  ? a" + ".a" * 100_000 + "\n  : {value: 1}",
    "dots in ignore.toml": lambda: RUN + 'params.a = 1\nignore = "a' + ".a" * 500_000 + '"',
    "digits.toml": lambda: RUN + "params.a = " + "9" * 500_000,
    "hexadecimal.toml": lambda: RUN + "params.a = 0x" + "f" * 500_000,
    "quantum.toml": lambda: RUN + "samples = 1\nparams.a = { dist = 'normal', quantum = 5e-324 }",
    "half a character.json": lambda: json.dumps({"command": "true", "name": "\ud800"}),
    "date as a key.yaml": lambda: "command: true {config}\nparams: {a: {2024-01-01: 1}}",
    "grid.toml": lambda: RUN + lines("params.a{0} = [1, 2]", 5000),
    "axes.toml": lambda: RUN + lines("axes.a{0} = [{{ a{0} = 1 }}, {{ a{0} = 2 }}]", 500),
    "wide grid.toml": lambda: RUN + lines("params.a{0} = [1, 2]", 19) + lines("params.b{0} = 1", 900),
    "heavy grid.toml": lambda: RUN + lines("params.a{0} = [1, 2]", 17) + f"base.text = '{LONG}'",
    "grid of ranges.yaml": lambda: WANDB_GRID + lines("  a{0}: {{min: 1, max: 9999}}", 1000),
    "many names.toml": lambda: RUN + lines("params.group.a{0} = 1", 30_000),
    "many readers.toml": lambda: RUN + "params.a0 = 1\n" + lines("params.a{0} = {{ expr = 'a{1}' }}", 5000),
    "many unknown keys.toml": lambda: RUN + lines("unknown{0} = 1", 50_000),
    "many unknown names.toml": lambda: RUN + lines("params.name{0} = {{ expr = 'other{0}' }}", 200),
    "doubling.toml": lambda: RUN + "params.a0 = 2\n" + lines("params.a{0} = {{ expr = '[a{1}, a{1}]' }}", 100),
    "nesting.toml": lambda: RUN + "params.a0 = 2\n" + lines("params.a{0} = {{ expr = '[[[[a{1}]]]]' }}", 900),
    "long command.toml": lambda: f'command = "true {LONG * 35}"',
    "repeated field.toml": lambda: f"command = 'true {'{a}' * 30_000}'\nparams.a = '{LONG}'",
    "repeated args.toml": lambda: f"command = 'true {'{args} ' * 10_000}'\nparams.a = '{LONG}'",
    "repeated macro.yaml": lambda: WANDB_GRID.replace("]", ", '${args}'" * 10_000 + "]") + f"  a: {{value: {LONG}}}",
    "repeated name.toml": lambda: RUN + f"trial_name = '{'{a}' * 30_000}'\nparams.a = '{LONG}'",
    "wide format.toml": lambda: RUN + "trial_name = '{a:>99999999999}'\nparams.a = 1",
    "many samples.toml": lambda: RUN + "samples = 1e18\nminimize = 'a'\nparams.a = { min = 0, max = 1e299 }",
    "heavy search.toml": lambda: RUN + f"samples = 200000\nparams.a = {{ min = 0.0, max = 1 }}\nbase.text = '{LONG}'",
    "many reps.toml": lambda: RUN + "reps = 100000\n" + lines("params.a{0} = [1, 2]", 10),
}


def plan_bomb(name):
    return plan(name, BOMBS[name]().encode())


@pytest.mark.parametrize("name", BOMBS)
def test_bombs(capped, name):
    assert_planned_or_refused(capped(plan_bomb, name), name)
