"""One small sweep in a folder of its own, and the processes that run it."""

import gc
import json
import os
import random
import shutil
import signal
import sys
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import msgspec
import psutil

import besom
import besom.driver.run
from besom.cli import main
from besom.state.curves import Curve
from besom.state.paging import fields_of
from besom.state.trials import UNFINISHED, Configuration, Trial

WORKERS, STEPS = 2, 4
PATIENCE_SECONDS = 120
_RANGE = "params.x = { min = 0.0, max = 1.0 }\n"
# For each, its keys, its number of trials, and the fewest steps that it trains.
SWEEPS = {
    "grid": ("params.x = [0.1, 0.3, 0.5]\nreps = 2", 6, 24),
    "bayes": (_RANGE + "samples = 9", 9, 36),
    "asha": (_RANGE + f"samples = 9\nschedule = {{ method = 'asha', eta = 2, max_step = {STEPS} }}", 9, 14),
    "auto": (_RANGE + f"samples = 9\nschedule = {{ method = 'auto', eta = 2, max_step = {STEPS} }}", 9, 12),
    "pbt": (_RANGE + f"samples = 4\nschedule = {{ method = 'pbt', interval = 1, max_step = {STEPS} }}", 4, 16),
    "brief": (_RANGE + "samples = 150\nsearch = 'random'", 150, 150),  # so that supervisors are sent jobs ahead
}
TARGETS = {
    "function": "function = 'training.py:train'",
    "reused": "function = 'training.py:train'\nreuse_workers = true",
    "command": "command = 'python training.py'",
}
#: What every run imports as it goes.
LATE_IMPORTS = """
    cli.commands dashboard.page driver.control driver.update engine.provenance engine.schedule_runner
    engine.sources.dependencies engine.staleness executors.local.backend spec.key_changes terminal.summaries
"""


class Broken(AssertionError):
    """A promise was not kept."""


def preload(*modules):
    """Import once what each forked command would, and these modules of besom's."""
    for module in (*LATE_IMPORTS.split(), *modules):
        import_module(f"besom.{module}")
    gc.freeze()  # so that a fork's collector leaves these pages shared


def expect(condition, complaint):
    if not condition:
        raise Broken(complaint)


