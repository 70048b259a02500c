"""The page's filter against `besom results --where`, on written and generated expressions."""

import os
import random

import pytest

from besom.cli.selection import Selection
from besom.common.errors import InputError
from besom.store.folder import SweepFolder
from besom.store.reading import read_state

pytestmark = [pytest.mark.frameworks, pytest.mark.newest]
COUNT = 1000 * int(os.environ.get("FUZZ_SCALE", "1"))
CODE = """
def train(config):
    x = config["x"]
    if x == 5:
        raise ValueError
    extra = {"odd": [float("inf"), "text", 2**70 + 1, -0.5][x // 2]} if x % 2 else {}
    extra["val/loss"] = x % 3
    besom.report(step=1, loss=9.0, constructor=x)
    besom.report(step=2, loss=float("nan") if x == 4 else x / 10, seconds=x * 0.1, fits=x > 2, **extra)
"""
SWEEP = """
minimize = "loss"
where = "(x + model.width // 64) % 2 == 1"
[params]
x = [0, 1, 2, 3, 4, 5, 6, 7]
model.width = [64, 128]
layers = { expr = "[x, 2]" }
lr = { expr = "0.1 * x - 0.2" }
opt = { expr = "['adam', 'sgd', 'a b', 'Adam', '', 'é', '😀', '128'][x]" }
beta = { expr = "0.9", when = "x < 3" }
fixed = "yes"
"""
# The page must evaluate these, and not only refuse them.
USUAL = """
model.width==128
model.width != 128 and opt == "sgd"
opt == 'a b' or opt == '128'
opt == 128
lr == 0.1
lr + 0.2 == 0.3
0 < lr <= 0.3
not (lr >= 0.1)
loss < 0.25
score > 0.1 and state == 'done'
state != "done"
opt in ['adam', 'sgd']
opt not in ('adam',)
'dam' in opt
beta is None
beta is not None and beta > 0.5
beta > 0.5
layers == [3, 2]
layers[0] % 2 == 1 and len(layers) == 2
fits
fits == true and fixed == 'yes'
abs(lr) < 1e-1
log10(model.width) > 2
round(lr, 1) == 0.3
max(x, 3) * 2 // 4 == 2 or x ** 2 < 2
trial.seconds < metrics.seconds or params.x == 0
constructor > 5
metrics["val/loss"] == 1 and params['model.width'] > 64
params['layers'][0] > 2 and trial['state'] == 'done'
opt > '\uff00'
x if x > 3 else 0
""".strip().splitlines()
MISTAKES = ["x=1", "opt == adam", "sgd", "x == 1 && x", "x ==", "opt > 1", "x == 01", "lambda == 1", "toString", "1/x"]
MISTAKES += ["val/loss < 1", "metrics['x'] > 1", "opt['a']", "metrics['loss'"]

NUMBERS = ["x", "lr", "loss", "score", "model.width", "beta", "step", "rep", "seconds", "seed", "fits", "odd"]
NUMBERS += ["0", "1", "2", "3", "-1", "0.1", ".2", "0.3", "2.5", "64", "1_28", "1e-1", "1e300", "True", "layers[-1]"]
NUMBERS += ["metrics['val/loss']"]
TEXTS = ["opt", "state", "name", "fixed", "opt[0]", "'adam'", '"a b"', "''", "'done'", "'128'", "'a'", "'\\'é'"]
OTHERS = ["None", "null", "false", "layers", "parent", "confirmation", "[]", "9007199254740993"]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">=", "==", "<", "in", "not in"]
FUNCTIONS = ["abs", "len", "int", "float", "bool", "sqrt", "exp", "log", "log2", "log10", "floor", "ceil", "round"]
FUNCTIONS += ["str", "min"]
NOISE = [*"()[],.'\"=<>!-*/%#\\ 0e_j", " not ", " is ", " if ", "**"]


def term(rng, depth):
    if depth == 0:
        return rng.choice(rng.choices([NUMBERS[:5], NUMBERS, TEXTS, OTHERS], [14, 24, 1, 1])[0])
    one = term(rng, rng.randrange(depth))
    other = term(rng, rng.randrange(depth))
    operator = rng.choice(["+", "-", "*", "/", "//", "%", "**"])
    forms = [f"{one} {operator} {other}", f"({one}{operator}{other})", f"-{one}", f"{rng.choice(FUNCTIONS)}({one})"]
    forms += [f"{rng.choice(['min', 'max', 'round', 'log'])}({one}, {other})", f"({one} or {other})"]
    return rng.choice(forms)


def condition(rng, depth):
    if depth:
        one, other, third = (condition(rng, rng.randrange(depth)) for _ in range(3))
        forms = [f"{one} and {other}", f"{one} or {other} and {third}", f"not {one}", f"({one}) == ({other})"]
        return rng.choice([*forms, f"{one} if {other} else {third}"])
    one, other, third = (term(rng, rng.randrange(3)) for _ in range(3))
    first, second = rng.choices(COMPARISONS, k=2)
    if "in" in first:
        other = rng.choice([f"[{other}, {third}]", f"({other},)", "layers"])
    forms = [f"{one} {first} {other}"] * 5 + [f"{rng.choice(TEXTS)} {first} {rng.choice(TEXTS)}"] * 2
    return rng.choice([*forms, f"{one} {first} {other} {second} {third}", f"{one} is not None", one])


def generated(rng):
    text = condition(rng, rng.randrange(2))
    if rng.random() < 0.15:
        place = rng.randrange(len(text))
        text = text[:place] + rng.choice(NOISE) + text[place + rng.randrange(2) :]
    return text


# Typing each expression and reading the table from within the page saves thousands of round trips.
TYPE_EACH = """async (expressions) => {
    const input = document.querySelector("[aria-label=Filter]");
    const answers = [];
    for (const expression of expressions) {
        input.value = expression;
        input.dispatchEvent(new Event("input"));
        await Promise.resolve();
        const ids = [...document.querySelectorAll("[data-trial]")].map((row) => row.dataset.trial);
        answers.push(document.querySelector("[role=alert]")?.textContent ?? ids.sort());
    }
    return answers;
}"""


def test_the_filter_selects_what_results_does_or_shows_an_error(project, tab):
    project.code(CODE)
    project.sweep(SWEEP)
    project.run(expect=1)
    state = read_state(SweepFolder(project.folder))
    rng = random.Random(0)
    expressions = [*USUAL, *MISTAKES, *filter(str.strip, (generated(rng) for _ in range(COUNT)))]

    def wanted(expression):
        try:
            return sorted(trial.id for trial in Selection([state], expression, None).trials(state.active_trials()))
        except InputError:
            return None

    assert wanted(USUAL[0]) == sorted(row["id"] for row in project.trials("--where", USUAL[0]))
    tab.set_viewport_size({"width": 800, "height": 200})  # so that no plot is in sight, to be drawn each time
    tab.goto((project.folder / "report.html").as_uri())
    answers = dict(zip(expressions, tab.evaluate(TYPE_EACH, expressions), strict=True))
    refused = {expression for expression, answer in answers.items() if isinstance(answer, str)}
    selected = {expression: answer for expression, answer in answers.items() if expression not in refused}
    assert selected == {expression: wanted(expression) for expression in selected}
    assert not refused & {*USUAL} and not {*MISTAKES} - refused
    needless = [expression for expression in refused if wanted(expression) is not None]
    assert len(needless) < 0.15 * len(selected)
    assert sum(0 < len(answer) < len(state.trials) for answer in selected.values()) > 0.15 * len(answers)
