"""What the tests share: a folder to write sweeps in, and ways to run besom there."""

import io
import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import psutil

import besom
from besom.cli import main

REPOSITORY = Path(__file__).parent.parent
PATIENCE_SECONDS = 120

# For the top of a test's train.py. Trials start in the project's folder, so they and the test share these files.
TOOLS = """
import json, os, pathlib, signal, subprocess, sys, time
import besom

def shared(file):
    return pathlib.Path(os.environ.get("SHARED", "."), file)

def note(entry, file="calls"):
    with open(shared(file), "a") as out:
        out.write(json.dumps(entry) + "\\n")

def wait_for(file):
    while not shared(file).exists():
        time.sleep(0.01)
"""
# Ten steps, with checkpoints. With `wait = N` it waits before it reports step N, until the file "go" appears.
STEPPER = """
def train(config):
    trial = besom.trial()
    first = int((trial.checkpoint / "step").read_text()) + 1 if trial.checkpoint else 1
    for step in range(first, 11):
        if trial.rank == 0:
            note([trial.id, step])
        if step == config.get("wait"):
            wait_for("go")
        loss = config.get("x", 0) + 1 / step
        besom.report(step=step, loss=loss, save=lambda folder: (folder / "step").write_text(str(step)))

if __name__ == "__main__":
    train(besom.trial().params)
"""


def wait_until(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        start = time.monotonic()
        if met := condition():
            return met
        now = time.monotonic()
        assert now < deadline, "the condition never came true"
        # A costly condition, such as one that asks Slurm, would take a core from what it waits for.
        time.sleep(min(0.02 + 5 * (now - start), 0.2))


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


class Output(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def text(self):
        """Both streams, with wrapped lines joined."""
        return " ".join((self.err + self.out).split())

    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not strict JSON")

        return json.loads(self.out, parse_constant=refuse)


class Project:
    """A user's folder, with sweep.toml and train.py."""

    def __init__(self, root):
        self.root = Path(root)
        self.folder = self.root / "sweeps" / "sweep"
        self._started = []

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def code(self, text, name="train.py"):
        return self.write(name, TOOLS + textwrap.dedent(text))

    def sweep(self, text, target='function = "train.py:train"'):
        return self.write("sweep.toml", f"{target}\n{textwrap.dedent(text)}")

    def edit(self, old, new, name="sweep.toml"):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def besom(self, *arguments, expect=0):
        """Run a command in this process, which saves starting Python."""
        out, err, code = io.StringIO(), io.StringIO(), 0
        argv = patch.object(sys, "argv", ["besom", *map(str, arguments)])
        with chdir(self.root), redirect_stdout(out), redirect_stderr(err), argv:
            try:
                main()
            except SystemExit as stop:
                code = stop.code or 0
        output = Output(code, out.getvalue(), err.getvalue())
        assert code == expect, output.err + output.out
        return output

    def run(self, *arguments, workers=2, expect=0):
        return self.besom("run", "sweep.toml", "--workers", workers, *arguments, expect=expect)

    def plan(self, *arguments, file="sweep.toml"):
        return self.besom("plan", file, "--json", *arguments).json()

    def preview(self, *arguments):
        return [trial["params"] for trial in self.plan(*arguments)["preview"]]

    def refusal(self, *arguments, file="sweep.toml"):
        """The message for bad input, which must leave no trace."""
        output = self.besom("run", file, *arguments, expect=2)
        assert "Traceback" not in output.text
        assert not output.out
        assert not (self.root / "sweeps").exists()
        return output.err

    def start(self, *arguments, prefix=(), **keys):
        """Run a command in a process of its own."""
        keys = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | keys
        command = [*prefix, sys.executable, "-m", "besom", *map(str, arguments)]
        self._started.append(subprocess.Popen(command, cwd=self.root, **keys))
        return self._started[-1]

    def start_run(self, *arguments, workers=2):
        return self.start("run", "sweep.toml", "--workers", workers, *arguments)

    def calls(self, file="calls"):
        path = self.root / file
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def steps_run(self):
        """By STEPPER, for each trial."""
        steps = {}
        for trial, step in self.calls():
            steps.setdefault(trial, []).append(step)
        return list(steps.values())

    def has_order(self, action):
        return any(action in path.read_text() for path in self.folder.glob("attempts/*/*.orders"))

    def touch(self, name):
        (self.root / name).touch()

    def results(self):
        return besom.load(self.folder)

    def trials(self, *arguments):
        return self.besom("results", self.folder, "--format", "json", *arguments).json()

    def states(self):
        return sorted(trial.state for trial in self.results().trials)

    def processes(self):
        """Those that besom started for any sweep of this project."""
        found = psutil.process_iter(["environ"])
        inside = f"{self.root.resolve()}{os.sep}"
        return [each for each in found if (each.info["environ"] or {}).get("BESOM_SWEEP_DIR", "").startswith(inside)]

    def close(self):
        for process in self._started:
            with process:
                process.kill()
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