def wait_until(condition, complaint, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not condition():
        expect(time.monotonic() < deadline, complaint)
        time.sleep(0.002)


def described(state):
    """All that a state holds, as plain values."""

    def plain(value):
        if isinstance(value, Curve):
            return [list(value.steps), list(value.values)]
        if isinstance(value, list) and value and isinstance(value[0], Trial):
            return [trial.id for trial in value]
        if isinstance(value, dict):
            return {str(key): plain(item) for key, item in value.items()}
        return value.number if isinstance(value, Configuration) else value

    records = [
        plain(msgspec.structs.asdict(fields_of(each))) for each in (*state.configurations, *state.trials.values())
    ]
    whole = [state.definition, dict(+state.counts), plain(state.memos), state.halted, *records]
    return json.loads(msgspec.json.encode(whole))


class Run:
    """A command of besom's, forked from this process to save its imports. `rig` is called in it first."""

    def __init__(self, case, arguments, rig):
        self.code = None
        self.output = case.root / f"run-{len(case.runs)}.log"
        self.live_state = self.output.with_suffix(".json")
        self.output.touch()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self._become_besom(case, arguments, rig)
            except SystemExit as stop:
                sys.stdout.flush()
                os._exit(stop.code or 0)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(70)

    def _become_besom(self, case, arguments, rig):
        def conclude(finished, real=besom.driver.run.conclude):
            self.live_state.write_text(json.dumps(described(finished.state)))
            real(finished)

        os.chdir(case.root)
        sys.stdout = sys.stderr = self.output.open("a", buffering=1)
        besom.driver.run.conclude = conclude
        sys.modules["__main__"].__file__ = besom.__file__  # or each trial would repeat this script's set-up
        sys.argv = ["besom", *map(str, arguments)]
        rig()
        main()
        sys.exit(0)

    def is_over(self):
        if self.code is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self.code = os.waitstatus_to_exitcode(ended[1])
        return self.code is not None

    def wait(self):
        wait_until(self.is_over, f"{self.output.name}: the run does not end")
        return self.code

    def signal(self, number):
        if not self.is_over():
            os.kill(self.pid, number)


class Case:
    def __init__(self, root, sweep, seed, stack):
        self.stack = stack  # closed when the case has been checked
        self.root, self.sweep, self.random = Path(root), sweep, random.Random(seed)
        self.disk = self.root / "disk"
        self.folder = self.disk / "sweep"
        self.runs = []
        self.finished = {}  # what readers have seen finished, by trial
        self.casualties = 0  # how many attempts the fault may have ended
        self.added = 0  # trials, by `besom add`
        self.cancelled = None  # the trial that `besom cancel` ended
        self.target = self.random.choice(["function"] * 3 + ["reused", "reused" if sweep == "brief" else "command"])
        self.plan = {
            "steps": 1 if sweep == "brief" else STEPS,
            "step_seconds": 0 if sweep == "brief" else 0.005,
            "saves": sweep == "pbt" or (sweep != "brief" and self.random.random() < 0.7),
            "leaks": sweep != "brief" and self.target != "reused",
        }
        self._seed = self.random.randrange(1000)
        self.disk.mkdir(parents=True)
        (self.root / "witness").touch()
        shutil.copy(Path(__file__).with_name("training.py"), self.root)

    def start(self, rig=lambda: None, folder=None, arguments=None):
        if not self.runs:
            keys = f"minimize = 'loss'\nseed = {self._seed}\ncheckpoints = {{ every = 1, keep = 1 }}"
            (self.root / "sweep.toml").write_text(f"{TARGETS[self.target]}\n{keys}\n{SWEEPS[self.sweep][0]}")
            (self.root / "plan.json").write_text(json.dumps(self.plan))
        arguments = arguments or ["run", "sweep.toml", f"--workers={WORKERS}", f"--dir={folder or self.folder}"]
        self.runs.append(Run(self, arguments, rig))
        return self.runs[-1]

    def testimony(self, kind):
        lines = (self.root / "witness").read_text().split("\n")[:-1]
        return [entry for entry in map(json.loads, lines) if entry["kind"] == kind]

    def random_moment(self, run, earliest=1, latest=None):
        """Wait for a random step of the training, and a little longer. Returns whether the run is still going."""
        steps = self.random.randrange(earliest, latest or SWEEPS[self.sweep][2] - 1)
        witness = self.root / "witness"
        wait_until(lambda: witness.read_bytes().count(b"trained") >= steps or run.is_over(), "the training stalls")
        time.sleep(self.random.uniform(0, 0.01 if steps else 0.2))
        return not run.is_over()

    def look(self):
        """Note which trials a reader sees finished now. They must never change."""
        if (self.folder / "besom.json").exists():
            for trial in besom.load(self.folder).trials:
                if trial.state not in (*UNFINISHED, "failed", "stopped"):
                    self.finished.setdefault(trial.id, (trial.state, trial.score, trial.attempts))

    def processes(self):
        """All that besom started for this sweep, and all that those started."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("BESOM_SWEEP_DIR", "").startswith(f"{self.disk}/"):
                    found.append(process)
        return found

    def signal_all(self, number):
        for run in self.runs:
            run.signal(number)
        signalled = set()
        while fresh := set(self.processes()) - signalled:  # they may fork meanwhile
            for process in fresh:
                with suppress(psutil.Error):
                    process.send_signal(number)
            signalled |= fresh

    def cut_power(self):
        self.casualties += WORKERS
        self.signal_all(signal.SIGSTOP)
        self.signal_all(signal.SIGKILL)
        wait_until(lambda: all(run.is_over() for run in self.runs) and not self.processes(), "a process will not die")
