"""What the calling script has set up holds in its trials, and its work is not done again."""

import json
import pickle
import re
import subprocess
import sys
import textwrap
import types

import pytest

from besom.driver import pickling
from support import TOOLS, wait_until

LIBRARY = """
import os, shutil, time
import numpy as np

STARTED = time.time()
OUT = None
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

def setup_output_dir():
    global OUT
    OUT = "out"
    shutil.rmtree(OUT, ignore_errors=True)
    os.mkdir(OUT)
    return OUT

def configure(options):
    SETTINGS.update(options)

def load(mode):
    np.seterr(under=mode)
    return [1, 2]

def hidden():
    globals()["scale"] = 7

_ready = False

def get_ready():
    global _ready
    if not _ready:
        _ready = True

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


HARD_SET_UP = """
import argparse, logging, random, warnings
import numpy as np
import library

def seen():
    levels = [logging.getLogger(name).level for name in ("a", "b")]
    printed = [str(np.array([1 / 3])), str(np.array([1]))]
    return [library.OUT, library.SETTINGS, library.scale, np.geterr(), printed, levels]

def train(config):
    note(seen())

if __name__ == "__main__":
    out = library.setup_output_dir()
    pathlib.Path(out, "data").touch()
    for name in ("a", "b"):
        library.setup_output_dir() if name == "never" else note(name, "work")
        logging.getLogger(name).setLevel(3)
        library.SETTINGS[name] = random.random()
    library.scale = time.time()
    options = {"early": 1}
    options["before"] = 2
    library.configure(options)
    options["after"] = 3
    printing = {"precision": 3}
    np.set_printoptions(**printing)
    printing["precision"] = 4
    np.set_printoptions(formatter={"int": lambda number: f"{out}{number}"})
    args = argparse.Namespace(mode="raise")
    data = library.load(args.mode)
    args.other = 1
    library.frobnicate()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
    for mode in ("ignore", "raise"):
        np.seterr(over=mode)
        note(seen(), "expected")
        besom.Sweep(train, name=mode).run().trials[0].state == "done" or sys.exit("failed")
        library.SETTINGS["later"] = mode
"""


def test_trials_get_the_values_that_set_up_left_and_repeat_none_of_its_work(project):
    assert "warning" not in run_script(project, HARD_SET_UP)
    assert project.calls() == project.calls("expected")
    assert project.calls("work") == ["a", "b"]
    assert (project.root / "out" / "data").exists()


UNCLEAR_SET_UP = """\
import library, threading, numpy as np
library.set_option("lock", threading.Lock())
np.random.seed(int(time.time()))
if os.path.exists("script.py"): np.set_printoptions(precision=2)
np.zeros(1)
library.hidden(); library.get_ready()
for _ in range(1):
    besom.Sweep(len).run()
    np.seterr(all="raise")
"""


def test_set_up_that_cannot_hold_is_named(project):
    said = run_script(project, UNCLEAR_SET_UP)
    lines = {int(line) - TOOLS.count("\n") for line in re.findall(r"at script.py, line (\d+) does not hold", said)}
    assert lines == {3, 4, 9}
    assert "cannot be sent to another process" in said
    assert "do not repeat np.zeros() at script.py" in said
    assert re.search(r"another value of library.SETTINGS, library.scale, library._ready than", said)


CHANGING = """
import library

STARTED = time.time()

def make_train():
    began = time.perf_counter()
    label = time.strftime("%S") + str(os.getpid())
    return lambda config: {"loss": len(sys.argv), "seconds": time.time() - STARTED, "label": [began, label]}

if __name__ == "__main__":
    library.scale = 2
    library.set_option("started", STARTED)
    sweep = besom.Sweep(make_train(), name="sweep", minimize="loss")
    print(*sweep.plan()["warnings"], file=sys.stderr) if sweep_exists else sweep.run()
"""


def test_other_set_up_or_arguments_are_a_change_but_another_start_time_is_none(project):
    script = CHANGING.replace("sweep_exists", "os.path.exists('sweeps')")
    run_script(project, script)
    assert run_script(project, script) == ""
    said = run_script(project, script.replace("scale = 2", "scale = 3"), "--wide")
    assert said.startswith("the script's set-up, sys.argv, which the function may read, have changed since 1 trial")


def test_a_function_may_use_a_module_of_another_class(monkeypatch):
    module = type("Wrapped", (types.ModuleType,), {"__reduce__": None})("wrapped")  # as torch.backends.cudnn is
    monkeypatch.setitem(sys.modules, "wrapped", module)
    assert pickle.loads(pickling.dumps(lambda: module, None))() is module


def test_a_notebooks_earlier_cells_hold(project):
    project.write("library.py", LIBRARY)
    cells = ["import library, besom", "library.scale = 5", "this is not Python", "the running cell"]
    code = f"""
get_ipython, _ih = None, {json.dumps(cells)}
exec(_ih[0] + ";" + _ih[1])
print(besom.Sweep(lambda config: library.scale, name="sweep", minimize="loss").run().best.score)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("5.0\n")
