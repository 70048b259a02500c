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

from besom.common.errors import Problems
from besom.common.hashing import digest
from besom.common.releases import too_old
from besom.common.units import show_seconds
from besom.driver.pickling import import_paths
from besom.runner.descendants import signal_group
from besom.spec.settings import misplaced_key
from besom.spec.sweep import Spec
from besom.state.events import Event
from besom.state.sweep_state import SweepState
from besom.store.folder import SweepFolder
from besom.trackers.options import TrackerOptions, TrackingContext, read_track
from besom.trackers.registry import TRACKERS

_FOLDER = "tracking"
_CATCHING_UP = "No trial is affected, and the next `besom run` sends what is missing"
_SHORT_WAIT_SECONDS = 5.0
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|_URI$")
_URL_CREDENTIALS = re.compile(r"(?<=//)[^/\s]*@")


def check_trackers(spec: Spec, to_run: bool, problems: Problems) -> None:
    """Check the [track] table, and that the chosen trackers are installed.

    Args:
        spec: The sweep, which gains any warnings.
        to_run: Whether the sweep is about to run. If it is only being planned, a missing package is a warning.
        problems: Collects what is wrong.
    """
    track = read_track(spec.settings.track, problems, misplaced_key)
    for name in track.chosen:
        package = TRACKERS[name].package
        message = too_old(package, TRACKERS[name].oldest)
        if not _is_installed(package):
            message = f"{package} is not installed; install besom's extra `{package}`, or remove this key"
        if not message:
            continue
        if to_run:
            problems.add(f"track.{name}", message)
        else:
            spec.warnings.append(f"`besom run` will refuse this. track.{name}: {message}")
    if not spec.source.format.is_native:
        for name in track.chosen:
            if warning := TRACKERS[name].wandb_sweep_warning:
                spec.warnings.append(warning)


def _is_installed(package: str) -> bool:
    found = find_spec(package)
    # A folder of runs called wandb, beside the script, would pass for the package. It has no origin.
    return found is not None and found.origin is not None


def _environment(spec: Spec) -> dict[str, str]:
    """Return this process's environment, with the trackers' variables from the sweep's `env`."""
    prefixes = tuple(prefix for plugin in TRACKERS.values() for prefix in plugin.variable_prefixes)
    from_sweep = {name: value for name, value in spec.settings.env.items() if name.startswith(prefixes)}
    return os.environ | from_sweep | {"PYTHONPATH": os.pathsep.join(import_paths())}


def _sent_file_name(name: str, options: TrackerOptions, env: dict[str, str]) -> str:
    """Another destination starts from nothing. The default ones are not hashed, since they move with the folder."""
    address = _URL_CREDENTIALS.sub("", options.address_from(env))
    return f"{name}-{digest(options.given(), address) >> 32:08x}.sent"


class _TrackerProcess:
    """The controller's end of one tracker's process."""

    def __init__(self, name: str, options: TrackerOptions, spec: Spec, folder: SweepFolder) -> None:
        self.name = name
        self.failure = ""
        self.last_progress = time.monotonic()
        self._env = _environment(spec)
        context = TrackingContext(
            sweep_name=spec.name,
            source_dir=spec.source.root,
            tracking_dir=folder.root / _FOLDER,
            labels=spec.source.format.labels,
            env=self._env,
        )
        arguments = [
            TRACKERS[name].implementation,
            json.dumps(options.arguments(context)),
            str(folder.journal),
            str(context.tracking_dir / _sent_file_name(name, options, self._env)),
            str(os.getpid()),
        ]
        self.child = subprocess.Popen(
            [sys.executable, "-P", "-m", "besom.trackers", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # the libraries' own messages may quote a token
            cwd=spec.source.root,
            env=self._env,
            start_new_session=True,
        )
        assert self.child.stdout
        self._output = self.child.stdout
        self._partial_line = b""

    def read_output(self, timeout: float = 0.0) -> None:
        """Take in the progress and the failures that the process has written, waiting up to `timeout` seconds."""
        readable, _, _ = select.select([self._output], [], [], timeout)
        if not readable:
            return
        data = os.read(self._output.fileno(), 1 << 16)
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        if b"" in lines:  # which stands for progress
            self.last_progress = time.monotonic()
        if failures := [line for line in lines if line]:
            self.failure = self._without_secrets(failures[-1].decode(errors="replace"))
        if not data:
            time.sleep(timeout)

    def close(self) -> None:
        """Kill the process if it still runs, and release its pipes."""
        if self.child.poll() is None:
            signal_group(self.child.pid, signal.SIGKILL)
        with self.child:  # closes its pipes, and reaps it
            pass

    def _without_secrets(self, text: str) -> str:
        """A detached run's messages go into the sweep's folder."""
        for name, value in self._env.items():
            if _SECRET_NAME.search(name) and len(value) >= 4:
                text = text.replace(value, f"${name}")
        return _URL_CREDENTIALS.sub("", text)


class Trackers:
    """The listener of the controller that runs the chosen trackers, each in a process of its own.

    Args:
        spec: The sweep.
        folder: The sweep's folder, whose journal the trackers follow.
        note: Shows a warning to the user.
    """

    def __init__(self, spec: Spec, folder: SweepFolder, note: Callable[[str], None]) -> None:
        track = read_track(spec.settings.track, Problems())
        self._note = note
        self._timeout = track.patience
        self._processes: list[_TrackerProcess] = []
        self._warned: set[str] = set()
        for name, options in track.chosen.items():
            try:
                self._processes.append(_TrackerProcess(name, options, spec, folder))
            except OSError as error:
                note(f"warning: the {name} tracker could not start ({error.strerror}). {_CATCHING_UP}")

    def update(self, state: SweepState, events: Sequence[Event]) -> None:
        """Warn of each tracker's first failure. The trackers read the events from the journal themselves."""
        for process in self._processes:
            process.read_output()
            if process.failure and process.name not in self._warned:
                self._warned.add(process.name)
                self._note(f"warning: the {process.name} tracker failed, and will try again: {process.failure}")

    def note(self, text: str) -> None:
        """Ignore a message for the user."""

    def finish(self, hurried: bool) -> None:
        """Wait for the trackers for as long as they make progress. Ctrl-C ends the wait.

        Args:
            hurried: Whether the run was interrupted, so that the wait lasts a few seconds at most.
        """
        start = time.monotonic()
        for process in self._processes:
            assert process.child.stdin
            process.child.stdin.close()
        with suppress(KeyboardInterrupt):
            self._wait(start, _SHORT_WAIT_SECONDS if hurried else math.inf)
        for process in self._processes:
            process.read_output()
            code = process.child.poll()
            if code == 0:
                continue
            if process.failure:
                reason = process.failure
            elif code is None:
                reason = f"it was given up after {show_seconds(round(time.monotonic() - start))}"
            else:
                reason = f"it ended with code {code}"
            self._note(f"warning: the {process.name} tracker is incomplete: {reason}. {_CATCHING_UP}")

    def _wait(self, start: float, max_seconds: float) -> None:
        announced = False
        for process in self._processes:
            process.read_output()
            while process.child.poll() is None:
                now = time.monotonic()
                if now - start >= max_seconds or now - max(process.last_progress, start) >= self._timeout:
                    break
                if now - start > _SHORT_WAIT_SECONDS and not announced:
                    announced = True
                    self._note("waiting for the trackers to catch up; Ctrl-C leaves that to the next run")
                process.read_output(0.05)

    def close(self) -> None:
        """End the trackers' processes."""
        for process in self._processes:
            process.close()
