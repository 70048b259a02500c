"""Starting a run's trackers, passing on their failures, and waiting for them at its end."""

from __future__ import annotations

import json
import math
import os
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from besom.common.errors import Problems
from besom.common.hashing import digest
from besom.common.paths import typed_path
from besom.common.units import show_seconds
from besom.driver.pickling import import_paths
from besom.runner.descendants import signal_group
from besom.spec.settings import misplaced_key
from besom.spec.sweep import Spec
from besom.state.events import Event
from besom.state.sweep_state import SweepState
from besom.store.folder import SweepFolder
from besom.trackers.options import read_track

_FOLDER = "tracking"
_CATCHING_UP = "No trial is affected, and the next `besom run` sends what is missing"
_HURRIED_SECONDS = 5.0
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|_URI$")
_USER = re.compile(r"(?<=//)[^/\s]*@")


def check_trackers(spec: Spec, to_run: bool, problems: Problems) -> None:
    track = read_track(spec.settings.track, problems, misplaced_key)
    for name in track.chosen:
        # A folder of runs called wandb, beside the script, would pass for the package.
        if (found := find_spec(name)) is None or found.origin is None:
            message = f"{name} is not installed; install besom's extra `{name}`, or remove this key"
            if to_run:
                problems.add(f"track.{name}", message)
            else:
                spec.warnings.append(f"`besom run` will refuse this. track.{name}: {message}")
    if spec.source.wandb and track.wandb:
        spec.warnings.append(
            "track.wandb adds a second run to the one that a wandb script makes; "
            "to upload the script's own as it runs, set WANDB_MODE=online instead"
        )


def _options(name: str, given: dict[str, Any], spec: Spec, folder: SweepFolder, env: dict[str, str]) -> dict[str, Any]:
    home = folder.root / _FOLDER
    if name == "wandb":
        return {**(spec.source.wandb.labels if spec.source.wandb else {}), **given, "dir": str(home / "wandb")}
    if name == "tensorboard":
        return {"dir": str(spec.source.root / typed_path(given["dir"]) if given else home / "tensorboard")}
    default = {} if env.get("MLFLOW_TRACKING_URI") else {"uri": f"sqlite:///{home / 'mlflow.db'}"}
    return {"experiment": spec.name, **default, **given}


class _Process:
    def __init__(self, name: str, given: dict[str, Any], spec: Spec, folder: SweepFolder) -> None:
        self.name, self.failure, self.heard = name, "", time.monotonic()
        own = {key: value for key, value in spec.settings.env.items() if key.startswith(("WANDB_", "MLFLOW_"))}
        self._env = env = os.environ | own | {"PYTHONPATH": os.pathsep.join(import_paths())}
        # Another destination starts from nothing. The default ones move with the folder.
        address = _USER.sub("", env.get("MLFLOW_TRACKING_URI", "")) if name == "mlflow" and "uri" not in given else ""
        record = folder.root / _FOLDER / f"{name}-{digest(given, address) >> 32:08x}.sent"
        arguments = [name, json.dumps(_options(name, given, spec, folder, env)), folder.journal, record, os.getpid()]
        self.child = subprocess.Popen(
            [sys.executable, "-P", "-m", "besom.trackers", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # the libraries' own messages may quote a token
            cwd=spec.source.root,
            env=env,
            start_new_session=True,
        )
        assert self.child.stdout
        self.output, self._partial = self.child.stdout, b""

    def listen(self, seconds: float = 0.0) -> None:
        if select.select([self.output], [], [], seconds)[0]:
            data = os.read(self.output.fileno(), 1 << 16)
            *lines, self._partial = (self._partial + data).split(b"\n")
            if b"" in lines:  # which stands for progress
                self.heard = time.monotonic()
            if failures := [line for line in lines if line]:
                self.failure = self._without_secrets(failures[-1].decode(errors="replace"))
            if not data:
                time.sleep(seconds)

    def end(self) -> None:
        if self.child.poll() is None:
            signal_group(self.child.pid, signal.SIGKILL)
        with self.child:  # closes its pipes, and reaps it
            pass

    def _without_secrets(self, text: str) -> str:
        """A detached run's messages go into the sweep's folder."""
        for name, value in self._env.items():
            if _SECRET.search(name) and len(value) >= 4:
                text = text.replace(value, f"${name}")
        return _USER.sub("", text)


class Trackers:
    def __init__(self, spec: Spec, folder: SweepFolder, note: Callable[[str], None]) -> None:
        track = read_track(spec.settings.track, Problems())
        self._note, self._patience = note, track.patience
        self._processes: list[_Process] = []
        self._warned: set[str] = set()
        for name, given in track.chosen.items():
            try:
                self._processes.append(_Process(name, given, spec, folder))
            except OSError as error:
                note(f"warning: the {name} tracker could not start ({error.strerror}). {_CATCHING_UP}")

    def update(self, state: SweepState, events: Sequence[Event]) -> None:
        for process in self._processes:
            process.listen()
            if process.failure and process.name not in self._warned:
                self._warned.add(process.name)
                self._note(f"warning: the {process.name} tracker failed, and will try again: {process.failure}")

    def note(self, text: str) -> None:
        pass

    def finish(self, hurried: bool) -> None:
        """Wait for as long as they get on. Ctrl-C ends the wait."""
        began = time.monotonic()
        for process in self._processes:
            assert process.child.stdin
            process.child.stdin.close()
        with suppress(KeyboardInterrupt):
            self._wait(began, _HURRIED_SECONDS if hurried else math.inf)
        for process in self._processes:
            process.listen()
            if (code := process.child.poll()) != 0:
                waited = f"it was given up after {show_seconds(round(time.monotonic() - began))}"
                reason = process.failure or (waited if code is None else f"it ended with code {code}")
                self._note(f"warning: the {process.name} tracker is incomplete: {reason}. {_CATCHING_UP}")

    def _wait(self, began: float, most_seconds: float) -> None:
        told = False
        for process in self._processes:
            process.listen()
            while process.child.poll() is None:
                now = time.monotonic()
                if now - began >= most_seconds or now - max(process.heard, began) >= self._patience:
                    break
                if now - began > _HURRIED_SECONDS and not told:
                    told = True
                    self._note("waiting for the trackers to catch up; Ctrl-C leaves that to the next run")
                process.listen(0.05)

    def close(self) -> None:
        for process in self._processes:
            process.end()
