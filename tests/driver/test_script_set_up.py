"""What the calling script has set up holds in its trials, and its work is not done again."""

import json
import subprocess
import sys
import textwrap

import pytest

from support import TOOLS, wait_until

LIBRARY = """
SETTINGS = {}
REGISTRY = {}
scale = 1

def set_option(name, value):
    SETTINGS[name] = value

def register(thing):
    REGISTRY[thing.__name__] = thing
    return thing

def frobnicate():
    SETTINGS["frobnicated"] = True

class Plugin:
    def __init_subclass__(cls):
        assert cls.__name__ not in REGISTRY
        REGISTRY[cls.__name__] = cls
"""
SET_UP = """
import argparse, decimal, logging, shutil
import numpy as np
import library, side_effect
from library import SETTINGS, register

note("top", "work")
shutil.rmtree("scratch", ignore_errors=True)
parser = argparse.ArgumentParser()
parser.add_argument("--width", type=int)
args = parser.parse_args()
os.environ["MODE"] = "fast"
os.environ["OMP_NUM_THREADS"] = "99"
np.seterr(all="raise")
decimal.getcontext().prec = 5
logger = logging.getLogger("mine")
logger.setLevel(7)
library.scale = args.width * 2
size = 1
SETTINGS["size"] = size
size = 2
for name in ("a", "b"):
    upper = name.upper()
    note(name, "work")
    library.set_option(name, upper)

def prepare(value):
    note("prepare", "work")
    if value is None:
        return
    library.set_option("prepared", value)

prepare(3)
prepare(None)

@register
def double(x):
    return x * size

@register
class Model: pass

class Unnamed(library.Plugin): pass
class Named(library.Plugin): pass

def seen():
    return {
        "settings": library.SETTINGS,
        "registry": sorted(library.REGISTRY),
        "same": [library.REGISTRY["Model"] is Model, library.REGISTRY["Named"] is Named],
        "values": [library.scale, library.REGISTRY["double"](1), np.geterr()["divide"], decimal.getcontext().prec],
        "more": [logging.getLogger("mine").level, os.environ["MODE"], sys.argv[1:]],
    }

def train(config):
    note(seen())
    assert os.environ["OMP_NUM_THREADS"] != "99"
"""
SWEEP = """
library.set_option("late", True)
note(seen(), "expected")
besom.Sweep(train, name="sweep").run({})
note("after", "work")
library.set_option("after", True)
"""


def run_script(project, text, *arguments):
    project.write("library.py", LIBRARY)
    project.write("side_effect.py", "import library; library.set_option('imported', True)")
    project.code(text, "script.py")
    done = subprocess.run([sys.executable, "script.py", *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("before", "after", "flags"),
    [("", "", ""), ("if __name__ == '__main__':", "", "detach=True"), ("def main():", "main()", "")],
)
def test_a_trial_sees_what_the_function_sees_in_the_script(project, before, after, flags):
    sweep = textwrap.indent(SWEEP.format(flags), "    " if before else "")
    said = run_script(project, SET_UP + before + sweep + after, "--width", "4")
    assert "warning" not in said
    wait_until(lambda: project.states() in (["done"], ["failed"]))
    assert project.states() == ["done"]
    assert project.calls() == project.calls("expected")
    assert project.calls("work") == ["top", "a", "b", "prepare", "prepare", "after"]


def test_each_sweep_of_a_loop_has_its_own_setting_and_a_named_function_no_arguments(project):
    project.code("import library\ndef train(config): note([library.scale, sys.argv[1:]])")
    script = """
        import library
        for scale in (2, 3):
            library.scale = scale
            besom.Sweep("train.py:train", name=f"sweep{scale}").run()
    """
    run_script(project, script, "--flag")
    assert project.calls() == [[2, []], [3, []]]


@pytest.mark.parametrize(("guard", "holds"), [("if __name__ == '__main__': ", True), ("", False)])
def test_a_call_of_unknown_effect_is_repeated_only_outside_a_guard(project, guard, holds):
    sweep = "besom.Sweep(lambda config: note(library.SETTINGS), name='sweep').run()"
    said = run_script(project, f"import library\nlibrary.frobnicate()\n{guard}{sweep}")
    assert project.calls() == [{"frobnicated": True} if holds else {}]
    assert ("do not repeat library.frobnicate() at script.py" in said) != holds


@pytest.mark.parametrize(
    "set_up",
    [
        "lock = threading.Lock(); library.set_option('a', lock)",
        "library.scale = open('once').read()",
        "library.log = open('log', 'w')",
    ],
)
def test_set_up_that_cannot_hold_is_named(project, set_up):
    project.touch("once")
    said = run_script(project, f"import library, threading\n{set_up}\nos.remove('once')\nbesom.Sweep(len).run()")
    assert f"set-up at script.py, line {TOOLS.count(chr(10)) + 2} does not hold" in said


def test_a_side_effect_that_no_statement_shows_is_named(project):
    said = run_script(project, "import library\nresult = library.frobnicate()\nbesom.Sweep(len).run()")
    assert "trials see another value of library.SETTINGS" in said


def test_a_notebooks_earlier_cells_hold(project):
    project.write("library.py", LIBRARY)
    cells = ["import library, besom", "library.scale = 5", "this is not Python", "the running cell"]
    code = f"""
get_ipython, _ih = None, {json.dumps(cells)}
exec(_ih[0] + ";" + _ih[1])
print(besom.Sweep(lambda config: library.scale, name="sweep", minimize="loss").run().best.score)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("5.0\n")
